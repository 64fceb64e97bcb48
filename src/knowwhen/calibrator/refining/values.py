"""Calibration within each value of the column that `--by` names."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import expit

from knowwhen.errors import InputError
from knowwhen.records.fields import is_blank, parse_text
from knowwhen.records.record import Record, field_error
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic

BLANK = ""
FEWEST_ROWS_OF_A_VALUE, MOST_VALUES = 10, 100
SHIFT_SPREADS = np.geomspace(0.05, 2, 12)
SLOPE_SPREAD, FLATTEST_SLOPE = 0.2, 0.05

Values = NDArray[np.object_]  # The value of each row.


def value_of(record: Record, column: str | None) -> str:
    """Return a row's value as text, which reads the same from JSON as from a table."""
    if column == "model":
        return record.model.strip()
    if column is None or is_blank(cell := record.row.get(column)):
        return BLANK
    try:
        text = parse_text(cell).strip()
    except ValueError:
        problem = ValueError("which is not one value. For --by, give a text or a number.")
        raise field_error(record.place, column, cell, problem) from None
    if text.lower() in ("true", "false"):
        return text.lower()
    return text.removesuffix(".0") if text.removesuffix(".0").isdigit() else text


def values_of(records: Sequence[Record], column: str | None) -> Values:
    return np.array([value_of(record, column) for record in records], dtype=object)


def shown(value: str) -> str:
    return value or "(blank)"


def common_values(values: Values, column: str, source: str) -> list[str]:
    """Return those that get a calibration of their own, commonest first."""
    counts = Counter(values.tolist()).most_common(MOST_VALUES)
    common = [value for value, rows in counts if rows >= FEWEST_ROWS_OF_A_VALUE]
    if not set(common) - {BLANK}:
        raise InputError(
            f"{source}: no value of {column!r} has {FEWEST_ROWS_OF_A_VALUE} rows, so --by has "
            "nothing to calibrate. Name a column with a few large groups, such as a topic. To keep "
            "a conversation's rows together, use --group-by."
        )
    return common


class Adjustment(BaseModel, frozen=True):
    """Turns the pooled log-odds into those of one value."""

    slope: float = 1.0
    shift: float = 0.0

    @classmethod
    def fit(cls, logits: Floats, correct: Bools, shift_spread: float) -> Self:
        centre = float(logits.mean())
        (slope,), level = fit_logistic(
            [logits[:, None] - centre],
            correct,
            spreads=SLOPE_SPREAD,
            prior=1.0,
            lowest=FLATTEST_SLOPE,
            intercept_prior=centre,
            intercept_spread=shift_spread,
        )
        return cls(slope=slope, shift=level - slope * centre)


def fit_adjustments(
    logits: Floats, correct: Bools, values: Values, common: Sequence[str]
) -> dict[str, Adjustment]:
    rows = {value: own for value in common if (own := values == value).any()}
    spread = _shift_spread(expit(logits), correct, list(rows.values()))
    return {value: Adjustment.fit(logits[own], correct[own], spread) for value, own in rows.items()}


def _shift_spread(confidence: Floats, correct: Bools, rows: Sequence[Bools]) -> float:
    """Estimate how far values truly differ, so that chance differences are not learned."""
    surplus = np.array([(correct - confidence)[own].sum() for own in rows])
    by_chance = np.array([(confidence * (1 - confidence))[own].sum() for own in rows])
    variance = by_chance + (SHIFT_SPREADS[:, None] * by_chance) ** 2
    return float(SHIFT_SPREADS[(np.log(variance) + surplus**2 / variance).sum(axis=1).argmin()])
