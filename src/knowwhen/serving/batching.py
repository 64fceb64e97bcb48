"""Joins the rows of concurrent requests into batches, which a thread works on in turn."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Done = TypeVar("Done")

ROWS_IN_A_BATCH = 128


@dataclass(eq=False)
class _Job(Generic[Key, Item, Done]):
    key: Key
    items: Sequence[Item]
    future: "asyncio.Future[list[Done]]"
    done: list[Done] = field(default_factory=list)


class Batcher(Generic[Key, Item, Done]):
    """A lone request waits for nothing. Others gather while the thread is busy."""

    def __init__(self, work: Callable[[Key, Sequence[Item]], Sequence[Done]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1, "scoring")
        self._jobs = deque[_Job[Key, Item, Done]]()
        self._running: asyncio.Task[None] | None = None
        self.waiting = 0

    async def submit(self, key: Key, items: Sequence[Item]) -> list[Done]:
        """Only items of one `key` share a batch."""
        if not items:
            return []
        job = _Job[Key, Item, Done](key, items, asyncio.get_running_loop().create_future())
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
                self._thread, self._together, key, parts
            )
            for job, outcome in zip(jobs, outcomes, strict=True):
                self._settle(job, outcome)

    def _together(
        self, key: Key, parts: Sequence[Sequence[Item]]
    ) -> list[Sequence[Done] | Exception]:
        try:
            done = iter(self._work(key, [item for part in parts for item in part]))
            return [[next(done) for _ in part] for part in parts]
        except Exception as error:  # One request's fault must not become its neighbours'.
            return [self._together(key, [own])[0] for own in parts] if parts[1:] else [error]

    def _settle(self, job: _Job[Key, Item, Done], outcome: Sequence[Done] | Exception) -> None:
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
