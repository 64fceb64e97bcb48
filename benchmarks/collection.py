"""Measure `generate` against a server with a fixed latency, and the confidence parser."""

import asyncio
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import MutableSequence
from functools import partial
from pathlib import Path

from common import data_parser, print_header, print_row

from knowwhen import parse_confidence
from knowwhen.records.sources import read_records
from knowwhen.records.writing import write_rows

LATENCY, CONCURRENCY, CALLS = 0.2, 32, 6400
TOKENS = [{"token": " word", "bytes": list(b" word"), "logprob": -0.5}] * 10
CHOICE = {
    "message": {"role": "assistant", "content": " word" * 10},
    "finish_reason": "stop",
    "logprobs": {"content": [token | {"top_logprobs": [token]} for token in TOKENS]},
}
BODY = json.dumps({"model": "fake", "choices": [CHOICE]}).encode()
HEAD = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(BODY)}\r\n\r\n"

Span = MutableSequence[float]  # When the first request came, and when the last reply left.


async def answer_slowly(
    span: Span, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            span[0] = span[0] or time.perf_counter()
            await asyncio.sleep(LATENCY)
            writer.write(HEAD.encode() + BODY)
            span[1] = time.perf_counter()
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(listener: socket.socket, span: Span) -> None:
    async def forever() -> None:
        server = await asyncio.start_server(partial(answer_slowly, span), sock=listener)
        await server.serve_forever()

    asyncio.run(forever())


def measure_throughput() -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=2 * CONCURRENCY)
    span = multiprocessing.RawArray("d", 2)
    multiprocessing.Process(target=serve, args=[listener, span], daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "questions.jsonl"), Path(folder, "answers.jsonl")
        write_rows(source, ({"question": f"What is item {n}?"} for n in range(CALLS)))
        flags = ["--model", "fake", "--base-url", url, "--concurrency", str(CONCURRENCY)]
        start = time.perf_counter()
        command = [sys.executable, "-m", "knowwhen", "generate", source, "-o", output, *flags]
        subprocess.run(command, check=True, capture_output=True)
        whole_command = time.perf_counter() - start
    print_header("Timed", "Calls a second", "Share of concurrency / latency")
    for timed, seconds in (
        ("From the first request to the last reply", span[1] - span[0]),
        ("The whole command, start-up included", whole_command),
    ):
        print_row(timed, round(CALLS / seconds), CALLS / seconds / (CONCURRENCY / LATENCY))


def measure_parser(path: Path) -> None:
    rows = [record.row for record in read_records(path, columns=["response"])]
    print_header("Request", "Distinct replies", "Read", "With the source's value", "Agreeing")
    for style in dict.fromkeys(row["style"] for row in rows):
        replies = [row for row in rows if row["style"] == style]
        ours = [parse_confidence(row["response"], scale=style == "words") for row in replies]
        theirs = [row.get("stated_confidence") for row in replies]
        pairs = [pair for pair in zip(ours, theirs, strict=True) if pair[1] is not None]
        agreeing = sum(a is not None and abs(a - b) < 1e-6 for a, b in pairs)
        print_row(style, len(replies), len(ours) - ours.count(None), len(pairs), agreeing)


def main() -> None:
    args = data_parser(__doc__).parse_args()
    measure_parser(args.data / "stated-confidence.jsonl.gz")
    print()
    measure_throughput()


if __name__ == "__main__":
    main()
