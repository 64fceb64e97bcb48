"""Judge a new calibrator beside what the user had without it."""

from collections.abc import Sequence

import numpy as np

from knowwhen.calibrator.manifest import By, Cascade, CurvePoint, Figures, HeldOut, ValueFigures
from knowwhen.calibrator.refining.values import Values
from knowwhen.calibrator.verdicts import Verdict
from knowwhen.fitting.dataset import Log
from knowwhen.fitting.refining import Refined
from knowwhen.methods.raw_signals import RAW_SIGNALS
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import UNDEFINED, proportion
from knowwhen.stats.metrics import auroc
from knowwhen.stats.summary import brier_gain, estimate_auroc, estimate_brier, estimate_ece


def judge(log: Log, confidence: Floats, constant: Floats, curve: Sequence[CurvePoint]) -> HeldOut:
    """Compare held-out confidences with the held-out base rate and with each raw signal."""
    records, correct, groups = log.records, log.correct, log.groups
    values = {signal.title: signal.values(records) for signal in RAW_SIGNALS}
    for name in sorted({name for record in records for name in record.signals}):
        values[name] = np.array([record.signals.get(name, np.nan) for record in records])
    raw_signals = {
        name: _figures(signal[has], correct[has], groups[has])
        for name, signal in values.items()
        if (has := ~np.isnan(signal)).any()
    }
    return HeldOut(
        calibrator=_figures(confidence, correct, groups),
        # A constant ranks nothing. It differs between folds only by chance.
        constant=_figures(constant, correct, groups).model_copy(update={"auroc": UNDEFINED}),
        raw_signals=raw_signals,
        brier_gain=brier_gain(confidence, constant, correct, groups),
        learning_curve=tuple(curve),
    )


def judge_values(
    log: Log, confidence: Floats, column: str, values: Values, common: Sequence[str]
) -> By:
    """`confidence` is NaN where none is held out."""

    def figures(own: Bools) -> ValueFigures:
        rows = own & ~np.isnan(confidence)
        correct = log.correct[rows]
        return ValueFigures(
            rows=int(own.sum()),
            accuracy=proportion(correct, log.groups[rows]),
            confidence=float(confidence[rows].mean()) if rows.any() else None,
            auroc=auroc(confidence[rows], correct) if _is_mixed(correct) else None,
        )

    return By(column=column, values={value: figures(values == value) for value in common})


def judge_cascade(
    refined: Refined, correct: Bools, reserved: Sequence[Verdict], budget: float
) -> Cascade:
    ways = refined.paths[:, 0], refined.held_out, refined.paths[:, -1]
    none, running, every = (auroc(confidence, correct) for confidence in ways)
    return Cascade(
        budget=budget,
        most_samples=refined.paths.shape[1] - 1,
        mean_samples=np.mean([*refined.samples_used, *(v.samples_used or 0 for v in reserved)]),
        auroc=(none, running, every) if _is_mixed(correct) else None,
        ran_out=sum(verdict.in_doubt for verdict in reserved),
    )


def _is_mixed(correct: Bools) -> bool:
    return bool(correct.any() and not correct.all())


def _figures(scores: Floats, correct: Bools, groups: Ints) -> Figures:
    is_probability = bool(((scores >= 0) & (scores <= 1)).all())
    return Figures(
        n=len(scores),
        auroc=estimate_auroc(scores, correct, groups),
        brier=estimate_brier(scores, correct, groups) if is_probability else UNDEFINED,
        ece=estimate_ece(scores, correct, groups) if is_probability else UNDEFINED,
    )
