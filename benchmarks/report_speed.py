"""Time `report` on CoNLL-2003 beside ExplainaBoard, and on a log of 100,000 answers.

DIR has `systems/ner`, and `answers` with a folder for each log.
"""

import gzip
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import data_parser, print_header, print_row, read
from playwright.sync_api import sync_playwright

from knowwhen.records.writing import write_rows

RUNS, ANSWERS = 5, 100_000
LOGS = ("nq-chatgpt", "nq-llama70", "tq-chatgpt", "tq-gemma9")
KNOWWHEN = [sys.executable, "-m", "knowwhen", "report"]


def seconds(command: list, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def time_ner(data: Path, folder: Path, explainaboard: Path | None) -> None:
    for name, source in (("gold", "conll2003-dataset"), ("elmo", "conll2003-elmo-output")):
        packed = (data / "systems" / "ner" / f"{source}.conll.gz").read_bytes()
        (folder / f"{name}.conll").write_bytes(gzip.decompress(packed))
    ours = [*KNOWWHEN, "elmo.conll", "--gold", "gold.conll", "--task", "ner", "-o", "ner.html"]
    commands = {"knowwhen, the page": ours}
    if explainaboard:
        theirs = [explainaboard, "--task", "named-entity-recognition", "--skip-failed-analyses"]
        theirs += ["--custom-dataset-paths", "gold.conll", "--system-outputs", "elmo.conll"]
        commands["ExplainaBoard, JSON and charts"] = [*theirs, "--output-dir", "theirs"]
        commands["ExplainaBoard, JSON alone"] = [*theirs, "--report-json", "theirs.json"]
    # They take turns, so that a busy moment slows all alike. The first round fills the caches.
    rounds = []
    for _ in range(RUNS + 1):
        shutil.rmtree(folder / "theirs", ignore_errors=True)  # It would keep the old charts.
        rounds.append([seconds(command, folder) for command in commands.values()])
    print_header("CoNLL-2003", f"Seconds, median of {RUNS}", "Range")
    for name, times in zip(commands, zip(*rounds[1:], strict=True), strict=True):
        print_row(name, f"{statistics.median(times):.1f}", f"{min(times):.1f} to {max(times):.1f}")


def time_large_log(data: Path, folder: Path) -> None:
    """Real answers, repeated as distinct questions, with confidences drawn at random."""
    real = [row for log in LOGS for row in read(data / "answers" / log / "train.jsonl.gz")]
    rng = np.random.default_rng(0)
    rows = (
        row | {"id": str(n), "question": f"{row['question']} ({n})", "confidence": rng.random()}
        for n, row in ((n, real[n % len(real)]) for n in range(ANSWERS))
    )
    write_rows(folder / "log.jsonl", rows)
    taken = seconds([*KNOWWHEN, "log.jsonl", "-o", "log.html"], folder)
    print()
    print_header(f"{ANSWERS:,} answers", "")
    print_row("Writing the page", f"{taken:.0f} s")
    print_row("Its size", f"{(folder / 'log.html').stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "Opening it": (lambda: page.goto((folder / "log.html").as_uri()), ".coverage .point"),
            "Clicking a bar": (lambda: page.locator(".bar").first.click(), "#examples li"),
            "Searching": (lambda: page.fill("#search", "king"), ".status:has-text('king')"),
        }
        for name, (act, result) in steps.items():
            start = time.perf_counter()
            act()
            page.wait_for_selector(result)
            print_row(name, f"{time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--explainaboard", type=Path, help="its command, in its own environment")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_ner(arguments.data, Path(folder), arguments.explainaboard)
        time_large_log(arguments.data, Path(folder))


if __name__ == "__main__":
    main()
