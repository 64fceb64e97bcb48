"""Metrics of a method that was fitted once or several times, as means over its runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knowwhen.stats import metrics
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate, bootstrap, gap_difference, total_gap

METRICS = ("brier", "ece", "smece", "auroc")
CALIBRATION_ERRORS = ("ece", "smece")


def goodness(metric: str, value: float) -> float:
    """Put a figure on a scale where higher is better."""
    return value if metric == "auroc" else 1 - value


@dataclass(frozen=True)
class Runs:
    confidences: Floats  # Runs by rows.
    correct: Bools
    groups: Ints

    def take(self, rows: Bools) -> Self:
        if rows.all():
            return self
        return type(self)(self.confidences[:, rows], self.correct[rows], self.groups[rows])

    def by_run(self, metric: str) -> Floats:
        return self._values(metric, np.arange(len(self.correct)))

    def estimate(self, metric: str) -> Estimate:
        if metric in CALIBRATION_ERRORS:
            return total_gap(self._mean_gaps(metric), self.groups)
        return bootstrap(self._mean(metric), self.groups)

    def minus(self, other: Self, metric: str) -> Estimate:
        """Return the difference on the same rows, with both measured on each resample."""
        if metric in CALIBRATION_ERRORS:
            return gap_difference(self._mean_gaps(metric), other._mean_gaps(metric), self.groups)
        own, others = self._mean(metric), other._mean(metric)
        return bootstrap(lambda rows: own(rows) - others(rows), self.groups)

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
        correct = self.correct[rows]
        if metric == "ece":
            return np.array([metrics.binned_gaps(run[rows], correct) for run in self.confidences])
        pairs = zip(self.confidences, self._bandwidths, strict=True)
        return np.array([metrics.smoothed_gaps(run[rows], correct, width) for run, width in pairs])

    @cached_property
    def _bandwidths(self) -> list[float]:
        return [metrics.smece_bandwidth(run, self.correct) for run in self.confidences]
