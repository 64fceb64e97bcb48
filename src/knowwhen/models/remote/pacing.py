"""When the next call to an endpoint may start."""

import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from knowwhen.models.interface import CancelledError

# A server rejects a bad request quickly, so a first call that takes longer was accepted.
LONGEST_TRIAL_SECONDS = 2.0


class Pacer:
    """The rate limit and the waits of one endpoint, which all threads share."""

    def __init__(self, calls_per_minute: float | None) -> None:
        self._gap = 60 / calls_per_minute if calls_per_minute else 0.0
        self._next_start = 0.0
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self._trials: dict[Hashable, threading.Event] = {}

    def wait_for_turn(self) -> None:
        """Block until a call may start."""
        while True:
            with self._lock:
                now = time.monotonic()
                wait = self._next_start - now
                if wait <= 0:
                    self._next_start = now + self._gap
            self.sleep(wait)
            if wait <= 0:
                return

    def hold_all(self, seconds: float) -> float:
        """Start no call for so long. Return how much that adds to a wait that is under way."""
        with self._lock:
            now = time.monotonic()
            before = max(self._next_start, now)
            self._next_start = max(before, now + seconds)
            return self._next_start - before

    def sleep(self, seconds: float) -> None:
        """Sleep, or raise CancelledError as soon as the run is cancelled."""
        if self._cancelled.wait(max(seconds, 0)):
            raise CancelledError

    def cancel(self) -> None:
        self._cancelled.set()

    @contextmanager
    def first_alone(self, kind: Hashable) -> Iterator[None]:
        """Let the first call of a kind go ahead, so that a mistake is made once, not by all."""
        with self._lock:
            is_first = kind not in self._trials
            tried = self._trials.setdefault(kind, threading.Event())
        if not is_first:
            tried.wait(LONGEST_TRIAL_SECONDS)
            tried.set()
        try:
            yield
        finally:
            tried.set()
