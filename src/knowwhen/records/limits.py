"""How much a file may ask of memory. Each limit is far above what real logs hold."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from knowwhen.errors import InputError

MEGABYTE = 2**20
LONGEST_ROW = 32_000_000  # In characters.
LARGEST_DOCUMENT = 1024 * MEGABYTE  # What has to be read whole, once it is unpacked.
DEEPEST_NESTING = 100
# Text shrinks about tenfold, so a large part that shrank far more was made to exhaust memory.
MOST_SHRINKING, ANY_SHRINKING_UP_TO = 500, 64 * MEGABYTE


def check_unpacked(name: str, packed: int, unpacked: int, *, is_whole: bool = True) -> None:
    """Refuse content that is too large or shrank too much.

    `is_whole` says that all of it has to be in memory at once.
    """
    if is_whole and unpacked > LARGEST_DOCUMENT:
        raise InputError(
            f"{name} has over {LARGEST_DOCUMENT // MEGABYTE:,} MB, which is the most that is read "
            "whole. Split it, or save it as JSON Lines or CSV, which are read a row at a time."
        )
    if unpacked > max(ANY_SHRINKING_UP_TO, MOST_SHRINKING * packed):
        raise InputError(
            f"{name} unpacks to over {MOST_SHRINKING} times its size, which no real log does. If "
            "you trust it, unpack it yourself and save its rows as JSON Lines or CSV."
        )


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        if not (nested := [item for item in level if isinstance(item, list | dict)]):
            return False
        level = []
        for item in nested:
            level.extend(item.values() if isinstance(item, dict) else item)
    return True


@contextmanager
def opened_archive(path: Path, name: str) -> Iterator[zipfile.ZipFile]:
    """Open a zip file whose parts are within the limits. No part gives more than it declares."""
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.infolist()
            for part in parts:
                check_unpacked(f"{name}: {part.filename}", part.compress_size, part.file_size)
            total = sum(part.file_size for part in parts)
            check_unpacked(name, path.stat().st_size, total, is_whole=False)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise InputError(
            f"{name} is cut off or damaged ({error}). Copy or save it again."
        ) from None
