"""How a metric is named, shown and given an interval."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from knowwhen.stats.arrays import Floats
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.totals import Formula


@dataclass(frozen=True, slots=True)
class Metric:
    """A metric's name, and how its values are written. Its formula is kept apart."""

    name: str
    title: str
    meaning: str
    # A "share" is a mean of hits and misses, "counts" is another function of those, such as F1,
    # and an "amount" is anything else.
    kind: Literal["share", "counts", "amount"] = "amount"
    digits: int | None = None  # None: it is shown as a percentage.
    better: Literal["higher", "lower"] | None = "higher"

    @property
    def noun(self) -> str:
        """The title within a sentence."""
        return self.title.lower() if self.title.replace(" ", "")[1:].islower() else self.title

    def shown(self, value: float | None, decimals_of_percent: int = 1) -> str:
        """Write a value for people to read."""
        if value is None:
            return "undefined"
        if self.digits is None:
            return f"{value:z.{decimals_of_percent}%}"
        digits = self.digits if abs(value) < 1000 else 0
        return f"{value:z,.{digits}f}" if abs(value) < 1e7 else f"{value:.1e}"

    def shown_gap(self, value: float | None) -> str:
        """Write a difference with its sign. One between percentages is in points."""
        text = self.shown(value).removesuffix("%")
        return f"+{text}" if value and value > 0 else text

    def interval(self, estimate: Estimate, is_gap: bool = False) -> str:
        """Write an estimate's interval, or nothing if it has none."""
        if estimate.low is None:
            return ""
        shown = self.shown_gap if is_gap else self.shown
        return f"{shown(estimate.low).removesuffix('%')} to {shown(estimate.high)}"


ACCURACY = Metric("accuracy", "Accuracy", "share that is right", "share")


def with_ones(*columns: ArrayLike) -> Floats:
    """Return counts whose column 0 counts the items, as `mean_of` expects."""
    stacked = np.column_stack(columns)
    return np.column_stack([np.ones(len(stacked)), stacked])


def mean_of(column: int) -> Formula:
    """Return the formula for the mean of a column of counts made by `with_ones`."""
    return ratio(column, 0)


def ratio(numerator: int, denominator: int) -> Formula:
    """Return the formula that divides one column's total by another's."""
    return lambda totals: totals[..., numerator] / totals[..., denominator]
