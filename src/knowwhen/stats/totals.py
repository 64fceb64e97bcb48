"""Intervals and tests for figures that are functions of summed counts, such as F1 or BLEU."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.intervals import UNDEFINED, Estimate, group_draws

Formula = Callable[[Floats], Floats]  # Reads counts along the last axis.

PERMUTATIONS = 2000
DRAWS_AT_ONCE = 50


def apply(formula: Formula, totals: Floats) -> Floats:
    """Compute a figure from counts. It is NaN, with no warning, where they do not define it."""
    with np.errstate(all="ignore"):
        values = np.asarray(formula(totals), dtype=np.float64)
    return np.where(np.isfinite(values), values, np.nan)


class Resampler:
    """One fixed set of bootstrap resamples of groups, so that any two sums under it are paired."""

    def __init__(self, groups: Ints) -> None:
        names, self.groups = np.unique(groups, return_inverse=True)
        self.size = len(names)
        draws = group_draws(self.size, rows=self.size)
        self._draws = np.stack([draw.astype(np.uint8) for draw in draws], axis=1)

    def totals(self, counts: Floats, subsets: Sequence[Ints]) -> Floats:
        """Return the sums by subset, resample and column. Resample 0 is the data as it is."""
        ends = np.cumsum([0, *map(len, subsets)])
        rows = np.concatenate(subsets)
        members = csr_array((np.ones(len(rows)), rows, ends), (len(subsets), len(counts)))
        sums = np.empty((len(subsets), 1 + self._draws.shape[1], counts.shape[1]))
        for number, column in enumerate(counts.T):
            cells = members @ csr_array((column, self.groups, np.arange(len(column) + 1)))
            drawn = [cells @ batch for batch in self._batches_of_draws()]
            sums[:, :, number] = np.column_stack([cells.sum(axis=1), *drawn])
        return sums

    def groups_in(self, rows: Ints) -> int:
        """Count the groups that these rows belong to."""
        return int(np.count_nonzero(np.bincount(self.groups[rows])))

    def swap_tests(self, counts: Sequence[Floats], formula: Formula) -> list[float]:
        """Return a paired permutation test's p-value for each pair of systems, swapping groups."""
        by_group = np.zeros((self.size, len(counts), counts[0].shape[1]))
        np.add.at(by_group, self.groups, np.stack(counts, axis=1))
        rng, totals = np.random.default_rng(0), by_group.sum(axis=0)
        swaps = (
            rng.integers(2, size=(DRAWS_AT_ONCE, self.size), dtype=bool)
            for _ in range(PERMUTATIONS // DRAWS_AT_ONCE)
        )
        moved = np.concatenate([np.tensordot(batch, by_group, axes=1) for batch in swaps])
        p_values = []
        for one, other in combinations(range(len(counts)), 2):
            shift = np.vstack([np.zeros_like(totals[0]), moved[:, other] - moved[:, one]])
            gaps = apply(formula, totals[one] + shift) - apply(formula, totals[other] - shift)
            p_values.append(_permutation_p_value(np.abs(np.nan_to_num(gaps))))
        return p_values

    def _batches_of_draws(self) -> Iterator[Floats]:
        for start in range(0, self._draws.shape[1], DRAWS_AT_ONCE):
            yield self._draws[:, start : start + DRAWS_AT_ONCE].astype(np.float64)


def _permutation_p_value(gaps: Floats) -> float:
    """Return the share of gaps that are as large as the first, which is the observed one.

    If it exceeds every permuted gap, a normal approximation gives a smaller p-value.
    """
    p_value = float(np.mean(gaps >= gaps[0] * (1 - 1e-9)))
    if p_value * len(gaps) < 1.5 and gaps[1:].any():
        return min(p_value, float(2 * ndtr(-gaps[0] / np.sqrt(np.mean(gaps[1:] ** 2)))))
    return p_value


def normal_score(draws: Floats) -> float:
    """Return the first figure as a z-score, in standard deviations of the rest, or else 0."""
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
