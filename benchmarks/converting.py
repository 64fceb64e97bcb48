"""`convert` on a million made-up rows, beside a bare loop that reads and writes them."""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_header, print_row

BARE = {
    ".jsonl": {"json": "for line in source: target.write(json.dumps(json.loads(line)) + '\\n')"},
    ".csv": {
        "csv.reader": """write = csv.writer(target).writerow
for row in csv.reader(source): write(row)""",
        "csv.DictReader": """reader = csv.DictReader(source)
writer = csv.DictWriter(target, reader.fieldnames)
writer.writeheader()
writer.writerows(reader)""",
    },
}
OPENING = """import csv, json, sys
source, target = (open(name, mode, newline='') for name, mode in zip(sys.argv[1:], 'rw'))
"""


def made_up(size: int):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghij", k=rng.randint(2, 8))) for _ in range(5000)]
    for number in range(size):
        yield {
            "id": f"q{number}",
            "prompt": " ".join(rng.choices(words, k=14)) + "?",
            "response": " ".join(rng.choices(words, k=6)),
            "references": rng.choices(words, k=2),
            "is_correct": rng.random() < 0.7,
            "stated_confidence": rng.randrange(101) / 100,
            "topic": rng.choice(words),
        }


def write(path: Path, size: int) -> None:
    with path.open("w", newline="") as stream:
        if path.suffix == ".jsonl":
            stream.writelines(f"{json.dumps(row)}\n" for row in made_up(size))
            return
        writer = csv.DictWriter(stream, list(next(made_up(1))))
        writer.writeheader()
        writer.writerows(r | {"references": json.dumps(r["references"])} for r in made_up(size))


def measure(*arguments: object) -> tuple[float, float]:
    """Return a Python process's seconds of processor time, and its peak megabytes."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    size = parser.parse_args().rows
    print_header("Format", "File", "`convert`", "Peak memory", "Bare loop", "Share of its speed")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, loops in BARE.items():
            source, target = (Path(folder, name + suffix) for name in ("source", "target"))
            write(source, size)
            ours, memory = measure("-m", "knowwhen", "convert", source, "-o", target)
            for name, loop in loops.items():
                bare, _ = measure("-c", OPENING + loop, source, target)
                print_row(
                    *(f"`{suffix}`", f"{source.stat().st_size / 2**20:.0f} MB", f"{ours:.1f} s"),
                    *(f"{memory:.0f} MB", f"`{name}`, {bare:.1f} s", f"{bare / ours:.2f}"),
                )


if __name__ == "__main__":
    main()
