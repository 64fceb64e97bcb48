"""Rows to a file, in the format that its name asks for."""

import gzip
import io
import json
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from knowwhen.errors import InputError
from knowwhen.records.fields import as_json
from knowwhen.records.formats import arrow
from knowwhen.records.formats.delimited import write_delimited
from knowwhen.records.formats.excel_writing import write_excel
from knowwhen.records.formats.extensions import (
    BINARY,
    DELIMITERS,
    EXCEL,
    JSON,
    PARQUET,
    WRITABLE,
    is_gzipped,
    suffix_of,
)
from knowwhen.storage.files import replacing

Rows = Iterable[Mapping[str, Any]]


def check_format(path: Path) -> None:
    kind = suffix_of(path) + ".gz" * (is_gzipped(path) and suffix_of(path) in BINARY)
    if kind.removesuffix(".gz") in {*BINARY, ".zip", ".html"} and kind not in (EXCEL, PARQUET):
        raise InputError(f"{path}: records cannot be written as {kind}. Use {WRITABLE}.")
    if kind == PARQUET:
        arrow.check_installed(str(path))


def write_rows(path: Path, rows: Rows) -> None:
    """Write rows as they come. The file appears only once the last row is in it."""
    check_format(path)
    kind = suffix_of(path)
    with ExitStack() as stack:
        binary: Any = stack.enter_context(replacing(path))
        if kind in BINARY:
            _write_by_column(binary, rows, path)
            return
        if is_gzipped(path):
            binary = stack.enter_context(gzip.GzipFile("", "wb", 6, fileobj=binary, mtime=0))
        # Half of a surrogate pair goes back out as the JSON escape that brought it in.
        stream = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="")
        stack.callback(stream.detach)
        if kind in DELIMITERS:
            write_delimited(stream, rows, DELIMITERS[kind])
        elif kind == JSON:
            _write_array(stream, rows)
        else:
            stream.writelines(f"{as_json(row)}\n" for row in rows)


def _write_array(stream: TextIO, rows: Rows) -> None:
    stream.write("[")
    for number, row in enumerate(rows):
        stream.write(f"{',' if number else ''}\n{as_json(row)}")
    stream.write("\n]\n")


def _write_by_column(stream: BinaryIO, rows: Rows, path: Path) -> None:
    """These formats state every column first, so rows wait on disk until all are known."""
    columns: dict[str, set[arrow.Kind]] = {}
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        for row in rows:
            waiting.write(line := f"{json.dumps(row)}\n")
            for column, value in json.loads(line).items():
                columns.setdefault(column, set()).update(
                    [arrow.kind_of(value)] * (value is not None)
                )
        waiting.seek(0)
        if suffix_of(path) == PARQUET:
            arrow.write_parquet(stream, columns, map(json.loads, waiting))
        else:
            write_excel(stream, list(columns), map(json.loads, waiting), str(path))
