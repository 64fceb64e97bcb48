"""Rows to a file, in the format that its name asks for."""

import gzip
import io
import json
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

from knowwhen.errors import InputError
from knowwhen.files import replacing
from knowwhen.records.formats import DELIMITERS, SUPPORTED, UNSUPPORTED, format_of, is_gzipped
from knowwhen.records.tables import write_table

Rows = Iterable[Mapping[str, Any]]


def check_format(path: Path) -> None:
    if (kind := format_of(path)) in UNSUPPORTED:
        raise InputError(f"{path}: records cannot be written as {kind}. Use {SUPPORTED}.")


def write_rows(path: Path, rows: Rows) -> None:
    """Write rows as they come. The file appears only once the last row is in it."""
    check_format(path)
    kind = format_of(path)
    with ExitStack() as stack:
        binary: Any = stack.enter_context(replacing(path))
        if is_gzipped(path):
            binary = stack.enter_context(gzip.GzipFile("", "wb", fileobj=binary, mtime=0))
        # Half of a surrogate pair goes back out as the JSON escape that brought it in.
        stream = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="")
        stack.callback(stream.detach)
        if kind in DELIMITERS:
            _write_delimited(stream, rows, DELIMITERS[kind])
        elif kind == ".json":
            _write_array(stream, rows)
        else:
            stream.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def _write_array(stream: TextIO, rows: Rows) -> None:
    stream.write("[")
    for number, row in enumerate(rows):
        stream.write(f"{',' if number else ''}\n{json.dumps(row, ensure_ascii=False)}")
    stream.write("\n]\n")


def _write_delimited(stream: TextIO, rows: Rows, delimiter: str) -> None:
    """The header must name the columns of every row, so rows wait on disk until it is known."""
    columns: dict[str, None] = {}
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        for row in rows:
            columns.update(dict.fromkeys(row))
            waiting.write(f"{json.dumps(row)}\n")
        waiting.seek(0)
        write_table(stream, list(columns), map(json.loads, waiting), delimiter)
