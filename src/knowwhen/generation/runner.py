"""Make the calls that rows still need, as many at once as the back end takes."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from knowwhen.errors import count, setting, warn
from knowwhen.generation.journal import Call, RunJournal
from knowwhen.generation.ledger import Ledger, PendingCall, PromptedRow
from knowwhen.generation.remarks import Remarks
from knowwhen.models.backends import open_backend
from knowwhen.models.batches import fill_batches
from knowwhen.models.interface import Backend, CancelledError, Failure, Reply
from knowwhen.models.specs import Model
from knowwhen.terminal.progress import progress

MOST_FAILURES_IN_A_ROW = 20
BATCHES_SORTED_TOGETHER = 8
NOT_ASKED = f"not finished, as the run stopped after {MOST_FAILURES_IN_A_ROW} failures in a row"
GRACE_SECONDS, SILENT_GRACE_SECONDS = 30.0, 0.5
POLL_SECONDS = 0.25  # On Windows, Ctrl-C cannot break an endless wait.

CallOutcomes = list[tuple[PendingCall, Call | Failure]]


class Workers:
    """A pool of threads that make calls.

    They are daemons, unlike an executor's, since a call that hangs must not hold up the exit.
    """

    def __init__(self, backend: Backend, journal: RunJournal) -> None:
        self.backend, self._journal = backend, journal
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
            if isinstance(result, Exception):
                raise result
            self.busy -= 1
            return result

    def close(self) -> None:
        """Give calls that are under way a little time to end, since they are paid for."""
        self.backend.cancel()
        for _ in self._threads:
            self._batches.put(None)
        if running := self._wait(SILENT_GRACE_SECONDS):
            if self.backend.is_billed:
                calls = count(running, "call")
                warn(f"Waiting for {calls} under way. Press Ctrl-C to give them up.")
            running = self._wait(GRACE_SECONDS)
        if not running:
            self.backend.close()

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
                replies = self.backend.complete([due.request for due in batch])
                pairs = zip(batch, replies, strict=True)
                self._results.put([(due, self._keep(due, reply)) for due, reply in pairs])
            except CancelledError:
                pass  # The error that caused this is on its way from another thread.
            except Exception as error:
                self._results.put(error)

    def _keep(self, due: PendingCall, reply: Reply | Failure) -> Call | Failure:
        """Write a reply to the journal, and return it as a call. A failure is passed on."""
        if isinstance(reply, Failure):
            return reply
        call = Call(due.task.key, due.purpose, reply, due.thinking_tokens)
        self._journal.add(call)
        return call


@dataclass
class Tally:
    """What a run's own calls came to."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # By the row's key.


class Runner:
    """The loop of a run. It keeps the workers busy, and counts what comes back."""

    def __init__(self, model: Model, journal: RunJournal, ledger: Ledger, remarks: Remarks) -> None:
        self._model, self._journal, self._ledger, self._remarks = model, journal, ledger, remarks
        self._tally = Tally()
        self._waiting: deque[PromptedRow] = deque()
        self._failures_in_a_row = 0

    def run(self, tasks: Sequence[PromptedRow], description: str) -> Tally:
        """Make calls until every row has finished or failed, or too many fail in a row."""
        if not (todo := self._unfinished(tasks)):
            return self._tally
        workers = Workers(open_backend(self._model), self._journal)
        try:
            with closing(workers):
                while todo and not self._has_given_up():
                    self._work_through(todo, len(tasks), description, workers)
                    # Finding that the model thinks can undo rows that seemed finished.
                    todo = self._unfinished(tasks)
        except BaseException as error:
            if kept := sum(map(len, self._journal.calls.values())):
                error.add_note(
                    f"The journal holds {count(kept, 'finished call')}, and the same command goes "
                    "on from there."
                )
            raise
        self._tally.failures.update((task.key, NOT_ASKED) for task in todo)
        return self._tally

    def _unfinished(self, tasks: Sequence[PromptedRow]) -> list[PromptedRow]:
        """Return the rows that need a call, those that failed in an earlier run last.

        Otherwise the same rows could stop every run.
        """
        failed = self._tally.failures
        todo = [task for task in tasks if task.key not in failed and self._ledger.next_call(task)]
        return sorted(todo, key=lambda task: task.key in self._journal.failed_rows)

    def _has_given_up(self) -> bool:
        return self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW

    def _work_through(
        self, todo: list[PromptedRow], total: int, description: str, workers: Workers
    ) -> None:
        """Take each of the rows through its calls, showing progress."""
        self._waiting = deque(todo)
        ready: deque[list[PendingCall]] = deque()
        tally, backend = self._tally, workers.backend
        with progress(description, total=total, done=total - len(todo)) as bar:
            while True:
                while workers.busy < backend.concurrency and not self._has_given_up():
                    ready = ready or deque(self._next_batches(backend.batch_size))
                    if not ready:
                        break
                    workers.start(ready.popleft())
                if not workers.busy:
                    return
                ended = sum(self._settle(*outcome) for outcome in workers.next_outcomes())
                tokens = count(tally.prompt_tokens + tally.completion_tokens, "token")
                failed = f", {len(tally.failures):,} failed" if tally.failures else ""
                bar.set_postfix_str(tokens + failed, refresh=False)
                bar.update(ended)

    def _next_batches(self, size: int) -> Iterator[list[PendingCall]]:
        """Batch calls of a kind and length together, so that little time goes on padding."""
        window: list[PendingCall] = []
        while self._waiting and len(window) < (size * BATCHES_SORTED_TOGETHER if size > 1 else 1):
            if due := self._ledger.next_call(self._waiting.popleft()):
                window.append(due)
        window.sort(key=lambda due: (due.request.max_tokens, due.purpose, len(due.request.prompt)))
        return fill_batches(
            window, lambda batch, due: sum(each.request.n for each in [*batch, due]) <= size
        )

    def _settle(self, due: PendingCall, outcome: Call | Failure) -> bool:
        """Take in a call's outcome, and tell whether its row has ended."""
        if isinstance(outcome, Call):
            self._tally.calls += 1
            self._tally.prompt_tokens += outcome.reply.prompt_tokens
            self._tally.completion_tokens += outcome.reply.completion_tokens
            self._ledger.learn_from(outcome.reply)
            self._remarks.on_call(due, outcome, self._ledger)
            if self._ledger.usable(outcome) or due.thinking_tokens is None:
                self._failures_in_a_row = 0
                unfinished = self._ledger.next_call(due.task) is not None
                if unfinished:
                    self._waiting.appendleft(due.task)
                return not unfinished
            outcome = Failure(
                f"the model was still thinking after {due.request.max_tokens:,} tokens; raise "
                f"{setting('thinking_tokens')}"
            )
        if not outcome.too_long:
            self._failures_in_a_row += 1
        self._tally.failures[due.task.key] = outcome.reason
        self._journal.add_failure(due.task.key)
        return True
