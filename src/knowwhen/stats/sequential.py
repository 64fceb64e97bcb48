"""A test of shares that may be looked at after every row, for ever.

For each share there are bets that it has risen above its limit, begun afresh at every row. Their
total value is a non-negative supermartingale while the limit holds, so by Ville's inequality it
ever grows to 1 / alpha with a chance of at most alpha.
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
    row: int  # Counted from 0, among all rows that the test has had.
    share: int  # The one with the most evidence.


class RisingShares:
    """Tests that no event's chance, given the rows before, is ever above its limit."""

    def __init__(self, limits: Floats, alpha: float, rows_before: int = 0) -> None:
        limits = limits.clip(1e-9, 1)[:, None]
        self._on_hit = np.log1p(RISES * (1 - limits) / limits)
        self._on_miss = np.log1p(-RISES)
        self._value = np.full(self._on_hit.shape, -np.inf)  # Of the bets begun so far, as logs.
        self._needed = np.log(self._value.size / alpha)
        self.rows = rows_before
        self.crossing: Crossing | None = None

    @property
    def evidence(self) -> float:
        """From 0 for none, to 1 once the test has rejected."""
        if self.crossing:
            return 1.0
        total = logsumexp(self._value) - np.log(self._value.size)
        return float(np.clip(total / (self._needed - np.log(self._value.size)), 0, 1))

    def add(self, hits: Bools) -> None:
        """`hits` has a row for each observation, and a column for each limit."""
        for start in range(0, len(hits), ROWS_AT_ONCE):
            some = hits[start : start + ROWS_AT_ONCE]
            if not self.crossing:
                self._bet(some)
            self.rows += len(some)

    def _bet(self, hits: Bools) -> None:
        steps = np.where(hits[:, :, None], self._on_hit, self._on_miss)
        grown = steps.cumsum(axis=0)
        stakes = _log_stakes(self.rows + np.arange(len(hits)))[:, None, None]
        begun = np.concatenate([self._value[None], stakes - (grown - steps)])
        values = np.logaddexp.accumulate(begun, axis=0)[1:] + grown
        self._value = values[-1]
        if len(over := np.flatnonzero(logsumexp(values, axis=(1, 2)) >= self._needed)):
            self.crossing = Crossing(self.rows + int(over[0]), int(values[over[0]].max(1).argmax()))


def _log_stakes(rows: Ints) -> Floats:
    """The stakes sum to 1, and shrink so slowly that a late change is found nearly as fast."""
    before, after = np.log(rows + np.e), np.log(rows + np.e + 1)
    return np.asarray(np.log(np.log1p(1 / (rows + np.e)) / (before * after)))


def highest_shares(hits: Ints, rows: Ints, alpha: float) -> Floats:
    """Return Clopper and Pearson's upper bounds, which all hold but for a chance of `alpha`."""
    bounds = beta.isf(alpha / len(hits), hits + 1, np.maximum(rows - hits, 1))
    return np.where(hits >= rows, 1.0, bounds)


def start_of_rise(hits: Bools, limit: float) -> int:
    """Return the likeliest row from which the share has been above its limit, up to the last."""
    rows, found = np.arange(1, len(hits) + 1), hits[::-1].cumsum()
    shares = (found / rows).clip(limit, 1 - 1e-9)
    fit = found * np.log(shares / limit) + (rows - found) * np.log((1 - shares) / (1 - limit))
    return len(hits) - 1 - int(fit.argmax())
