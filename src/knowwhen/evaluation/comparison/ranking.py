"""Compute each method's figures from its trials, and its distance from the best method."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from knowwhen.evaluation.calibration import reliability
from knowwhen.evaluation.comparison.results import FEWEST_SEEDS_FOR_ASO, MethodResult
from knowwhen.evaluation.comparison.trials import TrialResult
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.raw_signals import STATED, RawSignal, success_rate
from knowwhen.stats.estimates import METRICS, Runs, goodness
from knowwhen.stats.intervals import UNDEFINED, proportion
from knowwhen.stats.significance import aso
from knowwhen.terminal.progress import progress

# A method that is measured on fewer of the rows may owe its figures to which rows those are.
SHARE_TO_BE_BEST = 0.95


class MethodRuns:
    """One method's trials, one for each seed, with the labels of the test rows.

    Attributes:
        covered: The test rows that it is measured on. Those are all, except that a stated
            confidence is measured only where there is one.
        by_seed: Each metric's value on those rows for each seed, without the undefined ones.
    """

    def __init__(
        self, trials: Sequence[TrialResult], signal: RawSignal | None, test: Dataset
    ) -> None:
        self.trials, self.signal, self.test = trials, signal, test
        confidences = np.array([trial.confidences for trial in trials])
        self.runs = Runs(confidences, test.correct, test.groups)
        self.covered = np.ones_like(test.correct)
        if signal is STATED:
            self.covered = ~np.isnan(STATED.values(test.records))
        self.by_seed: dict[str, list[float]] = {}
        for metric in METRICS:
            values = self.runs.take(self.covered).by_run(metric)
            self.by_seed[metric] = values[~np.isnan(values)].tolist()

    def merit(self, metric: str) -> tuple[bool, float]:
        """Return a key to find the best by. Covering nearly all rows comes before the metric."""
        covers_enough = bool(self.covered.mean() >= SHARE_TO_BE_BEST)
        return covers_enough, goodness(metric, fmean(self.by_seed[metric]))


def rank(methods: Mapping[str, MethodRuns]) -> tuple[dict[str, MethodResult], dict[str, str]]:
    """Return each method's result, and the name of the best method by each metric."""
    best = {}
    for metric in METRICS:
        if defined := [name for name, method in methods.items() if method.by_seed[metric]]:
            best[metric] = max(defined, key=lambda name: methods[name].merit(metric))
    leaders = {metric: methods[name] for metric, name in best.items()}
    comparisons = 2 * (len(methods) - 1)  # The best is picked from the runs, so either might lead.
    results = {}
    with progress("Measuring", total=len(methods), unit="methods") as bar:
        for name, method in methods.items():
            results[name] = _result(method, leaders, comparisons)
            bar.update()
    return results, best


def _result(
    method: MethodRuns, leaders: Mapping[str, MethodRuns], comparisons: int
) -> MethodResult:
    """Return a method's figures, and its differences from the leader in each metric."""
    differences, epsilons = {}, {}
    for metric, leader in leaders.items():
        if leader is method or not method.by_seed[metric]:
            continue
        differences[metric] = UNDEFINED
        if (shared := method.covered & leader.covered).any():
            behind, ahead = method.runs.take(shared), leader.runs.take(shared)
            differences[metric] = behind.minus(ahead, metric)
            if (epsilon := _aso(ahead, behind, metric, comparisons)) is not None:
                epsilons[metric] = epsilon
    runs, trials, records = method.runs.take(method.covered), method.trials, method.test.records
    energies = [trial.energy_kwh for trial in trials if trial.energy_kwh is not None]
    without_signal = 0
    if method.signal and method.signal is not STATED:
        without_signal = len(records) - method.signal.rows_with(records)
    return MethodResult(
        n=len(runs.correct),
        accuracy=proportion(runs.correct, runs.groups),
        **{metric: runs.estimate(metric) for metric in METRICS},
        minus_best=differences,
        by_seed=method.by_seed,
        aso=epsilons,
        fit_seconds=fmean(trial.seconds for trial in trials),
        energy_kwh=fmean(energies) if energies else None,
        extra_llm_calls=trials[0].extra_llm_calls,
        success_rate=success_rate(records) if method.signal is STATED else None,
        rows_without_signal=without_signal,
        reliability=reliability(runs.confidences[0], runs.correct, runs.groups),
    )


def _aso(leader: Runs, other: Runs, metric: str, comparisons: int) -> float | None:
    """Return the ε of the Almost Stochastic Order test, or None if it cannot be made."""
    if max(len(leader.confidences), len(other.confidences)) < FEWEST_SEEDS_FOR_ASO:
        return None
    ahead = np.array([goodness(metric, value) for value in leader.by_run(metric)])
    behind = np.array([goodness(metric, value) for value in other.by_run(metric)])
    return None if np.isnan(ahead).any() else aso(ahead, behind, comparisons)
