"""The learning curve: how well a method does with a half, a quarter and an eighth of the labels."""

import warnings

import numpy as np

from knowwhen.calibrator.manifest import CurvePoint
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.errors import KnowwhenWarning
from knowwhen.fitting.reading import FEWEST_GROUPS, FEWEST_OF_EACH_OUTCOME, FEWEST_ROWS
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Method
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.metrics import auroc, brier
from knowwhen.stats.splits import Folds, assign_folds

DIVISORS = (8, 4, 2)
DRAWS = 2  # Of each size, with no row in common.


def curve_of(method: Method, data: Dataset, held_out: Floats, seed: int) -> list[CurvePoint]:
    """Judge every size on the same rows, each scored by a fit that never saw its group."""
    rng, judged = np.random.default_rng(seed), ~np.isnan(held_out)

    def fit_and_score(rows: Bools) -> Floats:
        part = data.take(rows)
        folds = Folds(assign_folds(part.groups, part.correct, rng), part.from_validation)
        # What a small part of the log lacks is nothing that the user must act on.
        with warnings.catch_warnings(action="ignore", category=KnowwhenWarning):
            fitted = method.fit(part, folds, seed)
        confidence, others = np.full(len(data), np.nan), judged & ~rows
        confidence[rows] = fitted.held_out
        confidence[others] = Pipeline(fitted.scorer).confidences(data.take(others).records, "other")
        return confidence

    def figures(confidence: Floats) -> tuple[float, float]:
        rows = judged & ~np.isnan(confidence)
        scored = confidence[rows], data.correct[rows]
        return auroc(*scored), brier(*scored)

    def point(size: int, fits: list[Floats]) -> CurvePoint:
        mean_auroc, mean_brier = np.mean([figures(confidence) for confidence in fits], axis=0)
        return CurvePoint(rows=size, auroc=mean_auroc, brier=mean_brier)

    points = []
    for divisor in DIVISORS:
        shares = assign_folds(data.groups, data.correct, rng, divisor)
        draws = [shares == number for number in range(DRAWS)]
        if all(_is_enough(data.take(rows)) for rows in draws):
            points.append(point(len(data) // divisor, [fit_and_score(rows) for rows in draws]))
    return [*points, point(len(data), [held_out])]


def _is_enough(part: Dataset) -> bool:
    rarer_outcome = min(part.count_groups(part.correct), part.count_groups(~part.correct))
    has_size = len(part) >= FEWEST_ROWS and part.count_groups() >= FEWEST_GROUPS
    return has_size and rarer_outcome >= FEWEST_OF_EACH_OUTCOME
