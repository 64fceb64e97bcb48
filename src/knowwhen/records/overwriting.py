"""What writing rows over a file would lose.

A file of plain records may be replaced, also by its own rows. Anything else in a file is more than
rows can carry. It is judged by its content, so that no link or second name gets round the check.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from knowwhen.errors import InputError, count
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.columns import Columns
from knowwhen.records.formats.detection import beside_the_rows, first_row, read_file
from knowwhen.records.importers.registry import importer_for
from knowwhen.records.listing import FILE_COLUMN, is_several, matching_files
from knowwhen.records.names import MESSAGES
from knowwhen.records.options import OptionedPath, ReadOptions, options_for
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS, SIGNAL_FIELDS
from knowwhen.records.service_logs import is_service_log
from knowwhen.records.sources import read_records
from knowwhen.storage.files import StrPath, check_writable, is_same_file, is_stream

# Some commands carry these along unread, so a fault in them makes no bad row there.
NOT_ALWAYS_READ = LABEL_FIELDS | SCORE_FIELDS | SIGNAL_FIELDS | {"context", "reasoning"}


@dataclass(frozen=True, slots=True)
class Output:
    """A path that rows may be written to, and what was there when that was checked."""

    path: Path
    read_with: ReadOptions | None = None  # None: the rows do not come from this file.
    state: os.stat_result | None = None  # None: there was no file.

    @classmethod
    def checked(cls, path: Path, *sources: object) -> Self:
        """Refuse a path at which something would be lost. The rows come from the `sources`."""
        check_writable(path)
        if is_stream(path) or not path.is_file():
            return cls(path)
        named = [source for source in sources if isinstance(source, str | os.PathLike)]
        is_alone = len(named) == 1 and not is_several(named[0])
        in_place = is_alone and is_same_file(Path(named[0]), path)
        output = cls(path, options_for(named[0]) if in_place else None, path.stat())
        if not is_alone:
            _check_among_inputs(path, [file for name in named for file in matching_files(name)])
        if loss := next(output._losses(), None):
            raise _refusal(path, loss)
        return output

    def check_again(self) -> None:
        """Refuse the path if something that would be lost has come up since the first check."""
        check_writable(self.path)
        if self.read_with and (skipped := self.read_with.bad_rows) and skipped.places:
            raise _refusal(self.path, _bad_rows(skipped))
        if self.state is None or not self.path.is_file():
            return
        now = self.path.stat()
        is_changed = (now.st_size, now.st_mtime_ns) != (self.state.st_size, self.state.st_mtime_ns)
        # Another run may replace an output whole, as this one is about to.
        if is_changed and (self.read_with or os.path.samestat(now, self.state)):
            raise _refusal(self.path, "what another program has written to it during this run")

    def _losses(self) -> Iterator[str]:
        file = OptionedPath(
            str(self.path), replace(self.read_with or ReadOptions(), bad_rows=BadRows(None))
        )
        # A file that cannot be read holds nothing that we know of. As an input, it is reported.
        with suppress(InputError, OSError):
            if self.path.stat().st_nlink > 1 and is_service_log(self.path):
                yield "its link to a service's log, which may be in use under its other name"
            yield from beside_the_rows(file)
            _, first = next(read_file(file), ("", None))
            if isinstance(first, dict) and (importer := importer_for(first)):
                yield f"{importer.title}, which holds more than its records"
            if self.read_with:
                yield from _lost_in_reading(file, first, self.read_with)


def _lost_in_reading(file: OptionedPath, first: object, options: ReadOptions) -> Iterator[str]:
    """Yield what reading leaves out of a file's rows."""
    if isinstance(first, dict) and "question" not in first:
        mapping = Columns.choose(file.path, [first], options.map, (), True, False)
        if MESSAGES in mapping.sources:
            yield "its chats, of which records keep only the text"
    if options.bad_rows and (skipped := file.options.bad_rows):
        for _ in read_records(file, columns=(), unread=NOT_ALWAYS_READ, on_mapping=lambda _: None):
            pass
        if skipped.places:
            yield _bad_rows(skipped)


def _bad_rows(skipped: BadRows) -> str:
    place = skipped.first_problems[0].partition(": ")[0]
    return f"{count(len(skipped.places), 'bad row')} (the first is {place})"


def _check_among_inputs(output: Path, inputs: list[Path]) -> None:
    """Refuse an output among several inputs, unless all its rows were made from the others."""
    others = [file for file in inputs if not is_same_file(file, output)]
    if len(others) < len(inputs) and not _is_made_from(output, others):
        raise InputError(
            f"{output} is among the files to read, and would be overwritten. Choose another name, "
            "or remove it."
        )


def _is_made_from(output: StrPath, inputs: list[Path]) -> bool:
    try:
        rows = read_file(OptionedPath(os.fspath(output), ReadOptions()))
        origins = {str(row.get(FILE_COLUMN)) if isinstance(row, dict) else "" for _, row in rows}
    except InputError:
        return False
    paths = {os.path.realpath(file) for file in inputs}
    strays = {name for name in origins if "\0" in name or os.path.realpath(name) not in paths}
    # Rows that named their origin already have kept it.
    return not strays or all(
        name in {first_row(file).get(FILE_COLUMN) for file in inputs} for name in strays
    )


def _refusal(path: Path, loss: str) -> InputError:
    return InputError(f"Writing to {path} would lose {loss}. Choose another name for the output.")
