"""What the runners share, so that every tool is timed and tuned by the same rules.

A runner works in its tool's environment, on the logs of one track. Test rows have no labels.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

Row = dict[str, Any]
Columns = dict[str, Sequence[float]]
Curve = Callable[[np.ndarray], np.ndarray]
FitCurve = Callable[[np.ndarray, np.ndarray], Curve]

FOLDS = 3
WARM_UP_ROWS = 3
TIMED_ROWS = 200
TIE_BREAK = 1e-7


@dataclass(frozen=True)
class Scorer:
    """One pass over the rows that have the field it `needs`, giving one or more named scores."""

    name: str
    needs: str
    score: Callable[[list[Row]], Columns]
    # The same scores by a quicker way than the tool offers. It is never timed.
    shortcut: Callable[[list[Row]], Columns] | None = None
    draws: bool = False  # It uses samples where there are any, without needing them.


class Job:
    """One log's rows, and a folder that keeps each scorer's work."""

    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        self.args = args
        self.files = {split: folder / f"{split}.jsonl" for split in ("train", "test")}
        self.train, self.test = read(self.files["train"]), read(self.files["test"])
        self.correct = np.array([row["correct"] for row in self.train])
        self.scratch = folder / args.package
        self.scratch.mkdir(exist_ok=True)
        self.entries: dict[str, dict[str, Any]] = {}

    def usable(self, scorers: Sequence[Scorer]) -> list[Scorer]:
        return [scorer for scorer in scorers if _having(scorer, self.train)]

    def scores(self, scorer: Scorer, split: str) -> dict[str, np.ndarray]:
        """Score `train` or `test`. A row without the signal gets the training mean."""
        rows = self.train if split == "train" else self.test
        having = _having(scorer, rows)

        def compute() -> dict[str, list[float]]:
            columns = (scorer.shortcut or scorer.score)([rows[i] for i in having])
            return {name: [float(value) for value in columns[name]] for name in columns}

        filled = {}
        for name, values in self._kept(scorer, split, compute).items():
            column = filled[name] = np.full(len(rows), np.nan)
            column[having] = values
            known = column if split == "train" else self.scores(scorer, "train")[name]
            column[np.isnan(column)] = np.nanmean(known)
        return filled

    def cost(self, scorer: Scorer) -> dict[str, float]:
        """Time the first test rows, once imports and models have loaded."""

        def compute() -> dict[str, float]:
            scorer.score([self.train[i] for i in _having(scorer, self.train)[:WARM_UP_ROWS]])
            rows = self.test[:TIMED_ROWS]
            start = time.process_time()
            scorer.score([rows[i] for i in _having(scorer, rows)])
            seconds = time.process_time() - start
            return {"row_seconds": seconds / len(rows), "megabytes": _peak_megabytes()}

        return self._kept(scorer, "cost", compute)

    def enter(
        self, tool: str, confidence: Sequence[float], used: Sequence[Scorer], settings: str
    ) -> None:
        """Record test confidences, at the cost of the scorers that they come from."""
        costs = [self.cost(scorer) for scorer in used]
        draws = any(scorer.draws or scorer.needs == "samples" for scorer in used)
        samples = np.mean([len(row.get("samples", ())) for row in self.test])
        self.entries[tool] = {
            "confidence": [float(value) for value in confidence],
            "row_seconds": sum(cost["row_seconds"] for cost in costs),
            "megabytes": max(cost["megabytes"] for cost in costs),
            "extra_calls": samples if draws else 0,
            "settings": settings,
        }

    def _kept(self, scorer: Scorer, kind: str, compute: Callable[[], Any]) -> Any:
        path = self.scratch / f"{scorer.name.replace('/', '-')}.{kind}.json"
        if not path.exists():
            _write(path, compute())
        return json.loads(path.read_text(encoding="utf-8"))


def run(work: Callable[[Job], None]) -> None:
    """Do each log that the command line names, and save its entries at once."""
    parser = argparse.ArgumentParser()
    parser.add_argument("tool")
    parser.add_argument("package")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--nli", help="the entailment model")
    parser.add_argument("--sts", help="the cross-encoder for similarity")
    parser.add_argument("--no-labels", action="store_true", help="only rank the answers")
    args = parser.parse_args()
    for folder in args.folders:
        job = Job(folder, args)
        work(job)
        _write(folder / f"{args.tool}.json", job.entries)


def folds(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield masks of the rows to fit on and of those held out."""
    for fold in range(FOLDS):
        held_out = np.arange(rows) % FOLDS == fold
        yield ~held_out, held_out


def best_curve(
    choices: dict[str, FitCurve], scores: np.ndarray, correct: np.ndarray
) -> tuple[str, Curve]:
    """Fit the calibration whose cross-validated Brier score is lowest. High scores mean right."""

    def squared_error(name: str) -> float:
        total = 0.0
        for inside, outside in folds(len(scores)):
            curve = choices[name](scores[inside], correct[inside])
            total += np.sum((curve(scores[outside]) - correct[outside]) ** 2)
        return float(np.nan_to_num(total, nan=np.inf))

    best = min(choices, key=squared_error)
    curve = choices[best](scores, correct)

    def without_ties(values: np.ndarray) -> np.ndarray:
        # The steps of a curve would otherwise cost a peer some of its AUROC and coverage.
        return (1 - TIE_BREAK) * np.clip(curve(values), 0, 1) + TIE_BREAK * expit(values)

    return best, without_ties


def tidied(text: str) -> str:
    """Drop the case, articles and punctuation that literal comparisons trip over."""
    words = (word.strip(".,;:!?\"'()*") for word in text.lower().split())
    return " ".join(word for word in words if word not in {"", "a", "an", "the"}) or text


def _having(scorer: Scorer, rows: list[Row]) -> list[int]:
    return [i for i, row in enumerate(rows) if row.get(scorer.needs) not in (None, [])]


def _peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _write(path: Path, content: object) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content), encoding="utf-8")
    partial.replace(path)
