"""The commands `knowwhen fit` and `knowwhen score`, with default settings."""

import subprocess
import sys

from harness import Columns, Job, Row, Scorer, read, run

import knowwhen


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "knowwhen", *map(str, arguments)], check=True)


def work(job: Job) -> None:
    folder, scored = job.scratch / "calibrator", job.scratch / "scored.jsonl"
    command(
        "fit", job.files["train"], "-o", folder, *(["--no-labels"] if job.args.no_labels else [])
    )
    command("score", folder, job.files["test"], "-o", scored)
    calibrator = knowwhen.load(folder)

    def score(rows: list[Row]) -> Columns:
        """Make the call that `score` makes, to time it without start-up as for the peers."""
        return {"confidence": [row["confidence"] for row in calibrator.score_rows(rows)]}

    draws = any("samples" in row for row in job.train)
    timed = Scorer("default", "question", score, draws=draws)
    job.enter("knowwhen", [row["confidence"] for row in read(scored)], [timed], "default")


if __name__ == "__main__":
    run(work)
