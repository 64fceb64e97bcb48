"""Learn-Then-Test: a threshold above which the error rate is provably at most a chosen risk.

Each threshold has an exact binomial test of the null hypothesis that its error rate exceeds the
risk. Thresholds are tested from strict to loose, stopping at the first failure (fixed-sequence
testing). The strictest ones answer too few rows to pass, so several sequences start at different
thresholds, and share the error level equally (Bonferroni's correction).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from scipy.stats import binom

from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.metrics import answered_and_errors
from knowwhen.stats.splits import one_row_per_group

GRID_STEPS = 100
# However lenient the risk, an answer that is all but surely wrong is not worth giving.
LOWEST_THRESHOLD = 0.05
LOSS_THRESHOLDS = np.arange(1000, 0, -2) / 1000
ROUND_RISKS = (0.01, 0.02, 0.03, *(step / 20 for step in range(1, 20)))
TARGET_POWER = 0.8  # The chance of a certificate that advice on more rows aims for.
LARGEST_USEFUL_SPLIT = 1_000_000
ROWS_FOR_BETTING = 3  # In a group, on average. With fewer, the exact test of one row is stronger.
STAKES = np.array([0.25, 0.5, 0.75, 0.9, 0.99])
STAKES_ON_A_DIFFERENCE = np.array([0.15, 0.3, 0.6, 0.9])  # Its margin is small beside its spread.


@dataclass(frozen=True, slots=True)
class Certificate:
    """A threshold that passed, with the reserved rows that it answers and the errors among them."""

    threshold: float
    answered: int
    errors: int


def fewest_answers(max_risk: float, delta: float) -> int:
    """Return how many answers, all of them right, it takes to certify anything."""
    return math.ceil(math.log(delta) / math.log1p(-max_risk))


def risk_p_value(answered: ArrayLike, errors: ArrayLike, max_risk: float) -> Floats:
    """Return the binomial p-value of the null hypothesis that the risk exceeds `max_risk`."""
    return np.asarray(binom.cdf(np.asarray(errors), np.asarray(answered), max_risk))


def certify(
    planning: Floats,
    confidence: Floats,
    correct: Bools,
    max_risk: float,
    delta: float,
    also: Bools | None = None,
) -> Certificate | None:
    """Return the lowest threshold that the reserved rows certify, or None when there is none.

    This is fixed-sequence testing with several starts. The chance that any threshold passes whose
    true error rate exceeds `max_risk` (the family-wise error rate) is at most `delta`.

    Args:
        planning: Confidences of other rows than the reserved ones. They alone choose the
            thresholds and where each sequence starts, so the order is fixed before any test.
        confidence: Of the reserved rows, which are independent, and unseen by the scorer.
        correct: Their labels.
        max_risk: The highest error rate allowed among the answers at or above the threshold.
        delta: The chance allowed that the certificate is false.
        also: Rows among which a threshold must pass by themselves too. That is an
            intersection-union test, which needs no further correction.
    """
    also = np.ones_like(correct) if also is None else also
    grid = _threshold_grid(planning)
    expected, _ = answered_and_errors(planning, np.ones(len(planning), dtype=bool), grid)
    start_sizes = _start_sizes(int(also.sum()), max_risk, delta)
    start_steps = np.searchsorted(expected * also.sum() / len(planning), start_sizes)
    starts = set(np.minimum(start_steps, len(grid) - 1).tolist()) or {len(grid) - 1}

    answered, errors = answered_and_errors(confidence, correct, grid)
    among_some = answered_and_errors(confidence[also], correct[also], grid)
    p_values = np.maximum(
        risk_p_value(answered, errors, max_risk), risk_p_value(*among_some, max_risk)
    )
    last_passed = -1
    for start in starts:
        for step in range(start, len(grid)):
            if p_values[step] > delta / len(starts):
                break
            last_passed = max(last_passed, step)
    if last_passed < 0:
        return None
    return Certificate(
        float(grid[last_passed]), int(answered[last_passed]), int(errors[last_passed])
    )


def highest_risky_threshold(
    loss_up_to: Floats, groups: Ints, max_risk: float, delta: float, rng: np.random.Generator
) -> float:
    """Return the value above which every threshold is certified, for a loss that only falls.

    A row has a loss of 1 at any threshold up to its `loss_up_to`, and none above. The risk is the
    mean loss of a random row of a random group. As it is monotone, one fixed sequence from the
    strictest threshold down needs no correction. Infinity means that nothing passes.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    drawn = one_row_per_group(groups, np.ones(len(groups), dtype=bool), rng)
    for threshold in np.unique(np.append(loss_up_to, np.inf))[::-1]:
        losses = loss_up_to >= threshold
        if sizes.sum() >= ROWS_FOR_BETTING * len(sizes) > 0:
            p_value = betting_p_value(np.bincount(group_of_row, losses) / sizes, max_risk)
        else:
            p_value = float(risk_p_value(len(sizes), losses[drawn].sum(), max_risk))
        if p_value > delta:
            return float(threshold)
    return -np.inf


def lowest_threshold_within(
    confidence: Floats, loss_if_kept: Floats, groups: Ints, max_loss: float, delta: float
) -> float | None:
    """Return the lowest threshold at which the mean loss is certified to be at most `max_loss`.

    A row below the threshold loses nothing, and any other from -1 to 1. The thresholds are tested
    in one fixed sequence from the strictest down, on the mean of each group.
    """
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    passed = None
    for threshold in LOSS_THRESHOLDS if len(groups) else ():
        losses = np.bincount(group_of_row, loss_if_kept * (confidence >= threshold)) / sizes
        if betting_p_value(losses, max_loss, STAKES_ON_A_DIFFERENCE) > delta:
            break
        passed = float(threshold)
    return passed if passed is not None and (confidence >= passed).any() else None


def betting_p_value(losses: Floats, max_risk: float, stakes: Floats = STAKES) -> float:
    """Test the null hypothesis that losses of at most 1 exceed `max_risk` on average.

    Each of several gamblers stakes a fixed share of their wealth on every loss being lower. Under
    the null their mean wealth is expected not to grow, so its inverse is a p-value (Markov).
    """
    growth = np.log1p(stakes[:, None] * (max_risk - losses) / (1 - max_risk)).sum(axis=1)
    return float(np.exp(min(np.log(len(stakes)) - logsumexp(growth), 0)))


def lowest_certifiable(
    planning: Floats, confidence: Floats, correct: Bools, above: float, delta: float, also: Bools
) -> tuple[float, Certificate] | None:
    """Return the lowest round risk that `certify` would pass, with its certificate.

    The risk is chosen by looking at the labels, so this is advice and no guarantee.
    """
    for risk in ROUND_RISKS:
        if risk > above and (passed := certify(planning, confidence, correct, risk, delta, also)):
            return risk, passed
    return None


def reserved_rows_needed(
    confidence: Floats, correct: Bools, reserved: int, max_risk: float, delta: float
) -> int | None:
    """Estimate a split larger than `reserved` that would probably certify a threshold.

    None means that no threshold looks safe enough for more rows to help. This is advice, drawn
    from held-out rows, and no part of the guarantee.
    """
    coverage, risk = _smoothed_risk_coverage(confidence, correct)
    size = reserved
    while (size := math.ceil(size * 1.1) + 1) <= LARGEST_USEFUL_SPLIT:
        level = delta / max(1, len(_start_sizes(size, max_risk, delta)))
        answered = np.floor(coverage * size)
        most_errors = binom.ppf(level, answered, max_risk) - 1
        if np.max(binom.cdf(most_errors, answered, risk)) >= TARGET_POWER:
            return size
    return None


def lowest_risk(confidence: Floats, correct: Bools) -> float:
    """Estimate the error rate of the most trustworthy answers."""
    return float(_smoothed_risk_coverage(confidence, correct)[1].min())


def _smoothed_risk_coverage(confidence: Floats, correct: Bools) -> tuple[Floats, Floats]:
    """Return the coverage and the risk at each threshold.

    The risk has Laplace's smoothing, so that a few lucky rows at the top do not read as no risk.
    """
    answered, errors = answered_and_errors(confidence, correct, _threshold_grid(confidence))
    return answered / len(correct), (errors + 1) / (answered + 2)


def _threshold_grid(confidence: Floats) -> Floats:
    """Return the percentiles from the top down, and last the lowest threshold of all."""
    shares = np.arange(1, GRID_STEPS) / GRID_STEPS
    percentiles = np.append(np.quantile(confidence, shares, method="lower"), 0)
    return np.unique(percentiles.clip(min=LOWEST_THRESHOLD))[::-1]


def _start_sizes(reserved: int, max_risk: float, delta: float) -> list[int]:
    """Return the expected answers at each sequence's start: 2, 4, 8, ... times the fewest."""
    fewest = fewest_answers(max_risk, delta)
    return [fewest * 2**power for power in range(1, (reserved // fewest).bit_length())]
