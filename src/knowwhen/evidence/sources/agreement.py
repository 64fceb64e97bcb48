"""How far the other answers to a question agree with this one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean

import numpy as np
from rapidfuzz import fuzz

from knowwhen.evidence.cues import AGREEMENT, FAIR, STRONG, WEAK, CueSet
from knowwhen.evidence.parsed import LONGEST_LEAD, Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource
from knowwhen.evidence.sources.surface import HEDGE
from knowwhen.text.names import initials, name_terms, names
from knowwhen.text.refusals import mentions_refusal
from knowwhen.text.terms import is_number, share_found, terms
from knowwhen.text.words import words

MOST_SAMPLES_TO_PAIR = 8
MOST_CLAIMS = 60
AGREEING_OVERLAP = 0.6
MOST_SAMPLES_FOR_CONSENSUS = 10
MOST_KEY_TERMS, MOST_WORDS_TO_JOIN = 20, 12
FEW_TERMS = 3

AGREEMENT_DIRECTIONS = {
    "overlap": STRONG,
    **dict.fromkeys(("agreeing", "covering", "covered", "spelling", "figures"), FAIR),
    **dict.fromkeys(("best_overlap", "worst_overlap"), FAIR),
}
CONSENSUS_DIRECTIONS = {
    "same": STRONG,
    **dict.fromkeys(("states_theirs", "surely_same"), FAIR),
    **dict.fromkeys(("entropy", "surely_other"), -WEAK),
}


def agreement_cues(parsed: ParsedRecord) -> Cues:
    """Measure how far the answer's terms overlap with those of each sample."""
    claims = parsed.claims[:MOST_CLAIMS]
    others = _claims_of_samples(parsed)
    covered = [share_found(claims, other) for other in others]
    covering = [share_found(other, claims) for other in others]
    overlap = [max(pair) for pair in zip(covered, covering, strict=True)]
    spelling = [fuzz.token_set_ratio(" ".join(claims), " ".join(other)) / 100 for other in others]
    cues = {
        "count": math.log(len(others)),
        "identical": fmean(set(claims) == set(other) for other in others),
        "agreeing": fmean(share >= AGREEING_OVERLAP for share in overlap),
        "covered": fmean(covered),
        "covering": fmean(covering),
        "best_covering": max(covering),
        "overlap": fmean(overlap),
        "best_overlap": max(overlap),
        "worst_overlap": min(overlap),
        "spelling": fmean(spelling),
        # Logs often keep samples in a fixed order, each from its own prompt or model.
        "first_overlap": overlap[0],
        "last_overlap": overlap[-1],
        "length": fmean(math.log1p(len(other)) for other in others),
    }
    figures = set(filter(is_number, claims))
    their_figures = [found for other in others if (found := set(filter(is_number, other)))]
    if figures and their_figures:
        cues["figures"] = fmean(
            len(figures & theirs) / min(len(figures), len(theirs)) for theirs in their_figures
        )
    if pairs := list(combinations(others[:MOST_SAMPLES_TO_PAIR], 2)):
        cues["among_samples"] = fmean(_overlap(one, other) for one, other in pairs)
        cues["outvoted"] = max(cues["among_samples"] - cues["overlap"], 0)
    return cues


def agreement(parsed: ParsedRecord) -> float:
    """Return the raw signal: the mean overlap of the answer with each sample, from 0 to 1."""
    claims = parsed.claims[:MOST_CLAIMS]
    return fmean(_overlap(claims, other) for other in _claims_of_samples(parsed))


def _claims_of_samples(parsed: ParsedRecord) -> list[list[str]]:
    return [parsed.claims_in(terms(sample))[:MOST_CLAIMS] for sample in parsed.samples]


def _overlap(one: list[str], other: list[str]) -> float:
    """Return the larger share that one list has of the other, so a name agrees with a sentence."""
    return max(share_found(one, other), share_found(other, one))


@dataclass(frozen=True, slots=True)
class Gist:
    """What an answer or a sample comes down to."""

    key: list[str]  # The name or figure that it offers, or else all that it adds.
    forms: frozenset[str]  # Every term, with initials and words run together.
    is_sure: bool

    @classmethod
    def of(cls, text: str, parsed: ParsedRecord) -> "Gist":
        text = text[:LONGEST_LEAD]
        lead, added = parsed.lead if text == parsed.answer else parsed.lead_of(text)
        figures = [term for term in added if is_number(term)]
        if figures and parsed.asks_for_a_figure:
            key = figures
        elif len(added) <= FEW_TERMS:
            key = added
        else:
            key = parsed.added_by(name_terms(lead)) or figures or added
        short_forms = [initials(name) for name in names(text) if " " in name]
        joined = map("".join, pairwise(words(lead)[:MOST_WORDS_TO_JOIN]))
        forms = frozenset((*terms(text), *terms(" ".join((*short_forms, *joined)))))
        is_sure = not HEDGE.search(text.lower()) and not mentions_refusal(lead)
        return cls(key[:MOST_KEY_TERMS], forms, is_sure)


def _gists(parsed: ParsedRecord) -> list[Gist]:
    """Return the answer's gist, and then each sample's."""
    texts = [parsed.answer, *parsed.samples[:MOST_SAMPLES_FOR_CONSENSUS]]
    found = {text: Gist.of(text, parsed) for text in set(texts)}
    return [found[text] for text in texts]


def consensus_cues(parsed: ParsedRecord) -> Cues:
    """Measure whether the samples name the same thing as the answer, however they word it."""
    gists = _gists(parsed)
    states = np.array([[share_found(one.key, by.forms) for one in gists] for by in gists])
    np.fill_diagonal(states, 1)
    same = np.maximum(states, states.T)
    mean_sameness, sure = same.mean(axis=1), np.array([gist.is_sure for gist in gists[1:]])
    return {
        "same": float(same[0, 1:].mean()),
        "best_same": float(same[0, 1:].max()),
        "states_theirs": float(states[0, 1:].mean()),
        "states_the_first": float(states[0, 1]),
        "stated_by_them": float(states[1:, 0].mean()),
        # Semantic entropy, with soft clusters: each answer's share of like answers.
        "entropy": -fmean(map(math.log, mean_sameness)),
        "lead": float(mean_sameness[0] - mean_sameness[1:].max()),
        "surely_same": float((same[0, 1:] * sure).mean()),
        "surely_other": float(((1 - same[0, 1:]) * sure).mean()),
    }


class AgreementSource(EvidenceSource):
    """Other answers that were sampled for the same question."""

    name = "agreement"
    cue_sets: Mapping[str, CueSet] = {
        "agreement": CueSet(AGREEMENT, agreement_cues, AGREEMENT_DIRECTIONS),
        "consensus": CueSet(AGREEMENT, consensus_cues, CONSENSUS_DIRECTIONS),
    }


def sample_cues(parsed: ParsedRecord) -> Cues:
    """Return the cues that a cascade weighs its samples by, each named "<set>.<cue>"."""
    cue_sets = {"agreement": agreement_cues(parsed), "consensus": consensus_cues(parsed)}
    return {f"{s}.{name}": value for s, cues in cue_sets.items() for name, value in cues.items()}
