"""The files that a tool writes beside its log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError
from knowwhen.records.record import Row


def rows_of(path: Path) -> Iterator[tuple[str, Any]]:
    # Imported late, so that the readers are free to import this package.
    from knowwhen.records.reading import read_file

    return read_file(path)


def first_row(path: Path) -> Row:
    """Return the first row of a file, or nothing if it has none or cannot be read."""
    if not path.is_file():  # A pipe would block, or lose the row.
        return {}
    try:
        _, row = next(rows_of(path), ("", {}))
    except InputError:
        return {}
    return row if isinstance(row, dict) else {}


def beside(log: Path, name: str) -> Path | None:
    """Return the file of that name in the log's folder, gzipped or not."""
    paths = (log.parent / name, log.parent / f"{name}.gz")
    return next((path for path in paths if path.is_file()), None)


def files_in(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_file())
    except OSError:
        return []


def plain_name(path: Path) -> str:
    return path.name.removesuffix(".gz")
