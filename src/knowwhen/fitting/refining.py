"""Fit a refiner on a method's held-out confidences, and judge it out of fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from knowwhen.calibrator.refining.refiner import Refiner
from knowwhen.calibrator.refining.samples import cues_after, draws_of, is_an_answer
from knowwhen.calibrator.refining.stages import Known, Stage
from knowwhen.calibrator.refining.stopping import Stopping
from knowwhen.calibrator.refining.values import Values, values_of
from knowwhen.errors import InputError, count
from knowwhen.fitting.dataset import Log
from knowwhen.methods.method import log_odds
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.splits import assign_folds
from knowwhen.terminal.progress import progress

SHARE_WITH_ALL_SAMPLES = 0.95
MOST_STAGES = 32

# From held-out confidences, the threshold that each value is likely to get.
Aims = Callable[[Floats, Values], dict[str, float]]


@dataclass(frozen=True, slots=True)
class Refined:
    refiner: Refiner
    paths: Floats  # Each row's held-out confidence after 0, 1, 2, ... samples.
    samples_used: Ints

    @property
    def held_out(self) -> Floats:
        return np.asarray(self.paths[np.arange(len(self.paths)), self.samples_used])


def most_samples(log: Log, mean: float) -> int:
    """Return how far a cascade can be replayed on nearly every row."""
    counts = np.array([len(draws_of(record)) for record in log.records if is_an_answer(record)])
    share = 1 - SHARE_WITH_ALL_SAMPLES
    most = min(int(np.quantile(counts, share, method="lower")), MOST_STAGES) if len(counts) else 0
    if most < mean:
        enough = min(max(round(2 * mean), 10), MOST_STAGES)
        raise InputError(
            f"--cascade {mean:g} needs at least that many 'samples' in "
            f"{SHARE_WITH_ALL_SAMPLES:.0%} of the rows, but it can use only "
            f"{count(most, 'sample')} a row of {log.name}. Collect them with `knowwhen generate "
            f"--samples {enough}`{', or ask for fewer' * bool(most)}."
        )
    return most


def fit_refiner(
    log: Log,
    confidence: Floats,
    *,
    by: str | None,
    common: Sequence[str],
    cascade: float | None,
    most: int,
    aims: Aims | None,
    seed: int,
) -> Refined:
    answers = np.array([is_an_answer(record) for record in log.records])
    paths, used = np.tile(confidence[:, None], most + 1), np.zeros(len(answers), dtype=np.int64)
    if (by is None and cascade is None) or not answers.any():
        return Refined(Refiner(by=by), paths, used)
    all_values, log = values_of(log.records, by), log.take(answers)
    values, logits = all_values[answers], log_odds(confidence[answers])
    draws = [draws_of(record) if most else () for record in log.records]
    drawn = np.array(list(map(len, draws)))
    folds = assign_folds(log.groups, log.correct, np.random.default_rng(seed))
    stages, held_out = [], np.empty((len(logits), most + 1))
    with progress("Refining", total=most + 1, unit="stages") as bar:
        for size in range(most + 1):
            cues = [cues_after(r, own[:size]) for r, own in zip(log.records, draws, strict=True)]
            stage, held_out[:, size] = _cross_fit(
                Known.of(logits, values, cues), log.correct, drawn >= size, folds, common
            )
            stages.append(stage)
            bar.update()
    paths[answers], stopping = expit(held_out), None
    if cascade is not None:
        likely = {} if aims is None else aims(paths[:, -1], all_values)
        likely = {value: float(log_odds(np.array(aim))) for value, aim in likely.items()}
        mean = cascade / answers.mean()  # The other rows draw none.
        stopping = Stopping.fit(held_out, values, likely, mean)
        used[answers] = np.minimum(stopping.stops(held_out, values), drawn)
    return Refined(Refiner(by=by, stages=tuple(stages), stopping=stopping), paths, used)


def _cross_fit(
    known: Known, correct: Bools, usable: Bools, folds: Ints, common: Sequence[str]
) -> tuple[Stage, Floats]:
    def fitted(rows: Bools) -> Stage:
        return Stage.fit(known.take(rows), correct[rows], common)

    held_out = np.empty(len(correct))
    for fold in np.unique(folds):
        inside = folds == fold
        held_out[inside] = fitted(usable & ~inside).logits(known.take(inside))
    return fitted(usable), held_out
