"""Cues from a look-up: do the documents cover the question, and do they have the answer?"""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from knowwhen.evidence.cues import DOCUMENTS, FAIR, STRONG, WEAK, CueSet
from knowwhen.evidence.looking_up import (
    COVERING_SHARE,
    added_terms,
    asked_terms,
    key_terms,
    sentences_found,
    terms_in,
    weighted_share,
)
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource, SourceSettings
from knowwhen.evidence.sources.grounding import claim_cues
from knowwhen.records.passages import LookUp, Passage
from knowwhen.text.names import name_terms, names
from knowwhen.text.terms import is_number, share_found, terms

SHARPNESS, STEEPNESS = 20, 10  # Of the weights of the hits, and of the step to "covered".
REACH = 8  # In terms: how far a word of the question draws attention.
LONGEST_OPENING = 400

# Each of these is 0 where the documents do not cover the question, so that such an answer ranks
# between one that they support and one that they contradict.
LOOK_UP_DIRECTIONS = {
    **dict.fromkeys(("key_supported", "with_answer_both"), STRONG),
    **dict.fromkeys(("added_supported", "sentence_both"), FAIR),
    **dict.fromkeys(("key_contradicted", "sentence_contradicts"), -FAIR),
    "figures_contradicted": -WEAK,
}
CLAIM_DIRECTIONS = dict.fromkeys(("doubt", "new_share_worst_few", "new_figures"), -WEAK)


def look_up_cues(parsed: ParsedRecord) -> Cues:
    """Measure how sure the search is, and whether the passages that it found have the answer."""
    looked_up = parsed.looked_up
    if looked_up is None:
        return {}
    if not looked_up.hits or not looked_up.with_answer:
        return dict.fromkeys(("covered", *LOOK_UP_DIRECTIONS), 0.0)

    def share(wanted: Sequence[str], found: Collection[str]) -> float:
        return weighted_share(wanted, found, looked_up)

    asked, key, added = asked_terms(parsed), key_terms(parsed), added_terms(parsed)
    texts = [terms_in(hit.passage) for hit in looked_up.hits]
    found, both = list(map(frozenset, texts)), frozenset(terms_in(looked_up.with_answer.passage))
    scores = np.array([hit.score for hit in looked_up.hits]) / sum(
        looked_up.rarity[t] for t in asked
    )
    weights, about = softmax(SHARPNESS * scores), np.array([share(asked, said) for said in found])
    covered = float(expit(STEEPNESS * (about[0] - COVERING_SHARE)))
    cues = {
        "covered": covered,
        "score": scores[0],
        "raw_score": looked_up.hits[0].score,
        "lead_over_second": scores[0] - scores[1 % len(scores)],
        "lead_over_last": scores[0] - scores[-1],
        "question_found": about[0],
        "question_in_title": share(asked, terms(looked_up.hits[0].passage.title)),
        "question_pairs": _pairs_found(terms(parsed.question), texts[0]) / len(asked),
        "key_terms": math.log1p(len(key)),
        "whole_key": weights @ [share(key, said) == 1 for said in found],
        "answer_pairs": _pairs_found(parsed.answer_terms, texts[0], asked) / (len(added) + 1),
        "rarest_found": max((looked_up.rarity[t] for t in added if t in found[0]), default=0),
        "with_answer_is_best": looked_up.with_answer == looked_up.hits[0],
        "with_answer_key": share(key, both),
        "with_answer_both": share(key, both) * share(asked, both),
        **_by_sentence(asked, key, looked_up),
        **_nearness(parsed, asked, key, looked_up),
        **_names_found(parsed, found[0], frozenset().union(*found[:3])),
    }
    for name, wanted in (("key", key), ("added", added)):
        shares = np.array([share(wanted, said) for said in found])
        cues |= {
            f"{name}_in_best": shares[0],
            f"{name}_in_any": shares[:3].max(),
            f"{name}_with_question": (shares * about).max(),
            f"{name}_supported": covered * (weights @ shares),
            f"{name}_contradicted": covered * (1 - weights @ shares),
        }
    cues["figures_contradicted"] = 0
    if figures := [term for term in key if is_number(term)]:
        cues["figures_found"] = weights @ [share(figures, said) for said in found]
        has_other = any(is_number(term) and term not in asked for term in found[0])
        cues["figures_contradicted"] = covered * has_other * (1 - cues["figures_found"])
    return cues


def _pairs_found(said: Sequence[str], passage: Sequence[str], but: Sequence[str] = ()) -> int:
    pairs = {pair for pair in pairwise(said) if not (pair[0] in but and pair[1] in but)}
    return len(pairs.intersection(pairwise(passage)))


def _by_sentence(asked: Sequence[str], key: Sequence[str], looked_up: LookUp) -> Cues:
    """Measure whether the very sentence that fits the question has the answer."""
    shares = sentences_found(asked, looked_up)
    about = np.array([share for share, _ in shares])
    having = np.array([weighted_share(key, said, looked_up) for _, said in shares])
    return {
        "sentence_question": about.max(),
        "sentence_key": having[about.argmax()],
        "sentence_both": (about * having).max(),
        "sentence_contradicts": about.max() * (1 - having[about.argmax()]),
    }


def _nearness(
    parsed: ParsedRecord, asked: Sequence[str], key: Sequence[str], looked_up: LookUp
) -> Cues:
    """Measure whether the answer stands nearer to the question's words than its rivals do."""
    total, best = sum(looked_up.rarity[term] for term in asked), looked_up.hits[0].passage

    def nearness(passage: Passage, wanted: Collection[str]) -> float:
        said = np.array(terms_in(passage), dtype=object)
        places = np.flatnonzero([term in wanted for term in said])
        pull = np.zeros(len(places))
        for term in set(asked).intersection(said) if len(places) else ():
            distances = np.abs(places[:, None] - np.flatnonzero(said == term)).min(axis=1)
            pull += looked_up.rarity[term] * np.exp(-distances / REACH)
        return float(pull.max(initial=0)) / total

    offered = (
        filter(is_number, terms_in(best)) if parsed.asks_for_a_figure else name_terms(best.text)
    )
    rivals = set(offered) - {*asked, *parsed.answer_terms}
    near = [nearness(hit.passage, key) for hit in looked_up.hits[:3]]
    rival = nearness(best, rivals)
    return {
        "near_in_best": near[0],
        "near_in_any": max(near),
        "rival_near": rival,
        "nearer_than_rivals": near[0] - rival,
        "rivals": math.log1p(len(rivals)),
    }


def _names_found(parsed: ParsedRecord, best: Collection[str], several: Collection[str]) -> Cues:
    """Measure which of the answer's names and figures the passages have, whole or in part."""
    named = [parsed.added_by(terms(name)) for name in names(parsed.answer[:LONGEST_OPENING])]
    named = [*filter(None, named), *([term] for term in added_terms(parsed) if is_number(term))]
    if not (shares := np.array([share_found(name, best) for name in named])).size:
        return {}
    return {
        "first_name_found": shares[0],
        "best_name_found": shares.max(),
        "names_found": math.log1p((shares == 1).sum()),
        "names_half_found": ((shares > 0) & (shares < 1)).mean(),
        "names_absent": (shares == 0).mean(),
        "name_in_any": max(share_found(name, several) for name in named),
    }


def documented_claim_cues(parsed: ParsedRecord) -> Cues:
    """Set each sentence against the passages, unless those are about something else."""
    if (found := parsed.looked_up) is None or not found.hits:
        return {}
    about = weighted_share(asked_terms(parsed), terms_in(found.hits[0].passage), found)
    if about < COVERING_SHARE and not found.for_claims:
        return {}
    return claim_cues(parsed.document_supports, parsed.document_index, parsed.question_roots)


class DocumentSource(EvidenceSource):
    """The passages that were looked up in the user's documents."""

    name = "documents"
    cue_sets: Mapping[str, CueSet] = {
        "look_up": CueSet(DOCUMENTS, look_up_cues, LOOK_UP_DIRECTIONS),
        "documented_claims": CueSet(DOCUMENTS, documented_claim_cues, CLAIM_DIRECTIONS),
    }

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        return cls() if any(parsed.looked_up for parsed in training) else None
