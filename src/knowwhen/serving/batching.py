"""Batches of rows from concurrent requests, which one thread works on in turn."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Generic, TypeVar

BatchKey = TypeVar("BatchKey", bound=Hashable)
BatchItem = TypeVar("BatchItem")
BatchResult = TypeVar("BatchResult")

ROWS_IN_A_BATCH = 128


@dataclass(eq=False)
class _Job(Generic[BatchKey, BatchItem, BatchResult]):
    """One request's items, and the results of those that are done."""

    key: BatchKey
    items: Sequence[BatchItem]
    future: "asyncio.Future[list[BatchResult]]"
    done: list[BatchResult] = field(default_factory=list)


class Batcher(Generic[BatchKey, BatchItem, BatchResult]):
    """A queue that runs `work` on the items of several requests at once.

    A lone request waits for nothing. Others gather while the thread is busy. `share_of` tells how
    much of a batch an item fills.
    """

    def __init__(
        self,
        work: Callable[[BatchKey, Sequence[BatchItem]], Sequence[BatchResult]],
        share_of: Callable[[BatchItem], float] = lambda _: 1 / ROWS_IN_A_BATCH,
    ) -> None:
        self._work, self._share_of = work, share_of
        self._thread = ThreadPoolExecutor(1, "scoring")
        self._jobs = deque[_Job[BatchKey, BatchItem, BatchResult]]()
        self._running: asyncio.Task[None] | None = None
        self._left: dict[_Job[BatchKey, BatchItem, BatchResult], int] = {}  # Of each job's items.

    @property
    def waiting(self) -> list[int]:
        """The number of items that wait, for each request."""
        return list(self._left.values())

    async def submit(self, key: BatchKey, items: Sequence[BatchItem]) -> list[BatchResult]:
        """Return a result for each item. Only items with the same `key` share a batch."""
        if not items:
            return []
        job = _Job[BatchKey, BatchItem, BatchResult](
            key, items, asyncio.get_running_loop().create_future()
        )
        self._jobs.append(job)
        self._left[job] = len(items)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return await job.future

    async def _run(self) -> None:
        while self._jobs:
            key = self._jobs[0].key
            jobs = [job for job in self._jobs if job.key == key][:ROWS_IN_A_BATCH]
            self._jobs = deque(job for job in self._jobs if job not in jobs)
            # Each gets an equal share of the work, so that no large request holds up the rest.
            parts = [self._next_part(job, 1 / len(jobs)) for job in jobs]
            outcomes = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._work_on, key, parts
            )
            for job, outcome in zip(jobs, outcomes, strict=True):
                self._settle(job, outcome)

    def _next_part(
        self, job: _Job[BatchKey, BatchItem, BatchResult], share: float
    ) -> Sequence[BatchItem]:
        """Return as many of a job's remaining items as fit in its share, and at least one."""
        items = job.items[len(job.done) : len(job.done) + ROWS_IN_A_BATCH]
        fitting = takewhile(lambda filled: filled <= share, accumulate(map(self._share_of, items)))
        return items[: max(len(list(fitting)), 1)]

    def _work_on(
        self, key: BatchKey, parts: Sequence[Sequence[BatchItem]]
    ) -> list[Sequence[BatchResult] | Exception]:
        """Return each part's results. If the batch fails, its parts are tried one by one."""
        try:
            done = iter(self._work(key, [item for part in parts for item in part]))
            return [[next(done) for _ in part] for part in parts]
        except Exception as error:  # One request's fault must not become its neighbours'.
            if len(parts) == 1:
                return [error]
            return [self._work_on(key, [part])[0] for part in parts]

    def _settle(
        self,
        job: _Job[BatchKey, BatchItem, BatchResult],
        outcome: Sequence[BatchResult] | Exception,
    ) -> None:
        """Answer a job, queue it for its remaining items, or drop it if its client left."""
        if job.future.done() or isinstance(outcome, Exception):
            del self._left[job]
            if isinstance(outcome, Exception) and not job.future.done():
                job.future.set_exception(outcome)
            return
        job.done += outcome
        self._left[job] -= len(outcome)
        if len(job.done) < len(job.items):
            self._jobs.append(job)
        else:
            del self._left[job]
            job.future.set_result(job.done)
