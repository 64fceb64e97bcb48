"""Confidences of sentences, and trimming, on answers in which people marked the wrong parts.

DIR has `claims`.
"""

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen

SHOWN = TEXT | {"samples"}
WAYS = {
    "spans": ({"correct", "wrong_spans"}, {"parts": True}),
    "answers": ({"correct"}, {"parts": True}),
    "none": (set(), {"parts": True, "labels": False}),
    "trimming": ({"correct", "wrong_spans"}, {"max_part_risk": 0.2}),
}
ONLY_TO_THE_FIRST_ERROR = {"processbench"}  # Nobody judged the later steps.


def up_to_the_first_error(row: dict) -> dict:
    end = row["wrong_spans"][0][1] if row["wrong_spans"] else len(row["answer"])
    return row | {"parts": [part for part in row["parts"] if part["start"] < end]}


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="*", help="by default, all")
    parser.add_argument("--entailment", help="also check sentences with this model")
    args = parser.parse_args()
    titles = "AUROC", "Average precision", "ECE", "AUROC from answers' labels", "From no label"
    print_header("Set", "Wrong sentences", *titles, "Right sentences kept", "Answers still wrong")
    for folder in sorted(path for path in (args.data / "claims").iterdir() if path.is_dir()):
        if args.sets and folder.name not in args.sets:
            continue
        train, test = (read(folder / f"{side}.jsonl.gz") for side in ("train", "test"))
        found = {}
        for way, (labels, settings) in WAYS.items():
            fitted = knowwhen.fit(
                only(SHOWN | labels, train), entailment=args.entailment, **settings
            )
            scores = fitted.score_rows(only(SHOWN, test))
            rows = [row | scored for row, scored in zip(test, scores, strict=True)]
            if folder.name in ONLY_TO_THE_FIRST_ERROR:
                rows = list(map(up_to_the_first_error, rows))
            found[way] = knowwhen.evaluate(rows).parts
        spans, trimming = found["spans"], found["trimming"]
        print_row(
            folder.name,
            f"{1 - spans.accuracy.value:.0%}",
            spans.auroc,
            spans.average_precision,
            spans.ece.value,
            found["answers"].auroc.value,
            found["none"].auroc.value,
            f"{trimming.right_kept.value:.0%}",
            f"{trimming.still_wrong.value:.0%}",
        )


if __name__ == "__main__":
    main()
