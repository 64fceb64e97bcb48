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
from scipy.special import bdtrc, expit, logit

from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.risk_control import LOWEST_THRESHOLD, Certificate, fewest_answers

SHARE_SET_ASIDE, MOST_SET_ASIDE = 0.1, 300
FIRST_COVERAGE, COVERAGE_STEP = 0.2, 0.04
MOST_LABELS = 5000  # For one threshold.
USUAL_LABELS = 100
HOPELESS = 0.01  # The p-value at which a threshold is taken to exceed the risk.


@dataclass(frozen=True, slots=True)
class Progress:
    """What the labels so far have certified, and which row to ask about next."""

    certificate: Certificate | None
    coverage: float  # The share of all rows that the certificate answers.
    next_row: int | None  # None: more labels would gain nothing.
    next_coverage: float  # That of the threshold under test.
    evidence: float  # Its labels, as a share of those that it needs if no more are wrong.
    used: tuple[int, ...]  # The rows whose labels were read.


class SequentialTest:
    """A plan for certifying a threshold, which is fixed before any label is seen.

    Args:
        scores: Of independent rows, by a scorer that has seen none of their labels.
        max_risk: The highest error rate allowed among the answers at or above the threshold.
        delta: The chance allowed that a false certificate is ever given.
        rng: Sets rows aside to place the thresholds, and orders the others.
    """

    def __init__(
        self, scores: Floats, max_risk: float, delta: float, rng: np.random.Generator
    ) -> None:
        self.max_risk = max_risk
        aside = min(int(np.ceil(SHARE_SET_ASIDE * len(scores))), MOST_SET_ASIDE)
        planning, order = np.split(rng.permutation(len(scores)), [aside])
        fewest = fewest_answers(max_risk, delta)
        first = max(FIRST_COVERAGE, 3 * fewest / max(len(order), 1))
        self._steps = []
        for threshold in _thresholds(scores[planning], first):
            rows = order[scores[order] >= threshold][:MOST_LABELS]
            usual = max(USUAL_LABELS * np.mean(scores[planning] >= threshold), 2 * fewest)
            boundary = _Boundary(max_risk, delta * _spending(len(rows), usual))
            coverage = float(np.mean(scores >= threshold))
            self._steps.append(_Step(threshold, coverage, rows.tolist(), boundary))

    def replay(self, labels: Mapping[int, bool]) -> Progress:
        """Run the test as far as these labels allow. They say, by row, whether it is right.

        A row cannot be passed over, since the hard ones may be the wrong ones. Give False for one
        that nobody can judge.
        """
        certificate, coverage, used = None, 0.0, dict[int, None]()
        for step in self._steps:
            read = errors = 0
            needed = step.boundary.labels_needed(0)
            while needed is not None and read < needed:
                row = step.rows[read]
                if row not in labels:
                    return Progress(
                        certificate, coverage, row, step.coverage, read / needed, tuple(used)
                    )
                used[row] = None
                read += 1
                if not labels[row]:
                    errors += 1
                    hopeless = bdtrc(errors - 1, read, self.max_risk) < HOPELESS
                    needed = None if hopeless else step.boundary.labels_needed(errors)
            if needed is None:
                return Progress(certificate, coverage, None, step.coverage, 0.0, tuple(used))
            certificate, coverage = Certificate(step.threshold, read, errors), step.coverage
        return Progress(
            certificate, coverage, None, coverage, float(bool(certificate)), tuple(used)
        )


class _Boundary:
    """The number of labels at which a threshold passes, for each number of errors among them."""

    def __init__(self, max_risk: float, spendable: Floats) -> None:
        self._max_risk, self._spendable = max_risk, spendable
        self._spent = 0.0
        self._needed: list[int] = []
        self._undecided = (1 - max_risk) ** np.arange(len(spendable))

    def labels_needed(self, errors: int) -> int | None:
        """Return None if the rows are too few to make up for so many errors."""
        while len(self._needed) <= errors:
            start = self._needed[-1] + 1 if self._needed else 1
            affordable = np.flatnonzero((self._spent + self._undecided <= self._spendable)[start:])
            if not len(affordable):
                return None
            needed = start + int(affordable[0])
            self._needed.append(needed)
            self._spent += self._undecided[needed]
            self._undecided[needed:] = 0
            risk = self._max_risk
            self._undecided = lfilter([0, risk], [1, risk - 1], self._undecided)
        return self._needed[errors]


@dataclass(frozen=True, slots=True)
class _Step:
    threshold: float
    coverage: float
    rows: list[int]
    boundary: _Boundary


def _thresholds(planning: Floats, first_coverage: float) -> list[float]:
    if not len(planning):
        return []
    shares = np.arange(first_coverage, 1 - COVERAGE_STEP / 2, COVERAGE_STEP)
    quantiles = np.append(np.quantile(planning, 1 - shares, method="lower"), 0)
    return [float(value) for value in np.unique(quantiles.clip(min=LOWEST_THRESHOLD))[::-1]]


def _spending(rows: int, usual: float) -> Floats:
    odds = (np.arange(rows + 1) / usual) ** 2
    spent = odds / (1 + odds)
    return spent / spent[-1] if rows else spent


class RisingMap(BaseModel, frozen=True):
    """A strictly rising map from scores to probabilities."""

    intercept: float
    slope: float = Field(gt=0)

    def __call__(self, scores: Floats) -> Floats:
        curve = expit(self.intercept + self.slope * _log_odds(scores))
        return np.asarray(0.005 + 0.97 * curve + 0.02 * scores)


def fit_rising_map(
    scores: Floats, correct: Bools, all_scores: Floats, *, ranks: bool = True
) -> RisingMap:
    """Fit probabilities to a few labels. With `ranks=False`, scores are rough probabilities."""
    centre = float(np.median(_log_odds(all_scores)))
    level, slope = (1.0, 0.8) if ranks else (centre, 1.0)
    x = _log_odds(scores) - centre

    def loss(weights: Floats) -> float:
        z = weights[0] + np.exp(weights[1]) * x
        prior = ((weights[0] - level) / 1.5) ** 2 + ((weights[1] - np.log(slope)) / 0.3) ** 2
        return float(np.logaddexp(0, np.where(correct, -z, z)).sum() + prior / 2)

    level, log_slope = minimize(loss, [level, np.log(slope)]).x
    return RisingMap(intercept=level - np.exp(log_slope) * centre, slope=np.exp(log_slope))


def _log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, 1e-4, 1 - 1e-4)))
