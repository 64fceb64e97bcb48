"""The second level of the stack: weigh the learners, then calibrate the result."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic

WEIGHT_PRIOR, WEIGHT_SPREAD = 0.15, 0.25
CALIBRATION_SPREAD = 0.2
FLATTEST_SLOPE = 0.05
FEWEST_NATURAL_ROWS, SMALLEST_NATURAL_SHARE = 30, 0.1


class Blend(BaseModel, frozen=True):
    """Turns the learners' log-odds into honest ones, for rows that have exactly these signals."""

    signals: tuple[str, ...]
    weights: tuple[float, ...]
    intercept: float
    # Beta calibration: separate slopes for low and high scores. It never changes their order.
    slopes: tuple[float, float]
    shift: float

    @classmethod
    def fit(cls, signals: frozenset[str], logits: Floats, correct: Bools, natural: Bools) -> Self:
        """Fit on out-of-fold `logits`, computed with all other signals hidden.

        Rows that `natural`ly have just these signals may differ from the rest, so where they are
        common, they alone decide the calibration. A rare few would speak poorly for a whole file
        that lacks the signal.
        """
        centre = logits.mean(axis=0)
        weights, typical = fit_logistic(
            [logits - centre], correct, spreads=WEIGHT_SPREAD, prior=WEIGHT_PRIOR, lowest=0
        )
        intercept = typical - float(centre @ weights)
        enough = max(FEWEST_NATURAL_ROWS, SMALLEST_NATURAL_SHARE * len(natural))
        rows = natural if natural.sum() >= enough else np.ones_like(natural)
        slopes, shift = fit_logistic(
            [_two_sides(logits[rows] @ weights + intercept)],
            correct[rows],
            spreads=CALIBRATION_SPREAD,
            prior=1.0,
            lowest=FLATTEST_SLOPE,
            intercept_spread=1.0,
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

    def calibrate(self, weighed: Floats) -> Floats:
        return np.asarray(_two_sides(weighed) @ self.slopes + self.shift)


def _two_sides(logits: Floats) -> Floats:
    """Return log p and -log (1 - p), whose sum is the log-odds."""
    return np.column_stack([-np.logaddexp(0, -logits), np.logaddexp(0, logits)])
