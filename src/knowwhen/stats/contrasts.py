"""Tests of whether some rows stand out, which read only sums, so that thousands are cheap.

Each gives the signed root of a likelihood ratio, to be read as a normal score. Unlike a t score,
that stays accurate far out in the tails, where a correction for many tests looks.
"""

from typing import Protocol

import numpy as np
from scipy.special import logsumexp, rel_entr

from knowwhen.stats.arrays import Bools, Floats, Ints

LEVELS = 200
TILTS = np.sinh(np.linspace(-5, 5, 401))
# Smaller gaps are not worth a reader's time, however certain a large file makes them.
SMALLEST_GAP_IN_DEVIATIONS, SMALLEST_OVERCONFIDENCE = 0.1, 0.05


class Contrast(Protocol):
    columns: list[Floats]  # What to sum over a set of rows. The first counts them.
    residuals: Floats

    def evidence(self, sums: Floats) -> Floats:
        """Return a score for each set of rows, from its sums along the first axis."""


class HigherLoss:
    """Do these rows have higher losses than the rest? Ranks make the scale irrelevant."""

    def __init__(self, losses: Floats) -> None:
        _, place, ties = np.unique(losses, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - ties / 2)[place]
        levels = np.round(LEVELS * (ranks - ranks.min()) / (np.ptp(ranks) or 1)) / LEVELS
        self.columns = [np.ones(len(levels)), levels]
        self.residuals = levels - levels.mean()
        self._rows, self._total, self._deviation = len(levels), levels.sum(), levels.std()
        # Cramér's rate function of these levels, as the root of twice its value at each mean.
        values, uses = np.unique(levels, return_counts=True)
        tilted = TILTS[:, None] * values + np.log(uses / len(levels))
        cumulants = logsumexp(tilted, axis=1)
        self._means = np.maximum.accumulate(np.exp(tilted - cumulants[:, None]) @ values)
        self._roots = np.sign(TILTS) * np.sqrt(2 * np.abs(TILTS * self._means - cumulants))

    def evidence(self, sums: Floats) -> Floats:
        inside, outside = np.maximum(sums[0], 1), np.maximum(self._rows - sums[0], 1)
        loss = sums[1] - 0.5  # The continuity correction.
        means = loss / inside, (self._total - loss) / outside
        here, elsewhere = (np.interp(mean, self._means, self._roots) for mean in means)
        matters = means[0] - means[1] > SMALLEST_GAP_IN_DEVIATIONS * self._deviation
        return np.where(matters, np.sqrt(inside * here**2 + outside * elsewhere**2), 0)


class Overconfidence:
    """Are these rows wrong more often than they claim, and than others that claim as much?"""

    def __init__(self, confidence: Floats, correct: Bools) -> None:
        from scipy.optimize import isotonic_regression

        _, level, uses = np.unique(confidence, return_inverse=True, return_counts=True)
        usual = isotonic_regression(np.bincount(level, correct) / uses, weights=uses).x[level]
        self.columns = [np.ones(len(usual)), correct.astype(np.float64), usual, confidence]
        self.residuals = usual - correct

    def evidence(self, sums: Floats) -> Floats:
        rows = np.maximum(sums[0], 1)
        right = np.minimum((sums[1] + 0.5) / rows, 1)
        usual, claimed = np.clip(sums[2] / rows, 1e-9, 1 - 1e-9), sums[3] / rows
        surprise = rel_entr(right, usual) + rel_entr(1 - right, 1 - usual)
        matters = (right < usual) & (claimed - right > SMALLEST_OVERCONFIDENCE)
        return np.where(matters, np.sqrt(2 * rows * np.abs(surprise)), 0)


class Dependence:
    """Rows of one group go together, and so are worth less than their number."""

    def __init__(self, residuals: Floats, groups: Ints) -> None:
        self._groups = groups
        sizes, squares = np.bincount(groups), float(residuals @ residuals)
        shared = (np.bincount(groups, residuals) ** 2).sum() - squares
        at_most = sizes @ (sizes - 1) * squares / len(groups)
        self._correlation = float(np.clip(shared / at_most, 0, 1)) if at_most else 0.0

    def discount(self, inside: Bools) -> float:
        """Return what a score for these rows must be divided by: the root of the design effect."""
        if not self._correlation or inside.all() or not inside.any():
            return 1.0
        centred = inside - inside.mean()
        bunching = (np.bincount(self._groups, centred) ** 2).sum() / (centred @ centred)
        return float(np.sqrt(1 + self._correlation * max(bunching - 1, 0)))
