"""Rows from a workbook of any format: choosing its sheet, and filling in merged cells."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from knowwhen.errors import InputError, look_up, setting, tell
from knowwhen.records.formats.excel import beside_the_cells, excel_sheets, old_excel_sheets
from knowwhen.records.formats.open_document import open_document_sheets
from knowwhen.records.formats.tables import (
    Numbered,
    Sheets,
    Spans,
    find_header,
    first_rows,
    has_content,
    has_title,
    known_names,
    read_table,
)
from knowwhen.records.limits import opened_archive
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import PlacedRows


def read_workbook(file: Path, name: str, options: ReadOptions, *, is_zipped: bool) -> PlacedRows:
    """Yield the rows of one sheet. A workbook that is not zipped is in Excel's old format."""
    opening = opened_archive(file, name) if is_zipped else nullcontext()
    with opening as archive, _explaining_damage(name), file.open("rb") as stream:
        if archive is None:
            sheets = old_excel_sheets(stream, name)
        elif "content.xml" in archive.namelist():
            sheets = open_document_sheets(archive)
        elif "xl/workbook.xml" in archive.namelist():
            sheets = excel_sheets(stream, archive, name)
        else:
            raise InputError(f"{name} is a zip file, but no workbook or Inspect log. Unpack it.")
        title = _choose_sheet(sheets, name, options)
        place = f"{name}, sheet {title!r}" if len(sheets) > 1 else name
        spans: Spans = {}
        yield from read_table(_filled_down(sheets[title](spans), spans, place), place, options)


def beside_the_table(file: Path, name: str, options: ReadOptions) -> Iterator[str]:
    """Name what a zipped workbook holds apart from one plain table."""
    with opened_archive(file, name) as archive, _explaining_damage(name), file.open("rb") as stream:
        if "xl/workbook.xml" not in archive.namelist():
            yield "a zip file, or a workbook in another format than .xlsx"
            return
        yield from beside_the_cells(archive)
        sheets = excel_sheets(stream, archive, name)
        filled = [title for title in sheets if first_rows(sheets[title]({}), ReadOptions())]
        if len(filled) > 1:
            yield f"some of its sheets ({', '.join(map(repr, filled))}), as only one is written"
        if any(has_title(sheets[title]({}), options) for title in filled):
            yield "the rows above its header"


def _filled_down(rows: Iterator[Numbered], spans: Spans, name: str) -> Iterator[Numbered]:
    """Copy each merged cell into all of its rows, as it is saved only in the first."""
    above: dict[int, tuple[int, object]] = {}  # By position: the row past its end, and its value.
    is_told = False
    for number, given in rows:
        cells = given
        above = {position: span for position, span in above.items() if span[0] > number}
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


def _choose_sheet(sheets: Sheets, name: str, options: ReadOptions) -> str:
    """Return the title of the sheet that the user named, or else of the only table of records."""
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
        raise InputError(f"{name} has several sheets: {listed}. Name one with {setting('sheet')}.")
    tell(f"{name}: the sheet {tables[0]!r} is read. For another, give {setting('sheet')}.")
    return tables[0]
