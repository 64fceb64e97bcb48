"""95% intervals, for rows that may come in dependent groups."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.stats.arrays import Bools, Floats, Ints

Z_95 = 1.959963984540054
MOST_RESAMPLES, FEWEST_RESAMPLES = 1000, 200
ROWS_TO_RESAMPLE = 10_000_000


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its 95% interval. None means that the data does not define it."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.value is None:
            return "undefined"
        if self.low is None or self.high is None:
            return f"{self.value:.3f}"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


UNDEFINED = Estimate(None, None, None)


def proportion(hits: Bools, groups: Ints) -> Estimate:
    """Return a share with Wilson's interval, at the effective sample size of grouped rows."""
    if not len(hits):
        return UNDEFINED
    share, size = float(hits.mean()), float(len(hits))
    variance_of_total = float((np.bincount(groups, hits - share) ** 2).sum())  # Cluster-robust.
    if share in (0, 1):
        size = len(np.unique(groups))  # Nothing shows that a group's rows are independent.
    elif variance_of_total:
        size *= min(1, size * share * (1 - share) / variance_of_total)
    shrinkage = Z_95**2 / size
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    margin = math.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    low, high = max(centre - margin, 0), min(centre + margin, 1)
    return Estimate(share, min(low, share), max(high, share))


def mean_of_shares(strata: Sequence[Bools]) -> Estimate:
    """Return the mean of several shares, with Price and Bonett's interval."""
    return _mean_of_means([hits.astype(float) for hits in strata], lowest=0, pseudo_count=2)


def mean_of_gains(before: Sequence[Bools], after: Sequence[Bools]) -> Estimate:
    """Return the mean change in several shares, each measured twice on the same rows."""
    changes = [new.astype(float) - old for old, new in zip(before, after, strict=True)]
    return _mean_of_means(changes, lowest=-1, pseudo_count=1)


def _mean_of_means(strata: Sequence[Floats], lowest: int, pseudo_count: int) -> Estimate:
    """Return the mean of the strata's means, which lie from `lowest` to 1, with a Wald interval.

    Pseudo-observations at either end, shared among the strata, keep its coverage in small samples.
    """
    extra, centres, variances = pseudo_count / len(strata), [], []
    for stratum in strata:
        size = len(stratum) + 2 * extra
        centres.append((stratum.sum() + extra * (lowest + 1)) / size)
        squares = ((stratum**2).sum() + extra * (lowest**2 + 1)) / size
        variances.append((squares - centres[-1] ** 2) / size)
    value, centre = float(np.mean([stratum.mean() for stratum in strata])), float(np.mean(centres))
    margin = Z_95 * math.sqrt(sum(variances)) / len(strata)
    low, high = min(centre - margin, value), max(centre + margin, value)
    return Estimate(value, max(low, float(lowest)), min(high, 1.0))


def resamples(groups: Ints) -> Iterator[Ints]:
    """Yield the row numbers of seeded bootstrap resamples, which draw whole groups."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    rows = np.arange(len(groups))
    if len(names) == len(rows):  # The same draws, without counting them.
        rng, row_of_group = np.random.default_rng(0), np.argsort(group_of_row)
        for _ in range(_resamples_for(len(rows))):
            yield row_of_group[rng.integers(len(rows), size=len(rows))]
        return
    for draws in group_draws(len(names), len(rows)):
        yield np.repeat(rows, draws[group_of_row])


def group_draws(groups: int, rows: int) -> Iterator[Ints]:
    """Yield how often each resample draws each group. The more rows, the fewer resamples."""
    rng = np.random.default_rng(0)
    for _ in range(_resamples_for(rows)):
        yield np.bincount(rng.integers(groups, size=groups), minlength=groups)


def _resamples_for(rows: int) -> int:
    return max(FEWEST_RESAMPLES, min(MOST_RESAMPLES, ROWS_TO_RESAMPLE // rows))


def bootstrap(statistic: Callable[[Ints], float], groups: Ints) -> Estimate:
    """Return a statistic of row numbers with its percentile interval. NaN means undefined."""
    value = statistic(np.arange(len(groups)))
    if math.isnan(value):
        return UNDEFINED
    if _is_one_group(groups):
        return Estimate(value, None, None)
    low, high = np.nanquantile([statistic(rows) for rows in resamples(groups)], [0.025, 0.975])
    return Estimate(value, min(float(low), value), max(float(high), value))


def total_gap(gaps_of: Callable[[Ints], Floats], groups: Ints) -> Estimate:
    """Return a calibration error, the sum of absolute gaps, with an interval for its true value.

    Noise only ever inflates such a sum, so a percentile interval would never reach zero, even for
    perfect confidences. Here the low end takes off all that noise could have added, and the high
    end adds what it could have hidden.
    """
    gaps = gaps_of(np.arange(len(groups)))
    value = float(np.abs(gaps).sum())
    if _is_one_group(groups):
        return Estimate(value, None, None)
    added, hidden = [], []
    for rows in resamples(groups):
        noise = gaps_of(rows) - gaps
        added.append(np.abs(noise).sum())
        hidden.append(-(np.sign(gaps) * noise).sum())
    low, high = value - np.quantile(added, 0.975), value + max(np.quantile(hidden, 0.975), 0)
    return Estimate(value, max(float(low), 0.0), min(float(high), 1.0))


def gap_difference(
    first: Callable[[Ints], Floats], second: Callable[[Ints], Floats], groups: Ints
) -> Estimate:
    """Return one calibration error less another on the same rows, with a paired interval.

    Noise inflates the two unequally: confidences that fill more bins gather more of it. So each
    end also allows for what noise typically adds to one of them.
    """
    gaps = [gaps_of(np.arange(len(groups))) for gaps_of in (first, second)]
    errors = [float(np.abs(observed).sum()) for observed in gaps]
    value = errors[0] - errors[1]
    if _is_one_group(groups):
        return Estimate(value, None, None)
    differences, noise = [], []
    for rows in resamples(groups):
        first_gaps, second_gaps = first(rows), second(rows)
        differences.append(np.abs(first_gaps).sum() - np.abs(second_gaps).sum())
        noise.append([np.abs(first_gaps - gaps[0]).sum(), np.abs(second_gaps - gaps[1]).sum()])
    added = np.minimum(np.mean(noise, axis=0), errors)
    low, high = np.quantile(differences, [0.025, 0.975])
    return Estimate(value, float(min(low, value) - added[0]), float(max(high, value) + added[1]))


def _is_one_group(groups: Ints) -> bool:
    return bool((groups == groups[0]).all())
