"""The refiner: what corrects a method's confidence by a cascade's samples and by a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.calibrator.cascade import StoppingRule
from knowwhen.calibrator.groups import Adjustment, ByValues, fit_adjustments
from knowwhen.evidence.parsed import Cues
from knowwhen.methods.method import FARTHEST_LOGIT
from knowwhen.methods.stacked.scaling import means_and_factors, standardised
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic

REFINER_FILE = "refiner.json"
CUE_PRIOR_SD, SLOPE_PRIOR_SD = 0.15, 0.3


@dataclass(frozen=True, slots=True)
class StageInputs:
    """What a stage reads of some rows."""

    logits: Floats  # The method's.
    values: ByValues
    names: tuple[str, ...]
    cues: Floats  # A column for each name, with NaN where a row lacks it.

    @classmethod
    def of(
        cls,
        logits: Floats,
        values: ByValues,
        cues: Sequence[Cues],
        names: Sequence[str] | None = None,
    ) -> Self:
        names = sorted({name for row in cues for name in row}) if names is None else names
        table = [[row.get(name, np.nan) for name in names] for row in cues]
        return cls(logits, values, tuple(names), np.array(table, dtype=np.float64))

    def take(self, rows: Bools) -> Self:
        return type(self)(self.logits[rows], self.values[rows], self.names, self.cues[rows])


class CueWeight(BaseModel, frozen=True):
    """How a stage standardises one cue, and the weight that it gives it."""

    mean: float
    factor: float
    weight: float


class Stage(BaseModel, frozen=True):
    """A logistic regression from the method's log-odds, and the samples so far, to new ones."""

    slope: float = 1.0
    intercept: float = 0.0
    cues: dict[str, CueWeight] = {}
    adjustments: dict[str, Adjustment] = {}  # By value.

    @classmethod
    def fit(cls, inputs: StageInputs, correct: Bools, common: Sequence[str]) -> Self:
        stage = cls._fit_pooled(inputs, correct) if inputs.names and len(correct) else cls()
        adjustments = fit_adjustments(stage.pooled_logits(inputs), correct, inputs.values, common)
        return stage.model_copy(update={"adjustments": adjustments})

    @classmethod
    def _fit_pooled(cls, inputs: StageInputs, correct: Bools) -> Self:
        means, factors = means_and_factors(inputs.cues)
        centre = float(inputs.logits.mean())
        weights, intercept = fit_logistic(
            [inputs.logits[:, None] - centre, standardised(inputs.cues, means, factors)],
            correct,
            prior_sd=np.append(SLOPE_PRIOR_SD, np.full(len(means), CUE_PRIOR_SD)),
            prior=np.append(1.0, np.zeros(len(means))),
            intercept_prior=centre,
            intercept_sd=1.0,
        )
        fitted = zip(inputs.names, means, factors, weights[1:], strict=True)
        return cls(
            slope=weights[0],
            intercept=intercept - weights[0] * centre,
            cues={name: CueWeight(mean=m, factor=f, weight=w) for name, m, f, w in fitted},
        )

    def pooled_logits(self, inputs: StageInputs) -> Floats:
        """Return the log-odds before any adjustment for the row's value."""
        logits = self.slope * inputs.logits + self.intercept
        if self.cues:
            means, factors, weights = np.array(
                [(cue.mean, cue.factor, cue.weight) for cue in self.cues.values()]
            ).T
            logits += standardised(inputs.cues, means, factors) @ weights
        return logits.clip(-FARTHEST_LOGIT, FARTHEST_LOGIT)

    def logits(self, inputs: StageInputs) -> Floats:
        unchanged = Adjustment()
        lines = [self.adjustments.get(value, unchanged) for value in inputs.values]
        slopes, shifts = [line.slope for line in lines], [line.shift for line in lines]
        adjusted = self.pooled_logits(inputs) * slopes + shifts
        return np.asarray(adjusted.clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))


class Refiner(BaseModel, frozen=True):
    """A stage for each number of samples, and the rule for stopping. By default it does nothing."""

    by: str | None = None
    stages: tuple[Stage, ...] = ()  # For 0, 1, 2, ... samples.
    stopping: StoppingRule | None = None  # None: it is no cascade.
