"""A certified threshold from few labels, asked for one at a time, and probabilities from the same.

Thresholds are tested from strict to loose, stopping at the first that has not passed
(fixed-sequence testing). Each has an exact sequential binomial test, which spreads the error level
over the numbers of labels at which it may pass (alpha spending). So labelling may stop at any time.
All tests go through the rows in one random order, so a label that one has read serves the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import bdtrc, expit

from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.risk_control import LOWEST_THRESHOLD, Certificate, fewest_answers

SHARE_SET_ASIDE, MOST_SET_ASIDE = 0.1, 300
FIRST_COVERAGE, COVERAGE_STEP = 0.2, 0.02
FIRST_ROWS = 3  # The first threshold answers at least this many times the fewest that can pass.
MOST_LABELS = 5000  # For one threshold.
# A threshold spends half of its error level within its share of this many labels, and the rest ever
# more slowly. Strict thresholds thus pass early, and leave the labels to those that are in doubt.
USUAL_LABELS, SPENDING_SHAPE = 100, 1.5
HOPELESS = 0.01  # The p-value at which a threshold is given up as too risky.

# The map's priors: its log-odds at the median score, and the logarithms of its two slopes. On the
# training splits of the benchmark's logs, accuracy falls steeply among low ranks and is nearly flat
# among high ones.
RANK_LEVEL, RANK_SLOPES = 0.8, (1.6, 0.25)
PRIOR_DEVIATIONS = (1.2, 0.25, 0.5)
MARGIN = 0.005  # A hundred labels cannot justify a probability nearer to 0 or 1.
LEAST_SLOPE = 0.02  # It keeps scores apart where the curve is flat.
NEAREST_TO_AN_END = 1e-6


@dataclass(frozen=True, slots=True)
class Progress:
    """What the labels so far have certified, and which row to ask about next."""

    certificate: Certificate | None  # It counts the labels with which its threshold passed.
    coverage: float  # The share of all rows that the certificate answers.
    next_row: int | None  # None: more labels would gain nothing.
    next_coverage: float  # That of the threshold under test.
    evidence: float  # That threshold's labels, as a share of all it needs if no more are wrong.
    used: tuple[int, ...]  # The rows whose labels were read.


class SequentialTest:
    """A plan for certifying a threshold, which is fixed before any label is seen.

    Args:
        scores: Of independent rows, by a scorer that has seen none of their labels.
        max_risk: The highest error rate allowed among the answers at or above the threshold.
        delta: The chance allowed that a false certificate is given at any time.
        rng: Sets rows aside to place the thresholds, and orders the others.
    """

    def __init__(
        self, scores: Floats, max_risk: float, delta: float, rng: np.random.Generator
    ) -> None:
        fewest = fewest_answers(max_risk, delta)
        aside = min(int(SHARE_SET_ASIDE * len(scores)), MOST_SET_ASIDE)
        first_coverage = max(FIRST_COVERAGE, FIRST_ROWS * fewest / max(len(scores) - aside, 1))
        # With room for the loosest threshold only, there is nothing to place.
        planning, order = np.split(rng.permutation(len(scores)), [aside * (first_coverage < 1)])
        *stricter, loosest = _thresholds(scores[planning], first_coverage)
        # A few rows can place a threshold so high that it could never pass, and would bar the way.
        has_room = (value for value in stricter if (scores[order] >= value).sum() >= 2 * fewest)
        self.thresholds = [*has_room, loosest]
        self._steps = []
        for threshold in self.thresholds:
            rows = order[scores[order] >= threshold][:MOST_LABELS]
            share = np.mean(scores[planning] >= threshold) if len(planning) else 1.0
            spendable = delta * _spending(len(rows), max(USUAL_LABELS * share, 2 * fewest))
            coverage = np.count_nonzero(scores >= threshold) / max(len(scores), 1)
            boundary = Boundary(max_risk, spendable)
            self._steps.append(_Step(threshold, coverage, rows.tolist(), boundary))

    def replay(self, labels: Mapping[int, bool]) -> Progress:
        """Run the test as far as these labels allow. They say, by row, whether it is right.

        No row can be passed over, since the hard ones may be the wrong ones. Give False for one
        that nobody can judge.
        """
        certificate, coverage, used = None, 0.0, dict[int, None]()
        for step in self._steps:
            read, errors, needed = step.read(labels)
            used |= dict.fromkeys(step.rows[:read])
            if needed is None:
                return Progress(certificate, coverage, None, step.coverage, 0.0, tuple(used))
            if read < needed:
                row, evidence = step.rows[read], read / needed
                return Progress(certificate, coverage, row, step.coverage, evidence, tuple(used))
            certificate, coverage = Certificate(step.threshold, read, errors), step.coverage
        return Progress(certificate, coverage, None, coverage, 1.0, tuple(used))


class Boundary:
    """The number of labels at which a threshold passes, for each number of errors among them.

    Args:
        max_risk: The error rate of the null hypothesis. A higher one passes even more seldom.
        spendable: For each number of labels from 0, the chance allowed of having passed by then.
    """

    def __init__(self, max_risk: float, spendable: Floats) -> None:
        self.max_risk, self._spendable = max_risk, spendable
        self._needed: list[int] = []
        self._spent = 0.0
        # For each number of labels, the chance of len(_needed) errors and of no earlier pass.
        self._undecided = (1 - max_risk) ** np.arange(len(spendable))

    def labels_needed(self, errors: int) -> int | None:
        """Return the labels that pass with so many errors, or None if there are too few rows."""
        while len(self._needed) <= errors:
            start = self._needed[-1] + 1 if self._needed else 1
            affordable = np.flatnonzero((self._spent + self._undecided <= self._spendable)[start:])
            if not len(affordable):
                return None
            needed = start + int(affordable[0])
            self._needed.append(needed)
            self._spent += self._undecided[needed]
            self._undecided[needed:] = 0
            # One more error: new[n] = risk * old[n - 1] + (1 - risk) * new[n - 1].
            self._undecided = lfilter([0, self.max_risk], [1, self.max_risk - 1], self._undecided)
        return self._needed[errors]


@dataclass(frozen=True, slots=True)
class _Step:
    """One threshold, and the rows at or above it in the order of asking."""

    threshold: float
    coverage: float
    rows: list[int]
    boundary: Boundary

    def read(self, labels: Mapping[int, bool]) -> tuple[int, int, int | None]:
        """Read until it passes, fails or lacks a label. Count those read, wrong and needed."""
        read = errors = 0
        needed = self.boundary.labels_needed(0)
        while needed is not None and read < needed and self.rows[read] in labels:
            read += 1
            if not labels[self.rows[read - 1]]:
                errors += 1
                is_hopeless = bdtrc(errors - 1, read, self.boundary.max_risk) < HOPELESS
                needed = None if is_hopeless else self.boundary.labels_needed(errors)
        return read, errors, needed


def _thresholds(planning: Floats, first_coverage: float) -> list[float]:
    """Return quantiles from strict to loose, and last the lowest threshold of all."""
    shares = np.arange(first_coverage, 1 - COVERAGE_STEP / 2, COVERAGE_STEP)
    quantiles = np.quantile(planning, 1 - shares, method="lower") if len(planning) else ()
    return sorted({max(float(value), LOWEST_THRESHOLD) for value in (*quantiles, 0)}, reverse=True)


def _spending(rows: int, median: float) -> Floats:
    """Return the share of the error level that 0, 1, ... labels may spend: all with the last."""
    odds = (np.arange(rows + 1) / median) ** SPENDING_SHAPE
    spent = odds / (1 + odds)
    return spent / spent[-1] if rows else spent


class RisingMap(BaseModel, frozen=True):
    """A strictly rising map from scores to probabilities (beta calibration)."""

    intercept: float
    low_slope: float = Field(gt=0)
    high_slope: float = Field(gt=0)

    def __call__(self, scores: Floats) -> Floats:
        curve = expit(self.intercept + _tails(scores) @ [self.low_slope, self.high_slope])
        return np.asarray(MARGIN + LEAST_SLOPE * scores + (1 - 2 * MARGIN - LEAST_SLOPE) * curve)


def fit_rising_map(
    scores: Floats, correct: Bools, all_scores: Floats, *, ranks: bool = True
) -> RisingMap:
    """Fit the map to labels, which may be few, all alike, and chosen by their scores.

    Args:
        scores: Of the labelled rows.
        correct: Their labels.
        all_scores: Of the whole log, whose median is where the prior is firmest.
        ranks: False if the scores are rough probabilities already, and so the best first guess.
    """
    centre = _tails(np.median(all_scores, keepdims=True))[0]
    level, slopes = (RANK_LEVEL, RANK_SLOPES) if ranks else (centre.sum(), (1.0, 1.0))
    prior, tails = np.array([level, *np.log(slopes)]), _tails(scores) - centre

    def loss(weights: Floats) -> float:
        logits = weights[0] + tails @ np.exp(weights[1:])
        misfit = np.logaddexp(0, np.where(correct, -logits, logits)).sum()
        return float(misfit + (((weights - prior) / PRIOR_DEVIATIONS) ** 2).sum() / 2)

    bounds = [(value - 20, value + 20) for value in prior]  # They keep the search from overflowing.
    weights = minimize(loss, prior, bounds=bounds).x
    low, high = np.exp(weights[1:])
    return RisingMap(intercept=weights[0] - centre @ [low, high], low_slope=low, high_slope=high)


def _tails(scores: Floats) -> Floats:
    """Return two columns, which stretch the low and the high scores, and sum to the log-odds."""
    inside = np.clip(scores, NEAREST_TO_AN_END, 1 - NEAREST_TO_AN_END)
    return np.stack([np.log(inside), -np.log1p(-inside)], axis=-1)
