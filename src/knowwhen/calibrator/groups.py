"""Calibration within groups of rows: those with the same value in the column that `by` names."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import expit

from knowwhen.errors import InputError, setting
from knowwhen.records.fields import field_error, is_blank, parse_text
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic

BLANK = ""
FEWEST_ROWS_OF_A_VALUE, MOST_VALUES = 10, 100
# Standard deviations of the priors, in log-odds. The shift's is chosen from these by the data.
SHIFT_PRIOR_SDS, SLOPE_PRIOR_SD = np.geomspace(0.05, 2, 12), 0.2
FLATTEST_SLOPE = 0.05

ByValues = NDArray[np.object_]  # Each row's value in that column.


def value_of(record: Record, column: str | None) -> str:
    """Return a row's value as text, which reads the same from JSON as from a table."""
    if column == "model":
        return record.model.strip()
    if column is None or is_blank(cell := record.row.get(column)):
        return BLANK
    try:
        text = parse_text(cell).strip()
    except ValueError:
        remedy = f"For {setting('by')}, give a text or a number."
        problem = ValueError(f"which is not one value. {remedy}")
        raise field_error(record.place, column, cell, problem) from None
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.removesuffix(".0") if text.removesuffix(".0").isdigit() else text


def values_of(records: Sequence[Record], column: str | None) -> ByValues:
    return np.array([value_of(record, column) for record in records], dtype=object)


def shown(value: str) -> str:
    """Return a value as messages and tables write it."""
    return value or "(blank)"


def common_values(values: ByValues, column: str, source: str) -> list[str]:
    """Return the values with enough rows to be calibrated separately, commonest first."""
    counts = Counter(values.tolist()).most_common(MOST_VALUES)
    common = [value for value, rows in counts if rows >= FEWEST_ROWS_OF_A_VALUE]
    if not set(common) - {BLANK}:
        raise InputError(
            f"{source}: no value of {column!r} has {FEWEST_ROWS_OF_A_VALUE} rows, so "
            f"{setting('by')} has nothing to calibrate. Name a column with a few large groups, "
            f"such as a topic. To keep a conversation's rows together, use {setting('group_by')}."
        )
    return common


class Adjustment(BaseModel, frozen=True):
    """The line that turns pooled log-odds into those of one value."""

    slope: float = 1.0
    shift: float = 0.0

    @classmethod
    def fit(cls, logits: Floats, correct: Bools, shift_sd: float) -> Self:
        centre = float(logits.mean())
        (slope,), intercept = fit_logistic(
            [logits[:, None] - centre],
            correct,
            prior_sd=SLOPE_PRIOR_SD,
            prior=1.0,
            lowest=FLATTEST_SLOPE,
            intercept_prior=centre,
            intercept_sd=shift_sd,
        )
        return cls(slope=slope, shift=intercept - slope * centre)


def fit_adjustments(
    logits: Floats, correct: Bools, values: ByValues, common: Sequence[str]
) -> dict[str, Adjustment]:
    """Fit each common value's adjustment, shrunk towards none at all."""
    rows_of = {value: rows for value in common if (rows := values == value).any()}
    shift_sd = _shift_sd(expit(logits), correct, list(rows_of.values()))
    return {
        value: Adjustment.fit(logits[rows], correct[rows], shift_sd)
        for value, rows in rows_of.items()
    }


def _shift_sd(confidence: Floats, correct: Bools, rows_of_each: Sequence[Bools]) -> float:
    """Estimate how far the values truly differ (empirical Bayes), lest chance be learned."""
    surplus = np.array([(correct - confidence)[rows].sum() for rows in rows_of_each])
    by_chance = np.array([(confidence * (1 - confidence))[rows].sum() for rows in rows_of_each])
    variance = by_chance + (SHIFT_PRIOR_SDS[:, None] * by_chance) ** 2
    deviance = (np.log(variance) + surplus**2 / variance).sum(axis=1)
    return float(SHIFT_PRIOR_SDS[deviance.argmin()])
