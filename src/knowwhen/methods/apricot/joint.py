"""The fine-tuned model as a member of the stack.

It is fine-tuned once, so it has held-out scores only on the validation rows. There the stack has
them too, and those rows alone weigh the two.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.methods.apricot.scorer import EVIDENCE, ApricotScorer
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Driver, Fitted, Scorer, log_odds, strongest, to_confidence
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.training import Stacked
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import fit_logistic
from knowwhen.stats.splits import Folds

FILE = "joint.json"
# A few hundred rows should move the weights little from the stack alone, which is calibrated.
PRIOR, PRIOR_STDS = np.array([1.0, 0.0]), np.array([0.15, 0.25])
INTERCEPT_STD = 0.01  # The typical level stays the stack's, which all rows had a say in.


class JointWeights(BaseModel, frozen=True):
    """How much the stack's log-odds and the fine-tuned model's each count."""

    stack: float
    member: float
    centres: tuple[float, float]  # The typical log-odds of each.

    @classmethod
    def fit(cls, logits: Floats, correct: Bools) -> Self:
        centres = logits.mean(axis=0)
        (stack, member), _ = fit_logistic(
            [logits - centres],
            correct,
            prior_sd=PRIOR_STDS,
            prior=PRIOR,
            lowest=0,
            intercept_prior=centres[0],
            intercept_sd=INTERCEPT_STD,
        )
        return cls(stack=stack, member=member, centres=(centres[0], centres[1]))

    def moves(self, logits: Floats) -> Floats:
        """Return how far each of the two moves a row's log-odds from the typical value."""
        return np.asarray((logits - self.centres) * (self.stack, self.member))

    def confidence(self, logits: Floats) -> Floats:
        return to_confidence(self.centres[0] + self.moves(logits).sum(axis=1))


@dataclass(frozen=True, slots=True)
class JointScorer:
    """A fitted stack and a fine-tuned model, scoring together."""

    stack: Scorer
    member: ApricotScorer
    weights: JointWeights

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(sorted({*self.stack.signals, *self.member.signals}))

    def predict(self, records: Sequence[Record]) -> Floats:
        return self.weights.confidence(self._logits(self.stack.predict(records), records))

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        stacked, reasons = self.stack.explain(records)
        logits = self._logits(stacked, records)
        drivers = [
            strongest({d.evidence: d.effect * self.weights.stack for d in row} | {EVIDENCE: move})
            for row, move in zip(reasons, self.weights.moves(logits)[:, 1], strict=True)
        ]
        return self.weights.confidence(logits), drivers

    def to_files(self) -> dict[str, bytes]:
        weights = {FILE: self.weights.model_dump_json().encode()}
        return self.stack.to_files() | self.member.to_files() | weights

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None) -> Self:
        stack, member = StackedScorer.from_files(files, encoder), ApricotScorer.from_files(files)
        return cls(stack, member, JointWeights.model_validate_json(files[FILE]))

    def _logits(self, stacked: Floats, records: Sequence[Record]) -> Floats:
        return log_odds(np.column_stack([stacked, self.member.predict(records)]))


@dataclass(frozen=True, kw_only=True)
class StackedApricot(Apricot, Stacked):
    """The stack and a fine-tuned model, weighed together on the validation rows."""

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        result, stacked = self._fine_tune(data, folds, seed), Stacked.fit(self, data, folds, seed)
        correct, out_of_fold = data.correct[folds.validating], stacked.held_out[folds.validating]

        def weighed_by(rows: Bools) -> tuple[JointWeights, Floats]:
            logits = log_odds(np.column_stack([out_of_fold, result.chosen_by(rows)]))
            return JointWeights.fit(logits[rows], correct[rows]), logits

        held_out = result.held_out(lambda rows: JointWeights.confidence(*weighed_by(rows)))
        weights, _ = weighed_by(np.ones_like(correct))
        scorer = JointScorer(stacked.scorer, result.scorer, weights)
        return replace(stacked, scorer=scorer, held_out=held_out, fine_tuned=result.summary)
