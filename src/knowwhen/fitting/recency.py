"""Recency: a guarantee is for future rows, so it must not lean on a past that was better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.methods.dataset import Dataset
from knowwhen.records.record import Record
from knowwhen.records.times import time_of
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.changepoint import start_of_worse_tail
from knowwhen.stats.splits import one_row_per_group

FALSE_ALARMS = 0.004  # The chance of finding a change in a log that has none.
SHARE_WITH_A_TIME = 0.9


@dataclass(frozen=True, slots=True)
class Decline:
    """The part of a log in which answers are wrong more often than in the rest."""

    rows: Bools
    description: str
    is_likely_newest: bool  # False at the start of a log without times, as most run oldest first.


def find_decline(
    dataset: Dataset,
    usable: Bools,
    confidence: Floats,
    rng: np.random.Generator,
    mendable: Bools | None = None,
) -> Decline | None:
    """Test whether the newest `usable` rows are worse, in all or among the more confident half.

    Without times, either end of the log may be the newest, and both are tested. For escalation,
    only the errors that the stronger model would mend count: those of the `mendable` rows.
    """
    independent = np.isin(np.arange(len(dataset)), one_row_per_group(dataset.groups, usable, rng))
    confident = confidence >= np.nanmedian(confidence)
    orders, errors, are_wrong = _orders(dataset.records, rng), ~dataset.correct, "are wrong"
    if mendable is not None:
        errors, are_wrong = errors & mendable, "are wrong where the stronger model is right"
    for (part, remedy), order in orders.items():
        tested = order[independent[order]]
        wrong, subsets = errors[tested], [independent[tested], confident[tested]]
        if start := start_of_worse_tail(wrong, subsets, FALSE_ALARMS / len(orders)):
            rows = order[np.flatnonzero(order == tested[start])[0] :]
            description = (
                f"The {part} {len(rows):,} rows are worse than the rest: "
                f"{wrong[start:].mean():.0%} of them {are_wrong}, against "
                f"{wrong[:start].mean():.0%}. So only they were used to test thresholds. {remedy}"
            )
            return Decline(np.isin(np.arange(len(dataset)), rows), description, part != "first")
    return None


def _orders(records: Sequence[Record], rng: np.random.Generator) -> dict[tuple[str, str], Ints]:
    """Return each order in which the rows may run from old to new, with what to call its end."""
    times = np.array([time_of(record) for record in records], dtype=np.float64)
    is_timed = ~np.isnan(times)
    if is_timed.mean() >= SHARE_WITH_A_TIME and len(np.unique(times[is_timed])) > 1:
        # Rows of one time are shuffled, as their order in the file says nothing.
        order = np.lexsort((rng.random(len(times)), np.nan_to_num(times, nan=-np.inf)))
        return {("newest", "Fit again when there are more like them."): order}
    remedy = "If the order of the rows is not that of time, shuffle them or add a 'time' column."
    order = np.arange(len(records))
    return {("last", remedy): order, ("first", remedy): order[::-1]}
