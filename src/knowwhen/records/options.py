"""What a user can say about a file, where the file itself leaves doubt."""

import codecs
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.fields import AmbiguousFileError
from knowwhen.records.names import MAPPABLE

TAB_NAMES = ("tab", "\\t")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The settings for reading a file. `knowwhen.read` documents each."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    map: Mapping[str, str] = field(default_factory=dict)
    label_threshold: float | None = None
    scorer: str | None = None
    requests: Path | None = None
    bad_rows: BadRows | None = None  # None: a bad row is an error.
    output: Path | None = None  # No folder or pattern includes it, or a second run would.

    def __post_init__(self) -> None:
        if self.delimiter in TAB_NAMES:
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"{setting('delimiter')} is {self.delimiter!r}. Give one character, or `tab`."
            )
        if self.decimal not in (None, ",", "."):
            raise InputError(
                f"{setting('decimal')} is {self.decimal!r}. Give a comma or a full stop."
            )
        check_range(setting("header_row"), self.header_row, 1, 10**6)
        check_range(setting("label_threshold"), self.label_threshold, -math.inf, math.inf)
        for name in self.map:
            look_up(f"field for {setting('map')}", name, dict.fromkeys(MAPPABLE))
        try:
            if self.encoding is not None:
                "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise InputError(
                f"There is no encoding named {self.encoding!r}. Give one such as utf-8 or cp1251."
            ) from None

    def reject(self, place: str, error: InputError, content: object) -> None:
        """Raise the error of a bad row, unless such rows are to be set aside."""
        if self.bad_rows is None or isinstance(error, AmbiguousFileError):
            raise error from None
        self.bad_rows.add(place, str(error), content)


@dataclass(frozen=True)
class OptionedPath:
    """A path with options of its own, which can go wherever a path can."""

    path: str
    options: ReadOptions

    def __fspath__(self) -> str:
        return self.path


_OF_THE_COMMAND: ContextVar[ReadOptions] = ContextVar("options")


@contextmanager
def reading_with(options: ReadOptions) -> Iterator[None]:
    """Apply a command's flags to every file that it reads, however deep in the library."""
    token = _OF_THE_COMMAND.set(options)
    try:
        yield
    finally:
        _OF_THE_COMMAND.reset(token)


def options_for(source: object) -> ReadOptions:
    """Return the options that a path carries, or else those of the running command."""
    if isinstance(source, OptionedPath):
        return source.options
    is_path = isinstance(source, str | os.PathLike)
    return _OF_THE_COMMAND.get(ReadOptions()) if is_path else ReadOptions()
