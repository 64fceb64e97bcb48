"""The methods to beat: a constant, and one signal, raw or through a fitted curve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.optimize import least_squares
from scipy.special import expit

from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Driver, Fitted, Method, sole_driver
from knowwhen.methods.raw_signals import RawSignal
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.splits import Folds

FILE = "baseline.json"


class Sigmoid(BaseModel, frozen=True):
    """A logistic curve from a signal to a confidence."""

    kind: Literal["sigmoid"] = "sigmoid"
    slope: float
    intercept: float

    def __call__(self, values: Floats) -> Floats:
        return expit(self.slope * values + self.intercept)


class Polyline(BaseModel, frozen=True):
    """A curve of straight pieces through these points."""

    kind: Literal["polyline"] = "polyline"
    values: tuple[float, ...]
    confidences: tuple[float, ...]

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.confidences)


Curve = Sigmoid | Polyline
FitCurve = Callable[[Floats, Bools], Curve]


def unchanged(values: Floats, correct: Bools) -> Curve:
    return Polyline(values=(0, 1), confidences=(0, 1))


def platt(values: Floats, correct: Bools) -> Curve:
    """Fit a sigmoid by least squares against the labels (Platt scaling)."""
    centre, std = values.mean(), values.std() if values.std() > 1e-9 else 1.0
    scaled = (values - centre) / std  # Likelihoods often crowd just below 1.

    def errors(weights: Floats) -> Floats:
        return np.asarray(expit(weights[0] * scaled + weights[1]) - correct)

    slope, intercept = least_squares(errors, np.zeros(2)).x
    return Sigmoid(slope=slope / std, intercept=intercept - slope * centre / std)


def isotonic(values: Floats, correct: Bools) -> Curve:
    """Fit the best curve that never falls (isotonic regression)."""
    from sklearn.isotonic import IsotonicRegression

    steps = IsotonicRegression(y_min=0, y_max=1).fit(values, correct)
    return Polyline(values=tuple(steps.X_thresholds_), confidences=tuple(steps.y_thresholds_))


class _Weights(BaseModel, frozen=True):
    """What a baseline learns, and stores."""

    base_rate: float  # For rows that lack the signal.
    curve: Annotated[Curve, Field(discriminator="kind")] | None

    def apply(self, values: Floats) -> Floats:
        confidence = np.full(len(values), self.base_rate)
        if self.curve:
            confidence[~np.isnan(values)] = self.curve(values[~np.isnan(values)])
        return confidence


@dataclass(frozen=True, slots=True)
class BaselineScorer:
    """A fitted baseline."""

    signal: RawSignal | None
    weights: _Weights

    @property
    def signals(self) -> tuple[str, ...]:
        return (self.signal.name,) if self.signal else ()

    def predict(self, records: Sequence[Record]) -> Floats:
        return self.weights.apply(_values(self.signal, records))

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        confidence = self.predict(records)
        evidence = f"the {self.signal.title}" if self.signal else ""
        return confidence, sole_driver(evidence, confidence, self.weights.base_rate)

    def to_files(self) -> dict[str, bytes]:
        return {FILE: self.weights.model_dump_json().encode()}


@dataclass(frozen=True, kw_only=True)
class Baseline(Method):
    """One signal through a fitted curve, or without a signal the base rate."""

    fit_curve: FitCurve = unchanged
    is_random = False

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        values, correct = _values(self.signal, data.records), data.correct

        def weights(rows: Bools) -> _Weights:
            having = rows & ~np.isnan(values)
            curve = self.fit_curve(values[having], correct[having]) if having.any() else None
            return _Weights(base_rate=float(correct[rows].mean()), curve=curve)

        held_out = np.empty(len(values))
        for fold in np.unique(folds.numbers):
            inside = folds.numbers == fold
            held_out[inside] = weights(~inside).apply(values[inside])
        scorer = BaselineScorer(self.signal, weights(np.ones_like(correct)))
        return Fitted(scorer, held_out, texts=())

    def load(self, files: Mapping[str, bytes], _: Encoder | None) -> BaselineScorer:
        return BaselineScorer(self.signal, _Weights.model_validate_json(files[FILE]))


def _values(signal: RawSignal | None, records: Sequence[Record]) -> Floats:
    return signal.values(records) if signal else np.full(len(records), np.nan)
