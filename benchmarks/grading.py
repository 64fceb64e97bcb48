"""Measure how often each grader agrees with people's verdicts in EVOUNA, and with other labels."""

import hashlib
import time
from pathlib import Path
from statistics import fmean

from common import data_parser, print_header, print_row, read

import knowwhen
from knowwhen.records.record import Row

CASES = Path(__file__).parent.parent / "tests" / "grading" / "cases"


def is_held_out(question: str) -> bool:
    return int(hashlib.sha256(question.strip().lower().encode()).hexdigest()[:8], 16) % 3 == 0


def report(name: str, rows: list[Row], grader: str = "auto", label: str = "correct") -> None:
    """Grade the rows afresh, and print how that compares with their labels."""
    started = time.process_time()
    graded = knowwhen.grade(rows, grader=grader, regrade=True)
    speed = len(rows) / (time.process_time() - started)
    agrees = [old[label] == new["correct"] for old, new in zip(rows, graded, strict=True)]
    sure = [agree for agree, new in zip(agrees, graded, strict=True) if "grade_doubtful" not in new]
    shares = fmean(agrees), 1 - len(sure) / len(rows), fmean(sure)
    print_row(name, f"{len(rows):,}", f"`{grader}`", *(f"{x:.2%}" for x in shares), f"{speed:,.0f}")


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    rows = read(data / "grading" / "evouna.jsonl.gz")
    print_header(
        "Answers", "Rows", "Grader", "Agreement", "Doubtful", "On the rest", "Rows a second"
    )
    for side, name in ((True, "EVOUNA, held out"), (False, "EVOUNA, tuning")):
        for grader in ("auto", "rouge", "exact"):
            report(name, [row for row in rows if is_held_out(row["question"]) is side], grader)
    for name in ("gsm-175b", "mmlupro-8b"):
        rows = read(data / "answers" / name / "test.jsonl.gz")
        report(f"`{name}`", rows)
        report(f"`{name}`, whole solutions", [row | {"answer": row["reasoning"]} for row in rows])
    for name in ("tuning", "held-out", "written-later"):
        report(f"Made-up cases, {name}", read(CASES / f"{name}.jsonl"), label="should_be")


if __name__ == "__main__":
    main()
