"""From the cells of any table to rows: finding the header, and giving known fields their types."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import median_high
from typing import Any

from knowwhen.errors import InputError, count, setting, tell
from knowwhen.records.fields import NESTED, PARSERS, cell_reader, field_name, is_blank
from knowwhen.records.names import HEADERS, field_of, key_of
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import PlacedRows, Row

ROWS_THAT_SHOW_THE_HEADER = 50
_TOTALS = "total,totals,grand total,subtotal,sum,average,avg,mean,overall,summe,gesamt,mittelwert"
TOTALS = frozenset(
    spell(word) + end
    for word in _TOTALS.split(",")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
)
FIGURE = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)? ?%?|=.+")

Cells = Sequence[Any]  # An empty cell is "".
Numbered = tuple[int, Cells]  # As a spreadsheet numbers its rows.
Spans = dict[int, dict[int, int]]  # The heights of merged cells, by first row and by position.
# By title. A sheet enters each merged cell in the spans that it is given before it yields its row.
Sheets = Mapping[str, Callable[[Spans], Iterator[Numbered]]]


def has_content(cells: Cells) -> bool:
    return not all(map(is_blank, cells))


def known_names(cells: Cells, options: ReadOptions) -> int:
    """Count the cells that hold a familiar name of a column."""
    keys = {key_of(cell) for cell in cells if isinstance(cell, str) and len(cell) < 100} - {""}
    return len(keys & HEADERS.union(map(key_of, options.map.values())))


def find_header(rows: Sequence[Numbered], options: ReadOptions) -> int:
    """Return the header's position among the first rows. A title is narrower than it."""
    if options.header_row:
        return 0
    widths = [len(cells) - sum(map(is_blank, cells)) for _, cells in rows]
    known = [known_names(cells, options) for _, cells in rows]
    for position, width in enumerate(widths):
        if known[position] >= min(2, max(widths)) and width > max(widths[:position], default=0):
            # Of a header in two levels, the upper has gaps or repeats, and the lower the names.
            below, distinct = position + 1, len({*rows[position][1]} - {""})
            is_upper = below < len(rows) and known[below] > known[position]
            return position + (is_upper and widths[below] > distinct)
    usual = median_high(widths)
    return next(n for n, width in enumerate(widths) if known[n] == width or 2 * width > usual)


def first_rows(rows: Iterable[Numbered], options: ReadOptions) -> list[Numbered]:
    """Return the first rows with content, among which the header must be."""
    start = options.header_row or 1
    filled = (row for row in rows if row[0] >= start and has_content(row[1]))
    return list(islice(filled, ROWS_THAT_SHOW_THE_HEADER))


def has_title(rows: Iterable[Numbered], options: ReadOptions) -> bool:
    """Tell whether anything stands above a table's header."""
    head = first_rows(rows, replace(options, header_row=None))
    if head and options.header_row:
        return head[0][0] < options.header_row
    return bool(head) and find_header(head, options) > 0


def read_table(
    rows: Iterator[Numbered], name: str, options: ReadOptions, delimiter: str | None = None
) -> PlacedRows:
    """Yield each row with its place. Only with a `delimiter` can a row have the wrong width."""
    if not (head := first_rows(rows, options)):
        return
    position = find_header(head, options)
    number, titles = head[position]
    if position:
        tell(
            f"{name}: row {number} is read as the header, and {count(position, 'row')} above it as "
            f"a title. If that is wrong, give {setting('header_row')}."
        )
    header = _read_header(titles, f"{name}, row {number}")
    width, is_named = len(header), all(header)
    readers = [
        (column, cell_reader(column)) for column in header if column in PARSERS or column in NESTED
    ]
    has_answers = not {"question", "answer"}.isdisjoint([*map(field_of, header), *options.map])
    marked = {f"\ufeff{titles[0]}", f'\ufeff"{titles[0]}"'}  # Joined files keep their marks.
    suspect = {"", *titles, *marked, *TOTALS}
    for number, cells in chain(head[position + 1 :], rows):
        place = f"{name}, row {number}"
        if not cells or (not str(cells[0]).strip() and not has_content(cells)):
            continue
        if cells[0] in suspect:
            if _repeats_header(
                [titles[0], *cells[1:]] if cells[0] in marked else cells, titles, place
            ):
                continue
            if has_answers and _are_totals(cells, header):
                remedy = f"Remove it, or give {setting('bad_rows', flag='--skip-bad-rows')}"
                options.reject(place, InputError(f"{place}: it holds totals. {remedy}."), cells)
                continue
        if delimiter and len(cells) != width and _is_ragged(cells, header):
            options.reject(place, _wrong_width(place, cells, header, delimiter), cells)
            continue
        is_plain = is_named and len(cells) == width
        row = dict(zip(header, cells)) if is_plain else _with_gaps(header, cells)  # noqa: B905
        for column, read in readers:
            row[column] = read(row[column])
        yield place, row


def _repeats_header(cells: Cells, titles: Cells, place: str) -> bool:
    """Tell whether a row is the header again, as in joined files. Another order is an error."""
    if cells == titles:
        tell(f"{place} repeats the header, and is no record.")
    elif len(named := {*titles} - {""}) > 1 and {*cells} - {""} == named:
        raise InputError(
            f"{place} repeats the header in another order. Put the rows from there on in a file of "
            "their own, and give the folder."
        )
    return cells == titles


def _are_totals(cells: Cells, header: Sequence[str]) -> bool:
    """Tell a row of totals: a word, then only figures, with gaps below the columns of text."""
    word, *rest = (cell for cell in cells if not is_blank(cell))
    if word not in TOTALS or not rest or not all(FIGURE.fullmatch(str(cell)) for cell in rest):
        return False
    return any(map(is_blank, map(_with_gaps(header, cells).get, filter(None, header))))


def _is_ragged(cells: Cells, header: Sequence[str]) -> bool:
    """Tell whether a row has content beyond the header, or ends before a named column."""
    return has_content(cells[len(header) :]) or any(header[len(cells) :])


def _with_gaps(header: Sequence[str], cells: Cells) -> Row:
    """Make a row of cells that do not line up with the header. Unnamed columns are numbered."""
    row = dict.fromkeys(filter(None, header), "")
    for position, cell in enumerate(cells):
        column = header[position] if position < len(header) else ""
        if column or not is_blank(cell):
            row[column or f"column {position + 1}"] = cell
    return row


def _wrong_width(place: str, cells: Cells, header: Sequence[str], delimiter: str) -> InputError:
    remedy = f"Put quotes around text that contains {delimiter!r} or a line break"
    cause = "The file may be cut off. " if len(cells) < len(header) else ""
    return InputError(
        f"{place}: it has {count(len(cells), 'cell')}, but the header has {len(header)}. {cause}"
        f"{remedy}, or give {setting('delimiter')} or {setting('header_row')}."
    )


def _read_header(cells: Cells, place: str) -> list[str]:
    header = [field_name(str(cell).strip()) for cell in cells]
    seen = set()
    for column in filter(None, header):
        if column in seen:
            raise InputError(f"{place}: two columns are named {column!r}. Rename one of them.")
        seen.add(column)
    return header
