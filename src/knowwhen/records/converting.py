"""Any readable file as clean records."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from knowwhen.errors import InputError, count, warn
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.cells import TIDY_TYPES, tidy_value
from knowwhen.records.columns import listed
from knowwhen.records.fields import PARSERS, is_blank
from knowwhen.records.listing import check_made_here
from knowwhen.records.options import OptionedPath, ReadOptions, options_for
from knowwhen.records.record import Row, field_error
from knowwhen.records.sources import Placed, Source, placed_rows, source_name, with_file_name
from knowwhen.records.writing import write_rows
from knowwhen.storage.files import StrPath, check_distinct
from knowwhen.terminal.progress import progress

ROWS_BETWEEN_UPDATES = 1000


def tidy_rows(source: Source, options: ReadOptions | None = None) -> Placed:
    """Yield rows whose known fields are checked, and written as JSON would have them."""
    options, tidy_type = options or options_for(source), TIDY_TYPES.get
    for place, row in placed_rows(source, columns=(), recognises=True, options=options):
        for name, value in row.items():
            if type(value) is tidy_type(name) or name not in PARSERS or value is None:
                continue
            try:
                row[name] = tidy_value(name, value)
            except ValueError as problem:
                options.reject(place, field_error(place, name, value, problem), row)
                break
        else:
            yield place, row


def tidy_files(files: Sequence[Path]) -> Placed:
    if len(files) == 1:
        return tidy_rows(files[0])
    from knowwhen.records.importers import leading_files

    output = options_for(files[0]).output  # A shell's pattern takes in an earlier run's.
    distinct = {own.resolve(): own for own in files}
    if output and distinct.pop(output.resolve(), None):
        check_made_here(output)
    wanted = leading_files(list(distinct.values()))
    return chain.from_iterable(with_file_name(tidy_rows(own), own, wanted) for own in wanted)


def convert(files: Sequence[Path], output: Path) -> str:
    check_distinct(files if len(files) == 1 else (), [output])
    name, total, unasked = source_name(files[0]), 0, 0
    first: tuple[str, Row] = ("", {})

    def counted() -> Iterator[Row]:
        nonlocal total, unasked, first
        with progress("Converting") as bar:
            for place, row in tidy_files(files):
                total += 1
                if is_blank(row.get("question")):
                    unasked, first = unasked + 1, first if unasked else (place, row)
                if not total % ROWS_BETWEEN_UPDATES:
                    bar.update(ROWS_BETWEEN_UPDATES)
                yield row
        if not total:
            raise InputError(f"{name} has no rows that can be read. Mend them.")

    write_rows(output, counted())
    if unasked:
        remedy = f"If one of {listed([first[1]])} holds it, give --map question=COLUMN."
        warn(
            f"{first[0]}: there is no 'question', which most commands need. Such rows: {unasked:,} "
            f"of {total:,}. {'Fill it in.' if 'question' in first[1] else remedy}"
        )
    return f"Wrote {count(total, 'record')} to {output}"


@dataclass(frozen=True)
class _File(OptionedPath):
    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in tidy_rows(self))


def read(
    data: Source,
    *,
    map: Mapping[str, str] | None = None,
    label_threshold: float | None = None,
    scorer: str | None = None,
    requests: StrPath | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    bad_rows: StrPath | None = None,
) -> Iterable[Row]:
    """Return records as dicts, which can also be passed as `data` to any other function.

    A file is read anew, a row at a time, whenever they are iterated. With `bad_rows`, rows that
    cannot be read are skipped and written to that file.
    """
    options = ReadOptions(
        map=dict(map or {}),
        label_threshold=label_threshold,
        scorer=scorer,
        requests=None if requests is None else Path(requests),
        sheet=sheet,
        header_row=header_row,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
    )
    if bad_rows is not None:
        inputs = [Path(data)] if isinstance(data, str | os.PathLike) else []
        check_distinct(inputs, [Path(bad_rows)])
        options = replace(options, bad_rows=BadRows(Path(bad_rows)), output=Path(bad_rows))
    if isinstance(data, str | os.PathLike):
        return _File(os.fspath(data), options)
    return [row for _, row in tidy_rows(data, options)]


def write(rows: Source, path: StrPath) -> None:
    """Write rows in the format that the path's extension names."""
    write_rows(Path(path), (row for _, row in placed_rows(rows)))
