"""The metrics with their intervals, for one set of confidences or for several runs of a method.

Each function takes confidences, labels, then groups.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knowwhen.stats import metrics
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate, bootstrap, gap_difference, proportion, total_gap

METRICS = ("brier", "ece", "smece", "auroc")
CALIBRATION_ERRORS = ("ece", "smece")


@dataclass(frozen=True)
class MetricEstimates:
    """Figures on `n` graded answers, each with a 95% interval."""

    n: int
    accuracy: Estimate
    brier: Estimate
    ece: Estimate
    smece: Estimate
    auroc: Estimate
    aurc: Estimate


def summarise(confidence: Floats, correct: Bools, groups: Ints) -> MetricEstimates:
    """Estimate every metric."""
    return MetricEstimates(
        n=len(correct),
        accuracy=proportion(correct, groups),
        brier=estimate_brier(confidence, correct, groups),
        ece=estimate_ece(confidence, correct, groups),
        smece=Runs(confidence[None], correct, groups).estimate("smece"),
        auroc=estimate_auroc(confidence, correct, groups),
        aurc=bootstrap(lambda rows: metrics.aurc(confidence[rows], correct[rows]), groups),
    )


def estimate_brier(confidence: Floats, correct: Bools, groups: Ints) -> Estimate:
    squared_errors = (confidence - correct) ** 2
    return bootstrap(lambda rows: float(squared_errors[rows].mean()), groups)


def estimate_ece(confidence: Floats, correct: Bools, groups: Ints) -> Estimate:
    return total_gap(lambda rows: metrics.binned_gaps(confidence[rows], correct[rows]), groups)


def estimate_auroc(confidence: Floats, correct: Bools, groups: Ints) -> Estimate:
    distinct, ranks = np.unique(confidence, return_inverse=True)  # So that no resample is sorted.
    cells = 2 * ranks + correct

    def auroc_of(rows: Ints) -> float:
        wrong, right = np.bincount(cells[rows], minlength=2 * len(distinct)).reshape(-1, 2).T
        return metrics.auroc_of_counts(right, wrong)

    return bootstrap(auroc_of, groups)


def brier_gain(confidence: Floats, baseline: Floats, correct: Bools, groups: Ints) -> Estimate:
    """Return how far the Brier score lies below a baseline's, with a paired interval."""
    gain = (baseline - correct) ** 2 - (confidence - correct) ** 2
    return bootstrap(lambda rows: float(np.mean(gain[rows])), groups)


def goodness(metric: str, value: float) -> float:
    """Put a figure on a scale where higher is better."""
    return value if metric == "auroc" else 1 - value


@dataclass(frozen=True)
class Runs:
    """The confidences from one or more fits of a method. Its metrics are means over them."""

    confidences: Floats  # Runs by rows.
    correct: Bools
    groups: Ints

    def take(self, rows: Bools) -> Self:
        """Return the same runs on some of the rows."""
        if rows.all():
            return self
        return type(self)(self.confidences[:, rows], self.correct[rows], self.groups[rows])

    def by_run(self, metric: str) -> Floats:
        """Return the metric of each run."""
        return self._values(metric, np.arange(len(self.correct)))

    def estimate(self, metric: str) -> Estimate:
        """Return the mean of the metric over the runs, with its interval over the rows."""
        if metric in CALIBRATION_ERRORS:
            return total_gap(self._mean_gaps(metric), self.groups)
        return bootstrap(self._mean(metric), self.groups)

    def minus(self, other: Self, metric: str) -> Estimate:
        """Return the difference on the same rows, with both measured on each resample."""
        if metric in CALIBRATION_ERRORS:
            return gap_difference(self._mean_gaps(metric), other._mean_gaps(metric), self.groups)
        first, second = self._mean(metric), other._mean(metric)
        return bootstrap(lambda rows: first(rows) - second(rows), self.groups)

    def _mean_gaps(self, metric: str) -> Callable[[Ints], Floats]:
        return lambda rows: self._gaps(metric, rows).ravel() / len(self.confidences)

    def _mean(self, metric: str) -> Callable[[Ints], float]:
        return lambda rows: float(self._values(metric, rows).mean())

    def _values(self, metric: str, rows: Ints) -> Floats:
        if metric in CALIBRATION_ERRORS:
            return np.asarray(np.abs(self._gaps(metric, rows)).sum(axis=1))
        measure = metrics.brier if metric == "brier" else metrics.auroc
        return np.array([measure(run[rows], self.correct[rows]) for run in self.confidences])

    def _gaps(self, metric: str, rows: Ints) -> Floats:
        """Return each run's signed gaps, whose absolute sum is its calibration error."""
        correct = self.correct[rows]
        if metric == "ece":
            return np.array([metrics.binned_gaps(run[rows], correct) for run in self.confidences])
        pairs = zip(self.confidences, self._bandwidths, strict=True)
        return np.array([metrics.smoothed_gaps(run[rows], correct, width) for run, width in pairs])

    @cached_property
    def _bandwidths(self) -> list[float]:
        return [metrics.smece_bandwidth(run, self.correct) for run in self.confidences]
