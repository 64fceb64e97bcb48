"""Any readable file as clean records."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from knowwhen.errors import InputError, count, warn
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.columns import listed
from knowwhen.records.fields import PARSERS, TIDY_TYPES, field_error, is_blank, tidy_value
from knowwhen.records.importers.registry import without_companions
from knowwhen.records.options import OptionedPath, ReadOptions, options_for
from knowwhen.records.record import PlacedRows, Row
from knowwhen.records.sources import Source, placed_rows, source_name, with_file_name
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.storage.files import StrPath, check_distinct
from knowwhen.terminal.progress import progress

ROWS_BETWEEN_UPDATES = 1000


def tidy_rows(source: Source, options: ReadOptions | None = None) -> PlacedRows:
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


def tidy_files(files: Sequence[Path]) -> PlacedRows:
    """Yield the tidy rows of several files. Among several, each row names its file."""
    if len(files) == 1:
        return tidy_rows(files[0])
    output = options_for(files[0]).output  # A shell's pattern takes in an earlier run's.
    distinct = {file.resolve(): file for file in files}
    if output:
        distinct.pop(output.resolve(), None)
    wanted = without_companions(list(distinct.values()))
    return chain.from_iterable(with_file_name(tidy_rows(file), file, wanted) for file in wanted)


def convert(files: Sequence[Path], output: Path) -> str:
    """Write the files' rows to one output as clean records, and return a sentence that says so."""
    check_distinct(files if len(files) == 1 else (), [output])
    checked = checked_output(output, *files)
    name, total, unasked = source_name(files[0]), 0, 0
    first: tuple[str, Row] = ("", {})  # The first row without a question.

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

    write_rows(checked, counted())
    if unasked:
        remedy = f"If one of {listed([first[1]])} holds it, give --map question=COLUMN."
        warn(
            f"{first[0]}: there is no 'question', which most commands need. Such rows: {unasked:,} "
            f"of {total:,}. {'Fill it in.' if 'question' in first[1] else remedy}"
        )
    return f"Wrote {count(total, 'record')} to {output}"


@dataclass(frozen=True)
class _File(OptionedPath):
    """A path that gives its tidy rows whenever it is iterated."""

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
    """Read records from a file of any supported format, or from data in memory.

    Columns are matched to a record's fields by their names, and known fields get their types. A
    file is read anew, a row at a time, whenever the result is iterated.

    Args:
        data: A file, a folder, a glob pattern, a list of dicts, a DataFrame or a Dataset.
        map: The column or path that holds each field, as in `{"answer": "reply.text"}`. An empty
            name keeps a column from being read as that field.
        label_threshold: The lowest score in `correct` that counts as right.
        scorer: Which score in another tool's log is the label, or "none".
        requests: The input file of an OpenAI Batch, if it is not beside the output.
        sheet: The title of a workbook's sheet.
        header_row: The row of a table that holds the header, counted from 1.
        delimiter: The character between cells, or "tab".
        decimal: The decimal mark, "," or ".".
        encoding: The encoding of a text file, such as "cp1251". By default it is detected.
        bad_rows: A file for the rows that cannot be read, which are then skipped.

    Returns:
        The records as dicts. They can be passed as `data` to any other function.

    Raises:
        InputError: A setting is invalid, or the data cannot be read. For a file, the second is
            raised only on iterating.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("agents.csv").write_text("Prompt;Said;Passed\\nWho is Bond?;007;yes\\n")
        >>> list(knowwhen.read("agents.csv", map={"answer": "Said"}))
        [{'question': 'Who is Bond?', 'answer': '007', 'correct': True}]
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
    """Write rows to a file, which appears whole or not at all.

    Args:
        rows: A list of dicts, a DataFrame, a Dataset, or a file to copy the rows of.
        path: The file to write. Its extension sets the format: .json, .csv, .tsv, .parquet, .xlsx,
            or JSON Lines for any other. Add .gz to compress a text format.

    Raises:
        InputError: The format cannot be written, the rows do not fit in it, or the file is
            read-only or holds more than plain records, such as a workbook's other sheets.

    Example:
        >>> knowwhen.write([{"question": "Who is Bond?", "answer": "007"}], "agents.xlsx")
        >>> list(knowwhen.read("agents.xlsx"))
        [{'question': 'Who is Bond?', 'answer': '007'}]
    """
    write_rows(checked_output(Path(path), rows), (row for _, row in placed_rows(rows)))
