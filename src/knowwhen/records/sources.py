"""Records from wherever a user keeps them: a file, dicts, a DataFrame or a Dataset."""

import os
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError
from knowwhen.files import StrPath
from knowwhen.records.reading import read_file
from knowwhen.records.record import Record, Row

# A DataFrame and a Dataset are iterables too. Naming their types would mean importing them.
Source = StrPath | Iterable[Any]

ROWS_THAT_SHOW_THE_COLUMNS = 1000
REMEDIES = {"confidence": "Add it with `knowwhen score`, or rename the column that holds it."}


def source_name(source: Source, in_memory: str = "The data") -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else in_memory


def read_records(
    source: Source,
    *,
    columns: Collection[str] = ("question", "answer"),
    unread: Collection[str] = (),
) -> Iterator[Record]:
    """Yield records one at a time, having checked that the source has the `columns`."""
    rows = placed_rows(source)
    head = list(islice(rows, ROWS_THAT_SHOW_THE_COLUMNS))
    _check_columns(source_name(source), [row for _, row in head], columns)
    for place, row in chain(head, rows):
        record = Record.from_row(row, place, unread)
        if "question" in columns and not record.question:
            raise InputError(f"{place}: 'question' is empty. Fill it in, or remove the row.")
        yield record


def checked_rows(rows: Iterable[tuple[str, object]]) -> Iterator[tuple[str, Row]]:
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(
                f"{place}: {reprlib.repr(row)} is not a record. Write each row as an object, "
                'like {"question": "...", "answer": "..."}, and name a JSON array .json.'
            )
        yield place, row


def placed_rows(source: Source) -> Iterator[tuple[str, Row]]:
    if isinstance(source, str | os.PathLike):
        yield from checked_rows(read_file(Path(source)))
        return
    for number, row in enumerate(_rows_in_memory(source), start=1):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {number}: {reprlib.repr(row)} is not a record. Give a dict.")
        yield f"Row {number}", {name: plain(value) for name, value in row.items()}


def _rows_in_memory(source: Any) -> Iterable[Any]:
    if hasattr(source, "iter_rows"):  # Polars
        return source.iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(source, "itertuples"):  # pandas, whose several kinds of null all become None here
        cells = source.astype(object).where(source.notna(), None)
        rows = cells.itertuples(index=False, name=None)
        return (dict(zip(source.columns, row, strict=True)) for row in rows)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(
            f"A {type(source).__name__} is not a collection of records. Give a path, a list of "
            "dicts, a DataFrame or one split of a Dataset."
        )
    return source


def plain(value: Any) -> Any:
    """Turn NumPy's arrays and numbers into Python's."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _check_columns(name: str, rows: list[Row], columns: Collection[str]) -> None:
    if not rows:
        raise InputError(f"{name} has no rows. Give at least one record.")
    found = dict.fromkeys(column for row in rows for column in row)
    for column in columns:
        if column not in found:
            listed = ", ".join(reprlib.repr(other) for other in islice(found, 12)) or "none"
            remedy = REMEDIES.get(column, "Add it, or rename the column that holds it.")
            raise InputError(
                f"{name} has no {column!r} column. Its columns are: {listed}. {remedy}"
            )
