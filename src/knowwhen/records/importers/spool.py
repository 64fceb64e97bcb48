"""Rows set aside on disk, for logs that must be seen to the end before their first record."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from knowwhen.records.limits import MEGABYTE

IN_MEMORY = 16 * MEGABYTE


class Spool:
    """JSON values in a temporary file, which can be fetched by key or iterated in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def add(self, value: object) -> int:
        """Keep a JSON value, and return the key under which `get` finds it."""
        key = self._file.seek(0, os.SEEK_END)
        self._file.write(json.dumps(value, default=str).encode() + b"\n")
        return key

    def get(self, key: int) -> Any:
        self._file.seek(key)
        return json.loads(self._file.readline())

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return map(json.loads, self._file)


@contextmanager
def spooled() -> Iterator[Spool]:
    with SpooledTemporaryFile(IN_MEMORY) as file:
        yield Spool(file)
