"""Passages that come as records, each with a `text`."""

import reprlib
from collections.abc import Iterable, Iterator

from knowwhen.errors import InputError, warn
from knowwhen.records.fields import field_error, is_blank, parse_text
from knowwhen.records.passages import Passage
from knowwhen.records.record import PlacedRows, Row
from knowwhen.records.sources import Source, placed_rows

SOURCE_COLUMNS = ("source", "url", "title", "id")


def rows_of(source: Source) -> PlacedRows:
    """Yield each row with its place. In a list, a text stands for a row."""
    if isinstance(source, list | tuple):
        source = [{"text": item} if isinstance(item, str) else item for item in source]
    return placed_rows(source)


def listed_passages(name: str, rows: Iterable[tuple[str, Row]]) -> Iterator[Passage]:
    """Yield the rows that have a `text`, with their `title` and whatever names their source."""
    blank, columns, found = [], dict[str, None](), False
    for place, given in rows:
        row = {str(column).strip().lower(): value for column, value in given.items()}
        columns |= dict.fromkeys(row)
        if text := _text(place, row, "text"):
            names = (_text(place, row, column) for column in SOURCE_COLUMNS)
            found = True
            yield Passage(next(filter(None, names), place), _text(place, row, "title"), text)
        else:
            blank.append(place)
    if columns and "text" not in columns:
        raise InputError(
            f"{name} has no 'text' column. Its columns are: "
            f"{', '.join(map(reprlib.repr, list(columns)[:12]))}. Rename the one that holds "
            "the passages, or put a passage on each line of a .txt file."
        )
    if blank and found:
        warn(f"{blank[0]}: the passage has no 'text'. Such rows are left out: {len(blank):,}.")


def _text(place: str, row: Row, column: str) -> str:
    try:
        return "" if is_blank(row.get(column)) else parse_text(row[column]).strip()
    except ValueError as problem:
        raise field_error(place, column, row[column], problem) from None
