"""The table of Jiang et al. (2021), at a size that two cores can bear.

DIR has `questions` and `passages`. Work is kept in --work, so a second run goes on from the first.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import data_parser, print_header, print_row, read

import knowwhen
from knowwhen import Chooser, Paraphrasing
from knowwhen.lab.choosing import calibration
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.labels import right_candidates
from knowwhen.stats.estimates import estimate_ece
from knowwhen.stats.intervals import proportion, total_gap
from knowwhen.stats.metrics import binned_gaps, brier

SMALL, BASE = "google/flan-t5-small", "google/flan-t5-base"
CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NARROW = Paraphrasing(BASE, beams=2)
MULTIPLE_CHOICE = ("arc-challenge", "mmlu", "commonsenseqa")
PAPERS_BINS, FOLDS = 20, 5


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work

    def sides(self, name: str) -> tuple[list, list]:
        """Return training and test questions, each in a seeded random order."""
        if name == "nq":
            rows = shuffled(read(self.data / "passages" / "questions.jsonl.gz"))
            return rows[500:], rows[:500]
        test = shuffled(read(self.data / "questions" / f"{name}-test.jsonl.gz"))
        if name != "squad":
            return shuffled(read(self.data / "questions" / f"{name}-train.jsonl.gz")), test
        held = set(shuffled(sorted({row["context"] for row in test}))[::2])
        return tuple([row for row in test if (row["context"] in held) == side] for side in (0, 1))

    def chooser(self, model: str = SMALL, **settings) -> Chooser:
        return Chooser(model, grader="exact", checkpoints=self.work, **settings)

    def calibrated(self, name, title, chooser, sizes, methods=("temperature",)) -> None:
        """Show a chooser raw, then with each method, on so many training and test questions."""
        train, test = (rows[:size] for rows, size in zip(self.sides(name), sizes, strict=True))
        # A calibration may come from another set.
        chooser._fitted = replace(chooser._fitted, calibrated=None, trees="")
        show(name, title, chooser.choose(test).rows, held_out_brier(chooser, train, None))
        for method in methods:
            rows = chooser.calibrate(train, method=method).choose(test).rows
            show(name, f"{title} + {method}", rows, held_out_brier(chooser, train, method))

    def after_training(self) -> None:
        for name in (*MULTIPLE_CHOICE, "squad"):
            chooser, sizes = self.chooser(), (100, 200) if name == "squad" else (250, 500)
            show(
                name, "uniform guess", guessed(chooser.choose(self.sides(name)[1][: sizes[1]]).rows)
            )
            self.calibrated(name, "small", chooser, sizes, ("temperature", "tree"))

    def fine_tuning(self) -> None:
        """As in the paper, one model learns from the multiple-choice sets, and none from MMLU."""
        mixed = [row for n in MULTIPLE_CHOICE[::2] for row in self.sides(n)[0][250:500]]
        for loss in ("margin", "softmax"):
            chooser = self.chooser().fine_tune(mixed, loss=loss)
            for name in MULTIPLE_CHOICE:
                sizes, methods = (
                    ((250, 500), ["temperature"]) if loss == "margin" else ((0, 500), [])
                )
                self.calibrated(name, f"small + {loss}", chooser, sizes, methods)

    def fine_tuning_on_spans(self) -> None:
        for loss in ("margin", "softmax"):
            chooser = self.chooser().fine_tune(self.sides("squad")[0][:100], loss=loss)
            self.calibrated("squad", f"small + {loss}", chooser, (0, 200), ())

    def orders(self) -> None:
        for name in MULTIPLE_CHOICE[:2]:
            self.calibrated(name, "small + 4 orders", self.chooser(orders=4), (50, 200))

    def other_size(self) -> None:
        for name in MULTIPLE_CHOICE[:2]:
            self.calibrated(name, "base", self.chooser(BASE), (150, 400))

    def causal(self) -> None:
        for name in MULTIPLE_CHOICE[:2]:
            self.calibrated(name, "SmolLM2-135M", self.chooser(CAUSAL), (50, 150))

    def paraphrases(self) -> None:
        for name, sizes in (("arc-challenge", (50, 200)), ("mmlu", (30, 100)), ("squad", (0, 100))):
            methods = ["temperature"] * bool(sizes[0])
            self.calibrated(name, "small", self.chooser(), (0, sizes[1]), ())
            self.calibrated(
                name, "small + paraphrases", self.chooser(paraphrase=NARROW), sizes, methods
            )

    def augmentation(self) -> None:
        corpus = self.data / "passages" / "wikipedia.jsonl.gz"
        self.calibrated("nq", "small", self.chooser(), (100, 200))
        self.calibrated("nq", "small + augmentation", self.chooser(corpus=corpus), (100, 200))
        both = self.chooser(corpus=corpus, paraphrase=NARROW)
        self.calibrated("nq", "small + augmentation + paraphrases", both, (50, 100))


PARTS = [
    *("after_training", "fine_tuning", "fine_tuning_on_spans", "orders"),
    *("other_size", "augmentation", "paraphrases", "causal"),
]


def shuffled(rows: list) -> list:
    return [rows[number] for number in np.random.default_rng(0).permutation(len(rows))]


def guessed(rows: list) -> list:
    rng = np.random.default_rng(0)
    lists = (rng.permutation(row["candidates"]) for row in rows)
    return [
        {"candidates": [c | {"confidence": 1 / len(listed)} for c in listed]} for listed in lists
    ]


def held_out_brier(chooser: Chooser, train: list, method: str | None) -> float | str:
    """Cross-validate on the calibration questions, which is what picks the best method."""
    if not train:
        return "-"
    file = QuestionFile.read(train, chooser._recipe)
    questions = chooser._ask(file)
    slates = chooser._scorer().slates(questions)
    rights = right_candidates(file, questions, [s.texts for s in slates], "")
    features = slates
    if method == "tree":
        inputs = chooser._scorer().input_scores(questions)
        features = list(map(calibration.tree_features, slates, inputs))
    folds, errors = file.groups() % FOLDS, []
    for fold in range(FOLDS):
        fit, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        known = [features[n] for n in fit], [rights[n] for n in fit]
        found = [slates[n].probabilities for n in held]
        if method == "tree":
            trees = calibration.fit_tree(*known, file.groups()[fit], seed=0)
            found = calibration.with_tree([features[n] for n in held], trees)
        elif method:
            fitted = calibration.fit_temperature(*known), np.mean([r.any() for r in known[1]])
            found = [calibration.with_temperature(slates[n], *fitted) for n in held]
        for number, confidences in zip(held, found, strict=True):
            top = calibration.best_first(slates[number], confidences)[0]
            errors.append((confidences[top] - rights[number][top]) ** 2)
    return float(np.mean(errors))


def show(name: str, title: str, rows: list, held_out: float | str = "-") -> None:
    flat = [
        (n, candidate["confidence"], candidate["correct"])
        for n, r in enumerate(rows)
        for candidate in r["candidates"]
    ]
    owners, confidence, right = map(np.array, zip(*flat, strict=True))
    top = np.unique(owners, return_index=True)[1]
    contexts = [row.get("context", str(number)) for number, row in enumerate(rows)]
    groups = np.unique(contexts, return_inverse=True)[1]
    of_all = total_gap(lambda n: binned_gaps(confidence[n], right[n], PAPERS_BINS), groups[owners])
    estimates = (
        proportion(right[top], groups),
        estimate_ece(confidence[top], right[top], groups),
        of_all,
    )
    cells = (f"{e.value:.3f} ({e.low:.2f} to {e.high:.2f})".replace("0.", ".") for e in estimates)
    held = np.mean(np.bincount(owners, right) > 0)
    print_row(
        name, title, len(rows), *cells, brier(confidence[top], right[top]), held_out, float(held)
    )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", knowwhen.KnowwhenWarning)
    print_header(
        *("Set", "Method", "Questions", "Accuracy", "ECE, top answer", "ECE, all candidates"),
        *("Brier", "Brier, held-out training", "Reference among the candidates"),
    )
    for part in arguments.parts:
        getattr(Bench(arguments.data, arguments.work), part)()


if __name__ == "__main__":
    main()
