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
from knowwhen.records.passages import LookUp
from knowwhen.text.terms import is_number, terms

SHARPNESS, STEEPNESS = 20, 10  # Of the weights of the hits, and of the step to "covered".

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


def documented_claim_cues(parsed: ParsedRecord) -> Cues:
    """Set each sentence of a longer answer against the passages that were found for it."""
    if parsed.looked_up is None or not parsed.looked_up.for_claims:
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
