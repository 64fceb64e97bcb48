"""How far the other answers to a question agree with this one."""

import math
from itertools import combinations
from statistics import fmean

from rapidfuzz import fuzz

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.text.terms import is_number, share_found, terms

MOST_SAMPLES_TO_PAIR = 8
MOST_CLAIMS = 60
AGREES = 0.6


def agreement_cues(reading: Reading) -> Cues:
    mine = reading.claims[:MOST_CLAIMS]
    others = _claims_of_samples(reading)
    covered = [share_found(mine, other) for other in others]
    covering = [share_found(other, mine) for other in others]
    overlap = [max(pair) for pair in zip(covered, covering, strict=True)]
    spelling = [fuzz.token_set_ratio(" ".join(mine), " ".join(other)) / 100 for other in others]
    cues = {
        "count": math.log(len(others)),
        "identical": fmean(set(mine) == set(other) for other in others),
        "agreeing": fmean(share >= AGREES for share in overlap),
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
    figures = set(filter(is_number, mine))
    rivals = [found for other in others if (found := set(filter(is_number, other)))]
    if figures and rivals:
        cues["figures"] = fmean(len(figures & r) / min(len(figures), len(r)) for r in rivals)
    if pairs := list(combinations(others[:MOST_SAMPLES_TO_PAIR], 2)):
        cues["among_samples"] = fmean(_overlap(one, other) for one, other in pairs)
        cues["outvoted"] = max(cues["among_samples"] - cues["overlap"], 0)
    return cues


def agreement(reading: Reading) -> float:
    """Return the raw signal: the mean overlap of the answer with each sample, from 0 to 1."""
    mine = reading.claims[:MOST_CLAIMS]
    return fmean(_overlap(mine, other) for other in _claims_of_samples(reading))


def _claims_of_samples(reading: Reading) -> list[list[str]]:
    return [reading.claims_in(terms(sample))[:MOST_CLAIMS] for sample in reading.samples]


def _overlap(one: list[str], other: list[str]) -> float:
    """A short answer agrees fully with a sentence that contains it."""
    return max(share_found(one, other), share_found(other, one))
