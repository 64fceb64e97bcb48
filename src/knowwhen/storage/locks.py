"""Locks between threads and processes, which end when their holder does."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def log_lock(log: Path) -> Path:
    """Return the file that a service holds locked for as long as it appends to a log."""
    return Path(f"{os.path.realpath(log)}.lock")


if sys.platform == "win32":
    from filelock import FileLock

    def is_live_log(path: Path) -> bool:
        return log_lock(path).is_file()  # It is removed on release.

    @contextmanager
    def folder_lock(folder: Path) -> Iterator[None]:
        with FileLock(f"{folder.resolve()}.lock"):
            yield

else:
    # `filelock` has to create and write a file, which a reader may not be allowed to.
    import fcntl

    def is_live_log(path: Path) -> bool:
        """Tell whether a running service appends to a file."""
        with suppress(OSError):
            if log_lock(path).is_file():
                with log_lock(path).open("rb") as stream:
                    try:
                        fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    except BlockingIOError:
                        return True
        return False

    @contextmanager
    def folder_lock(folder: Path) -> Iterator[None]:
        """Wait for a folder, and keep it from others who ask. A missing folder is not locked."""
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            descriptor = None
        if descriptor is None:
            yield
            return
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            with suppress(OSError):  # Closing would leave it to a child that was forked meanwhile.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
