"""Intervals and tests for figures that are functions of summed counts, such as F1 or BLEU."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.intervals import UNDEFINED, Estimate, group_draws

Formula = Callable[[Floats], Floats]  # Reads counts along the last axis.

SWAPS = 2000
DRAWS_AT_ONCE = 50


def apply(formula: Formula, totals: Floats) -> Floats:
    """Return NaN, and no warning, wherever the counts do not define the figure."""
    with np.errstate(all="ignore"):
        values = np.asarray(formula(totals), dtype=np.float64)
    return np.where(np.isfinite(values), values, np.nan)


class Resampler:
    """Sums counts under one fixed set of resamples, so that any two sums are paired."""

    def __init__(self, groups: Ints) -> None:
        names, self.groups = np.unique(groups, return_inverse=True)
        self.size = len(names)
        draws = group_draws(self.size, rows=self.size)
        self._draws = np.stack([own.astype(np.uint8) for own in draws], axis=1)

    def totals(self, counts: Floats, subsets: Sequence[Ints]) -> Floats:
        """Return the sums by subset, resample and column. Resample 0 is the data as it is."""
        ends = np.cumsum([0, *map(len, subsets)])
        rows = np.concatenate(subsets)
        members = csr_array((np.ones(len(rows)), rows, ends), (len(subsets), len(counts)))
        sums = np.empty((len(subsets), 1 + self._draws.shape[1], counts.shape[1]))
        for number, column in enumerate(counts.T):
            cells = members @ csr_array((column, self.groups, np.arange(len(column) + 1)))
            drawn = [cells @ some for some in self._some_draws()]
            sums[:, :, number] = np.column_stack([cells.sum(axis=1), *drawn])
        return sums

    def groups_in(self, rows: Ints) -> int:
        return int(np.count_nonzero(np.bincount(self.groups[rows])))

    def swap_tests(self, counts: Sequence[Floats], formula: Formula) -> list[float]:
        """Return a p-value for each pair of systems, by swapping their outputs group by group."""
        by_group = np.zeros((self.size, len(counts), counts[0].shape[1]))
        np.add.at(by_group, self.groups, np.stack(counts, axis=1))
        rng, totals = np.random.default_rng(0), by_group.sum(axis=0)
        coins = (
            rng.integers(2, size=(DRAWS_AT_ONCE, self.size), dtype=bool)
            for _ in range(SWAPS // DRAWS_AT_ONCE)
        )
        moved = np.concatenate([np.tensordot(some, by_group, axes=1) for some in coins])
        p_values = []
        for one, other in combinations(range(len(counts)), 2):
            shift = np.vstack([np.zeros_like(totals[0]), moved[:, other] - moved[:, one]])
            gaps = apply(formula, totals[one] + shift) - apply(formula, totals[other] - shift)
            p_values.append(_share_as_large(np.abs(np.nan_to_num(gaps))))
        return p_values

    def _some_draws(self) -> Iterator[Floats]:
        for start in range(0, self._draws.shape[1], DRAWS_AT_ONCE):
            yield self._draws[:, start : start + DRAWS_AT_ONCE].astype(np.float64)


def _share_as_large(gaps: Floats) -> float:
    """The first gap is the real one. Beyond every swap, the normal tail carries on."""
    p_value = float(np.mean(gaps >= gaps[0] * (1 - 1e-9)))
    if p_value * len(gaps) < 1.5 and gaps[1:].any():
        return min(p_value, float(2 * ndtr(-gaps[0] / np.sqrt(np.mean(gaps[1:] ** 2)))))
    return p_value


def normal_score(draws: Floats) -> float:
    """Return the first figure in standard deviations of the rest, or 0 if it is undefined."""
    value, resampled = float(draws[0]), draws[1:][~np.isnan(draws[1:])]
    if np.isnan(value) or not len(resampled):
        return 0.0
    return value / max(float(resampled.std()), 1e-12)


def from_draws(draws: Floats, groups: int, limits: tuple[float, float] | None = None) -> Estimate:
    """Return the first figure, with the percentile interval of the rest.

    Resampling cannot show an outcome that never occurred. With the `limits` of a figure made of
    hits and misses, the interval also allows for as many of those as chance could have hidden.
    """
    value, resampled = float(draws[0]), draws[1:][~np.isnan(draws[1:])]
    if np.isnan(value):
        return UNDEFINED
    if groups < 2 or not len(resampled):
        return Estimate(value, None, None)
    low, high = map(float, np.quantile(resampled, [0.025, 0.975]))
    if limits:
        unseen = 1 - 0.025 ** (1 / groups)
        low = min(low, value + (limits[0] - value) * unseen)
        high = max(high, value + (limits[1] - value) * unseen)
    elif np.isclose(low, high, rtol=1e-9, atol=1e-12):
        return Estimate(value, None, None)
    return Estimate(value, min(low, value), max(high, value))
