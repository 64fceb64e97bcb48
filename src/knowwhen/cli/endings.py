"""How a command ends on an error or a signal: with one line, and no file half-written."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from knowwhen.cli.output import note
from knowwhen.errors import InputError
from knowwhen.storage.files import NO_ROOM

FILES_ARE_WHOLE = "No file is left half-written."
SECONDS_TO_ASK_AGAIN = 0.3


class _Interrupted(BaseException):
    """Like KeyboardInterrupt, which Typer would swallow without a word."""

    def __del__(self) -> None:
        # Python drops what a destructor or a C library's callback raises, and would carry on.
        if isinstance(signal.getsignal(signal.SIGINT), _StopHandler):
            timer = threading.Timer(SECONDS_TO_ASK_AGAIN, _thread.interrupt_main)
            timer.daemon = True
            timer.start()


class _StopHandler:
    """A signal handler that raises, so that every `finally` removes its half-written files."""

    was_called = False

    def __call__(self, *_: object) -> NoReturn:
        self.was_called = True
        _mute_destructors()
        raise _Interrupted


@contextmanager
def ending_plainly() -> Iterator[None]:
    """Turn expected errors and signals into a message and an exit code, with no traceback."""
    stop, signals = _StopHandler(), [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signals.append(signal.SIGHUP)
    try:
        try:
            for number in signals:
                signal.signal(number, stop)
            yield
        finally:
            for number in signals:
                signal.signal(number, signal.SIG_DFL)
    except (_Interrupted, Exception) as error:
        notes = "".join(f" {text}" for text in getattr(error, "__notes__", ()))
        if stop.was_called:  # A library that is being loaded turns it into an error of its own.
            _exit_with(130, f"Interrupted. {FILES_ARE_WHOLE}{notes}")
        if isinstance(error, InputError):
            _exit_with(2, f"Error: {error}{notes}")
        if isinstance(error, OSError | MemoryError):
            _exit_with(1, f"Error: {_explain(error)}. {FILES_ARE_WHOLE}{notes}")
        raise


def _explain(error: OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "The memory ran out. Close other programs, or give fewer rows"
    if error.errno in NO_ROOM:
        return (
            f"{error.filename or 'The output'} cannot be written ({os.strerror(error.errno)}). "
            "Make room for it, and in the temporary folder that TMPDIR names"
        )
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def _exit_with(status: int, message: str) -> NoReturn:
    _mute_destructors()
    with suppress(OSError):
        note(message)
    try:
        sys.stdout.flush()
    except OSError:  # Python would try once more, and then exit with a status of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _mute_destructors() -> None:
    """Hide the errors that interrupted writers raise when they are garbage-collected."""
    sys.unraisablehook = lambda _: None
