"""The whole stack, and its second level, which blends and calibrates the learners."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import logit

from knowwhen.evidence.evidence import Evidence
from knowwhen.methods.method import Driver, strongest, to_confidence
from knowwhen.methods.non_answers import ANSWERED, NON_ANSWERS, NonAnswers
from knowwhen.methods.stacked.learners import Learners
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.logistic import fit_logistic

WEIGHT_PRIOR, WEIGHT_STD = 0.15, 0.25
CALIBRATION_STD = 0.2
FLATTEST_SLOPE = 0.05
FEWEST_NATURAL_ROWS, SMALLEST_NATURAL_SHARE = 30, 0.1


class Blend(BaseModel, frozen=True):
    """Turns the learners' log-odds into calibrated ones, for rows with exactly these signals."""

    signals: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float
    # Beta calibration: separate slopes for low and high scores. It never changes their order.
    slopes: tuple[float, float]
    shift: float

    @classmethod
    def fit(cls, signals: frozenset[str], logits: Floats, correct: Bools, natural: Bools) -> Self:
        """Fit on out-of-fold `logits`, computed with all other signals hidden.

        `natural` marks the rows that have just these signals. They may differ from the rest, so
        where they are common, they alone decide the calibration. A rare few would speak poorly
        for a whole file that lacks the signal.
        """
        centre = logits.mean(axis=0)
        weights, typical = fit_logistic(
            [logits - centre], correct, prior_sd=WEIGHT_STD, prior=WEIGHT_PRIOR, lowest=0
        )
        intercept = typical - float(centre @ weights)
        enough = max(FEWEST_NATURAL_ROWS, SMALLEST_NATURAL_SHARE * len(natural))
        rows = natural if natural.sum() >= enough else np.ones_like(natural)
        slopes, shift = fit_logistic(
            [_two_sides(logits[rows] @ weights + intercept)],
            correct[rows],
            prior_sd=CALIBRATION_STD,
            prior=1.0,
            lowest=FLATTEST_SLOPE,
            intercept_sd=1.0,
        )
        return cls(
            signals=tuple(sorted(signals)),
            weights=tuple(weights.tolist()),
            intercept=intercept,
            slopes=(float(slopes[0]), float(slopes[1])),
            shift=shift,
        )

    def weigh(self, logits: Floats) -> Floats:
        return np.asarray(logits @ self.weights + self.intercept)

    def confidence(self, logits: Floats) -> Floats:
        return to_confidence(self.calibrate(self.weigh(logits)))

    def calibrate(self, weighed: Floats) -> Floats:
        return np.asarray(_two_sides(weighed) @ self.slopes + self.shift)


def _two_sides(logits: Floats) -> Floats:
    """Return log p and -log (1 - p), whose sum is the log-odds."""
    return np.column_stack([-np.logaddexp(0, -logits), np.logaddexp(0, logits)])


@dataclass(frozen=True, slots=True)
class Stack:
    """Both levels together: evidence in, confidence out."""

    learners: Learners
    blends: Sequence[Blend]  # In order of preference. The last needs no signal.
    non_answers: NonAnswers

    def confidence(self, evidence: Evidence, kinds: Ints) -> Floats:
        confidence = np.empty(len(evidence))
        for blend, rows, part in self._by_blend(evidence):
            confidence[rows] = blend.confidence(self.learners.logits(part))
        return self.non_answers.apply(kinds, confidence)

    def drivers(self, evidence: Evidence, kinds: Ints) -> list[tuple[Driver, ...]]:
        """Split each row's move from the typical score among the topics, and keep the largest."""
        effects: list[dict[str, float]] = [defaultdict(float) for _ in range(len(evidence))]
        for blend, rows, part in self._by_blend(evidence):
            logits = self.learners.logits(part)
            by_topic = self.learners.effects(part, np.array(blend.weights))
            slope = _mean_slope(blend, blend.weigh(logits), np.sum(list(by_topic.values()), axis=0))
            for topic, values in by_topic.items():
                for row, has, value in zip(rows, part.signals, values * slope, strict=True):
                    effects[row][
                        topic.label if topic.is_known_from(has) else "missing signals"
                    ] += value
            before = blend.confidence(logits)
            drops = logit(self.non_answers.apply(kinds[rows], before)) - logit(before)
            for row, drop in zip(rows, drops, strict=True):
                if kinds[row] != ANSWERED:
                    effects[row][NON_ANSWERS[kinds[row]]] = drop
        return [strongest(row) for row in effects]

    def _by_blend(self, evidence: Evidence) -> Iterator[tuple[Blend, Ints, Evidence]]:
        """Give each row the first blend whose signals it has, hiding its other signals."""
        numbers = np.array([first_usable(self.blends, has) for has in evidence.signals])
        for number in np.unique(numbers):
            blend, rows = self.blends[number], np.flatnonzero(numbers == number)
            part = evidence if len(rows) == len(evidence) else evidence.take(rows)
            yield blend, rows, part.limited_to(frozenset(blend.signals))


def first_usable(blends: Sequence[Blend], signals: frozenset[str]) -> int:
    """Return the number of the first blend that needs no more than these signals."""
    return next(i for i, blend in enumerate(blends) if signals.issuperset(blend.signals))


def _mean_slope(blend: Blend, weighed: Floats, moved: Floats) -> Floats:
    """Return the factor by which calibration scales each row's move from the typical score."""
    moved = np.where(np.abs(moved) < 1e-6, 1e-6, moved)
    return (blend.calibrate(weighed) - blend.calibrate(weighed - moved)) / moved
