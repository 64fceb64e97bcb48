"""Rows to an Excel workbook, in which text stays text."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

from knowwhen.errors import InputError
from knowwhen.records.fields import as_json

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 2**20, 2**14, 2**15 - 1  # Excel's own limits.
LARGEST_EXACT_NUMBER = 10**15
PROSE = ("question", "answer", "context", "reasoning", "references")
# With these, a text such as "=1+1" or "007" stays text even once it is edited.
AS_TEXT = {"num_format": "@", "quote_prefix": True}


def write_excel(
    stream: BinaryIO, columns: list[str], rows: Iterable[Mapping[str, Any]], name: str
) -> None:
    def refuse(problem: str) -> InputError:
        return InputError(f"{name}: {problem}, the most that Excel takes. Write .csv or .jsonl.")

    if len(columns) > MOST_COLUMNS:
        raise refuse(f"there are over {MOST_COLUMNS:,} columns")
    with _workbook(stream) as (book, sheet):
        text, bold = book.add_format(AS_TEXT), book.add_format(AS_TEXT | {"bold": True})
        sheet.freeze_panes(1, 0)
        for position, column in enumerate(columns):
            sheet.set_column(position, position, 45 if column in PROSE else 14)
            _write_text(sheet, 0, position, _writable(column), bold)
        for number, row in enumerate(rows, start=1):
            if number >= MOST_ROWS:
                raise refuse(f"there are over {MOST_ROWS - 1:,} rows")
            for position, value in enumerate(map(row.get, columns)):
                if isinstance(value, bool):
                    sheet.write_boolean(number, position, value)
                elif isinstance(value, int | float) and abs(value) < LARGEST_EXACT_NUMBER:
                    sheet.write_number(number, position, value)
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
    text = value if isinstance(value, str) else as_json(value)
    return text.encode(errors="backslashreplace").decode()
