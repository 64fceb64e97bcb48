"""What an importer is, and what it is given: a log, and the files beside it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from knowwhen.errors import count, tell, warn
from knowwhen.records.formats.text import name_of
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import PlacedRows, Row


@dataclass
class ToolLog:
    """One file that is being imported."""

    path: Path
    title: str
    options: ReadOptions
    source: PlacedRows
    place: str = ""  # Where the importer is, for its errors and for the row that it yields next.
    skipped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.place = self.name

    @property
    def name(self) -> str:
        return name_of(self.path)

    def rows(self) -> Iterator[Row]:
        """Yield the file's rows, keeping `place` at the current one."""
        for place, row in self.source:
            self.place = place
            yield row

    def each(self, items: Iterable[Row], noun: str) -> Iterator[Row]:
        """Go through a list inside the file, numbering its items in `place`."""
        for number, item in enumerate(items, start=1):
            self.place = f"{self.name}, {noun} {number}"
            yield item

    def announce(self, detail: str = "") -> None:
        """Tell the user what kind of log this is."""
        tell(f"{self.name} is {self.title}{', ' if detail else ''}{detail}.")

    def skip(self, reason: str, number: int = 1) -> None:
        """Count what cannot become a record. The reason follows a number: '2 failed'."""
        self.skipped += Counter({reason: number})

    def warn_of_skipped(self) -> None:
        if self.skipped:
            reasons = ", ".join(f"{number:,} {why}" for why, number in self.skipped.items())
            warn(f"{self.name}: left out {count(self.skipped.total(), 'row')}: {reasons}.")


@dataclass(frozen=True)
class Importer:
    """How to recognise and read one tool's logs."""

    title: str  # Completes "FILE is ...".
    recognises: Callable[[Row], bool]  # Sees the first row of any file, so it must not raise.
    read: Callable[[ToolLog], Iterator[Row]]
    # Of a folder's files, those that only go with a log and hold no records of their own.
    companions: Callable[[list[Path]], Iterable[Path]] = lambda paths: ()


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
