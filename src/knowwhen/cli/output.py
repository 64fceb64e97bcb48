"""Results on standard output; notes, warnings and errors on standard error."""

import logging
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from knowwhen.errors import KnowwhenWarning
from knowwhen.storage.files import is_stream

if TYPE_CHECKING:
    from knowwhen.generation.runs import Run

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "") -> None:
    print(_inert(text), flush=True)


def say_beside(outputs: list[Path], text: str) -> None:
    """Say something about output files, without mixing into one that is a pipe."""
    (note if any(map(is_stream, outputs)) else say)(text)


def note(text: str) -> None:
    erase_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(erase_progress_bar + _inert(text), file=sys.stderr, flush=True)


class Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Note: {record.getMessage()}")


def show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    note(f"{'Warning' if category is KnowwhenWarning else category.__name__}: {message}")


def conclude(run: "Run") -> None:
    """Say what a run did, and fail if any of its rows did."""
    say(run.summary)
    if run.failures:
        sys.exit(1)


def _inert(text: str) -> str:
    """Keep a file or column name from steering the terminal."""
    return CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
