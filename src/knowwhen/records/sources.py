"""Records from wherever a user keeps them: files, dicts, a DataFrame or a Dataset."""

import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError, setting, tell, warn
from knowwhen.records.actions import read_calls, read_steps
from knowwhen.records.columns import Columns, listed, map_setting, warning_of_renames
from knowwhen.records.formats.text import name_of
from knowwhen.records.importers.registry import read_rows
from knowwhen.records.listing import FILE_COLUMN, files_of, takes_in
from knowwhen.records.names import MAPPABLE
from knowwhen.records.numbers import with_plain_numbers, with_threshold
from knowwhen.records.options import ReadOptions, options_for
from knowwhen.records.record import PlacedRows, Record, Row
from knowwhen.storage.files import StrPath

# A DataFrame and a Dataset are iterables too. Naming their types would mean importing them.
Source = StrPath | Iterable[Any]
Listener = Callable[[dict[str, str]], None]  # Is told where each renamed field comes from.

ROWS_THAT_SHOW_THE_COLUMNS = 1000
REMEDIES = {"confidence": "Add it with `knowwhen score`"}


def source_name(source: Source, in_memory: str = "The data") -> str:
    """Return what a message calls a source."""
    return name_of(source) if isinstance(source, str | os.PathLike) else in_memory


def read_records(
    source: Source,
    *,
    columns: Collection[str] = ("question", "answer"),
    unread: Collection[str] = (),
    on_mapping: Listener | None = None,
) -> Iterator[Record]:
    """Yield records one at a time, having checked that the source has the `columns`."""
    options = options_for(source)
    for place, row in placed_rows(source, columns=columns, recognises=True, on_mapping=on_mapping):
        try:
            record = Record.from_row(row, place, unread)
            if "question" in columns and not record.question:
                raise InputError(f"{place}: 'question' is empty. Fill it in, or remove the row.")
        except InputError as error:
            options.reject(place, error, row)
        else:
            yield record


def placed_rows(
    source: Source,
    *,
    columns: Collection[str] | None = None,
    recognises: bool = False,
    kept: Collection[str] = (),
    options: ReadOptions | None = None,
    on_mapping: Listener | None = None,
) -> PlacedRows:
    """Yield each row with its place, under the names that the `map` option gives.

    A source that `recognises` also has its columns matched to a record's fields by their names,
    but for those `kept`. One with `columns` must have rows and those columns, and all mapped ones.
    """
    options, said = options or options_for(source), set()
    required, is_strict = columns or (), columns is not None
    is_empty, is_log = True, False
    for name, rows, is_imported in _parts(source):
        is_log |= is_imported
        if not (head := list(islice(rows, ROWS_THAT_SHOW_THE_COLUMNS))):
            continue
        is_empty, given = False, [row for _, row in head]
        by_name, wanted = recognises and not is_imported, {*kept, *required}
        mapping = Columns.choose(name, given, options.map, wanted, by_name, is_strict)
        if on_mapping:
            on_mapping(mapping.origins())
        elif mapping and str(mapping) not in said:
            said.add(str(mapping))
            tell(f"{name}: reading {mapping}.")
        head = list(mapping.apply(iter(head))) if mapping else head
        shown = [row for _, row in head]
        _check_columns(name, shown, given, required)
        mapping.warn_of_labels(name, required)
        mapped: PlacedRows = chain(head, mapping.apply(rows) if mapping else rows)
        if by_name:
            mapped = warning_of_renames(mapped, shown, {*options.map, *kept})
        if options.label_threshold is not None and not any("correct" in row for row in shown):
            remedy = map_setting({"correct": "COLUMN"})
            tell(f"{name} has no scores for {setting('label_threshold')}. Give {remedy}.")
        if options.decimal:
            mapped = with_plain_numbers(mapped, options.decimal)
        yield from (mapped if options.label_threshold is None else with_threshold(mapped, options))
    if options.bad_rows:
        options.bad_rows.write()
    if is_empty and is_strict:
        if options.bad_rows and options.bad_rows.first_problems:
            raise InputError(options.bad_rows.first_problems[0])
        cause = "of data. Check that it is the right file, and is whole"
        if is_log:
            cause = "that hold an answer. Give the log of a run in which the model answered"
        raise InputError(f"{source_name(source)} has no rows {cause}.")


def _parts(source: Source) -> Iterator[tuple[str, PlacedRows, bool]]:
    """Yield each file's name and rows, and whether they come from another tool's log."""
    if not isinstance(source, str | os.PathLike):
        yield source_name(source), _in_memory(source), False
        return
    files = files_of(source)
    is_marked = len(files) > 1 or takes_in(source, options_for(source).output)
    for file in files:
        rows, is_imported = read_rows(file)
        yield name_of(file), with_file_name(rows, file, files) if is_marked else rows, is_imported


def with_file_name(rows: PlacedRows, file: StrPath, among: Sequence[StrPath]) -> PlacedRows:
    """Add each row's file to it, and warn if that file was made from one `among` the inputs."""
    name = name_of(file)
    for number, (place, row) in enumerate(rows):
        origin = row.setdefault(FILE_COLUMN, name)
        if not number and origin != name and Path(str(origin)) in map(Path, among):
            warn(f"{name} was made from {origin}, which is read too, so rows count twice. Move it.")
        yield place, row


def _in_memory(source: Any) -> PlacedRows:
    for number, row in enumerate(_rows_in_memory(source), start=1):
        if not isinstance(row, Mapping):
            raise InputError(f"Row {number}: {reprlib.repr(row)} is not a record. Give a dict.")
        yield f"Row {number}", {name: _plain(value) for name, value in row.items()}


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


def _plain(value: Any) -> Any:
    """Turn NumPy's arrays and numbers into Python's."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _check_columns(name: str, head: list[Row], given: list[Row], columns: Collection[str]) -> None:
    """Refuse a source that lacks columns. `given` is `head` under the names that the user sees."""
    present = {column for row in head for column in row}
    if any(read_calls(row.get("tool_calls")) or read_steps(row.get("steps")) for row in head):
        present.add("answer")
    if not (missing := [column for column in columns if column not in present]):
        return
    remedy = "Add them" if missing[1:] else REMEDIES.get(missing[0], "Add it")
    if mappable := {column: "COLUMN" for column in missing if column in MAPPABLE}:
        remedy += f", or say which column to take, with {map_setting(mappable)}"
    raise InputError(
        f"{name} has no {' or '.join(map(repr, missing))} column. Its columns are: "
        f"{listed(given)}. {remedy}."
    )
