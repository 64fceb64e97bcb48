"""What turns the cues of a part into its probability: a line and boosted trees, calibrated."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from scipy.special import logit

from knowwhen.evidence.parts.reading import DIRECTIONS
from knowwhen.methods.method import to_confidence
from knowwhen.methods.parts.table import PartTable, expected_labels
from knowwhen.methods.stacked.learners import TREE_ROUNDS, TREE_SETTINGS, import_lightgbm
from knowwhen.methods.stacked.scaling import means_and_factors, standardised
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.logistic import fit_logistic

WEIGHT_SD, BLEND_SD = 0.1, 0.15
EM_ROUNDS = 6


class Learners(BaseModel, frozen=True):
    """A logistic regression that shrinks towards the known directions, and boosted trees."""

    means: list[float]
    factors: list[float]
    weights: list[float]
    intercept: float
    trees: str

    @classmethod
    def fit(cls, table: PartTable, labels: Floats, seed: int) -> Self:
        means, factors = means_and_factors(table.cues)
        scaled = standardised(table.cues, means, factors)
        prior = np.array([DIRECTIONS.get(name, 0.0) for name in table.names])
        weights, intercept = (
            prior,
            float(logit(np.nan_to_num(labels, nan=0.5).mean().clip(0.01, 0.99))),
        )
        for _ in range(_rounds(labels)):
            targets = expected_labels(labels, table.answer_of, scaled @ weights + intercept)
            weights, intercept = fit_logistic([scaled], targets, prior_sd=WEIGHT_SD, prior=prior)
        lightgbm = import_lightgbm()
        settings = {**TREE_SETTINGS, "objective": "cross_entropy", "seed": seed % 2**31}
        trees = lightgbm.train(settings, lightgbm.Dataset(table.cues, targets), TREE_ROUNDS)
        return cls(
            means=means.tolist(),
            factors=factors.tolist(),
            weights=weights.tolist(),
            intercept=intercept,
            trees=trees.model_to_string(),
        )

    def logits(self, cues: Floats) -> Floats:
        """Return log-odds, parts by learners."""
        scaled = standardised(cues, np.array(self.means), np.array(self.factors))
        by_trees = self._booster.predict(cues, raw_score=True, num_threads=1)
        return np.column_stack([(scaled * self.weights).sum(axis=1) + self.intercept, by_trees])

    @cached_property
    def _booster(self) -> Any:
        return import_lightgbm().Booster(model_str=self.trees)


class Blend(BaseModel, frozen=True):
    """Weighs the learners' log-odds into calibrated ones."""

    weights: tuple[float, float] = (0.5, 0.5)
    intercept: float = 0.0

    @classmethod
    def fit(cls, logits: Floats, labels: Floats, answer_of: Ints) -> Self:
        """Fit on log-odds that are out of fold."""
        blend, centre = cls(), logits.mean(axis=0)
        for _ in range(_rounds(labels)):
            targets = expected_labels(labels, answer_of, blend.weigh(logits))
            (line, trees), typical = fit_logistic(
                [logits - centre], targets, prior_sd=BLEND_SD, prior=0.5, lowest=0
            )
            blend = cls(weights=(line, trees), intercept=typical - float(centre @ (line, trees)))
        return blend

    def weigh(self, logits: Floats) -> Floats:
        return np.asarray((logits * self.weights).sum(axis=1) + self.intercept)


class PartModel(BaseModel, frozen=True):
    """The learners and their blend."""

    learners: Learners
    blend: Blend

    @classmethod
    def fit(cls, table: PartTable, labels: Floats, folds: Ints, seed: int) -> tuple[Self, Floats]:
        """Return the model, and for each part a confidence in which its fold had no say."""
        logits, held_out = np.zeros((len(labels), 2)), np.zeros(len(labels))
        each_fold = [folds == fold for fold in np.unique(folds)]
        for inside in each_fold:
            learners = Learners.fit(table.take(~inside), labels[~inside], seed)
            logits[inside] = learners.logits(table.cues[inside])
        for inside in each_fold:
            blend = Blend.fit(logits[~inside], labels[~inside], table.answer_of[~inside])
            held_out[inside] = to_confidence(blend.weigh(logits[inside]))
        blend = Blend.fit(logits, labels, table.answer_of)
        return cls(learners=Learners.fit(table, labels, seed), blend=blend), held_out

    def confidence(self, cues: Floats) -> Floats:
        return to_confidence(self.blend.weigh(self.learners.logits(cues)))


def _rounds(labels: Floats) -> int:
    return EM_ROUNDS if np.isnan(labels).any() else 1
