"""A file as text: unpacked, decoded, and within the limits."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO

from knowwhen.errors import InputError, setting, tell
from knowwhen.records import limits
from knowwhen.records.options import options_for
from knowwhen.records.service_logs import FIRST_LINE
from knowwhen.storage.files import NO_ROOM, StrPath

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
BLOCK_BYTES, SAMPLE_BLOCKS = 2**12, 50
SELF_EVIDENT = ("utf-8-sig", "utf-16", "utf-32")  # A file's own bytes outrank the user's setting.
UNDECODED = re.compile("[\udc80-\udcff]")  # What the error handler `surrogateescape` leaves.
NON_ASCII_EXCERPT = re.compile(r"[ -~]{0,20}[^\0-\x7f][^\r\n]{0,30}")

LineTest = Callable[[str], bool]


def name_of(path: StrPath) -> str:
    """Return what a message calls a file."""
    return "Standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


@cache
def _copy_of_pipe(name: str, identity: object) -> IO[bytes]:
    """Copy a pipe to a temporary file. `identity` tells apart pipes of one name."""
    copy = tempfile.NamedTemporaryFile(prefix="knowwhen-")  # noqa: SIM115
    if name == STANDARD_INPUT:
        shutil.copyfileobj(sys.stdin.buffer, copy)
    else:
        with Path(name).open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy


def on_disk(path: StrPath) -> Path:
    """Return a file with the path's content, which can be read more than once.

    A pipe is copied, since telling a format takes more than one look.
    """
    name, file = os.fspath(path), Path(path)
    if name == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("- stands for standard input, but nothing is piped in. Name a file.")
        return Path(_copy_of_pipe(name, sys.stdin).name)
    return Path(_copy_of_pipe(name, file.stat().st_ino).name) if file.is_fifo() else file


@contextmanager
def explaining_faults(name: str) -> Iterator[None]:
    """Turn the errors of opening and unpacking a file into messages for the user."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{name}: there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(
            f"{name}: the compressed file is cut off or damaged. Copy or download it again."
        ) from None
    except OSError as error:
        if error.errno in NO_ROOM:  # For the copy of a pipe.
            raise
        raise InputError(
            f"{name} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from None


class _LimitedGzip(io.RawIOBase):
    """The bytes inside a gzip file, refused once they outgrow it beyond the limit."""

    def __init__(self, packed: BinaryIO, name: str) -> None:
        self._packed, self._name, self._gzip = packed, name, gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        limits.check_unpacked(self._name, self._packed.tell(), self._gzip.tell(), is_whole=False)
        return self._gzip.readinto(buffer)


def _check_compression(raw: BinaryIO, name: str) -> None:
    """Refuse a gzip file whose start unpacks beyond the limit, before any slow parsing."""
    with gzip.GzipFile(fileobj=raw) as ahead:
        while ahead.read(8 * limits.MEGABYTE) and ahead.tell() > limits.MOST_SHRINKING * raw.tell():
            limits.check_unpacked(name, raw.tell(), ahead.tell(), is_whole=False)
    raw.seek(0)


@contextmanager
def _unpacked(path: StrPath) -> Iterator["io.BufferedReader[Any]"]:
    """Open a file's bytes, unpacking them if they are gzipped."""
    name = name_of(path)
    with explaining_faults(name), on_disk(path).open("rb") as raw:
        if raw.peek(2).startswith(GZIP_MAGIC):
            _check_compression(raw, name)
            yield io.BufferedReader(_LimitedGzip(raw, name), 2**16)
        else:
            yield raw


def _encoding_of(path: StrPath, most_blocks: int | None = None) -> str:
    """Return a file's encoding, judged from where it stops being plain ASCII, however late."""
    import chardet  # Slow to load.

    with _unpacked(path) as stream:
        if FIRST_LINE.match(stream.peek()):  # Half a character at its end could mislead.
            return "utf-8"
        blocks = islice(iter(partial(stream.read, BLOCK_BYTES), b""), most_blocks)
        telling = dropwhile(lambda block: block.isascii() and b"\0" not in block, blocks)
        sample = b"".join(islice(telling, SAMPLE_BLOCKS))
    detected = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=["shift_jis_2004"],  # It reads a backslash as ¥, and cp932 does not.
        compat_names=False,
    )["encoding"]
    encoding = "utf-8" if detected in (None, "ascii") else str(detected)
    return encoding if encoding.startswith(SELF_EVIDENT) else options_for(path).encoding or encoding


@contextmanager
def _decoded(path: StrPath, encoding: str) -> Iterator[TextIO]:
    """Open a file as text. Undecodable bytes are let through, so that their line can be named."""
    with _unpacked(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
        except UnicodeError:
            raise InputError(
                f"{name_of(path)} is not whole {encoding} text. Copy it again, or give its "
                f"{setting('encoding')}."
            ) from None


def _checked_lines(
    path: StrPath, longest: int, keeps_open_line: LineTest | None = None
) -> Iterator[str]:
    """Yield a file's lines, cut at `longest` characters, and refuse any that is garbled."""
    name, encoding = name_of(path), _encoding_of(path)
    is_guess = not encoding.startswith("utf") and options_for(path).encoding is None
    # A legacy encoding garbles lines of UTF-8 without an error, so lines must all be of one kind.
    kinds: set[bool] = set()
    with _decoded(path, encoding) as stream:
        for number, line in enumerate(iter(partial(stream.readline, longest), ""), start=1):
            # This comes first, since such a line may end in the middle of a character.
            is_open = len(line) < longest and not line.endswith(("\n", "\r"))
            if is_open and keeps_open_line and not keeps_open_line(line):
                return
            if not line.isascii():
                if is_guess and not kinds:
                    _tell_of_guess(name, encoding, line)
                kinds.add(is_guess and _is_utf_8(line.encode(encoding, "replace")))
                if len(kinds) > 1 or UNDECODED.search(line):
                    expected = "UTF-8" if len(kinds) > 1 or "utf-8" in encoding else encoding
                    raise InputError(
                        f"{name}, line {number}: the text is not {expected} throughout. Save the "
                        f"file as UTF-8, or give its {setting('encoding')}, such as cp1251 or "
                        "shift_jis."
                    )
            yield line


def _tell_of_guess(name: str, encoding: str, line: str) -> None:
    """Show the first text that depends on the encoding, as no detector can tell a lone word."""
    if excerpt := NON_ASCII_EXCERPT.search(line):
        tell(
            f"{name} is read as {encoding}, which gives {excerpt[0]!r}. If that looks wrong, give "
            f"{setting('encoding')}."
        )


def _is_utf_8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def read_lines(path: StrPath, keeps_open_line: LineTest | None = None) -> Iterator[str]:
    """Yield the lines of a text file, gzipped or not, each with its ending.

    `keeps_open_line` decides on a last line that has no ending. By default it is kept.
    """
    longest = limits.LONGEST_ROW
    for number, line in enumerate(_checked_lines(path, longest + 1, keeps_open_line), start=1):
        if len(line) > longest:
            raise InputError(
                f"{name_of(path)}, line {number}: it has over {longest:,} characters, which is "
                "the most for a row. Shorten it, or remove it."
            )
        yield line


def read_whole(path: StrPath) -> str:
    """Return all of a text file, gzipped or not, if it is within the limit for a document."""
    name, size, lines, length = name_of(path), on_disk(path).stat().st_size, [], 0
    limits.check_unpacked(name, size, size)
    for line in _checked_lines(path, limits.LONGEST_ROW):
        lines.append(line)
        length += len(line)
        limits.check_unpacked(name, length, length)
    return "".join(lines)


def opening(path: StrPath, characters: int) -> str:
    """Return the start of a file, undecodable bytes and all, to tell its format by."""
    with _decoded(path, _encoding_of(path, characters // BLOCK_BYTES)) as stream:
        return stream.read(characters)
