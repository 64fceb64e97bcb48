"""Rows from one file, whose content tells its format better than its name."""

import json
import reprlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.records.formats import arrow, sheets
from knowwhen.records.formats.delimited import read_delimited
from knowwhen.records.formats.extensions import BINARY, DELIMITERS, JSON, LINES, suffix_of
from knowwhen.records.formats.json_files import read_json, read_json_lines
from knowwhen.records.formats.text import explaining_faults, name_of, on_disk, opening
from knowwhen.records.formats.text import read_lines as read_lines
from knowwhen.records.limits import opened_archive
from knowwhen.records.options import ReadOptions, options_for
from knowwhen.records.record import Row
from knowwhen.storage.files import StrPath

ZIP_MAGIC, OLD_EXCEL_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
ARROW_MAGICS = (arrow.PARQUET_MAGIC, arrow.FILE_MAGIC, arrow.STREAM_MAGIC)
CHARACTERS_THAT_SHOW_THE_FORMAT = 2**20
FORMATS = "JSON Lines, JSON, CSV, TSV, Excel, OpenDocument or Parquet"


def first_bytes(path: StrPath) -> bytes:
    with explaining_faults(name_of(path)), on_disk(path).open("rb") as stream:
        return stream.read(8)


def is_text(path: StrPath) -> bool:
    return not first_bytes(path).startswith((ZIP_MAGIC, OLD_EXCEL_MAGIC, *ARROW_MAGICS))


def is_json_document(path: StrPath) -> bool:
    return _text_format(path) == JSON


def read_file(path: StrPath) -> Iterator[tuple[str, object]]:
    """Yield each row of a file with its place, one at a time."""
    name, options, start = name_of(path), options_for(path), first_bytes(path)
    if start.startswith(ZIP_MAGIC):
        return _read_archive(on_disk(path), name, options)
    if start.startswith(OLD_EXCEL_MAGIC):
        return sheets.read_workbook(on_disk(path), None, name, options)
    if start.startswith(ARROW_MAGICS):
        return arrow.read_arrow(on_disk(path), start, name)
    kind = _text_format(path)
    if kind in DELIMITERS:
        return read_delimited(path)
    return iter(read_json(path)[0]) if kind == JSON else read_json_lines(path)


def _read_archive(file: Path, name: str, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    with opened_archive(file, name) as archive:
        if not sheets.is_workbook(archive):
            raise InputError(f"{name} is a zip file, but no workbook or Inspect log. Unpack it.")
        yield from sheets.read_workbook(file, archive, name, options)


def _text_format(path: StrPath) -> str:
    suffix, text = suffix_of(Path(path)), opening(path, CHARACTERS_THAT_SHOW_THE_FORMAT).lstrip()
    first, *rest = text.replace("\r", "\n").split("\n", 1)
    is_page = first.lower().startswith(("<!doctype", "<html", "<?xml", "%pdf"))
    if (
        is_page
        or "\0\0" in text[:100]
        or (suffix in BINARY and "," not in first and "\t" not in first)
    ):
        raise InputError(
            f"{name_of(path)} is damaged, or is no file of records. Copy it again, or save it as "
            f"{FORMATS}."
        )
    if first.startswith("{") and _is_json(first):  # pandas writes JSON Lines under any name.
        return LINES[0] if suffix in LINES or "".join(rest).strip() else JSON
    is_document = first.rstrip() in ("{", "[") or first.replace(" ", "").startswith(("[{", "[]"))
    if suffix == JSON or is_document:
        return JSON
    return LINES[0] if suffix in LINES or first.startswith('{"') else ".csv"


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def checked_rows(
    rows: Iterable[tuple[str, object]], options: ReadOptions
) -> Iterator[tuple[str, Row]]:
    for place, row in rows:
        if isinstance(row, dict):
            yield place, row
            continue
        problem = InputError(
            f"{place}: {reprlib.repr(row)} is not a record. Write each row as an object, like "
            '{"question": "...", "answer": "..."}.'
        )
        options.reject(place, problem, row)


def read_rows(path: StrPath) -> tuple[Iterator[tuple[str, Row]], bool]:
    """Return a file's rows, and whether they were imported from another tool's log."""
    from knowwhen.records.importers import imported, imported_archive  # They read files too.

    options = options_for(path)
    if first_bytes(path).startswith(ZIP_MAGIC):
        with opened_archive(on_disk(path), name_of(path)) as archive:
            is_workbook = sheets.is_workbook(archive)
        if not is_workbook and (found := imported_archive(Path(path), options)) is not None:
            return found, True
    rows = checked_rows(read_file(path), options)
    if (first := next(rows, None)) is None:
        return rows, False
    whole = chain([first], rows)
    found = imported(Path(path), whole, first[1], options)
    return (whole, False) if found is None else (found, True)
