"""What a calibration method takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import expit, logit

from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.fine_tuned import FineTuned
from knowwhen.methods.raw_signals import RawSignal
from knowwhen.models.onnx.small_model import EncoderIdentity
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats
from knowwhen.stats.splits import Folds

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

    def predict(self, records: Sequence[Record]) -> Floats:
        """Return the probability that each answer is right."""

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        """Return those probabilities, and what drove each."""

    def to_files(self) -> dict[str, bytes]:
        """Return its weights by file name, in formats that run no code on loading."""


@dataclass(frozen=True, slots=True)
class Fitted:
    """What fitting a method gives: a scorer, held-out confidences, and facts for the manifest."""

    scorer: Scorer
    # For each training row, a confidence in which the labels of its group played no part. Where
    # that would cost too much, some rows are enough, and the others hold NaN.
    held_out: Floats
    texts: tuple[str, ...] = ("question", "answer")  # Which of these two it reads.
    encoder: EncoderIdentity | None = None
    entailment: str | None = None
    fine_tuned: FineTuned | None = None


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """A way to turn evidence into a probability. It holds its own settings."""

    name: str
    signal: RawSignal | None = None  # A signal that it cannot do without.
    is_random: ClassVar[bool] = True  # Whether another seed gives another fit.

    @abstractmethod
    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        """Learn from the training rows, and score as many of them as it can out of fold."""

    def why_unavailable(self) -> str | None:
        """Say what the method needs and this machine, or its own settings, do not have."""
        return None

    def why_unsuitable(self, data: Dataset) -> str | None:
        """Say what the method needs and these rows do not have."""
        signal = self.signal
        if signal and (found := signal.rows_with(data.records)) < FEWEST_ROWS_WITH_A_SIGNAL:
            some = f"only {found}" if found else "none"
            return f"it needs rows with {signal.source}, and {data.name} has {some}"
        return None


def log_odds(confidence: Floats) -> Floats:
    """Convert confidences to log-odds, short of certainty."""
    return np.asarray(logit(confidence).clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))


def to_confidence(logits: Floats) -> Floats:
    """Convert log-odds to confidences, short of certainty."""
    return expit(logits.clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))


def strongest(effects: Mapping[str, float]) -> tuple[Driver, ...]:
    """Return the largest effects as drivers, the strongest first."""
    ranked = sorted(effects.items(), key=lambda item: -abs(item[1]))[:MOST_DRIVERS]
    return tuple(
        Driver(label, round(float(effect), 2))
        for label, effect in ranked
        if abs(effect) >= SMALLEST_EFFECT
    )


def sole_driver(evidence: str, confidence: Floats, typical: float) -> list[tuple[Driver, ...]]:
    """Explain the scores of a method that has one kind of evidence."""
    return [strongest({evidence: effect}) for effect in log_odds(confidence) - logit(typical)]
