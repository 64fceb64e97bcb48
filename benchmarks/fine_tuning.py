"""Time `fit --method apricot` on short rows, and measure the memory that clustering takes."""

import tempfile
from pathlib import Path

from common import data_parser, print_header, print_row, read
from speed import FIT_ROWS, run, write_repeated

from knowwhen.records.writing import write_rows

QUESTIONS_TO_CLUSTER = 12_000
CLUSTERING = """
import sys, torch
from knowwhen.calibrators import DEFAULT_ENCODER
from knowwhen.calibrators.apricot.embedding import embed_questions
from knowwhen.calibrators.clusters import find_clusters
from knowwhen.records.sources import read_records
records = list(read_records(sys.argv[1], columns=["question"]))
find_clusters(embed_questions(records, DEFAULT_ENCODER, torch.device("cpu")))
"""


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--log", default="nq-llama70")
    args = parser.parse_args()
    print_header("Job", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rows = read(args.data / args.log / "train.jsonl.gz")
        train = write_repeated(scratch / "train.jsonl", rows, FIT_ROWS)
        fit = "fit", train, "-o", scratch / "calibrator", "--method", "apricot"
        seconds, memory = run("-m", "knowwhen", *fit)
        print_row(f"Fit {FIT_ROWS:,} rows of {args.log}", f"{seconds:.0f} s", f"{memory:.0f} MB")

        asked = {row["question"] for path in args.data.glob("*/*.jsonl.gz") for row in read(path)}
        shortest = sorted(sorted(asked), key=len)[:QUESTIONS_TO_CLUSTER]
        write_rows(scratch / "questions.jsonl", ({"question": text} for text in shortest))
        seconds, memory = run("-c", CLUSTERING, scratch / "questions.jsonl")
        job = f"Embed and cluster {len(shortest):,} distinct questions"
        print_row(job, f"{seconds:.0f} s", f"{memory:.0f} MB")


if __name__ == "__main__":
    main()
