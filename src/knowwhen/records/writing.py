"""Rows to a file, in the format that its name asks for."""

import gzip
import io
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from knowwhen.errors import InputError
from knowwhen.records.formats import arrow, extensions
from knowwhen.records.formats.delimited import write_delimited
from knowwhen.records.formats.excel import write_excel
from knowwhen.records.formats.extensions import BINARY, EXCEL, PARQUET, is_gzipped, suffix_of
from knowwhen.records.formats.json_files import write_json, write_json_lines
from knowwhen.records.overwriting import Output
from knowwhen.records.record import RowsToWrite
from knowwhen.storage.files import replacing


def check_format(path: Path) -> None:
    """Refuse a path whose extension names a format that cannot be written."""
    kind = suffix_of(path)
    if kind in BINARY and is_gzipped(path):
        kind += ".gz"
    if kind.removesuffix(".gz") in {*BINARY, ".zip", ".html"} and kind not in (EXCEL, PARQUET):
        raise InputError(f"{path}: records cannot be written as {kind}. Use {extensions.WRITABLE}.")
    if kind == PARQUET:
        arrow.check_installed(str(path))


def checked_output(path: Path, *sources: object) -> Output:
    """Refuse an output that cannot be written, or at which something would be lost.

    `sources` are where the rows come from. A job that works long before it writes calls this first,
    and gives the result to `write_rows`.
    """
    check_format(path)
    return Output.checked(path, *sources)


def write_rows(output: Path | Output, rows: RowsToWrite) -> None:
    """Write rows as they come. The file appears only once the last row is in it."""
    if not isinstance(output, Output):
        output = checked_output(output)
    with replacing(output.path, last_check=output.check_again) as binary:
        if suffix_of(output.path) in BINARY:
            _write_by_column(binary, rows, output.path)
        else:
            _write_as_text(binary, rows, output.path)


def _write_as_text(binary: Any, rows: RowsToWrite, path: Path) -> None:
    kind = suffix_of(path)
    with ExitStack() as stack:
        if is_gzipped(path):
            binary = stack.enter_context(gzip.GzipFile("", "wb", 6, fileobj=binary, mtime=0))
        # Half of a surrogate pair goes back out as the JSON escape that brought it in.
        stream = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="")
        stack.callback(stream.detach)
        if kind in extensions.DELIMITERS:
            write_delimited(
                stream, rows, extensions.DELIMITERS[kind], for_excel=not is_gzipped(path)
            )
        elif kind == extensions.JSON:
            write_json(stream, rows)
        else:
            write_json_lines(stream, rows)


def _write_by_column(stream: BinaryIO, rows: RowsToWrite, path: Path) -> None:
    """Write Parquet or Excel. These state every column first, so rows wait on disk until then."""
    columns: dict[str, set[arrow.ColumnType]] = {}
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        for row in rows:
            waiting.write(line := f"{json.dumps(row)}\n")
            for column, value in json.loads(line).items():
                types = columns.setdefault(column, set())
                if value is not None:
                    types.add(arrow.type_of(value))
        waiting.seek(0)
        if suffix_of(path) == PARQUET:
            arrow.write_parquet(stream, columns, map(json.loads, waiting))
        else:
            write_excel(stream, list(columns), map(json.loads, waiting), str(path))
