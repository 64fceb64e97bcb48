"""What a calibration method takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.special import logit

from knowwhen.methods.apricot.settings import FineTuned, Plan
from knowwhen.methods.raw_signals import RawSignal
from knowwhen.methods.stacked.priors import Priors
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints

FARTHEST_LOGIT = 9.0  # No log of a few thousand rows can justify certainty.
MOST_DRIVERS = 5
SMALLEST_EFFECT = 0.01


@dataclass(frozen=True, slots=True)
class Driver:
    """One kind of evidence, and how far it moved a score from the typical one, in log-odds."""

    evidence: str
    effect: float


class Scorer(Protocol):
    """A fitted method."""

    @property
    def signals(self) -> tuple[str, ...]:
        """Name the optional inputs that it uses, as `signals_of` names them."""

    def predict(self, records: Sequence[Record]) -> Floats: ...

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]: ...

    def to_files(self) -> dict[str, bytes]:
        """Return its weights by file name, in formats that run no code on loading."""


@dataclass(frozen=True, slots=True)
class Training:
    records: Sequence[Record]
    correct: Bools
    groups: Ints
    folds: Ints  # The rows of a group share a fold.
    validating: Bools  # The rows that a fine-tuned model is checked on: some or all of one fold.
    features: tuple[str, ...]  # Metadata columns that the user named.
    encoder: Encoder | None
    plan: Plan | None  # How to fine-tune.
    seed: int
    entailment: Entailment | None = None
    priors: Priors = field(default_factory=Priors)


@dataclass(frozen=True, slots=True)
class Fitted:
    scorer: Scorer
    # For each training row, a confidence in which the labels of its group played no part. Where
    # that would cost too much, some rows are enough, and the others hold NaN.
    held_out: Floats
    texts: tuple[str, ...] = ("question", "answer")  # Those of the two that it reads.
    fine_tuned: FineTuned | None = None


@dataclass(frozen=True, slots=True)
class Method:
    fit: Callable[[Training], Fitted]
    load: Callable[[Mapping[str, bytes], Encoder | None], Scorer]
    signal: RawSignal | None = None  # The one that it cannot do without.
    stacks: bool = False  # It scores with the encoder, and learns from the user's columns.
    fine_tunes: bool = False
    clusters: bool = False  # It fine-tunes on clusters' accuracy, not on the labels.

    @property
    def is_random(self) -> bool:
        return self.stacks or self.fine_tunes


def log_odds(confidence: Floats) -> Floats:
    return np.asarray(logit(confidence).clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))


def strongest(effects: Mapping[str, float]) -> tuple[Driver, ...]:
    ranked = sorted(effects.items(), key=lambda item: -abs(item[1]))[:MOST_DRIVERS]
    return tuple(
        Driver(label, round(float(effect), 2))
        for label, effect in ranked
        if abs(effect) >= SMALLEST_EFFECT
    )


def sole_driver(evidence: str, confidence: Floats, typical: float) -> list[tuple[Driver, ...]]:
    """Explain the scores of a method that has one kind of evidence."""
    return [strongest({evidence: effect}) for effect in log_odds(confidence) - logit(typical)]
