"""Data for charts of confidences: reliability diagram, histogram and risk-coverage curve."""

from dataclasses import dataclass

import numpy as np

from knowwhen.evaluation.evaluating import Evaluation, evaluate_scored
from knowwhen.evaluation.scored import ScoredAnswers
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.stats.metrics import BINS, answered_and_errors, bin_numbers

HISTOGRAM_BINS = 20
CURVE_STEPS, CURVE_RANKS = 100, 1000


@dataclass(frozen=True, slots=True)
class ReliabilityBin:
    """The rows with a confidence from `low` to `high`: their mean confidence, and accuracy."""

    low: float
    high: float
    rows: int
    confidence: float
    accuracy: Estimate


@dataclass(frozen=True, slots=True)
class HistogramBin:
    """How many right and wrong answers have a confidence from `low` to `high`."""

    low: float
    high: float
    right: int
    wrong: int


@dataclass(frozen=True, slots=True)
class RiskCoveragePoint:
    """What answering only at or above a threshold would give."""

    threshold: float
    answered: int
    errors: int


@dataclass(frozen=True, slots=True)
class Calibration:
    """The metrics of a system's confidences, with the data for their charts."""

    evaluation: Evaluation
    mean_confidence: float
    largest_gap: float | None  # Of any bin, between its confidence and its accuracy: the MCE.
    reliability: list[ReliabilityBin]  # Empty where the scores are no probabilities.
    histogram: list[HistogramBin]
    cuts: list[RiskCoveragePoint]  # The risk-coverage curve.
    threshold: float | None  # The one that gives the rows' decisions, if any does.


def analyse_calibration(answers: ScoredAnswers) -> Calibration:
    """Work out all that the report shows of a system's confidences, without training rows."""
    scored = answers.to_measure()
    threshold = _threshold(scored)
    columns = scored.confidence, scored.correct, scored.groups
    bins = reliability(*columns) if scored.calibrated else []
    gaps = (abs(part.confidence - (part.accuracy.value or 0)) for part in bins)
    return Calibration(
        evaluation=evaluate_scored(answers),
        mean_confidence=float(scored.confidence.mean()),
        largest_gap=max(gaps, default=None),
        reliability=bins,
        histogram=_histogram(scored),
        cuts=_cuts(scored, threshold),
        threshold=threshold,
    )


def _threshold(scored: ScoredAnswers) -> float | None:
    """Return the threshold that gives the rows' decisions, or None if no single one does.

    `fit --by` has one for each value, and a cascade also abstains where it is in doubt.
    """
    answered = scored.confidence[scored.answered]
    withheld = scored.confidence[scored.decided & ~scored.answered]
    if not len(answered) or (withheld >= answered.min()).any():
        return None
    return float(answered.min())


def reliability(confidence: Floats, correct: Bools, groups: Ints) -> list[ReliabilityBin]:
    """Return the bins of a reliability diagram, without the empty ones."""
    numbers = bin_numbers(confidence)
    return [
        ReliabilityBin(
            low=number / BINS,
            high=(number + 1) / BINS,
            rows=int(inside.sum()),
            confidence=float(confidence[inside].mean()),
            accuracy=proportion(correct[inside], groups[inside]),
        )
        for number in range(BINS)
        if (inside := numbers == number).any()
    ]


def _histogram(scored: ScoredAnswers) -> list[HistogramBin]:
    numbers = bin_numbers(scored.confidence, HISTOGRAM_BINS)
    right = np.bincount(numbers[scored.correct], minlength=HISTOGRAM_BINS).tolist()
    wrong = np.bincount(numbers[~scored.correct], minlength=HISTOGRAM_BINS).tolist()
    return [
        HistogramBin(i / HISTOGRAM_BINS, (i + 1) / HISTOGRAM_BINS, right[i], wrong[i])
        for i in range(HISTOGRAM_BINS)
    ]


def _cuts(scored: ScoredAnswers, threshold: float | None) -> list[RiskCoveragePoint]:
    """Cut at every hundredth, and at a thousand ranks in case confidences crowd together."""
    steps = np.arange(CURVE_STEPS + 1) / CURVE_STEPS
    ranked = np.quantile(scored.confidence, np.linspace(0, 1, CURVE_RANKS + 1), method="nearest")
    thresholds = np.unique([*steps, *ranked, threshold or 0])
    answered, errors = answered_and_errors(scored.confidence, scored.correct, thresholds)
    columns = thresholds.tolist(), answered.tolist(), errors.tolist()
    return [RiskCoveragePoint(*row) for row in zip(*columns, strict=True)]
