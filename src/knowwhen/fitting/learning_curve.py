"""How well a method does with a half, a quarter and an eighth of the labels."""

import warnings
from dataclasses import replace
from itertools import compress

import numpy as np

from knowwhen.calibrator.manifest import CurvePoint
from knowwhen.calibrator.verdicts import confidences
from knowwhen.errors import KnowwhenWarning
from knowwhen.fitting.dataset import FEWEST_GROUPS, FEWEST_OF_EACH_OUTCOME, FEWEST_ROWS
from knowwhen.methods.method import Method, Training
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.metrics import auroc, brier
from knowwhen.stats.splits import assign_folds

DIVISORS = (8, 4, 2)
DRAWS = 2  # Of each size, with no row in common.


def curve_of(method: Method, training: Training, held_out: Floats) -> list[CurvePoint]:
    """Judge every size on the same rows, each scored by a fit that never saw its group."""
    rng = np.random.default_rng(training.seed)
    judged = ~np.isnan(held_out)
    correct, points = training.correct[judged], []

    def figures(confidence: Floats) -> tuple[float, float]:
        known = ~np.isnan(confidence)
        return auroc(confidence[known], correct[known]), brier(confidence[known], correct[known])

    for divisor in DIVISORS:
        shares = assign_folds(training.groups, training.correct, rng, divisor)
        draws = [shares == number for number in range(DRAWS)]
        if all(_is_enough(training, rows) for rows in draws):
            found = [figures(_scores(method, training, rows, judged, rng)) for rows in draws]
            points.append(_point(len(held_out) // divisor, *np.mean(found, axis=0)))
    return [*points, _point(len(held_out), *figures(held_out[judged]))]


def _point(rows: int, ranking: float, error: float) -> CurvePoint:
    return CurvePoint(rows=rows, auroc=ranking, brier=error)


def _is_enough(training: Training, rows: Bools) -> bool:
    def distinct(wanted: Bools) -> int:
        return len(np.unique(training.groups[rows & wanted]))

    outcomes = min(distinct(training.correct), distinct(~training.correct))
    has_size = rows.sum() >= FEWEST_ROWS and distinct(rows) >= FEWEST_GROUPS
    return bool(has_size and outcomes >= FEWEST_OF_EACH_OUTCOME)


def _scores(
    method: Method, training: Training, rows: Bools, judged: Bools, rng: np.random.Generator
) -> Floats:
    groups, correct = training.groups[rows], training.correct[rows]
    smaller = replace(
        training,
        records=list(compress(training.records, rows)),
        correct=correct,
        groups=groups,
        folds=assign_folds(groups, correct, rng),
        validating=training.validating[rows],
    )
    # What a small part of the log lacks is nothing that the user must act on.
    with warnings.catch_warnings(action="ignore", category=KnowwhenWarning):
        fitted = method.fit(smaller)
    scores, others = np.full(len(rows), np.nan), judged & ~rows
    scores[rows] = fitted.held_out
    scores[others] = confidences(fitted.scorer, list(compress(training.records, others)), "other")
    return scores[judged]
