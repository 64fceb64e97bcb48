"""Rows that cannot be read, set aside so that none is lost."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from knowwhen.errors import count, warn
from knowwhen.storage.files import check_distinct, check_writable, is_file, is_stream, replacing

SUFFIX = ".bad-rows.jsonl"
PROBLEMS_KEPT = 3


class BadRows:
    """The rows that were skipped, and the file that keeps them. Without a `path` they are counted.

    `is_shared` says that it serves several inputs, so that one without bad rows settles nothing.
    `earlier` holds the lines of an earlier run that must be kept.
    """

    def __init__(self, path: Path | None, *, is_shared: bool = False, earlier: bytes = b"") -> None:
        self.path, self._is_shared = path, is_shared
        self.places: set[str] = set()  # A file may be read twice.
        self.first_problems: list[str] = []
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._waiting)
        self._waiting.write(earlier)
        self._written = 0

    def add(self, place: str, problem: str, content: object) -> None:
        if place in self.places:
            return
        self.places.add(place)
        if len(self.first_problems) < PROBLEMS_KEPT:
            self.first_problems.append(problem)
        entry = {"place": place, "problem": problem.removeprefix(f"{place}: "), "row": content}
        self._waiting.write(f"{json.dumps(entry, default=str)}\n".encode())

    def write(self) -> None:
        """Save the rows and warn of them. If there are none, remove an earlier run's file."""
        if self.path and not self.places and not self._is_shared:
            _remove(self.path)
        if self.path is None or len(self.places) == self._written:
            return
        self._waiting.seek(0)
        with replacing(self.path) as stream:
            shutil.copyfileobj(self._waiting, stream)
        self._written = len(self.places)
        warn(
            f"Skipped {count(self._written, 'bad row')}, now in {self.path}. The first: "
            f"{self.first_problems[0]}"
        )


@contextmanager
def setting_aside(
    command: str, inputs: Sequence[Path], output: Path | None, *, skips: bool
) -> Iterator[BadRows | None]:
    """Yield the place for a command's bad rows. If there are none, an earlier run's file goes."""
    output = None if output is None or is_stream(output) else output
    named = output.resolve() if output and output.is_dir() else output
    path, read = Path(f"{named or command}{SUFFIX}"), {file.resolve() for file in inputs}
    # A file that is rewritten in place loses its bad rows, so the side file has their only copy.
    is_needed = any(file and file.resolve() in read for file in (output, path))
    bad_rows = None
    if skips:
        check_distinct(inputs, [path])
        check_writable(path)
        earlier = path.read_bytes() if is_needed and holds_bad_rows(path) else b""
        bad_rows = BadRows(path, is_shared=True, earlier=earlier)
    yield bad_rows
    if bad_rows and bad_rows.places:
        bad_rows.write()  # The command may have stopped reading before the end.
    elif (skips or output) and not is_needed:
        _remove(path)


def holds_bad_rows(path: Path) -> bool:
    """Tell a file that this module wrote from a user's own."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        if is_file(path):
            with path.open("rb") as stream:
                return set(json.loads(stream.readline())) == {"place", "problem", "row"}
    return False


def _remove(path: Path) -> None:
    if holds_bad_rows(path):
        path.unlink()


def _discard(waiting: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails to write what no one will read.
        waiting.close()
