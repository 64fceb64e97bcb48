"""Time `fit` and `score`, and measure their peak memory. Each runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import data_parser, print_header, print_row, read, repeated

from knowwhen.records.record import Row
from knowwhen.records.writing import write_rows

FIT_ROWS = 2000
SCORE_ROWS, TIMES_AS_MANY = 3000, 4
# The encoder alone, on the questions and answers, in batches of the same size.
BARE_ENCODER = """
import json, sys
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.models.onnx.encoder import Encoder
encoder = Encoder(DEFAULT_ENCODER)
rows = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
for start in range(0, len(rows), 512):
    batch = rows[start : start + 512]
    encoder.embed([row.get(k, "") for row in batch for k in ("question", "answer", "reasoning")])
"""


def run(*arguments: object) -> tuple[float, float]:
    """Return the seconds and peak megabytes of a Python process, start-up included."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def write_repeated(path: Path, rows: list[Row], size: int) -> Path:
    write_rows(path, repeated(rows, size))
    return path


def measure(log: Path, scratch: Path) -> list[str]:
    rows = read(log / "train.jsonl.gz") + read(log / "test.jsonl.gz")
    saved, out = scratch / "calibrator", scratch / "out.jsonl"
    train = write_repeated(scratch / "train.jsonl", rows, FIT_ROWS)
    few = write_repeated(scratch / "few.jsonl", rows, SCORE_ROWS)
    many = write_repeated(scratch / "many.jsonl", rows, TIMES_AS_MANY * SCORE_ROWS)
    fit_seconds, fit_memory = run("-m", "knowwhen", "fit", train, "-o", saved)
    _, few_memory = run("-m", "knowwhen", "score", saved, few, "-o", out)
    seconds, many_memory = run("-m", "knowwhen", "score", saved, many, "-o", out)
    fast_seconds, _ = run("-m", "knowwhen", "fit", train, "-o", scratch / "fast", "--quality=fast")
    bare_seconds, _ = run("-c", BARE_ENCODER, many)
    return [
        f"{fit_seconds:.0f} s, {fit_memory:.0f} MB",
        f"{fast_seconds:.1f} s",
        f"{TIMES_AS_MANY * SCORE_ROWS / seconds:.0f}",
        f"{bare_seconds / seconds:.2f}",
        f"{few_memory:.0f} MB",
        f"{many_memory:.0f} MB ({many_memory / few_memory:.2f} times)",
    ]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=["nq-llama70", "nq-chatgpt"])
    args = parser.parse_args()
    print_header(
        "Log",
        f"Fit {FIT_ROWS:,} rows",
        "With `--quality fast`",
        "Rows scored a second",
        "Against the bare encoder",
        f"Memory, {SCORE_ROWS:,} rows",
        f"Memory, {TIMES_AS_MANY * SCORE_ROWS:,} rows",
    )
    for name in args.sets:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(name, *measure(args.data / name, Path(scratch)))


if __name__ == "__main__":
    main()
