"""Rows set aside on disk, for logs that must be seen to the end before their first record."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from tempfile import SpooledTemporaryFile
from typing import Any

from knowwhen.records.limits import MEGABYTE

IN_MEMORY = 16 * MEGABYTE


class Spool(AbstractContextManager["Spool"]):
    """JSON values in a temporary file, which can be fetched by key or iterated in order."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def __exit__(self, *error: object) -> None:
        self._file.close()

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
