"""Look a question and its answer up in the documents, and tell what they say of it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np

from knowwhen.documents.index import DocumentIndex
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.quotation import Quotation
from knowwhen.evidence.windows import stretches
from knowwhen.records.passages import Hit, LookUp, Passage
from knowwhen.records.record import Record
from knowwhen.text.names import name_terms
from knowwhen.text.terms import is_number, share_found, terms

# Whether the documents have what the answer says, say something else, or do not cover the question.
Finding = Literal["supported", "differs", "not_covered"]
NOT_COVERED: Finding = "not_covered"

MOST_HITS, MOST_SHOWN, MOST_CLAIMS_SEARCHED = 5, 3, 20
MOST_TERMS, FEW_TERMS = 60, 3
PASSAGES_BY_SENTENCE = 2
COVERING_SHARE, SUPPORTING_SHARE = 0.5, 0.4  # Of a question's terms, and of an answer's.
# To say something else, one sentence must be about the question. A passage may only be near it.
ANSWERING_SHARE = 0.6
# Words with which people ask. Documents seldom have them, and are no less about the question.
_ASKING = """
    any anyone anything explain get hello help hi just know long many me much my need often our
    please possible should someone tell thanks us want
"""
ASKING = frozenset(terms(_ASKING))


def asked_terms(parsed: ParsedRecord) -> list[str]:
    """Return the terms that say what a question is about."""
    distinct = sorted(parsed.question_terms)
    return ([term for term in distinct if term not in ASKING] or distinct)[: 4 * MOST_TERMS]


def key_terms(parsed: ParsedRecord) -> list[str]:
    """Return what an answer comes down to: the figures or names of its lead, or else its terms."""
    lead, added = parsed.lead
    figures = [term for term in added if is_number(term)]
    if figures and parsed.asks_for_a_figure:
        return figures[:MOST_TERMS]
    named = parsed.added_by(name_terms(lead)) if len(added) > FEW_TERMS else added
    return (named or figures or added)[:MOST_TERMS]


def added_terms(parsed: ParsedRecord) -> list[str]:
    """Return the first terms that the whole answer adds to the question."""
    return parsed.claims[:MOST_TERMS]


def with_look_up(record: Record, index: DocumentIndex) -> Record:
    """Return the record with the passages that fit its question, its answer and its sentences."""
    nothing_yet = replace(record, looked_up=LookUp((), None, (), {}))
    parsed, bm25 = ParsedRecord(nothing_yet, claims_only=True), index.bm25
    asked, key = asked_terms(parsed), key_terms(parsed)
    scores = bm25.scores(asked)
    found = np.flatnonzero(scores)
    if len(found) > MOST_HITS:
        found = found[scores[found] >= np.partition(scores[found], -MOST_HITS)[-MOST_HITS]]
    best = found[np.argsort(-scores[found], kind="stable")[:MOST_HITS]].tolist()
    hits = {number: Hit(index.passage(number), float(scores[number])) for number in best}
    with_answer = None
    if hits:
        number = int((scores + bm25.scores(key) * (scores > 0)).argmax())
        with_answer = hits.get(number) or Hit(index.passage(number), float(scores[number]))
    for_claims = []
    if len(claims := parsed.sentence_claims) > 1:
        for claim in claims[:MOST_CLAIMS_SEARCHED]:
            own = bm25.scores(parsed.added_by(terms(claim.text))[:MOST_TERMS])
            for_claims += [int((scores / 2 + own).argmax())] if own.any() else []
    needed = {*asked, *key, *added_terms(parsed)}
    looked_up = LookUp(
        tuple(hits.values()),
        with_answer,
        tuple(map(index.passage, dict.fromkeys(for_claims))),
        {term: bm25.rarity(term) for term in needed},
    )
    return replace(record, looked_up=looked_up)


@lru_cache(maxsize=4096)
def terms_in(passage: Passage) -> tuple[str, ...]:
    return terms(passage.titled)


def weighted_share(wanted: Iterable[str], found: Collection[str], looked_up: LookUp) -> float:
    """Return the share of the wanted terms that is found, in which rare terms count more."""
    weights = {term: looked_up.rarity[term] for term in wanted}
    there = (w for term, w in weights.items() if term in found or share_found([term], found))
    return sum(there) / sum(weights.values()) if weights else 0.0


def sentences_found(asked: Sequence[str], looked_up: LookUp) -> list[tuple[float, frozenset[str]]]:
    """Return the terms of each sentence of the best passages, after its share of the question."""
    total = sum(looked_up.rarity[term] for term in asked)
    return [
        (sum(looked_up.rarity[t] for t in asked if t in said or t in title) / total, said)
        for hit in looked_up.hits[:PASSAGES_BY_SENTENCE]
        for title in [terms(hit.passage.title)]
        for said in _sentences_in(hit.passage)
    ]


@lru_cache(maxsize=4096)
def _sentences_in(passage: Passage) -> list[frozenset[str]]:
    return [frozenset(terms(stretch)) for stretch in stretches(passage.text)]


def finding_for(record: Record) -> Finding | None:
    """Say what the documents make of an answer, if it was looked up."""
    if (looked_up := record.looked_up) is None:
        return None
    parsed = ParsedRecord(record, claims_only=True)
    asked, key = asked_terms(parsed), key_terms(parsed)
    named = set(name_terms(parsed.question.partition(" ")[2]))  # Any first word has a capital.

    def is_about_it(share: float, said: Collection[str], least: float) -> bool:
        # Words that no document has weigh most. Where the names are there, they are mere wording.
        has_names = bool(named) and named.issubset(said)
        return max(share, has_names * share_found(asked, said)) >= least

    covering = [
        said
        for said in map(terms_in, _fitting(looked_up))
        if is_about_it(weighted_share(asked, said, looked_up), said, COVERING_SHARE)
    ]
    figures = set(filter(is_number, key))
    agreeing = (said for said in covering if figures.issubset(said))
    if any(weighted_share(key, said, looked_up) >= SUPPORTING_SHARE for said in agreeing):
        return "supported"
    is_answered = any(
        is_about_it(*each, ANSWERING_SHARE) for each in sentences_found(asked, looked_up)
    )
    return "differs" if is_answered else NOT_COVERED


def quotations_for(record: Record) -> tuple[Quotation, ...]:
    """Quote the passages that fit the question and the answer best."""
    passages = _fitting(record.looked_up)[:MOST_SHOWN] if record.looked_up else []
    return tuple(Quotation(passage.source, passage.text) for passage in passages)


def _fitting(looked_up: LookUp) -> list[Passage]:
    hits = [*looked_up.hits[:1], looked_up.with_answer, *looked_up.hits[1:MOST_SHOWN]]
    return list(dict.fromkeys(hit.passage for hit in hits if hit))
