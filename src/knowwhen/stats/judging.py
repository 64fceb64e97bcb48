"""How far a judge's verdicts can be trusted, from people's labels on some of the same answers."""

import math
from dataclasses import dataclass

import numpy as np

from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import UNDEFINED, Estimate, proportion


@dataclass(frozen=True, slots=True)
class JudgeErrors:
    """A judge's two error rates, on answers that people labelled too."""

    wrong: int  # The answers that people found wrong.
    right: int
    passes_wrong: Estimate  # The share of the wrong answers that the judge passed.
    fails_right: Estimate

    def __str__(self) -> str:
        passes = _rate("passes", self.passes_wrong, self.wrong, "wrong")
        return f"The judge {passes}. It {_rate('fails', self.fails_right, self.right, 'right')}."


def _rate(verb: str, rate: Estimate, answers: int, grade: str) -> str:
    if rate.value is None:
        return f"is untested on {grade} answers, as people found none"
    return (
        f"{verb} {round(rate.value * answers):,} of the {answers:,} that people found {grade}: "
        f"{rate.value:.0%} (95% interval {rate.low:.0%} to {rate.high:.0%})"
    )


def judge_errors(judge: Bools, people: Bools, groups: Ints | None = None) -> JudgeErrors:
    """Compare a judge's verdicts with people's. Without `groups`, the rows are independent."""
    groups = np.arange(len(people)) if groups is None else groups
    return JudgeErrors(
        wrong=int((~people).sum()),
        right=int(people.sum()),
        passes_wrong=proportion(judge[~people], groups[~people]),
        fails_right=proportion(~judge[people], groups[people]),
    )


def corrected_accuracy(judge: Bools, people: Bools, sampled: Bools, groups: Ints) -> Estimate:
    """Estimate the share that people would find right, by prediction-powered inference.

    `people` is read only on the `sampled` rows, which must be a random sample. With verdicts of
    yes or no, the power-tuned estimator (PPI++) is post-stratification: people's accuracy among
    the passed and among the failed answers, weighted by how many of all rows the judge passed and
    failed. Wilson's intervals of these parts are combined by the method of variance estimates
    recovery (MOVER), since a normal interval is too narrow where the judge seldom errs.
    """
    if not sampled.any():
        return UNDEFINED
    expected, influence = np.zeros(len(judge)), np.zeros(len(judge))
    accuracies, below, above = [], [], []
    for verdict in (False, True):
        stratum = judge == verdict
        weight, checked = float(stratum.mean()), stratum & sampled
        # Where nobody checked a verdict, it stands, and might be wrong every time.
        unchecked = Estimate(float(verdict), 0.0, 1.0)
        value, low, high = _ends(_share(people[checked]) if checked.any() else unchecked)
        expected[stratum] = value
        influence[checked] = weight * (people[checked] - value) / max(checked.sum(), 1)
        accuracies.append(value)
        below.append(weight * (value - low))
        above.append(weight * (high - value))
    passed, fewest, most = _ends(_share(judge))
    shifts = [(accuracies[1] - accuracies[0]) * (end - passed) for end in (fewest, most)]
    value = float(expected.mean())
    widening = math.sqrt(_design_effect(influence + (expected - value) / len(judge), groups))
    low = value - widening * math.hypot(*below, min(shifts))
    high = value + widening * math.hypot(*above, max(shifts))
    return Estimate(value, max(low, 0.0), min(high, 1.0))


def _share(hits: Bools) -> Estimate:
    return proportion(hits, np.arange(len(hits)))


def _ends(estimate: Estimate) -> tuple[float, float, float]:
    return estimate.value or 0.0, estimate.low or 0.0, estimate.high or 0.0


def _design_effect(influence: Floats, groups: Ints) -> float:
    """Return how many times larger an estimate's variance is because its rows come in groups."""
    independent = float(influence @ influence)
    grouped = float((np.bincount(groups, influence) ** 2).sum())
    return max(grouped / independent, 1.0) if independent else 1.0
