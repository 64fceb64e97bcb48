"""Tests of whether some rows stand out, which read only sums, so that thousands are cheap.

Each gives the signed root of a likelihood ratio, to be read as a z-score. Unlike a t score,
that stays accurate far out in the tails, where a correction for many tests looks.
"""

from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, logsumexp, rel_entr

from knowwhen.stats.arrays import Bools, Floats, Ints

LEVELS = 200
TILTS = np.sinh(np.linspace(-5, 5, 401))
# Smaller gaps are not worth a reader's time, however certain a large file makes them.
SMALLEST_GAP_IN_DEVIATIONS, SMALLEST_OVERCONFIDENCE = 0.1, 0.05


class Contrast(Protocol):
    """A one-sided test of a set of rows against all the others."""

    columns: list[Floats]  # What to sum over a set of rows. The first counts them.
    residuals: Floats

    def evidence(self, sums: Floats, step: float = 1) -> Floats:
        """Return a z-score for each set of rows, from its sums along the first axis.

        Outcomes move in steps of so many rows, which the continuity correction allows for.
        """


class HigherLoss:
    """A test that some rows have higher losses than the rest. It goes by ranks alone."""

    def __init__(self, losses: Floats) -> None:
        _, inverse, ties = np.unique(losses, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - ties / 2)[inverse]
        levels = np.round(LEVELS * (ranks - ranks.min()) / (np.ptp(ranks) or 1)) / LEVELS
        self.columns = [np.ones(len(levels)), levels]
        self.residuals = levels - levels.mean()
        self._rows, self._total, self._deviation = len(levels), levels.sum(), levels.std()
        # Cramér's rate function of these levels, as the root of twice its value at each mean.
        values, counts = np.unique(levels, return_counts=True)
        tilted = TILTS[:, None] * values + np.log(counts / len(levels))
        cumulants = logsumexp(tilted, axis=1)
        self._means = np.maximum.accumulate(np.exp(tilted - cumulants[:, None]) @ values)
        self._roots = np.sign(TILTS) * np.sqrt(2 * np.abs(TILTS * self._means - cumulants))

    def evidence(self, sums: Floats, step: float = 1) -> Floats:
        inside, outside = np.maximum(sums[0], 1), np.maximum(self._rows - sums[0], 1)
        loss = sums[1] - step / 2
        means = loss / inside, (self._total - loss) / outside
        here, elsewhere = (np.interp(mean, self._means, self._roots) for mean in means)
        matters = means[0] - means[1] > SMALLEST_GAP_IN_DEVIATIONS * self._deviation
        return np.where(matters, np.sqrt(inside * here**2 + outside * elsewhere**2), 0)


class Overconfidence:
    """A test that some rows are overconfident, and by more than the rows as a whole."""

    def __init__(self, confidence: Floats, correct: Bools) -> None:
        right, gaps = correct.astype(np.float64), confidence - correct
        self.columns = [np.ones(len(gaps)), right, confidence, gaps**2]
        self.residuals = gaps - gaps.mean()
        self._usual_gap = max(float(gaps.mean()), 0)

    def evidence(self, sums: Floats, step: float = 1) -> Floats:
        rows = np.maximum(sums[0], 1)
        accuracy, claimed, squared_gap = (total / rows for total in sums[1:])
        right = np.minimum(accuracy + step / 2 / rows, 1)
        expected = np.clip(claimed - self._usual_gap, 1e-9, 1 - 1e-9)
        deviance = 2 * np.abs(rel_entr(right, expected) + rel_entr(1 - right, 1 - expected))
        # Confidences that say nothing of the outcome add noise of their own to the gap.
        noise = squared_gap - (claimed - accuracy) ** 2 - accuracy * (1 - accuracy)
        midpoint = (right + expected) / 2
        wald = (expected - right) ** 2 / (midpoint * (1 - midpoint) + np.maximum(noise, 0))
        matters = (right < expected) & (claimed - right > SMALLEST_OVERCONFIDENCE)
        return np.where(matters, np.sqrt(rows * np.minimum(deviance, wald)), 0)


class GroupedContrast:
    """A contrast for rows that are correlated within groups, corrected by the design effect."""

    def __init__(self, contrast: Contrast, groups: Ints) -> None:
        self._contrast, self._groups, residuals = contrast, groups, contrast.residuals
        sizes, squares = np.bincount(groups), float(residuals @ residuals)
        within_groups = (np.bincount(groups, residuals) ** 2).sum() - squares
        at_most = sizes @ (sizes - 1) * squares / len(groups)
        # The intraclass correlation of the residuals.
        self._correlation = float(np.clip(within_groups / at_most, 0, 1)) if at_most else 0.0

    def log_p(self, inside: Bools) -> float:
        """Return the log of the one-sided p-value of these rows."""
        if inside.all() or not inside.any():
            return 0.0
        centred = inside - inside.mean()
        effective_group_size = (np.bincount(self._groups, centred) ** 2).sum() / (centred @ centred)
        design_effect = 1 + self._correlation * max(effective_group_size - 1, 0)
        sums = np.array([column[inside].sum() for column in self._contrast.columns])
        return float(log_ndtr(-self._contrast.evidence(sums, design_effect) / design_effect**0.5))
