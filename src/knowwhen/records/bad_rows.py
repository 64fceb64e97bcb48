"""Rows that cannot be read, set aside so that none is lost."""

import json
import shutil
import tempfile
import weakref
from pathlib import Path

from knowwhen.errors import count, warn
from knowwhen.files import replacing

PROBLEMS_KEPT = 3


class BadRows:
    """Without a `path` they are only counted."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.places: set[str] = set()  # A file may be read twice.
        self.first_problems: list[str] = []
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._waiting.close)
        self._written = 0

    def add(self, place: str, problem: str, content: object) -> None:
        if place in self.places:
            return
        self.places.add(place)
        self.first_problems += [problem][: PROBLEMS_KEPT - len(self.first_problems)]
        entry = {"place": place, "problem": problem.removeprefix(f"{place}: "), "row": content}
        self._waiting.write(f"{json.dumps(entry, default=str)}\n".encode())

    def write(self) -> None:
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
