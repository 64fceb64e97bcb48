"""Make the calls that rows still need, as many at once as the back end takes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from knowwhen.errors import count
from knowwhen.generation.journal import Call, Journal
from knowwhen.generation.ledger import Due, Ledger, Task
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.workers import Workers
from knowwhen.models.interface import Backend, Failure
from knowwhen.models.specs import Model, open_backend
from knowwhen.terminal.progress import progress

MOST_FAILURES_IN_A_ROW = 20
BATCHES_SORTED_TOGETHER = 8
NOT_ASKED = f"not finished, as the run stopped after {MOST_FAILURES_IN_A_ROW} failures in a row"


@dataclass
class Tally:
    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # By the row's key.


class Runner:
    def __init__(self, model: Model, journal: Journal, ledger: Ledger, remarks: Remarks) -> None:
        self._model, self._journal, self._ledger, self._remarks = model, journal, ledger, remarks
        self._tally = Tally()
        self._waiting: deque[Task] = deque()
        self._failures_in_a_row = 0

    def run(self, tasks: Sequence[Task], description: str) -> Tally:
        if not (todo := self._unfinished(tasks)):
            return self._tally
        backend = open_backend(self._model)
        workers = Workers(backend, self._journal)
        try:
            while todo and not self._has_given_up():
                self._pass(todo, len(tasks), description, backend, workers)
                # Finding that the model thinks can undo rows that seemed finished.
                todo = self._unfinished(tasks)
        except BaseException as error:
            workers.stop()
            if kept := sum(map(len, self._journal.calls.values())):
                error.add_note(
                    f"The journal holds {count(kept, 'finished call')}, and the same command goes "
                    "on from there."
                )
            raise
        workers.stop()
        self._tally.failures.update((task.key, NOT_ASKED) for task in todo)
        return self._tally

    def _unfinished(self, tasks: Sequence[Task]) -> list[Task]:
        """Rows that failed before go last, so that they cannot stop every run."""
        failed = self._tally.failures
        todo = [task for task in tasks if task.key not in failed and self._ledger.next_call(task)]
        return sorted(todo, key=lambda task: task.key in self._journal.failed_rows)

    def _has_given_up(self) -> bool:
        return self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW

    def _pass(
        self, todo: list[Task], total: int, description: str, backend: Backend, workers: Workers
    ) -> None:
        self._waiting = deque(todo)
        ready: deque[list[Due]] = deque()
        tally = self._tally
        with progress(description, total=total, done=total - len(todo)) as bar:
            while True:
                while workers.busy < backend.concurrency and not self._has_given_up():
                    if not ready:
                        ready.extend(self._next_batches(backend.batch_size))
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

    def _next_batches(self, size: int) -> Iterator[list[Due]]:
        """Batch calls of a kind and length together, so that little time goes on padding."""
        window: list[Due] = []
        while self._waiting and len(window) < (size * BATCHES_SORTED_TOGETHER if size > 1 else 1):
            if due := self._ledger.next_call(self._waiting.popleft()):
                window.append(due)
        window.sort(key=lambda due: (due.request.max_tokens, due.purpose, len(due.request.prompt)))
        batch: list[Due] = []
        for due in window:
            if batch and sum(each.request.n for each in batch) + due.request.n > size:
                yield batch
                batch = []
            batch.append(due)
        if batch:
            yield batch

    def _settle(self, due: Due, outcome: Call | Failure) -> bool:
        """Take in a call's outcome, and tell whether its row has ended."""
        if isinstance(outcome, Call):
            self._tally.calls += 1
            self._tally.prompt_tokens += outcome.reply.prompt_tokens
            self._tally.completion_tokens += outcome.reply.completion_tokens
            self._ledger.learn_from(outcome.reply)
            self._remarks.on_call(due, outcome, self._ledger)
            if self._ledger.usable(outcome) or due.room is None:
                self._failures_in_a_row = 0
                unfinished = self._ledger.next_call(due.task) is not None
                if unfinished:
                    self._waiting.appendleft(due.task)
                return not unfinished
            outcome = Failure(
                f"the model was still thinking after {due.request.max_tokens:,} tokens; raise "
                "--thinking-tokens"
            )
        self._failures_in_a_row += not outcome.too_long
        self._tally.failures[due.task.key] = outcome.reason
        self._journal.add_failure(due.task.key)
        return True
