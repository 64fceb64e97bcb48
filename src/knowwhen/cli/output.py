"""Results on standard output; notes, warnings and errors on standard error."""

import json
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from knowwhen.errors import LOGGER, KnowwhenWarning
from knowwhen.storage.files import is_stream

if TYPE_CHECKING:
    from knowwhen.generation.runs import Run

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Printable(Protocol):
    """A result of the library that has a form for people and one for programs."""

    def summary(self) -> str: ...

    def to_dict(self) -> dict[str, Any]: ...


def text_of(result: Printable, as_json: bool) -> str:
    return json.dumps(result.to_dict(), indent=1) if as_json else result.summary()


def say(text: str) -> None:
    """Print to standard output."""
    print(_escape_controls(text), flush=True)


def say_beside(outputs: list[Path], text: str) -> None:
    """Print to standard output, or to standard error if one of the `outputs` is a pipe."""
    (note if any(map(is_stream, outputs)) else say)(text)


def note(text: str) -> None:
    """Print to standard error."""
    erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(erase_progress_bar + _escape_controls(text), file=sys.stderr, flush=True)


def conclude(run: "Run") -> None:
    """Say what a run did, and fail if any of its rows did."""
    say(run.summary)
    if run.failures:
        sys.exit(1)


def show_notes_and_warnings() -> None:
    """From now on, print each of the library's notes and warnings as one plain line."""
    warnings.simplefilter("always", KnowwhenWarning)
    warnings.showwarning = show_warning
    LOGGER.addHandler(_NoteHandler())
    LOGGER.propagate = False


def show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    note(f"{'Warning' if category is KnowwhenWarning else category.__name__}: {message}")


@contextmanager
def each_note_once() -> Iterator[None]:
    """Drop repeated notes, since a command may read one file several times."""
    said: dict[str, logging.LogRecord] = {}

    def is_first(record: logging.LogRecord) -> bool:
        return said.setdefault(record.getMessage(), record) is record

    LOGGER.addFilter(is_first)
    try:
        yield
    finally:
        LOGGER.removeFilter(is_first)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Note: {record.getMessage()}")


def _escape_controls(text: str) -> str:
    """Escape control characters, so that a file or column name cannot steer the terminal."""
    return CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
