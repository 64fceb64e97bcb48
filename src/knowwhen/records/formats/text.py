"""A file as text: unpacked, decoded, and within the limits."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO

from knowwhen.errors import InputError, tell
from knowwhen.records import limits
from knowwhen.records.options import options_for
from knowwhen.storage.files import NO_ROOM, StrPath

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
WITHOUT_A_MARK = {"utf-16-le": rb"([^\0]\0){2}", "utf-16-be": rb"(\0[^\0]){2}"}
UTF_8 = "utf-8-sig"
UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has no such runs of accented letters, and no such bytes. Other scripts have both.
NOT_WESTERN = re.compile("[\udcc0-\udcff]{4}|[\udc80-\udcff]{6}|[\udc81\udc8d\udc8f\udc90\udc9d]")


def name_of(path: StrPath) -> str:
    return "Standard input" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


@cache
def _copy_of_pipe(name: str, identity: object) -> IO[bytes]:
    copy = tempfile.NamedTemporaryFile(prefix="knowwhen-")  # noqa: SIM115
    if name == STANDARD_INPUT:
        shutil.copyfileobj(sys.stdin.buffer, copy)
    else:
        with Path(name).open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy


def on_disk(path: StrPath) -> Path:
    """A pipe is copied once, since telling a format takes more than one look."""
    name, file = os.fspath(path), Path(path)
    if name == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("- stands for standard input, but nothing is piped in. Name a file.")
        return Path(_copy_of_pipe(name, sys.stdin).name)
    return Path(_copy_of_pipe(name, file.stat().st_ino).name) if file.is_fifo() else file


@contextmanager
def explaining_faults(name: str) -> Iterator[None]:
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


class _Unpacking(io.RawIOBase):
    def __init__(self, packed: BinaryIO, name: str) -> None:
        self._packed, self._name, self._gzip = packed, name, gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        limits.check_unpacked(self._name, self._packed.tell(), self._gzip.tell(), is_whole=False)
        return self._gzip.readinto(buffer)


def _look_ahead(raw: BinaryIO, name: str) -> None:
    """Unpacking is far quicker than reading rows, so this refuses a file long before they would."""
    with gzip.GzipFile(fileobj=raw) as ahead:
        while ahead.read(8 * limits.MEGABYTE) and ahead.tell() > limits.MOST_SHRINKING * raw.tell():
            limits.check_unpacked(name, raw.tell(), ahead.tell(), is_whole=False)
    raw.seek(0)


@contextmanager
def _opened(path: StrPath) -> Iterator[TextIO]:
    name, encoding = name_of(path), options_for(path).encoding
    with explaining_faults(name), on_disk(path).open("rb") as raw:
        binary: Any = raw
        if raw.peek(2).startswith(GZIP_MAGIC):
            _look_ahead(raw, name)
            binary = io.BufferedReader(_Unpacking(raw, name), 2**16)
        start = binary.peek(4)
        found = [own for mark, own in MARKS.items() if start.startswith(mark)]
        found += [own for own, pattern in WITHOUT_A_MARK.items() if re.match(pattern, start)]
        if start.startswith(codecs.BOM_UTF8) or not (found or encoding):
            encoding = UTF_8
        encoding = found[0] if found else encoding
        try:
            # Undecodable bytes are let through, so that their line can be named or read otherwise.
            yield io.TextIOWrapper(binary, encoding, "surrogateescape", newline="")
        except UnicodeError:
            raise InputError(
                f"{name} is not whole {encoding} text. Copy it again, or give its --encoding."
            ) from None


class _Decoding:
    """Windows-1252 can be told from UTF-8 only at its first accent, however late that comes."""

    def __init__(self, path: StrPath, encoding: str) -> None:
        self._name, self._encoding = name_of(path), encoding
        self._is_open = encoding == UTF_8 and options_for(path).encoding is None
        self._is_western = False

    def __call__(self, text: str, line: int) -> str:
        """Return text that is not ASCII, mended if need be. It starts on the given line."""
        first = UNDECODED.search(text)
        if not first and not self._is_western:
            self._is_open = False
            return text
        is_mixed = not UNDECODED.sub("", text).isascii()
        if not first or not self._is_open or is_mixed or NOT_WESTERN.search(text):
            line += text.count("\n", 0, first.start() if first else 0)
            kind = "UTF-8 or Windows-1252 throughout" if self._encoding == UTF_8 else self._encoding
            raise InputError(
                f"{self._name}, line {line}: the text is not {kind}. Save the file as UTF-8, or "
                "give its --encoding, such as cp1251 or shift_jis."
            )
        if not self._is_western:
            tell(f"{self._name} is read as Windows-1252. If letters look wrong, give --encoding.")
        self._is_western = True
        return text.encode("ascii", "surrogateescape").decode("cp1252")


def read_lines(path: StrPath) -> Iterator[str]:
    """Yield the lines of a text file, gzipped or not, each with its ending."""
    with _opened(path) as stream:
        decode, longest = _Decoding(path, stream.encoding), limits.LONGEST_ROW
        for number, line in enumerate(iter(partial(stream.readline, longest + 1), ""), start=1):
            if len(line) > longest:
                raise InputError(
                    f"{name_of(path)}, line {number}: it has over {longest:,} characters, which is "
                    "the most for a row. Shorten it, or remove it."
                )
            yield line if line.isascii() else decode(line, number)


def read_whole(path: StrPath) -> str:
    with _opened(path) as stream:
        limits.check_unpacked(name_of(path), size := on_disk(path).stat().st_size, size)
        parts, length = [], 0
        while part := stream.read(limits.MEGABYTE):
            parts.append(part)
            limits.check_unpacked(name_of(path), length := length + len(part), length)
        text = "".join(parts)
        return text if text.isascii() else _Decoding(path, stream.encoding)(text, 1)


def opening(path: StrPath, characters: int) -> str:
    """Return the start of a file, undecodable bytes and all, to tell its format by."""
    with _opened(path) as stream:
        return stream.read(characters)
