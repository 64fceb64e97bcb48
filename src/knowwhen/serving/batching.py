"""Batches of rows from concurrent requests, which one thread works on in turn."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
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

    A lone request waits for nothing. Others gather while the thread is busy.
    """

    def __init__(
        self, work: Callable[[BatchKey, Sequence[BatchItem]], Sequence[BatchResult]]
    ) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1, "scoring")
        self._jobs = deque[_Job[BatchKey, BatchItem, BatchResult]]()
        self._running: asyncio.Task[None] | None = None
        self.waiting = 0

    async def submit(self, key: BatchKey, items: Sequence[BatchItem]) -> list[BatchResult]:
        """Return a result for each item. Only items with the same `key` share a batch."""
        if not items:
            return []
        job = _Job[BatchKey, BatchItem, BatchResult](
            key, items, asyncio.get_running_loop().create_future()
        )
        self._jobs.append(job)
        self.waiting += len(items)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run())
        return await job.future

    async def _run(self) -> None:
        while self._jobs:
            key = self._jobs[0].key
            jobs = [job for job in self._jobs if job.key == key][:ROWS_IN_A_BATCH]
            self._jobs = deque(job for job in self._jobs if job not in jobs)
            # Each gets an equal share, so that no large request holds up the small ones.
            share = ROWS_IN_A_BATCH // len(jobs)
            parts = [job.items[len(job.done) :][:share] for job in jobs]
            outcomes = await asyncio.get_running_loop().run_in_executor(
                self._thread, self._work_on, key, parts
            )
            for job, outcome in zip(jobs, outcomes, strict=True):
                self._settle(job, outcome)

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
            self.waiting -= len(job.items) - len(job.done)
            if isinstance(outcome, Exception) and not job.future.done():
                job.future.set_exception(outcome)
            return
        self.waiting -= len(outcome)
        job.done += outcome
        if len(job.done) < len(job.items):
            self._jobs.append(job)
        else:
            job.future.set_result(job.done)
