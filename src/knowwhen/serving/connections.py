"""Connections that say nothing: they time out, and give way when open files run short."""

import asyncio
import errno
import sys
from contextlib import suppress
from typing import Any, ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

from knowwhen.errors import warn

# Longer than clients and load balancers keep theirs, so that none reuses one as it closes.
IDLE_SECONDS = 75
OPEN_FILES_WANTED = 65_536


def allow_open_files() -> int:
    """Raise the process's limit on open files as far as it may, and return that limit."""
    if sys.platform == "win32":
        return OPEN_FILES_WANTED
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES_WANTED:
        wanted = OPEN_FILES_WANTED if hard < 0 else min(hard, OPEN_FILES_WANTED)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return OPEN_FILES_WANTED if soft < 0 else soft


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Warn that open files have run out. Asyncio would print a traceback for each connection."""
    if getattr(context.get("exception"), "errno", None) in (errno.EMFILE, errno.ENFILE):
        warn("Too many connections are open, so new ones wait. Raise the limit with `ulimit -n`.")
    else:
        loop.default_exception_handler(context)


class Connection(H11Protocol):
    """A client's connection. It is idle until the head of a request has arrived whole."""

    most_open: ClassVar[int] = OPEN_FILES_WANTED // 2
    _waiting: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}  # The oldest comes first.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        while len(self.connections) > self.most_open and self._waiting:
            if next(iter(self._waiting))._close_if_idle():
                break
        self._begin_waiting()

    def on_response_complete(self) -> None:
        self._begin_waiting()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _begin_waiting(self) -> None:
        self._stop_waiting()
        self._waiting[self] = self.loop.call_later(IDLE_SECONDS, self._close_if_idle)

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _close_if_idle(self) -> bool:
        self._stop_waiting()
        if is_idle := self.cycle is None or self.cycle.response_complete:
            self.transport.close()
        return is_idle
