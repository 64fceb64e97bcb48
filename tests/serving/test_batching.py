import asyncio
from concurrent.futures import ThreadPoolExecutor

from knowwhen.serving.batching import ROWS_IN_A_BATCH, Batcher


def test_requests_share_batches_but_neither_their_faults_nor_their_waits():
    batches, finished = [], []

    def work(key, items):
        batches.append((key, len(items)))
        return [key / item for item in items]

    async def all_at_once():
        batcher = Batcher(work)

        async def submit(key, items):
            try:
                finished.append(await batcher.submit(key, items))
            except ZeroDivisionError:
                finished.append("failed")

        jobs = [(1, [1] * 1000), (1, [2]), (1, [0]), (3, [6]), (1, [4, 8])]
        await asyncio.gather(*(submit(*job) for job in jobs))
        return batcher.waiting

    with ThreadPoolExecutor() as thread:  # A browser's event loop may be running in this one.
        assert thread.submit(asyncio.run, all_at_once()).result() == []
    assert finished == [[0.5], "failed", [0.25, 0.125], [0.5], [1] * 1000]
    assert batches[0] == (1, ROWS_IN_A_BATCH // 4 + 4)


def test_a_batch_is_shared_by_work_and_not_by_rows():
    batches = []

    def work(_, items):
        batches.append(items)
        return items

    async def all_at_once():
        batcher = Batcher(work, share_of=lambda size: size / 100)
        await asyncio.gather(batcher.submit(0, [900] * 3), batcher.submit(0, [20] * 3))

    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, all_at_once()).result()
    assert batches == [[900, 20, 20], [900, 20], [900]]
