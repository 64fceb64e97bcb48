"""Reading a file of any format, which its content tells better than its name."""

import json
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError
from knowwhen.records.fields import parses
from knowwhen.records.formats import arrow
from knowwhen.records.formats.delimited import has_title_rows, read_delimited
from knowwhen.records.formats.extensions import BINARY, DELIMITERS, JSON, LINES, suffix_of
from knowwhen.records.formats.json_files import keys_beside_the_rows, read_json, read_json_lines
from knowwhen.records.formats.text import explaining_faults, name_of, on_disk, opening
from knowwhen.records.formats.workbooks import beside_the_table, read_workbook
from knowwhen.records.options import options_for
from knowwhen.records.record import Row
from knowwhen.storage.files import StrPath

ZIP_MAGIC, OLD_EXCEL_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
ARROW_MAGICS = (arrow.PARQUET_MAGIC, arrow.FILE_MAGIC, arrow.STREAM_MAGIC)
CHARACTERS_THAT_SHOW_THE_FORMAT = 2**20
FORMATS = "JSON Lines, JSON, CSV, TSV, Excel, OpenDocument or Parquet"


def _first_bytes(path: StrPath) -> bytes:
    with explaining_faults(name_of(path)), on_disk(path).open("rb") as stream:
        return stream.read(8)


def is_text(path: StrPath) -> bool:
    return not _first_bytes(path).startswith((ZIP_MAGIC, OLD_EXCEL_MAGIC, *ARROW_MAGICS))


def is_zip(path: StrPath) -> bool:
    return _first_bytes(path).startswith(ZIP_MAGIC)


def is_json_document(path: StrPath) -> bool:
    return _text_format(path) == JSON


def read_file(path: StrPath) -> Iterator[tuple[str, Any]]:
    """Yield each row of a file with its place, one at a time."""
    name, options, start = name_of(path), options_for(path), _first_bytes(path)
    if start.startswith((ZIP_MAGIC, OLD_EXCEL_MAGIC)):
        return read_workbook(on_disk(path), name, options, is_zipped=start.startswith(ZIP_MAGIC))
    if start.startswith(ARROW_MAGICS):
        return arrow.read_arrow(on_disk(path), start, name)
    kind = _text_format(path)
    if kind in DELIMITERS:
        return read_delimited(path)
    return read_json(path)[0] if kind == JSON else read_json_lines(path)


def beside_the_rows(path: StrPath) -> Iterator[str]:
    """Name what a file holds apart from its rows, in words that follow "would lose"."""
    start = _first_bytes(path)
    if start.startswith(OLD_EXCEL_MAGIC):
        yield "a workbook in Excel's old format, or one with a password"
    elif start.startswith(ZIP_MAGIC):
        yield from beside_the_table(on_disk(path), name_of(path), options_for(path))
    elif not start.startswith(ARROW_MAGICS):
        kind = _text_format(path)
        if kind in DELIMITERS and has_title_rows(path):
            yield "the rows above its header"
        elif kind == JSON and (keys := keys_beside_the_rows(path)):
            yield f"what it holds beside its rows, such as {reprlib.repr(keys[0])}"


def first_row(path: Path) -> Row:
    """Return the first row of a file, or nothing if it has none or cannot be read."""
    if not path.is_file():  # A pipe would block, or lose the row.
        return {}
    try:
        _, row = next(read_file(path), ("", {}))
    except InputError:
        return {}
    return row if isinstance(row, dict) else {}


def _text_format(path: StrPath) -> str:
    """Return the extension that a text file's content calls for."""
    suffix, text = suffix_of(Path(path)), opening(path, CHARACTERS_THAT_SHOW_THE_FORMAT).lstrip()
    first, *rest = text.replace("\r", "\n").split("\n", 1)
    is_page = first.lower().startswith(("<!doctype", "<html", "<?xml", "%pdf"))
    is_binary = "\0\0" in text[:100] or (suffix in BINARY and {",", "\t"}.isdisjoint(first))
    if is_page or is_binary:
        raise InputError(
            f"{name_of(path)} is damaged, or is no file of records. Copy it again, or save it as "
            f"{FORMATS}."
        )
    if first.startswith("{") and parses(json.loads, first):
        # pandas writes JSON Lines under any name.
        return LINES[0] if suffix in LINES or "".join(rest).strip() else JSON
    is_document = first.rstrip() in ("{", "[") or first.replace(" ", "").startswith(("[{", "[]"))
    if suffix == JSON or is_document:
        return JSON
    return LINES[0] if suffix in LINES or first.startswith('{"') else ".csv"
