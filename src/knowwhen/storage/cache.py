"""Results of a model that are kept on disk between runs. Losing them costs only time."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from knowwhen.errors import warn

CACHE_VARIABLE = "KNOWWHEN_CACHE"
LARGEST_BYTES = 2**31
TABLE = "CREATE TABLE IF NOT EXISTS results (key TEXT UNIQUE, value BLOB)"
BYTES_IN_USE = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
DROP_OLDER_HALF = """DELETE FROM results
WHERE rowid <= (SELECT (min(rowid) + max(rowid)) / 2 FROM results)"""


def cache_folder() -> Path:
    """Return the folder for all that knowwhen keeps between runs."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "knowwhen"
    return Path(os.environ.get(CACHE_VARIABLE) or home)


class Cache:
    """A key-value store in an SQLite file, which drops its older half when it grows too large.

    After a fault it warns once, and from then on acts as if it were empty.
    """

    def __init__(self, name: str) -> None:
        self._file = cache_folder() / f"{name}.sqlite"
        self._works = True

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Return the values of those keys that the cache holds."""
        found: dict[str, bytes] = {}
        if self._works:
            with self._tolerating_faults(), self._database() as database:
                for key in keys:
                    found.update(database.execute("SELECT * FROM results WHERE key = ?", (key,)))
        return found

    def put(self, results: Mapping[str, bytes]) -> None:
        if self._works and results:
            with self._tolerating_faults(), self._database() as database:
                if database.execute(BYTES_IN_USE).fetchone()[0] > LARGEST_BYTES:
                    database.execute(DROP_OLDER_HALF)
                database.executemany(
                    "INSERT OR REPLACE INTO results VALUES (?, ?)", results.items()
                )

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._file, timeout=60)) as database, database:
            database.execute(TABLE)
            yield database

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._works = False
            warn(
                f"Results cannot be kept in {self._file} ({error}). Delete it, or set "
                f"{CACHE_VARIABLE} to another folder."
            )
