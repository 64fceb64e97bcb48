"""What looking answers up adds, and what it costs.

DIR has `answers` and `passages`. Run it with OMP_NUM_THREADS=1.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen
from knowwhen.documents.collection import read_documents
from knowwhen.documents.index import DocumentIndex
from knowwhen.records.sources import placed_rows

COVERED, NOT_COVERED = ("nq-chatgpt", "nq-davinci"), ("tq-chatgpt", "tq-llama2")
PEAK_MEMORY = """import knowwhen, re, sys
list(knowwhen.load(sys.argv[1]).score_rows(sys.argv[2]))
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)"""


def splits(data: Path, log: str) -> list[list[dict]]:
    return [read(data / "answers" / log / f"{side}.jsonl.gz") for side in ("train", "test")]


def without_half_of_the_useful(passages: list[dict], rows: list[dict]) -> list[dict]:
    """Remove half of the passages that are among a question's best three and hold its answer."""
    fitted = knowwhen.fit(only(TEXT, rows), labels=False, documents=passages)
    useful = {
        quoted["source"]
        for row, scored in zip(rows, fitted.score_rows(only(TEXT, rows), explain=True), strict=True)
        for quoted in scored["evidence"]
        if any(reference.lower() in quoted["text"].lower() for reference in row["references"])
    }
    removed = set(random.Random(0).sample(sorted(useful), len(useful) // 2))
    return [passage for passage in passages if passage["source"] not in removed]


def measured(train: list[dict], test: list[dict], **settings: object) -> tuple[str, float]:
    """Return the AUROC and the ECE on the test rows, and the rows scored in a second."""
    fitted = knowwhen.fit(only(TEXT | {"correct"}, train), **settings)
    start = time.process_time()
    scored = list(fitted.score_rows(only(TEXT, test)))
    rate = len(test) / (time.process_time() - start)
    found = knowwhen.evaluate([row | scores for row, scores in zip(test, scored, strict=True)])
    ece = "-" if found.ece.value is None else f"{found.ece.value:.3f}"
    return f"{found.auroc} / {ece}", round(rate)


def scaling(passages: list[dict], train: list[dict], test: list[dict]) -> None:
    print_header("Passages", "Seconds to index", "Peak memory of scoring, in MB")
    for copies in (1, 10):
        # Each copy's words differ a little, so that the vocabulary grows too.
        many = [
            passage | {"text": passage["text"].replace(". ", f"{'xyzqjkvwh'[:copy]}. ")}
            for copy in range(copies)
            for passage in passages
        ]
        with tempfile.TemporaryDirectory() as name:
            folder, start = Path(name), time.process_time()
            index = DocumentIndex.build(read_documents(many), folder)
            seconds = time.process_time() - start
            knowwhen.fit(only(TEXT | {"correct"}, train[:200]), documents=many).save(folder / "c")
            knowwhen.write(only(TEXT, test), folder / "new.jsonl")
            line = [sys.executable, "-c", PEAK_MEMORY, folder / "c", folder / "new.jsonl"]
            peak = subprocess.run(line, capture_output=True, text=True, check=True).stdout
        print_row(f"{len(index):,}", f"{seconds:.1f}", peak.strip())


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--best", action="store_true", help="measure only --quality best")
    args = parser.parse_args()
    rows = placed_rows(args.data / "passages" / "wikipedia.jsonl.gz")
    passages = [row | {"source": row["id"]} for _, row in rows]
    print_header("Log", "Setting", "AUROC / ECE", "Rows a second")
    for log in COVERED if args.best else COVERED + NOT_COVERED:
        train, test = splits(args.data, log)
        ways = {"Text alone": {}, "`--documents`": {"documents": passages}}
        if args.best:
            ways = {"With `--quality best`": {"documents": passages, "quality": "best"}}
        elif log in COVERED:
            fewer = without_half_of_the_useful(passages, train + test)
            ways["Half of the useful passages removed"] = {"documents": fewer}
            ways["With `--no-labels`"] = {"documents": passages, "labels": False}
        for name, settings in ways.items():
            print_row(log, name, *measured(train, test, **settings))
    if not args.best:
        scaling(passages, *splits(args.data, COVERED[0]))


if __name__ == "__main__":
    main()
