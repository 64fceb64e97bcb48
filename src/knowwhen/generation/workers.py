"""Threads that make calls, and journal each one before they start another."""

import threading
import time
from collections.abc import Sequence
from queue import Empty, SimpleQueue

from knowwhen.errors import count, warn
from knowwhen.generation.journal import Call, RunJournal
from knowwhen.generation.ledger import PendingCall
from knowwhen.models.interface import Backend, CancelledError, Failure, Reply

GRACE_SECONDS, SILENT_GRACE_SECONDS = 30.0, 0.5
POLL_SECONDS = 0.25  # On Windows, Ctrl-C cannot break an endless wait.

CallOutcomes = list[tuple[PendingCall, Call | Failure]]


class Workers:
    """A pool of threads that make calls.

    They are daemons, unlike an executor's, since a call that hangs must not hold up the exit.
    """

    def __init__(self, backend: Backend, journal: RunJournal) -> None:
        self._backend, self._journal = backend, journal
        self._batches: SimpleQueue[Sequence[PendingCall] | None] = SimpleQueue()
        self._results: SimpleQueue[CallOutcomes | Exception] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self.busy = 0

    def start(self, batch: Sequence[PendingCall]) -> None:
        """Hand a batch to a thread, starting a new one if all are busy."""
        self.busy += 1
        if self.busy > len(self._threads):
            self._threads.append(threading.Thread(target=self._work, daemon=True))
            self._threads[-1].start()
        self._batches.put(batch)

    def next_outcomes(self) -> CallOutcomes:
        """Wait for a batch to end. An error in its thread is raised here."""
        while True:
            try:
                result = self._results.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if isinstance(result, CancelledError):  # The error that caused this is on its way.
                continue
            if isinstance(result, Exception):
                raise result
            self.busy -= 1
            return result

    def stop(self) -> None:
        """Give calls that are under way a little time to end, since they are paid for."""
        self._backend.cancel()
        for _ in self._threads:
            self._batches.put(None)
        if running := self._wait(SILENT_GRACE_SECONDS):
            if self._backend.is_billed:
                calls = count(running, "call")
                warn(f"Waiting for {calls} under way. Press Ctrl-C to give them up.")
            running = self._wait(GRACE_SECONDS)
        if not running:
            self._backend.close()

    def _wait(self, seconds: float) -> int:
        """Wait up to so long for the threads to end, and return how many have not."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(POLL_SECONDS)
        return sum(thread.is_alive() for thread in self._threads)

    def _work(self) -> None:
        while batch := self._batches.get():
            try:
                replies = self._backend.complete([due.request for due in batch])
                pairs = zip(batch, replies, strict=True)
                self._results.put([(due, self._keep(due, reply)) for due, reply in pairs])
            except Exception as error:
                self._results.put(error)

    def _keep(self, due: PendingCall, reply: Reply | Failure) -> Call | Failure:
        """Write a reply to the journal, and return it as a call. A failure is passed on."""
        if isinstance(reply, Failure):
            return reply
        call = Call(due.task.key, due.purpose, reply, due.thinking_tokens)
        self._journal.add(call)
        return call
