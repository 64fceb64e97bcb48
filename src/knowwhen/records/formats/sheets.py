"""Rows from Excel and OpenDocument workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from knowwhen.errors import InputError, look_up, tell, warn
from knowwhen.records.fields import Shown
from knowwhen.records.formats.excel_writing import MOST_ROWS
from knowwhen.records.formats.open_document import open_document_sheets
from knowwhen.records.formats.tables import (
    Numbered,
    Spans,
    find_header,
    first_rows,
    has_content,
    known_names,
    read_table,
)
from knowwhen.records.limits import check_unpacked
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import Row

ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
PLAIN_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)")
FORMULA_MARK = re.compile(rb"<(?:\w+:)?f[ >]")

MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})\"")

# A sheet enters each merged cell in the spans that it is given, by the time that it yields its row.
Sheets = Mapping[str, Callable[[Spans], Iterator[Numbered]]]


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return bool({"xl/workbook.xml", "content.xml"}.intersection(archive.namelist()))


def read_workbook(
    file: Path, archive: zipfile.ZipFile | None, name: str, options: ReadOptions
) -> Iterator[tuple[str, Row]]:
    """Without an `archive`, the file is in Excel's old format."""
    with _explaining_damage(name), file.open("rb") as stream:
        if archive is None:
            sheets = _old_excel_sheets(stream, name)
        elif "content.xml" in archive.namelist():
            sheets = open_document_sheets(archive)
        else:
            sheets = _excel_sheets(stream, archive, name)
        title = _pick(sheets, name, options)
        place = f"{name}, sheet {title!r}" if len(sheets) > 1 else name
        spans: Spans = {}
        yield from read_table(_filled_down(sheets[title](spans), spans, place), place, options)


def _filled_down(rows: Iterator[Numbered], spans: Spans, name: str) -> Iterator[Numbered]:
    """A merged cell is saved in its first row only, but belongs to each."""
    above: dict[int, tuple[int, object]] = {}
    is_told = False
    for number, given in rows:
        cells = given
        above = above and {position: own for position, own in above.items() if own[0] > number}
        if above and has_content(given):
            cells = [*given, *[""] * (max(above) + 1 - len(given))]
            for position, (_, value) in above.items():
                cells[position] = value
            if not is_told:
                tell(f"{name}, row {number}: a merged cell is read in each row that it spans.")
            is_told = True
        for position, height in spans.pop(number, {}).items():
            if position < len(cells):
                above[position] = number + height, cells[position]
        yield number, cells


@contextmanager
def _explaining_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, Warning):
        raise
    except Exception as error:  # These libraries pass on whatever their parsers raise.
        cause = (str(error) or type(error).__name__).partition("\n")[0][:100]
        raise InputError(
            f"{name} is damaged, encrypted or no workbook ({cause}). Open it and save it again, "
            "without a password."
        ) from None


def _pick(sheets: Sheets, name: str, options: ReadOptions) -> str:
    if options.sheet is not None:
        look_up(f"sheet in {name}", options.sheet, sheets)
        return options.sheet
    heads = {title: head for title in sheets if (head := first_rows(sheets[title]({}), options))}
    if len(heads) < 2:
        return next(iter(heads or sheets))
    tables = [
        title
        for title, head in heads.items()
        if known_names(head[find_header(head, options)][1], options) > 1
    ]
    if len(tables) != 1:
        listed = ", ".join(map(repr, tables or heads))
        raise InputError(f"{name} has several sheets: {listed}. Name one with --sheet.")
    tell(f"{name}: the sheet {tables[0]!r} is read. For another, give --sheet.")
    return tables[0]


def _excel_sheets(stream: IO[bytes], archive: zipfile.ZipFile, name: str) -> Sheets:
    import openpyxl
    from openpyxl.utils import column_index_from_string

    def load(*, data_only: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Of styles and features that it drops.
            return openpyxl.load_workbook(stream, True, data_only=data_only, keep_links=False)

    values = load(data_only=True)
    parts = {sheet.title: sheet._worksheet_path for sheet in values.worksheets}
    scans = {title: _scan(archive, part) for title, part in parts.items()}
    formulas = load(data_only=False) if any(own for own, _ in scans.values()) else None
    # XlsxWriter saves 0 as every result, and asks for them to be computed on opening.
    no_results = (None, 0) if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else (None,)
    uncomputed: list[str] = []

    def cells(book: Any, title: str) -> Iterator[Any]:
        book[title].reset_dimensions()  # Some programs state a wrong size.
        yield from book[title].iter_rows()

    def rows(title: str, spans: Spans) -> Iterator[Numbered]:
        has_formulas, merged = scans[title]
        for letters, first, last in merged:
            position = column_index_from_string(letters.decode()) - 1
            spans.setdefault(int(first), {})[position] = int(last) - int(first) + 1
        written = cells(formulas, title) if has_formulas else None
        for number, row in enumerate(cells(values, title), start=1):
            if number > MOST_ROWS:
                raise ValueError("it has too many rows")
            found = [_plain(cell.value, cell.number_format) for cell in row]
            sources: Iterable[Any] = next(written) if written else ()
            for position, cell in enumerate(sources):
                # pandas writes text that starts with "=" as a formula, which then has no result.
                result = row[position]
                if cell.data_type == "f" and result.value in no_results and result.data_type == "n":
                    found[position] = str(cell.value)
                    if not uncomputed:
                        uncomputed.append(cell.coordinate)
                        warn(
                            f"{name}, cell {cell.coordinate}: a formula has no saved result, so "
                            "its text is read. To compute it, open the file and save it again."
                        )
            yield number, found

    return {sheet.title: partial(rows, sheet.title) for sheet in values.worksheets}


def _scan(archive: zipfile.ZipFile, part: str) -> tuple[bool, set[tuple[bytes, ...]]]:
    """Return whether a sheet has formulas, and its merged cells. Streaming it shows neither."""
    has_formulas, merged, block = False, set(), b""
    with archive.open(part) as stream:
        while more := stream.read(2**20):
            block = block[-100:] + more
            has_formulas = has_formulas or bool(FORMULA_MARK.search(block))
            if b"mergeCell" in block:
                merged |= {own for own in MERGED.findall(block) if own[1] != own[2]}
    return has_formulas, merged


def _old_excel_sheets(stream: IO[bytes], name: str) -> Sheets:
    import xlrd

    check_unpacked(name, size := stream.seek(0, io.SEEK_END), size)
    stream.seek(0)
    book = xlrd.open_workbook(
        file_contents=stream.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def plain(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _plain(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        return _plain(bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value, style)

    def rows(sheet: Any, spans: Spans) -> Iterator[Numbered]:
        for top, bottom, position, _ in sheet.merged_cells:
            spans.setdefault(top + 1, {})[position] = bottom - top
        return enumerate((list(map(plain, row)) for row in sheet.get_rows()), start=1)

    return {sheet.name: partial(rows, sheet) for sheet in book.sheets()}


def _plain(value: Any, style: str | None) -> object:
    if value is None or isinstance(value, str):
        return ESCAPED.sub(lambda code: chr(int(code[1], 16)), value or "")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return value
    if not (plain := PLAIN_FORMAT.fullmatch(style or "")):
        return int(value) if float(value).is_integer() else value
    grouped, digits, decimals, percent = (part or "" for part in plain.groups())
    width = len(digits) + len(decimals) + bool(decimals)
    form = f"0{width}{',' * bool(grouped)}.{len(decimals)}{percent or 'f'}"
    return Shown(value, format(value, form))
