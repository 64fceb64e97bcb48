"""A stage: from the method's log-odds, and the samples so far, to a confidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.calibrator.refining.values import Adjustment, Values, fit_adjustments
from knowwhen.evidence.reading import Cues
from knowwhen.methods.method import FARTHEST_LOGIT
from knowwhen.methods.stacked.scaling import means_and_factors, standardised
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic

CUE_SPREAD, SLOPE_SPREAD = 0.15, 0.3


@dataclass(frozen=True, slots=True)
class Known:
    """What a stage knows of some rows."""

    logits: Floats  # The method's.
    values: Values
    names: tuple[str, ...]
    cues: Floats  # A column for each name, with NaN where a row lacks it.

    @classmethod
    def of(
        cls,
        logits: Floats,
        values: Values,
        cues: Sequence[Cues],
        names: Sequence[str] | None = None,
    ) -> Self:
        names = sorted({name for row in cues for name in row}) if names is None else names
        table = [[row.get(name, np.nan) for name in names] for row in cues]
        return cls(logits, values, tuple(names), np.array(table, dtype=np.float64))

    def take(self, rows: Bools) -> Self:
        return type(self)(self.logits[rows], self.values[rows], self.names, self.cues[rows])


class Cue(BaseModel, frozen=True):
    mean: float
    factor: float
    weight: float


class Stage(BaseModel, frozen=True):
    """With no samples and no column, it changes nothing."""

    slope: float = 1.0
    intercept: float = 0.0
    cues: dict[str, Cue] = {}
    adjustments: dict[str, Adjustment] = {}  # By value.

    @classmethod
    def fit(cls, known: Known, correct: Bools, common: Sequence[str]) -> Self:
        stage = cls._weighing(known, correct) if known.names and len(correct) else cls()
        adjustments = fit_adjustments(stage.pooled(known), correct, known.values, common)
        return stage.model_copy(update={"adjustments": adjustments})

    @classmethod
    def _weighing(cls, known: Known, correct: Bools) -> Self:
        means, factors = means_and_factors(known.cues)
        centre = float(known.logits.mean())
        weights, level = fit_logistic(
            [known.logits[:, None] - centre, standardised(known.cues, means, factors)],
            correct,
            spreads=np.append(SLOPE_SPREAD, np.full(len(means), CUE_SPREAD)),
            prior=np.append(1.0, np.zeros(len(means))),
            intercept_prior=centre,
            intercept_spread=1.0,
        )
        fitted = zip(known.names, means, factors, weights[1:], strict=True)
        return cls(
            slope=weights[0],
            intercept=level - weights[0] * centre,
            cues={name: Cue(mean=m, factor=f, weight=w) for name, m, f, w in fitted},
        )

    def pooled(self, known: Known) -> Floats:
        logits = self.slope * known.logits + self.intercept
        if self.cues:
            means, factors, weights = np.array(
                [(cue.mean, cue.factor, cue.weight) for cue in self.cues.values()]
            ).T
            logits += standardised(known.cues, means, factors) @ weights
        return logits.clip(-FARTHEST_LOGIT, FARTHEST_LOGIT)

    def logits(self, known: Known) -> Floats:
        pooled, unchanged = self.pooled(known), Adjustment()
        own = [self.adjustments.get(value, unchanged) for value in known.values]
        adjusted = pooled * [each.slope for each in own] + [each.shift for each in own]
        return np.asarray(adjusted.clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))
