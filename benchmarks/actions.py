"""Confidences of tool calls, SQL, whole runs and the fields of JSON.

DIR has `actions`. The fields are those of `examples/bookings.jsonl.gz`.
"""

from pathlib import Path

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen

SHOWN = TEXT | {"tools", "tool_calls", "steps"}
SETS = ("bfcl-calls", "spider-sql", "agentdojo-runs")
BOOKINGS, TRAINING_LETTERS = Path(__file__).parent.parent / "examples" / "bookings.jsonl.gz", 200


def scored(fitted: knowwhen.Calibrator, rows: list[dict], fields: set[str]) -> list[dict]:
    scores = fitted.score_rows(only(fields, rows))
    return [row | found for row, found in zip(rows, scores, strict=True)]


def by_task(rows: list[dict]) -> list[dict]:
    return [row | {"task": row.get("task", row["question"])} for row in rows]


def cut_short(rows: list[dict], results: int) -> list[dict]:
    """Return the runs that were still calling tools after so many results, as they stood then."""
    kept = []
    for row in rows:
        ends = [n + 1 for n, step in enumerate(row["steps"]) if step["role"] == "tool"]
        if len(ends) > results:
            kept.append(row | {"steps": row["steps"][: ends[results - 1]], "answer": ""})
    return kept


def wholes(data: Path) -> None:
    splits = {
        name: [by_task(read(data / "actions" / name / f"{s}.jsonl.gz")) for s in ("train", "test")]
        for name in SETS
    }
    for results in (1, 2):
        runs = [cut_short(rows, results) for rows in splits["agentdojo-runs"]]
        splits[f"agentdojo-runs, cut at result {results}"] = runs
    print_header("Set", "Test rows", "AUROC", "ECE", "AUROC without the model's name", "ECE")
    for name, (train, test) in splits.items():
        cells = []
        for fields in (SHOWN, SHOWN - {"model"}):
            fitted = knowwhen.fit(only(fields | {"correct"}, train))
            found = knowwhen.evaluate(scored(fitted, test, fields), group_by="task")
            cells += [found.auroc, found.ece.value]
        print_row(name, len(test), *cells)
    train, test = splits["bfcl-calls"]
    rows = scored(knowwhen.fit(only(SHOWN | {"correct"}, train), max_risk=0.1), test, SHOWN)
    wrong = [not row["correct"] for row in rows if row["decision"] == "answer"]
    print_header("Calls let through at a risk of 0.1", "Wrong among those")
    print_row(len(wrong) / len(rows), sum(wrong) / max(len(wrong), 1))


def fields() -> None:
    rows = read(BOOKINGS)
    train, test = rows[:TRAINING_LETTERS], rows[TRAINING_LETTERS:]
    text = TEXT | {"response_format"}
    tracks = {"Text": text, "Log-probabilities too": text | {"token_logprobs", "token_offsets"}}
    print_header("The log has", "Labels", "Wrong fields", "AUROC", "ECE")
    for track, shown in tracks.items():
        for labels, given in (("Reference objects", {"references"}), ("On the whole", set())):
            fitted = knowwhen.fit(only(shown | given | {"correct"}, train), parts=True)
            found = knowwhen.evaluate(scored(fitted, test, shown)).parts
            wrong = f"{1 - found.accuracy.value:.0%}"
            print_row(track, labels, wrong, found.auroc, found.ece.value)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("part", choices=("wholes", "fields"))
    args = parser.parse_args()
    if args.part == "wholes":
        wholes(args.data)
    else:
        fields()


if __name__ == "__main__":
    main()
