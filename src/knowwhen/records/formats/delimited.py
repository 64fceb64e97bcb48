"""Rows in CSV and TSV."""

import csv
import io
import math
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from json.encoder import encode_basestring
from pathlib import Path
from typing import TextIO

from knowwhen.errors import InputError, setting, tell, warn
from knowwhen.records import limits
from knowwhen.records.fields import ONLY_TEXT, as_json
from knowwhen.records.formats.extensions import DELIMITERS, suffix_of
from knowwhen.records.formats.tables import (
    Numbered,
    find_header,
    first_rows,
    has_title,
    known_names,
    read_table,
)
from knowwhen.records.formats.text import name_of, opening, read_lines
from knowwhen.records.options import ReadOptions, options_for
from knowwhen.records.record import PlacedRows, RowsToWrite
from knowwhen.storage.files import StrPath

# A spreadsheet runs such a cell as a formula unless an apostrophe comes first. Apostrophes that
# are already there count too, so that reading undoes exactly what writing did.
FORMULA = re.compile(r"'*(?!-\d+(\.\d+)?(e[-+]?\d+)?\Z)[=+\-@\t\r]")
MAY_START_A_FORMULA = frozenset("'=+-@\t\r")
STATED_DELIMITER = re.compile(r'(?i)"?sep=([^"\r\n])"?[\r\n]')  # Excel's cell first line.
MARKDOWN_RULE = re.compile(r"^ *\|( *:?-+:? *\|)+ *\r?$", re.MULTILINE)
CHARACTERS_THAT_SHOW_THE_DELIMITER = 2**18


def read_delimited(path: StrPath) -> PlacedRows:
    """Yield each row of a table with its place, having found the delimiter and the header."""
    name, options = name_of(path), options_for(path)
    csv.field_size_limit(limits.LONGEST_ROW)
    sample, lines = opening(path, CHARACTERS_THAT_SHOW_THE_DELIMITER), read_lines(path)
    if STATED_DELIMITER.match(sample):
        next(lines)
    delimiter = _delimiter_of(path, sample)
    if delimiter == "|" and MARKDOWN_RULE.search(sample):
        tell(f"{name} is read as a Markdown table.")
        return read_table(_markdown_cells(lines), name, options, delimiter)
    rows = _first_rows(sample, delimiter, options)
    header = rows[find_header(rows, options)][1] if rows else []
    if is_spaced := len(header) > 1 and all(title[:1] == " " for title in header[1:]):
        tell(f"{name}: as in its header, spaces after {delimiter!r} are no part of a cell.")
    return read_table(_numbered_cells(lines, name, delimiter, is_spaced), name, options, delimiter)


def has_title_rows(path: StrPath) -> bool:
    """Tell whether a table has rows above its header."""
    options, sample = options_for(path), opening(path, CHARACTERS_THAT_SHOW_THE_DELIMITER)
    delimiter = _delimiter_of(path, sample)
    if STATED_DELIMITER.match(sample):
        sample = "".join(sample.splitlines(keepends=True)[1:])
    return has_title(_first_rows(sample, delimiter, ReadOptions()), options)


def _delimiter_of(path: StrPath, sample: str) -> str:
    options, stated = options_for(path), STATED_DELIMITER.match(sample)
    usual = DELIMITERS.get(suffix_of(Path(path)), ",")
    return (
        options.delimiter
        or (stated and stated[1])
        or _guess_delimiter(sample, usual, name_of(path), options)
    )


def _markdown_cells(lines: Iterable[str]) -> Iterator[Numbered]:
    for number, line in enumerate(lines, start=1):
        if not MARKDOWN_RULE.match(line):
            cells = re.split(r"(?<!\\)\|", line)
            yield number, [cell.strip().replace("\\|", "|") for cell in cells]


def _first_rows(sample: str, delimiter: str, options: ReadOptions) -> list[Numbered]:
    with suppress(csv.Error):
        parsed = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter)
        return first_rows(enumerate(parsed, start=1), options)
    return []


def _guess_delimiter(sample: str, usual: str, name: str, options: ReadOptions) -> str:
    """Take the delimiter that gives a header of known names, or else rows of one width."""

    def fit(delimiter: str) -> tuple[int, float]:
        if not (rows := _first_rows(sample, delimiter, options)):
            return 0, 0
        header, *rest = (cells for _, cells in rows[find_header(rows, options) :])
        alike = (1 + sum(len(cells) == len(header) for cells in rest)) / (1 + len(rest))
        return known_names(header, options), alike if len(header) > 1 else 0

    fits = {delimiter: fit(delimiter) for delimiter in dict.fromkeys((usual, *",;\t|"))}
    best, second, *_ = sorted(fits, key=lambda delimiter: fits[delimiter], reverse=True)
    if fits[best] == fits[second] and fits[best][1] and not fits[best][0]:
        raise InputError(
            f"{name}: both {best!r} and {second!r} split its rows evenly. Say which is meant, with "
            f"{setting('delimiter')}."
        )
    return best


def _numbered_cells(
    lines: Iterable[str], name: str, delimiter: str, is_spaced: bool
) -> Iterator[Numbered]:
    """Parse lines into cells, and warn where a stray quotation mark seems to swallow rows."""
    number, is_warned = 0, False
    parsed = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    try:
        for number, cells in enumerate(parsed, 1):
            text = "\0" + "\0".join(cells)
            if "\0'" in text:
                cells = list(map(_unescaped, cells))
            if "\n" in text and not is_warned and _holds_rows(cells, delimiter):
                is_warned = True
                warn(
                    f"{name}, row {number}: a quotation mark seems to join several rows into one. "
                    "If so, put that cell in quotes and double the quotes inside it."
                )
            yield number, cells
    except csv.Error as error:
        raise InputError(
            f"{name}, row {number + 1}: a quoted cell does not close properly ({error}). If the "
            "file is cut off, copy it again. Otherwise put the cell in quotes and double the "
            "quotes inside it."
        ) from None


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that kept a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Tell whether a cell's lines would make whole rows. Prose has a space after its commas."""
    for position, cell in enumerate(cells):
        if delimiter in cell and cell.count(delimiter) == cell.count("\n") * (len(cells) - 1):
            is_aligned = cell.rpartition("\n")[2].count(delimiter) == position
            is_prose = f"{delimiter} " in cell or f"{delimiter}\n" in cell.replace("\r", "")
            if delimiter == "\t" or (is_aligned and not is_prose and cell.count("\n") > 1):
                return True
    return False


def write_delimited(stream: TextIO, rows: RowsToWrite, delimiter: str, *, for_excel: bool) -> None:
    """Write a table. Its header must name every row's columns, so rows wait on disk until then.

    Excel reads UTF-8 only after a byte order mark. Some programs stumble over one, so a table
    that is `for_excel` gets it only if it is not all ASCII.
    """
    columns: dict[str, None] = {}
    has_grown, order = False, list(columns)
    with tempfile.TemporaryFile("w+", 2**16, "utf-8", "", errors="backslashreplace") as waiting:
        write = csv.writer(waiting, delimiter=delimiter).writerow
        for row in rows:
            if list(row) == order:
                write(_write_cells(row.values()))
                continue
            has_grown |= bool(columns) and not columns.keys() >= row.keys()
            columns.update(dict.fromkeys(row))
            order = list(columns)
            write(_write_cells(map(row.get, order)))
        waiting.seek(0)
        blocks = chain(order, iter(partial(waiting.read, 2**20), ""))
        if for_excel and not all(map(str.isascii, blocks)):
            stream.write("\ufeff")
        waiting.seek(0)
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerow(_write_cells(order))
        if not has_grown:
            shutil.copyfileobj(waiting, stream)
            return
        csv.field_size_limit(2**31 - 1)
        for cells in csv.reader(waiting, delimiter=delimiter):
            writer.writerow(cells + [""] * (len(order) - len(cells)))


def _write_cells(values: Iterable[object]) -> list[str]:
    return [
        cell if type(cell) is str and cell[:1] not in MAY_START_A_FORMULA else _write_cell(cell)
        for cell in values
    ]


def _write_cell(value: object) -> str:
    """Return a value as the text of a cell, which no spreadsheet will run as a formula."""
    if type(value) is not str:
        if value is None or type(value) is bool:
            return "" if value is None else "true" if value else "false"
        if type(value) is list and ONLY_TEXT.issuperset(map(type, value)):
            return f"[{', '.join(map(encode_basestring, value))}]"  # As JSON, but faster.
        is_plain = type(value) is int or (type(value) is float and math.isfinite(value))
        value = value if isinstance(value, str) else repr(value) if is_plain else as_json(value)
    return f"'{value}" if value[:1] in MAY_START_A_FORMULA and FORMULA.match(value) else value
