"""`serve` under 32 clients beside `score`, and what the proxy adds to a call.

The clients and the stand-in for a model run on the same cores as the service.
"""

import asyncio
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import psutil
from common import data_parser, print_header, print_row, read, repeated

import knowwhen

LOG, CLIENTS, REQUESTS, CALLS = "nq-llama70", 32, 20_000, 300
LARGE_REQUEST, IDLE = 127, 2000
SHOWN = ("question", "answer", "token_logprobs", "answer_probability", "correct")
COMMAND = [sys.executable, "-m", "knowwhen"]


@contextmanager
def service(*arguments):
    line = [*COMMAND, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2]), psutil.Process(process.pid)
        finally:
            process.terminate()


async def message(reader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))


async def posts(port: int, route: str, bodies):
    """Yield each reply and its seconds. A bare client leaves the cores to the service."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for body in bodies:
        content, start = json.dumps(body).encode(), time.perf_counter()
        head = f"POST {route} HTTP/1.1\r\nHost: here\r\nContent-Length: {len(content)}\r\n\r\n"
        writer.write(head.encode() + content)
        status, reply = await message(reader)
        yield json.loads(reply) if b" 200 " in status[:15] else None, time.perf_counter() - start
    writer.close()


async def load(port: int, process, rows: list, refit) -> list:
    bodies, replies, memory = ({"records": [row]} for row in rows), [], []

    async def client() -> None:
        async for reply in posts(port, "/v1/score", bodies):
            replies.append(reply)
            if len(replies) % (len(rows) // 5) == 0:
                memory.append(f"{process.memory_info().rss / 2**20:.0f}")
            if len(replies) == len(rows) // 2:
                await asyncio.to_thread(refit)

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    rate, served = len(rows) / (time.perf_counter() - start), [r for r, _ in replies if r]
    slow = statistics.quantiles([seconds for _, seconds in replies], n=100)[-1]
    reloads = len({reply["calibrator"] for reply in served}) - 1
    return [rate, len(rows) - len(served), reloads, f"{1000 * slow:.0f} ms", ", ".join(memory)]


async def added_by_the_proxy(folder: Path, rows: list) -> list[float]:
    answers = {row["question"]: row["answer"] for row in rows}

    async def model(reader, writer) -> None:
        while not reader.at_eof():
            try:
                _, asked = await message(reader)
            except (asyncio.IncompleteReadError, asyncio.CancelledError):
                break
            answer = answers[json.loads(asked)["messages"][0]["content"]]
            tokens = [{"token": f" {word}", "logprob": -0.3} for word in answer.split()]
            said = {"message": {"content": answer}, "logprobs": {"content": tokens}}
            body = json.dumps({"choices": [said | {"finish_reason": "stop"}]}).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    async def median(port: int) -> float:
        chats = ({"model": "m", "messages": [{"role": "user", "content": q}]} for q in answers)
        timed = [seconds async for seconds in posts(port, "/v1/chat/completions", chats)]
        assert all(reply for reply, _ in timed)
        return 1000 * statistics.median(seconds for _, seconds in timed)

    direct = (await asyncio.start_server(model, "127.0.0.1", 0)).sockets[0].getsockname()[1]
    added = []
    for flags in ([], ["--log", folder.with_name("chats.jsonl")]):
        with service(folder, "--upstream", f"http://127.0.0.1:{direct}/v1", *flags) as (port, _):
            added.append(await median(port) - await median(direct))
    return added


async def under_strain(port: int, rows: list) -> list[str]:
    """Time one-row requests alone and beside large ones, and `/health` beside idle connections."""
    passages = [
        " ".join(f"{row['question']}? {row['answer']}." for row in rows[n : n + 150])
        for n in range(5)
    ]

    async def slowest(some: list) -> tuple[float, float]:
        bodies = ({"records": [row | {"context": row["answer"]}]} for row in some)
        replies = [reply async for reply in posts(port, "/v1/score", bodies)]
        assert all(reply for reply, _ in replies)
        times = [1000 * seconds for _, seconds in replies]
        return statistics.median(times), statistics.quantiles(times, n=100)[-1]

    async def keep_busy() -> None:
        long_rows = (row | {"context": passages} for row in repeated(rows, REQUESTS))
        bodies = iter(lambda: {"records": list(islice(long_rows, LARGE_REQUEST))}, None)
        async for reply, _ in posts(port, "/v1/score", bodies):
            assert reply

    alone, busy = await slowest(rows[:CALLS]), asyncio.create_task(keep_busy())
    await asyncio.sleep(1)
    beside = await slowest(rows[CALLS : 2 * CALLS])
    assert not busy.done()
    busy.cancel()
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2 * IDLE, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(IDLE)]
    health = timed(urllib.request.urlopen, f"http://127.0.0.1:{port}/health")
    for _, writer in idle:
        writer.close()
    return [
        *(f"{median:.0f}, {slow:.0f} ms" for median, slow in (alone, beside)),
        f"{1000 * health:.0f} ms",
    ]


def timed(work, *arguments, **settings) -> float:
    start = time.perf_counter()
    work(*arguments, **settings)
    return time.perf_counter() - start


def main() -> None:
    data = data_parser(__doc__).parse_args().data / LOG
    warnings.simplefilter("ignore", knowwhen.KnowwhenWarning)
    train, test = (
        [
            {name: row[name] for name in SHOWN if name in row}
            for row in read(data / f"{side}.jsonl.gz")
        ]
        for side in ("train", "test")
    )
    first, second = knowwhen.fit(train[:1000]), knowwhen.fit(train[:1000], seed=1)
    rows = list(repeated(test, REQUESTS))
    with tempfile.TemporaryDirectory() as scratch:
        folder, file = Path(scratch, "calibrator"), Path(scratch, "rows.jsonl")
        first.save(folder)
        knowwhen.write(rows, file)
        line = [*COMMAND, "score", folder, file, "-o", Path(scratch, "scored.jsonl")]
        alone = REQUESTS / timed(subprocess.run, line, check=True, capture_output=True)
        with service(folder) as running:
            rate, *rest = asyncio.run(load(*running, rows, lambda: second.save(folder)))
        print_header(
            *("`score`, rows a second", "`serve`", "Share", "Failed", "Reloads"),
            *("99th percentile", "MB after each fifth"),
        )
        print_row(f"{alone:.0f}", f"{rate:.0f}", f"{rate / alone:.2f}", *rest)
        one = 1000 * statistics.median(timed(second.score, **row) for row in test[:CALLS])
        added = asyncio.run(added_by_the_proxy(folder, test[:CALLS]))
        print_header("Scoring one row", "The proxy adds", "With `--log`")
        print_row(*(f"{milliseconds:.1f} ms" for milliseconds in (one, *added)))
        knowwhen.fit([row | {"context": row["answer"]} for row in train[:200]]).save(folder)
        print_header(
            "One row: median, 99th percentile", "Beside large requests", "`/health`, 2,000 idle"
        )
        with service(folder) as (port, _):
            print_row(*asyncio.run(under_strain(port, test)))


if __name__ == "__main__":
    main()
