"""How often the report finds a slice in noise, and how often it puts a planted one first.

The questions and answers are real, so the features and topics are too. Labels are drawn at random.
"""

import numpy as np
from common import data_parser, print_header, print_row, read
from scipy.stats import binomtest

import knowwhen

ROWS = 1000
ACCURACY, PLANTED_ACCURACY = 0.75, 0.45


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    real = read(arguments.data / "nq-chatgpt" / "train.jsonl.gz")[:ROWS]
    rng = np.random.default_rng(0)

    def findings(chance: np.ndarray, **columns: np.ndarray) -> list:
        columns["correct"] = rng.random(ROWS) < chance
        rows = [
            row | {name: cells[n] for name, cells in columns.items()} for n, row in enumerate(real)
        ]
        return knowwhen.analyse(rows, encoder=None).findings

    def noise() -> bool:
        return bool(findings(np.full(ROWS, ACCURACY)))

    def honest_noise() -> bool:
        confidence = rng.beta(3, 1, ROWS)
        return bool(findings(confidence, confidence=confidence))

    def planted(**sizes: int) -> bool:
        columns = {
            name: rng.choice(list("abcdefghij"[:size]), ROWS) for name, size in sizes.items()
        }
        inside = np.all([cells == "a" for cells in columns.values()], axis=0)
        found = findings(np.where(inside, PLANTED_ACCURACY, ACCURACY), **columns)
        phrases = [condition.phrase for finding in found[:1] for condition in finding.conditions]
        return phrases == [f"{name} is “a”" for name in sizes]

    print_header("Labels", "Counted", "Runs", "Share", "95% interval")
    for labels, counted, run in (
        ("Noise", "Any finding", noise),
        ("Noise, with honest confidences", "Any finding", honest_noise),
        ("Weak on one value of ten", "Exactly that slice first", lambda: planted(shop=10)),
        (
            "Weak on one pair of values of nine",
            "Exactly that slice first",
            lambda: planted(x=3, y=3),
        ),
    ):
        result = binomtest(sum(run() for _ in range(arguments.runs)), arguments.runs)
        low, high = result.proportion_ci()
        print_row(
            labels, counted, arguments.runs, f"{result.statistic:.1%}", f"{low:.1%} to {high:.1%}"
        )


if __name__ == "__main__":
    main()
