"""A file of JSON lines that is appended to, and that a crash leaves readable."""

import json
import mmap
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Generic, TypeVar

from filelock import FileLock, Timeout

from knowwhen.errors import InputError

JournalEntry = TypeVar("JournalEntry")

LOCK_SECONDS = 0.1  # One who only asks whether a lock is held takes it for an instant.


@dataclass
class JournalContents(Generic[JournalEntry]):
    """The entries of a journal, and the numbers of the lines that could not be read."""

    entries: list[JournalEntry] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)
    torn_line: int | None = None  # The last line, if a crash cut it short.


class Journal:
    """An append-only file with one writer. Threads that share it must take turns.

    Args:
        path: The file, which the first append makes.
        sync_seconds: How long an append may wait to be forced to disk. By default, none waits.
        permissions: The mode of a new file.
    """

    def __init__(self, path: Path, *, sync_seconds: float = 0, permissions: int = 0o666) -> None:
        self.path = path
        self._sync_seconds, self._permissions = sync_seconds, permissions
        self._next_sync = 0.0
        self._lock: FileLock | None = None

    def lock(self, lock_file: Path, busy_message: str) -> None:
        """Become the only writer until `unlock`, or refuse with `busy_message`."""
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, timeout=LOCK_SECONDS, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(busy_message) from None
        self._lock = lock

    def unlock(self) -> None:
        """Force the last appends to disk, and let the next writer in."""
        # On a full disk this fails as the last append did, which has been raised already.
        with suppress(OSError), self.path.open("r+b") as stream:
            os.fsync(stream.fileno())
        if self._lock:
            with suppress(OSError):  # Windows keeps an open file, and removes it on release.
                Path(self._lock.lock_file).unlink()
            self._lock.release()
            self._lock = None

    def read(
        self, parse: Callable[[bytes], JournalEntry], *, skip: int = 0
    ) -> JournalContents[JournalEntry]:
        """Parse every line that is not blank, after the first `skip`. A missing file is empty.

        A line is damaged if `parse` raises a ValueError, TypeError or KeyError. An `InputError`
        is meant for the user, and is passed on.
        """
        contents: JournalContents[JournalEntry] = JournalContents()
        if not self.path.exists():
            return contents
        with self.path.open("rb") as stream:
            for number, line in islice(enumerate(stream, start=1), skip, None):
                try:
                    if line.strip():
                        contents.entries.append(parse(line))
                except InputError:
                    raise
                except (ValueError, TypeError, KeyError):
                    if line.endswith(b"\n"):
                        contents.damaged_lines.append(number)
                    else:
                        contents.torn_line = number
        return contents

    def remove_torn_line(self) -> bool:
        """Remove a last line that a crash cut short, and tell whether there was one.

        A last line that lacks only its line break is given one, and stays.
        """
        with self.open() as stream:
            if _ends_a_line(stream):
                return False
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                start = content.rfind(b"\n") + 1
                last_line = content[start:]
            try:
                json.loads(last_line)
            except ValueError:
                stream.truncate(start)
                return True
            stream.write(b"\n")
            return False

    def append(self, content: bytes) -> None:
        """Add lines that bring their own line breaks, either after them or before them."""
        with self.appending() as (_, pending):
            pending += content.removeprefix(pending)  # One break parts two lines, never two.

    @contextmanager
    def appending(self) -> Iterator[tuple[int, bytearray]]:
        """Yield the file's size and a buffer, which is appended whole or not at all.

        If the file ends in the middle of a line, the buffer starts with a line break, so that the
        torn line cannot spoil the next.
        """
        with self.open() as stream:
            pending = bytearray(b"" if _ends_a_line(stream) else b"\n")
            size = stream.tell()
            yield size, pending
            try:
                written = 0
                while written < len(pending):
                    written += stream.write(pending[written:])
                if time.monotonic() >= self._next_sync:
                    os.fsync(stream.fileno())
                    self._next_sync = time.monotonic() + self._sync_seconds
            except OSError as error:
                stream.truncate(size)
                raise OSError(error.errno, error.strerror, str(self.path)) from None
        if not size:
            _sync_folder(self.path.parent)

    def open(self) -> BinaryIO:
        """Open the file, unbuffered. Each use opens it anew, so it may be moved away meanwhile."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)
        return os.fdopen(os.open(self.path, flags, self._permissions), "r+b", buffering=0)


def _ends_a_line(stream: BinaryIO) -> bool:
    """Tell whether a file is empty or ends in a line break, and leave the stream at its end."""
    stream.seek(max(stream.seek(0, os.SEEK_END) - 1, 0))
    return stream.read(1) in (b"", b"\n")


def _sync_folder(folder: Path) -> None:
    """Force a folder's names to disk. Until then, a power cut loses a new file."""
    with suppress(OSError):  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
