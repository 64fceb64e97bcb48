"""The user's own columns, as features."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from knowwhen.errors import InputError, setting, warn
from knowwhen.records.columns import listed
from knowwhen.records.fields import PARSERS, is_blank, parse_number, unpack
from knowwhen.records.numbers import SCORE_COLUMN
from knowwhen.records.record import LABEL_FIELDS, LABEL_SAMPLE, RULING_FIELDS, SCORE_FIELDS
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.task import Feature

COLUMN_PREFIX = "column:"
MISSING = "(none)"
# What knowwhen and ExplainaBoard write for their own use.
BOOKKEEPING = PARSERS.keys() - {"model"} | {
    *SCORE_FIELDS,
    *LABEL_FIELDS,
    *RULING_FIELDS,
    LABEL_SAMPLE,
    "trimmed_answer",
    *("grader", "judge_reply", "judge_settings", "earlier_answer", SCORE_COLUMN, "example_id"),
}
MOST_COLUMNS = 12
MOST_CODES = 12  # A column with so few distinct numbers is likely a rating or a code.
NAME_OF_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")
LONGEST_NAME = 100


def column_values(entries: Sequence[FileEntry], column: str) -> list[object]:
    """Return a column's values. A name such as `meta.topic` reaches into an object."""
    return [_value(entry.fields, column) for entry in entries]


def check_column(entries: Sequence[FileEntry], column: str, argument: str, source: str) -> None:
    """Refuse a column that the setting `argument` names, if no entry fills it in."""
    if all(map(is_blank, column_values(entries, column))):
        found = listed([entry.fields for entry in entries])
        raise InputError(
            f"{source} has no {column!r} column for {setting(argument)}. Its columns are: {found}. "
            "Name one of them."
        )


def as_texts(entry: FileEntry, columns: Sequence[str]) -> dict[str, str]:
    """Return an entry's values in these columns as text, without the blank ones."""
    return {name: text for name in columns if (text := as_name(_value(entry.fields, name)))}


def _value(fields: Mapping[str, object], column: str) -> object:
    outer, _, inner = column.partition(".")
    if column not in fields and isinstance(nested := fields.get(outer), dict):
        return nested.get(inner)
    return fields.get(column)


def as_name(value: object) -> str | None:
    """Write a value alike whether it came from JSON or from a table."""
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False, default=str)
    text = value.strip()
    return text.lower() if text.lower() in ("true", "false") else text


def column_features(
    systems: Sequence[Sequence[FileEntry]],
    known: Collection[str],
    asked: Sequence[str],
    source: str,
) -> list[list[Feature]]:
    """Return each system's features: the columns `asked` for, or else those that suit buckets."""
    everything = [entry for entries in systems for entry in entries]
    features = []
    for column in asked or own_columns(everything, known):
        values = column_values(everything, column)
        numbers, names = _numbers(values), list(map(as_name, values))
        typed = numbers or names
        if asked or (_suits_buckets(values, typed, len(systems[0])) and not _is_id(column, names)):
            features.append((column, typed))
    if not asked and features[MOST_COLUMNS:]:
        warn(
            f"{source}: only the first {MOST_COLUMNS} of {len(features):,} columns are made into "
            f"buckets. Choose with {setting('by')}."
        )
        del features[MOST_COLUMNS:]
    size = len(systems[0])
    return [
        [_feature(column, typed[start : start + size]) for column, typed in features]
        for start in range(0, len(everything), size)
    ]


def own_columns(entries: Sequence[FileEntry], known: Collection[str]) -> list[str]:
    """Return the names of the columns that neither the task nor knowwhen has a use for."""
    columns: dict[str, None] = {}
    for entry in entries:
        for name, value in entry.fields.items():
            if name == "model" or (name not in known and name not in BOOKKEEPING):
                inner = (f"{name}.{key}" for key in value) if isinstance(value, dict) else [name]
                columns.update(dict.fromkeys(inner))
    return [name for name in columns if isinstance(name, str) and name]


def _numbers(values: Sequence[object]) -> list[float] | None:
    """Return the values as numbers, or None if they are names or flags."""
    try:
        numbers = [math.nan if is_blank(value) else parse_number(value) for value in values]
    except ValueError:
        return None
    is_flag = any(isinstance(value, bool) for value in values)
    return None if is_flag or any(map(math.isinf, numbers)) else numbers


def _suits_buckets(values: Sequence[object], typed: Sequence[object], size: int) -> bool:
    """Tell whether a column is worth bucketing by. Each file has `size` of the values.

    Free text, lists and ids are not. Nor is what is constant in each file, such as its model.
    """
    if any(isinstance(unpack(value, ("[", "{")), list | tuple | dict) for value in values):
        return False
    if all(len(set(map(as_name, values[n : n + size]))) < 2 for n in range(0, len(values), size)):
        return False
    names = {name for name in typed[:size] if isinstance(name, str)}
    return 2 * len(names) <= size and all(len(name) <= LONGEST_NAME for name in names)


def _is_id(column: str, names: Sequence[str | None]) -> bool:
    return bool(NAME_OF_AN_ID.search(column)) and len(set(names)) > MOST_CODES


def _feature(column: str, typed: list[float] | list[str | None]) -> Feature:
    names = [value for value in typed if not isinstance(value, float)]
    return Feature(
        COLUMN_PREFIX + column, column, names or np.array(typed, np.float64), is_quoted=True
    )
