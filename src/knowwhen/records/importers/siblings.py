"""The files that a tool writes beside its log."""

from pathlib import Path


def beside(log: Path, name: str) -> Path | None:
    """Return the file of that name in the log's folder, gzipped or not."""
    paths = (log.parent / name, log.parent / f"{name}.gz")
    return next((path for path in paths if path.is_file()), None)


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files in order of name, or none if it cannot be listed."""
    try:
        return sorted(path for path in folder.iterdir() if path.is_file())
    except OSError:
        return []


def plain_name(path: Path) -> str:
    """Return a file's name without any .gz."""
    return path.name.removesuffix(".gz")
