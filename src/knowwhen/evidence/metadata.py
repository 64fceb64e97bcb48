"""Cues that a row gives ready-made: its model, its `signals`, and columns that the user names."""

import math
import reprlib
from collections import Counter
from collections.abc import Sequence

from knowwhen.errors import InputError
from knowwhen.evidence.catalogue import Topic
from knowwhen.evidence.likelihood import probability_cues
from knowwhen.evidence.reading import Cues
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL
from knowwhen.generation.rivals import P_TRUE
from knowwhen.records.fields import is_blank, parse_number
from knowwhen.records.record import Record

FEWEST_ROWS_IN_A_CATEGORY = 5
MOST_CATEGORIES = 50
LARGEST_VALUE = 1e30

# The categories of a signal, or None when it is a number.
Categories = tuple[str, ...] | None


def is_metadata(signal: str) -> bool:
    return signal == "model" or signal.startswith((NAMED_SIGNAL, COLUMN))


def metadata_topic(signal: str) -> Topic:
    if signal == "model":
        return Topic("which model answered", signal)
    if signal.startswith(COLUMN):
        return Topic(f"the column {signal.removeprefix(COLUMN)}", signal, direct=True)
    return Topic(f"the signal {signal.removeprefix(NAMED_SIGNAL)}", signal, direct=True)


def find_categories(signal: str, records: Sequence[Record]) -> Categories:
    values = [value for record in records if not is_blank(value := _value(signal, record))]
    if signal != "model" and all(_number(value) is not None for value in values):
        return None
    common = Counter(map(_category, values)).most_common(MOST_CATEGORIES)
    return tuple(sorted(name for name, rows in common if rows >= FEWEST_ROWS_IN_A_CATEGORY))


def metadata_cues(signal: str, categories: Categories, record: Record) -> Cues:
    value = _value(signal, record)
    if categories is not None:
        return {name: name == _category(value) for name in categories}
    if (number := _number(value)) is None:
        raise InputError(
            f"{record.place}: {signal.removeprefix(COLUMN)!r} is {reprlib.repr(value)}, but the "
            "calibrator was fitted on numbers there. Give a number, or leave it blank."
        )
    if signal == NAMED_SIGNAL + P_TRUE and 0 <= number <= 1:
        return probability_cues(number)
    return {"value": max(-LARGEST_VALUE, min(number, LARGEST_VALUE))}


def _value(signal: str, record: Record) -> object:
    if signal == "model":
        return record.model
    if signal.startswith(COLUMN):
        return record.row.get(signal.removeprefix(COLUMN))
    return record.signals.get(signal.removeprefix(NAMED_SIGNAL))


def _number(value: object) -> float | None:
    # A flag reads the same from JSON as from a table, where it is text.
    flag = {"true": 1.0, "false": 0.0}.get(str(value).lower())
    try:
        number = parse_number(value) if flag is None else flag
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _category(value: object) -> str:
    return str(value).strip()
