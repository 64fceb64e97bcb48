"""From a log with no labels to a guarantee: how well it ranks, and what a few labels certify.

DIR has `answers`, `rag` and `judged`. The true labels play the person. A run's true risk is the
error rate of all the log's answers at or above its threshold, one for each question.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import data_parser, print_header, print_row, read
from tracks import TRACKS, only

import knowwhen
from knowwhen.calibrator.calibrator import manifest_of
from knowwhen.fitting.few_labels import Pool, ThresholdTest
from knowwhen.records.record import Row
from knowwhen.stats.metrics import auroc, ece

DELTA = 0.1
BUDGETS = (100, 200)
RISKS = {"answers/nq-chatgpt": 0.2, "answers/nq-davinci": 0.2, "answers/tq-chatgpt": 0.1}
REALLY_JUDGED = {"judged/conala-gpt35": 0.5}
LENIENCY = 0.5  # The share of wrong answers that the simulated judge passes.
SHOWN = TRACKS["samples"][0]


class Run(NamedTuple):
    coverage: float
    exceeds: bool
    ece: float


def splits(folder: Path) -> tuple[list[Row], list[Row]]:
    return read(folder / "train.jsonl.gz"), read(folder / "test.jsonl.gz")


def ranking(data: Path) -> None:
    print_header("Track", "Log", "AUROC on the test split")
    logs = {f.name: splits(f) for f in sorted([*data.glob("answers/*/"), *data.glob("rag/*/")])}
    for track, (fields, needed) in TRACKS.items():
        figures = []
        for name, (train, test) in logs.items():
            has_passages = "context" in train[0]
            if not needed & train[0].keys() or has_passages != (track == "passages"):
                continue
            scored = knowwhen.fit(only(fields, train), labels=False).score_rows(only(fields, test))
            scores = np.array([row["confidence"] for row in scored])
            figures.append(float(auroc(scores, np.array([row["correct"] for row in test]))))
            print_row(track, name, figures[-1])
        print_row(track, "**mean**", float(np.mean(figures)))


def with_hidden_labels(rows: list[Row]) -> list[Row]:
    """Keep the verdicts under names that knowwhen does not read."""
    return [
        shown | {"truth": row["correct"], "judge_said": row.get("judge_correct")}
        for shown, row in zip(only(SHOWN, rows), rows, strict=True)
    ]


def runs(pool: Pool, risk: float, seeds: int, asked: str = "truth") -> Iterator[list[Run]]:
    """Yield each seed's run at each budget. This is `certify`, without scoring the log anew."""
    truth = np.array([record.row["truth"] for record in pool.records])
    said = {number: record.row[asked] for number, record in enumerate(pool.records)}
    for seed in range(seeds):
        test, by_budget = ThresholdTest(pool, risk, DELTA, seed), []
        in_order = test.progress(said).used
        for budget in BUDGETS:
            calibrator = test.result({row: said[row] for row in in_order[:budget]})
            confidence = manifest_of(calibrator).certification.probabilities(pool.scores)
            answered = confidence >= (calibrator.guarantee.threshold or np.inf)
            exceeds = answered.any() and 1 - truth[answered].mean() > risk
            by_budget.append(Run(answered.mean(), exceeds, float(ece(confidence, truth))))
        yield by_budget


def checked_pool(calibrator: knowwhen.Calibrator, rows: list[Row], risk: float) -> Pool:
    """Score the log, and make sure that `runs` gives what the public `certify` gives."""
    pool = Pool.of(calibrator, rows, seed=0)
    certified = knowwhen.certify(
        calibrator, rows, max_risk=risk, delta=DELTA, budget=BUDGETS[0], ask=lambda r: r["truth"]
    )
    scored = list(certified.score_rows(record.row for record in pool.records))
    coverage = np.mean([row["decision"] == "answer" for row in scored])
    error = ece(*(np.array([row[name] for row in scored]) for name in ("confidence", "truth")))
    first = next(runs(pool, risk, seeds=1))[0]
    np.testing.assert_allclose([first.coverage, first.ece], [coverage, error], atol=1e-4)
    return pool


def summary(pool: Pool, risk: float, seeds: int) -> list[float]:
    """Return the means over the seeds: coverage and excess at each budget, and the first's ECE."""
    coverage, exceeds, error = np.mean(list(runs(pool, risk, seeds)), axis=0).T
    return [*coverage.tolist(), *exceeds.tolist(), float(error[0])]


TITLES = (
    *(f"Answered, {budget} labels" for budget in BUDGETS),
    *(f"Runs over the limit, {budget}" for budget in BUDGETS),
    f"ECE, {BUDGETS[0]}",
)


def certifying(data: Path, seeds: int, test_only: bool) -> None:
    print_header("Log", "Rows", "`--max-risk`", *TITLES)
    figures = []
    for log, risk in RISKS.items():
        train, test = splits(data / log)
        rows = with_hidden_labels(test if test_only else train + test)
        pool = checked_pool(knowwhen.fit(rows, labels=False), rows, risk)
        figures.append(summary(pool, risk, seeds))
        print_row(Path(log).name, len(pool.records), f"{risk:g}", *figures[-1])
    print_row("**mean**", "", "", *np.mean(figures, axis=0).tolist())


def after_a_judge(data: Path, seeds: int) -> None:
    """Fit on a lenient judge's labels of the training split, and certify on the test split."""
    print_header("Log", "Judge", "`--max-risk`", *TITLES, "Over the limit if the judge is asked")
    for log, risk in (RISKS | REALLY_JUDGED).items():
        train, test = splits(data / log)
        if log not in REALLY_JUDGED:
            rng = np.random.default_rng(0)
            for row in train + test:
                row["judge_correct"] = row["correct"] or rng.random() < LENIENCY
        calibrator = knowwhen.fit(only(SHOWN | {"judge_correct"}, train), quality="fast")
        pool = checked_pool(calibrator, with_hidden_labels(test), risk)
        misled = np.mean(
            [by_budget[-1].exceeds for by_budget in runs(pool, risk, seeds, "judge_said")]
        )
        judge = test[0].get("judge", "simulated")
        print_row(Path(log).name, judge, f"{risk:g}", *summary(pool, risk, seeds), float(misled))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", choices=["ranking", "certifying", "judge"])
    parser.add_argument("--test-only", action="store_true", help="certify on test splits alone")
    args = parser.parse_args()
    if args.only in (None, "ranking"):
        ranking(args.data)
    if args.only in (None, "certifying"):
        certifying(args.data, args.seeds, args.test_only)
    if args.only in (None, "judge"):
        after_a_judge(args.data, args.seeds)


if __name__ == "__main__":
    main()
