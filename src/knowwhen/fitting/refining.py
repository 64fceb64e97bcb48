"""Fit a refiner on a method's held-out confidences, and judge it out of fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from knowwhen.calibrator.cascade import StoppingRule, cues_after, is_an_answer
from knowwhen.calibrator.groups import ByValues, values_of
from knowwhen.calibrator.refiner import Refiner, Stage, StageInputs
from knowwhen.errors import InputError, count, setting
from knowwhen.fitting.settings import MOST_CASCADE_SAMPLES, FitSettings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import log_odds
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.splits import assign_folds
from knowwhen.terminal.progress import progress

SHARE_WITH_ALL_SAMPLES = 0.95

# Foresees, from held-out confidences, the threshold that each value of `by` is likely to get.
ThresholdForecast = Callable[[Floats, ByValues], dict[str, float]]


@dataclass(frozen=True, slots=True)
class Refined:
    """A fitted refiner, and how it did out of fold on the rows that it was fitted on."""

    refiner: Refiner
    paths: Floats  # Each row's confidence after 0, 1, 2, ... samples.
    samples_used: Ints
    correct: Bools

    @property
    def held_out(self) -> Floats:
        """Each row's confidence at the point where the cascade stops."""
        return np.asarray(self.paths[np.arange(len(self.paths)), self.samples_used])


def cascade_depth(dataset: Dataset, budget: float | None) -> int:
    """Return how many samples nearly every row has, which is the most that a cascade may draw."""
    if budget is None:
        return 0
    counts = [len(record.all_samples) for record in dataset.records if is_an_answer(record)]
    usual = int(np.quantile(counts, 1 - SHARE_WITH_ALL_SAMPLES, method="lower")) if counts else 0
    depth = min(usual, MOST_CASCADE_SAMPLES)
    if depth < budget:
        enough = min(max(round(2 * budget), 10), MOST_CASCADE_SAMPLES)
        asked = setting("cascade", int(budget) if budget % 1 == 0 else budget)
        raise InputError(
            f"{asked} needs at least that many 'samples' in {SHARE_WITH_ALL_SAMPLES:.0%} of the "
            f"rows, but it can use only {count(depth, 'sample')} a row of {dataset.name}. Collect "
            f"them with `knowwhen generate --samples {enough}`"
            f"{', or ask for fewer' if depth else ''}."
        )
    return depth


def fit_refiner(
    data: Dataset,
    confidence: Floats,
    settings: FitSettings,
    common_values: Sequence[str],
    depth: int,
    forecast: ThresholdForecast | None,
) -> Refined:
    """Fit a stage for each number of samples up to `depth`, and then the rule for stopping."""
    by, budget = settings.by, settings.cascade
    paths, used = np.tile(confidence[:, None], depth + 1), np.zeros(len(data), dtype=np.int64)
    is_answer = np.array([is_an_answer(record) for record in data.records])
    if (by is None and budget is None) or not is_answer.any():
        return Refined(Refiner(by=by), paths, used, data.correct)

    answers, all_values = data.take(is_answer), values_of(data.records, by)
    values, logits = all_values[is_answer], log_odds(confidence[is_answer])
    available = np.array([len(record.all_samples) if depth else 0 for record in answers.records])
    folds = assign_folds(answers.groups, answers.correct, np.random.default_rng(settings.seed))
    stages, held_out = [], np.empty((len(answers), depth + 1))
    with progress("Refining", total=depth + 1, unit="stages") as bar:
        for size in range(depth + 1):
            cues = [cues_after(record, record.all_samples[:size]) for record in answers.records]
            inputs = StageInputs.of(logits, values, cues)
            stage, held_out[:, size] = cross_fit(
                inputs, answers.correct, available >= size, folds, common_values
            )
            stages.append(stage)
            bar.update()
    paths[is_answer] = expit(held_out)

    stopping = None
    if budget is not None:
        thresholds = forecast(paths[:, -1], all_values) if forecast else {}
        aims = {value: float(log_odds(np.array(level))) for value, level in thresholds.items()}
        # Empty and refused answers draw no samples, which leaves more for the others.
        stopping = StoppingRule.fit(held_out, values, aims, budget / is_answer.mean())
        used[is_answer] = np.minimum(stopping.samples_drawn(held_out, values), available)
    refiner = Refiner(by=by, stages=tuple(stages), stopping=stopping)
    return Refined(refiner, paths, used, data.correct)


def cross_fit(
    inputs: StageInputs, correct: Bools, usable: Bools, folds: Ints, common_values: Sequence[str]
) -> tuple[Stage, Floats]:
    """Return a stage fitted on all `usable` rows, and every row's out-of-fold log-odds."""

    def fitted(rows: Bools) -> Stage:
        return Stage.fit(inputs.take(rows), correct[rows], common_values)

    held_out = np.empty(len(correct))
    for fold in np.unique(folds):
        inside = folds == fold
        held_out[inside] = fitted(usable & ~inside).logits(inputs.take(inside))
    return fitted(usable), held_out
