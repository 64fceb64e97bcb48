"""Excel workbooks: the cells of .xlsx and .xls files, and rows written so that text stays text."""

import datetime
import io
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import IO, Any, BinaryIO

from knowwhen.errors import InputError, warn
from knowwhen.records.fields import FormattedNumber, as_json, without_surrogates
from knowwhen.records.formats.tables import Numbered, Sheets, Spans
from knowwhen.records.limits import check_unpacked
from knowwhen.records.record import RowsToWrite

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 2**20, 2**14, 2**15 - 1  # Excel's own limits.
LARGEST_EXACT_NUMBER = 10**15
WIDTHS = dict.fromkeys(("question", "answer", "trimmed_answer", "references", "samples"), 45)
WIDTHS |= dict.fromkeys(("context", "reasoning", "evidence", "parts", "steps", "tools"), 90)
WRAPPED = {"text_wrap": True, "valign": "top"}
SHORTEST_PARAGRAPH = 60
# With these, a text such as "=1+1" or "007" stays text even once it is edited.
AS_TEXT = {"num_format": "@", "quote_prefix": True}

ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
PLAIN_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)")
SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
EXTRA_PARTS = {
    ("xl/comments", "xl/threadedComments/"): "its comments",
    ("xl/charts/", "xl/media/"): "its charts and pictures",
    ("xl/pivotTables/",): "its pivot tables",
    ("xl/vbaProject",): "its macros",
}
FORMULA_MARK = re.compile(rb"<(?:\w+:)?f[ >]")
MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=\"([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})\"")


def excel_sheets(stream: IO[bytes], archive: zipfile.ZipFile, name: str) -> Sheets:
    """Return the sheets of an .xlsx file. A formula gives its saved result, or else its text."""
    import openpyxl
    from openpyxl.utils import column_index_from_string

    def load(*, data_only: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # Of styles and features that it drops.
            return openpyxl.load_workbook(stream, True, data_only=data_only, keep_links=False)

    values = load(data_only=True)
    parts = {sheet.title: sheet._worksheet_path for sheet in values.worksheets}
    scans = {title: _scan(archive, part) for title, part in parts.items()}
    formulas = (
        load(data_only=False) if any(has_formulas for has_formulas, _ in scans.values()) else None
    )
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
            found = [_cell_value(cell.value, cell.number_format) for cell in row]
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


def beside_the_cells(archive: zipfile.ZipFile) -> Iterator[str]:
    """Name what an .xlsx file holds that the values of its cells do not show."""
    for part in archive.namelist():
        yield from (what for start, what in EXTRA_PARTS.items() if part.startswith(start))
        if SHEET_PART.fullmatch(part) and _scan(archive, part)[0]:
            yield "its formulas"
        if part.startswith("xl/worksheets/_rels/") and b"/hyperlink" in archive.read(part):
            yield "its hyperlinks"


def _scan(archive: zipfile.ZipFile, part: str) -> tuple[bool, set[tuple[bytes, ...]]]:
    """Return whether a sheet has formulas, and its merged cells. Streaming it shows neither."""
    has_formulas, merged, block = False, set(), b""
    with archive.open(part) as stream:
        while more := stream.read(2**20):
            block = block[-100:] + more
            has_formulas = has_formulas or bool(FORMULA_MARK.search(block))
            if b"mergeCell" in block:
                merged |= {span for span in MERGED.findall(block) if span[1] != span[2]}
    return has_formulas, merged


def old_excel_sheets(stream: IO[bytes], name: str) -> Sheets:
    """Return the sheets of an .xls file, which is read whole."""
    import xlrd

    check_unpacked(name, size := stream.seek(0, io.SEEK_END), size)
    stream.seek(0)
    book = xlrd.open_workbook(
        file_contents=stream.read(), formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def plain(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _cell_value(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        style = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
        return _cell_value(
            bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value, style
        )

    def rows(sheet: Any, spans: Spans) -> Iterator[Numbered]:
        for top, bottom, position, _ in sheet.merged_cells:
            spans.setdefault(top + 1, {})[position] = bottom - top
        return enumerate((list(map(plain, row)) for row in sheet.get_rows()), start=1)

    return {sheet.name: partial(rows, sheet) for sheet in book.sheets()}


def _cell_value(value: Any, style: str | None) -> object:
    """Return a cell's value as JSON can hold it. A number keeps the text that its format shows."""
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
    form = f"0{width}{',' if grouped else ''}.{len(decimals)}{percent or 'f'}"
    return FormattedNumber(value, format(value, form))


def write_excel(stream: BinaryIO, columns: list[str], rows: RowsToWrite, name: str) -> None:
    """Write one sheet. What is past Excel's limits is an error, and is never cut."""

    def refuse(problem: str) -> InputError:
        return InputError(f"{name}: {problem}, the most that Excel takes. Write .csv or .jsonl.")

    if len(columns) > MOST_COLUMNS:
        raise refuse(f"there are over {MOST_COLUMNS:,} columns")
    with _workbook(stream) as (book, sheet):
        text, bold = book.add_format(AS_TEXT | WRAPPED), book.add_format(AS_TEXT | {"bold": True})
        figure = book.add_format({"valign": "top"})
        sheet.freeze_panes(1, 0)
        for position, column in enumerate(columns):
            sheet.set_column(position, position, WIDTHS.get(column, max(14, len(column) + 2)))
            _write_text(sheet, 0, position, _writable(column), bold)
        for number, row in enumerate(rows, start=1):
            if number >= MOST_ROWS:
                raise refuse(f"there are over {MOST_ROWS - 1:,} rows")
            for position, value in enumerate(map(row.get, columns)):
                if isinstance(value, bool):
                    sheet.write_boolean(number, position, value, figure)
                elif isinstance(value, int | float) and abs(value) < LARGEST_EXACT_NUMBER:
                    sheet.write_number(number, position, value, figure)
                elif value is not None:
                    if len(cell := _writable(value)) > LONGEST_CELL:
                        where = f"{columns[position]!r} in row {number + 1}"
                        raise refuse(f"{where} has over {LONGEST_CELL:,} characters")
                    _write_text(sheet, number, position, cell, text)


@contextmanager
def _workbook(stream: BinaryIO) -> Iterator[tuple[Any, Any]]:
    """Yield a book and its sheet. Packing them takes long, so after an error it is left undone."""
    import xlsxwriter

    with tempfile.TemporaryDirectory() as scratch:
        settings = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(stream, settings)
        sheet = book.add_worksheet("records")
        with closing(sheet.fh):
            yield book, sheet
            try:
                book.close()
            except xlsxwriter.exceptions.FileCreateError as wrapped:
                raise wrapped.args[0] from None


def _write_text(sheet: Any, row: int, column: int, cell: str, style: Any) -> None:
    # XlsxWriter would take such a text for its own XML.
    if cell.startswith("<r>") and cell.endswith("</r>"):
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:], style)
    else:
        sheet.write_string(row, column, cell, style)


def _writable(value: object) -> str:
    if isinstance(value, list) and len(value) > 1:
        # Long items, such as passages, get a paragraph each. The cell is still JSON.
        items = list(map(as_json, value))
        if max(map(len, items)) >= SHORTEST_PARAGRAPH:
            return without_surrogates("[" + ",\n\n".join(items) + "]")
    return without_surrogates(value if isinstance(value, str) else as_json(value))
