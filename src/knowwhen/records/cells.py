"""A field's value as JSON would best hold it, from whatever a cell or another tool made of it."""

import json
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from knowwhen.records.fields import (
    PARSERS,
    TEXT_FIELDS,
    is_blank,
    parse_label,
    parse_probability,
    parse_text,
    unpack,
)

TEXT_LISTS = frozenset({"references", "choices", "samples", "context"})
NO_NUMBER = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "-"})  # As R and Excel write it.
# Lists and objects that knowwhen writes and no record reads, which a table holds as JSON.
NESTED = frozenset({"confidence_drivers", "least_supported", "judge_settings"})
CELLS_REMEMBERED = 2**12
ONLY_TEXT = frozenset({str})

# The type in which each field needs no tidying. Probabilities and lists have their own checks.
TIDY_TYPES: dict[str, type] = {name: str for name, parse in PARSERS.items() if parse is parse_text}
TIDY_TYPES |= {"context": str, "correct": bool}
PROBABILITIES = frozenset(name for name, parse in PARSERS.items() if parse is parse_probability)

_decode = json.JSONDecoder().raw_decode


def tidy_value(field: str, value: Any) -> object:
    """Return a value in its field's type, or None for a blank. Raise ValueError if it has none."""
    kind = type(value)
    if kind is float and field in PROBABILITIES and 0 <= value <= 1:
        return value
    if kind is list and field in TEXT_LISTS and ONLY_TEXT.issuperset(map(type, value)):
        return value
    is_no_number = kind is str and field not in TEXT_FIELDS and value.strip().lower() in NO_NUMBER
    if is_no_number or is_blank(value):
        return None
    parsed = PARSERS[field](value)
    if field == "context":  # Its objects may hold more than the passages.
        return unpack(value, "[") if len(parsed) != 1 or parsed[0] != value else value
    return list(parsed) if type(parsed) is tuple else parsed


@lru_cache(1024)
def cell_reader(field: str) -> Callable[[Any], object]:
    """Return the function that gives a column's cells their field's type.

    A cell that does not fit stays as it is, and is an error only where the field is used.
    """
    general = partial(_typed, field)
    if field in NESTED:
        return lambda cell: None if is_blank(cell) else unpack(cell, ("[", "{"))
    if field not in PARSERS:
        return lambda cell: cell
    if PARSERS[field] is parse_text:
        return lambda cell: cell if type(cell) is str and cell.strip() else general(cell)
    if PARSERS[field] in (parse_label, parse_probability):
        remembered = lru_cache(CELLS_REMEMBERED)(general)
        return lambda cell: remembered(cell) if type(cell) is str else general(cell)
    return partial(_texts, general) if field in TEXT_LISTS else general


def _typed(field: str, cell: object) -> object:
    """Return a cell in its field's type, or as it is if it does not fit."""
    try:
        value = tidy_value(field, cell)
    except ValueError:
        return cell
    # Among graded scores 1 may be the worst, so only --label-threshold can say what it means.
    return int(value) if type(value) is bool and str(cell).strip()[:1].isdigit() else value


def _texts(general: Callable[[object], object], cell: object) -> object:
    """Read a list of texts quickly if it is plain JSON, as most are, and otherwise by `general`."""
    if type(cell) is str and cell[:2] == '["':
        try:
            items, end = _decode(cell)
        except (ValueError, RecursionError):
            return general(cell)
        if end == len(cell) and ONLY_TEXT.issuperset(map(type, items)):
            return items
    return general(cell)
