"""Rows in Parquet, and in the Arrow files of a Hugging Face dataset."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from knowwhen.errors import InputError, check_extra
from knowwhen.records.fields import as_json, without_surrogates
from knowwhen.records.limits import check_unpacked
from knowwhen.records.record import PlacedRows

PARQUET_MAGIC, FILE_MAGIC, STREAM_MAGIC = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
ROWS_READ_AT_ONCE, ROWS_IN_A_GROUP = 256, 10_000
JSON_COLUMNS = b"knowwhen.json_columns"  # Those whose values are of no one plain type.

ColumnType = tuple[str, ...]  # Such as ("list", "float").


def check_installed(name: str) -> None:
    check_extra("parquet", f"{name}: a Parquet or Arrow file", "pyarrow")


def read_arrow(file: Path, start: bytes, name: str) -> PlacedRows:
    """Yield each row with its place. `start` holds the file's first bytes, which tell its kind."""
    check_installed(name)
    number = 0
    try:
        with file.open("rb") as stream:
            schema, batches = _batches(stream, start, name)
            decoders = _decoders(schema)
            for batch in batches:
                batch.validate(full=True)
                for given in batch.to_pylist():
                    number += 1
                    row = {column: cell for column, cell in given.items() if cell is not None}
                    for column in row.keys() & decoders.keys():
                        row[column] = decoders[column](row[column])
                    yield f"{name}, row {number}", row
    except InputError:
        raise
    except Exception as error:  # Arrow has an error class for each way of being damaged.
        cause = str(error).partition("\n")[0][:100]
        raise InputError(
            f"{name}, row {number + 1}: the file is cut off or damaged ({cause}). Copy it again."
        ) from None


def _batches(stream: BinaryIO, start: bytes, name: str) -> tuple[Any, Iterator[Any]]:
    """Return a file's schema and its batches of rows."""
    import pyarrow
    from pyarrow import parquet

    if start.startswith(PARQUET_MAGIC):
        table = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        for group in map(table.metadata.row_group, range(table.num_row_groups)):
            columns = map(group.column, range(group.num_columns))
            packed = sum(column.total_compressed_size for column in columns)
            check_unpacked(name, packed, group.total_byte_size, is_whole=False)
        return table.schema_arrow, table.iter_batches(ROWS_READ_AT_ONCE, use_threads=False)
    if start.startswith(FILE_MAGIC):
        whole = pyarrow.ipc.open_file(stream)
        return whole.schema, map(whole.get_batch, range(whole.num_record_batches))
    reader = pyarrow.ipc.open_stream(stream)
    return reader.schema, iter(reader)


def _decoders(schema: Any) -> dict[str, Callable[[Any], object]]:
    """Return, for each column that needs one, a function that makes its cells plain JSON."""
    from pyarrow import types

    notes = schema.metadata or {}
    decoders: dict[str, Callable[[Any], object]] = {}
    for column in schema:
        kind = column.type.value_type if types.is_list(column.type) else column.type
        if types.is_map(kind) and kind is column.type:
            decoders[column.name] = lambda pairs: _plain(dict(pairs))
        elif str(kind) not in ("string", "large_string", "bool", "int64", "double"):
            decoders[column.name] = _plain
    decoders |= dict.fromkeys(json.loads(notes.get(JSON_COLUMNS, "[]")), json.loads)
    features = json.loads(notes.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for column, feature in features.items():
        # A class's number says nothing by itself: 0 may stand for "correct".
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            decoders[column] = dict(enumerate(feature["names"])).get
    return decoders


def _plain(value: Any) -> object:
    """Turn an Arrow value into one that JSON can hold."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def type_of(value: object) -> ColumnType:
    """Return the narrowest type of column that holds a value exactly."""
    if isinstance(value, list):
        inner = {type_of(item) for item in value}
        shared = _common_type(inner) if inner else ()
        return ("list", *shared) if len(shared) < 2 and shared != ("json",) else ("json",)
    if isinstance(value, str):
        return ("text",) if value.isascii() or without_surrogates(value) == value else ("json",)
    if isinstance(value, bool | float):
        return ("flag",) if isinstance(value, bool) else ("float",)
    return ("integer",) if isinstance(value, int) and abs(value) < 2**53 else ("json",)


def _common_type(kinds: set[ColumnType]) -> ColumnType:
    """Return the type of column that holds values of all these types."""
    if any(len(kind) > 1 for kind in kinds):
        kinds = kinds - {("list",)}  # An empty list suits any other.
    floats = {(*kind[:-1], "float") if kind[-1] == "integer" else kind for kind in kinds}
    if len(kinds) == 1:
        return next(iter(kinds))
    return floats.pop() if len(floats) == 1 else ("json",)


def write_parquet(
    stream: BinaryIO, columns: Mapping[str, set[ColumnType]], rows: Iterator[Mapping[str, Any]]
) -> None:
    """Write rows, given the types that each column's values have."""
    import pyarrow
    from pyarrow import parquet

    plain = {"flag": pyarrow.bool_(), "integer": pyarrow.int64(), "float": pyarrow.float64()}

    def arrow_type(kind: ColumnType) -> Any:
        item = plain.get(kind[-1], pyarrow.string())
        return pyarrow.list_(item) if kind[0] == "list" else item

    def values(batch: Sequence[Mapping[str, Any]], column: str) -> list[object]:
        found = [row.get(column) for row in batch]
        if column not in as_text:
            return found
        return [None if cell is None else without_surrogates(as_json(cell)) for cell in found]

    kinds = {column: _common_type(types or {("text",)}) for column, types in columns.items()}
    as_text = [column for column, kind in kinds.items() if kind == ("json",)]
    fields = [(without_surrogates(column), arrow_type(kind)) for column, kind in kinds.items()]
    schema = pyarrow.schema(fields, {JSON_COLUMNS: json.dumps(as_text)})
    with parquet.ParquetWriter(stream, schema) as writer:
        while batch := list(islice(rows, ROWS_IN_A_GROUP)):
            writer.write_batch(
                pyarrow.record_batch([values(batch, name) for name in kinds], schema)
            )
