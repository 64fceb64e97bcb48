"""An anytime-valid test that shares stay below their limits: it may be read after every row.

For each share, bets that it has risen are begun afresh at every row, on several sizes of rise.
Their total wealth, a mixture of likelihood ratios, is a non-negative supermartingale while the
limit holds. So by Ville's inequality it ever grows to 1 / alpha with a chance of at most alpha.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp
from scipy.stats import beta

from knowwhen.stats.arrays import Bools, Floats, Ints

RISES = np.array([0.02, 0.06, 0.2, 0.6])  # As shares of the way from the limit to 1.
ROWS_AT_ONCE = 512


@dataclass(frozen=True, slots=True)
class Crossing:
    """The point at which the test rejected."""

    row: int  # Counted from 0, among all rows that the test has had.
    share: int  # The one with the most evidence.


class RisingShares:
    """A sequential test that no event's chance, given the rows before, exceeds its limit."""

    def __init__(self, limits: Floats, alpha: float, rows_before: int = 0) -> None:
        limits = limits.clip(1e-9, 1)[:, None]
        self._on_hit = np.log1p(RISES * (1 - limits) / limits)
        self._on_miss = np.log1p(-RISES)
        self._log_wealth = np.full(self._on_hit.shape, -np.inf)  # Of the bets begun so far.
        self._log_boundary = np.log(self._log_wealth.size / alpha)
        self.rows = rows_before
        self.crossing: Crossing | None = None

    @property
    def evidence(self) -> float:
        """The progress towards rejection: from 0 for none, to 1 once the test has rejected."""
        if self.crossing:
            return 1.0
        log_bets = np.log(self._log_wealth.size)
        log_mean_wealth = logsumexp(self._log_wealth) - log_bets
        return float(np.clip(log_mean_wealth / (self._log_boundary - log_bets), 0, 1))

    def add(self, hits: Bools) -> None:
        """Take in observations: `hits` has a row for each, and a column for each limit."""
        for start in range(0, len(hits), ROWS_AT_ONCE):
            batch = hits[start : start + ROWS_AT_ONCE]
            if not self.crossing:
                self._bet(batch)
            self.rows += len(batch)

    def _bet(self, hits: Bools) -> None:
        """Update the wealth row by row, and note the first row at which it crosses the boundary."""
        log_ratios = np.where(hits[:, :, None], self._on_hit, self._on_miss)
        growth = log_ratios.cumsum(axis=0)
        stakes = _log_stakes(self.rows + np.arange(len(hits)))[:, None, None]
        # Each stake is discounted by the growth before its row, in which it had no part.
        discounted = np.concatenate([self._log_wealth[None], stakes - (growth - log_ratios)])
        wealth = np.logaddexp.accumulate(discounted, axis=0)[1:] + growth
        self._log_wealth = wealth[-1]
        crossed = np.flatnonzero(logsumexp(wealth, axis=(1, 2)) >= self._log_boundary)
        if len(crossed):
            row = int(crossed[0])
            self.crossing = Crossing(self.rows + row, int(wealth[row].max(axis=1).argmax()))


def _log_stakes(rows: Ints) -> Floats:
    """Return the log of the stake on the bets that begin at each row.

    The stakes sum to 1, and shrink so slowly that a late change is found nearly as fast.
    """
    before, after = np.log(rows + np.e), np.log(rows + np.e + 1)
    return np.asarray(np.log(np.log1p(1 / (rows + np.e)) / (before * after)))


def highest_shares(hits: Ints, rows: Ints, alpha: float) -> Floats:
    """Return Clopper and Pearson's upper bounds, which all hold but for a chance of `alpha`."""
    bounds = beta.isf(alpha / len(hits), hits + 1, np.maximum(rows - hits, 1))
    return np.where(hits >= rows, 1.0, bounds)


def start_of_rise(hits: Bools, limit: float) -> int:
    """Return the maximum-likelihood change point: the row since which the share is too high."""
    rows, seen = np.arange(1, len(hits) + 1), hits[::-1].cumsum()
    shares = (seen / rows).clip(limit, 1 - 1e-9)
    log_ratio = seen * np.log(shares / limit) + (rows - seen) * np.log((1 - shares) / (1 - limit))
    return len(hits) - 1 - int(log_ratio.argmax())
