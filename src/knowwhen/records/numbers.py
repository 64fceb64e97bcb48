"""Numbers that the user has explained: their decimal mark, and scores that stand for labels."""

import math
import re

from knowwhen.errors import setting
from knowwhen.records.fields import (
    TEXT_FIELDS,
    AmbiguousFileError,
    cell_reader,
    field_error,
    is_blank,
    parse_number,
)
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import PlacedRows

SCORE_COLUMN = "graded_score"


def with_plain_numbers(rows: PlacedRows, decimal: str) -> PlacedRows:
    """Rewrite numbers with a full stop and no grouping. Text fields stay as they are written."""
    group = "." if decimal == "," else ","
    whole = rf"(?:[1-9]\d{{0,2}}(?:\{group}\d{{3}})+|\d+)"
    number = re.compile(rf"\s*[-+]?{whole}(?:\{decimal}\d+)?\s*%?\s*")
    for place, row in rows:
        for column, cell in row.items():
            if isinstance(cell, str) and column not in TEXT_FIELDS and number.fullmatch(cell):
                text = cell.replace(group, "").replace(decimal, ".")
                row[column] = cell_reader(column)(text)
        yield place, row


def with_threshold(rows: PlacedRows, options: ReadOptions) -> PlacedRows:
    """Turn a graded score in `correct` into a label, and keep the score beside it."""
    threshold = options.label_threshold or 0
    for place, row in rows:
        given = row.get("correct")
        if is_blank(given) or isinstance(given, bool):
            yield place, row
            continue
        try:
            score = parse_number(given)
            if threshold > 1 and str(getattr(given, "text", given)).rstrip().endswith("%"):
                remedy = f"Give {setting('label_threshold')} {threshold / 100:g}"
                raise AmbiguousFileError(f"a percentage. {remedy}.")
        except ValueError as problem:
            options.reject(place, field_error(place, "correct", given, problem), row)
            continue
        label = None if math.isnan(score) else score >= threshold
        yield place, row | {"correct": label, SCORE_COLUMN: score}
