"""From each method's trials to its figures, and its distance from the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from knowwhen.evaluation.calibration import reliability
from knowwhen.evaluation.comparison.results import MethodResult
from knowwhen.evaluation.comparison.trials import Trial
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.raw_signals import STATED, RawSignal, success_rate
from knowwhen.stats.arrays import Bools
from knowwhen.stats.intervals import UNDEFINED, Estimate, proportion
from knowwhen.stats.repeated import METRICS, Runs, goodness
from knowwhen.stats.significance import aso
from knowwhen.terminal.progress import progress

FEWEST_SEEDS_FOR_ASO = 3
# A method that is measured on fewer of the rows may owe its figures to which rows those are.
SHARE_TO_BE_BEST = 0.95


@dataclass(frozen=True, slots=True)
class Entry:
    trials: Sequence[Trial]
    signal: RawSignal | None


@dataclass(frozen=True, slots=True)
class _Measured:
    runs: Runs  # On all test rows.
    covered: Bools
    by_seed: dict[str, list[float]]


def rank(
    entries: Mapping[str, Entry], test: Dataset
) -> tuple[dict[str, MethodResult], dict[str, str]]:
    """Return each entry's result, and the best entry by each metric."""
    measured = {name: _measure(entry, test) for name, entry in entries.items()}
    best = {metric: name for metric in METRICS if (name := _best(measured, metric))}
    leaders = {metric: measured[name] for metric, name in best.items()}
    comparisons = 2 * (len(entries) - 1)  # The best is picked from the runs, so either might lead.
    results = {}
    with progress("Measuring", total=len(entries), unit="methods") as bar:
        for name, entry in entries.items():
            results[name] = _result(entry, measured[name], leaders, comparisons, test)
            bar.update()
    return results, best


def _measure(entry: Entry, test: Dataset) -> _Measured:
    runs = Runs(np.array([trial.confidences for trial in entry.trials]), test.correct, test.groups)
    covered = np.ones_like(test.correct)
    if entry.signal is STATED:
        covered = ~np.isnan(STATED.values(test.records))
    values = {metric: runs.take(covered).by_run(metric) for metric in METRICS}
    return _Measured(runs, covered, {m: v[~np.isnan(v)].tolist() for m, v in values.items()})


def _best(measured: Mapping[str, _Measured], metric: str) -> str | None:
    def merit(name: str) -> tuple[bool, float]:
        own = measured[name]
        return bool(own.covered.mean() >= SHARE_TO_BE_BEST), goodness(
            metric, fmean(own.by_seed[metric])
        )

    return max(
        (name for name in measured if measured[name].by_seed[metric]), key=merit, default=None
    )


def _result(
    entry: Entry, own: _Measured, leaders: Mapping[str, _Measured], comparisons: int, test: Dataset
) -> MethodResult:
    runs, trials = own.runs.take(own.covered), entry.trials
    behind = {m: leader for m, leader in leaders.items() if leader is not own and own.by_seed[m]}
    energies = [trial.energy_kwh for trial in trials if trial.energy_kwh is not None]
    falls_back = entry.signal if entry.signal is not STATED else None
    return MethodResult(
        n=len(runs.correct),
        accuracy=proportion(runs.correct, runs.groups),
        **{metric: runs.estimate(metric) for metric in METRICS},
        minus_best={metric: _minus(own, leader, metric) for metric, leader in behind.items()},
        by_seed=own.by_seed,
        aso={
            metric: bound
            for metric, leader in behind.items()
            if (bound := _aso(leader, own, metric, comparisons)) is not None
        },
        fit_seconds=fmean(trial.seconds for trial in trials),
        energy_kwh=fmean(energies) if energies else None,
        extra_llm_calls=trials[0].extra_llm_calls,
        success_rate=success_rate(test.records) if entry.signal is STATED else None,
        rows_without_signal=len(test.records) - falls_back.rows_with(test.records)
        if falls_back
        else 0,
        reliability=reliability(runs.confidences[0], runs.correct, runs.groups),
    )


def _minus(own: _Measured, leader: _Measured, metric: str) -> Estimate:
    shared = own.covered & leader.covered
    if not shared.any():
        return UNDEFINED
    return own.runs.take(shared).minus(leader.runs.take(shared), metric)


def _aso(leader: _Measured, own: _Measured, metric: str, comparisons: int) -> float | None:
    pair, shared = (leader.runs, own.runs), own.covered & leader.covered
    if max(len(runs.confidences) for runs in pair) < FEWEST_SEEDS_FOR_ASO or not shared.any():
        return None
    a, b = (np.array([goodness(metric, v) for v in r.take(shared).by_run(metric)]) for r in pair)
    return None if np.isnan(a).any() else aso(a, b, comparisons)
