"""Judge a new calibrator beside what the user had without it."""

import numpy as np

from knowwhen.calibrators.log import Log
from knowwhen.calibrators.manifest import Figures, HeldOut
from knowwhen.calibrators.raw_signals import RAW_SIGNALS
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import UNDEFINED
from knowwhen.stats.summary import brier_gain, estimate_auroc, estimate_brier, estimate_ece


def judge(log: Log, confidence: Floats, constant: Floats) -> HeldOut:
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
    )


def _figures(scores: Floats, correct: Bools, groups: Ints) -> Figures:
    is_probability = bool(((scores >= 0) & (scores <= 1)).all())
    return Figures(
        n=len(scores),
        auroc=estimate_auroc(scores, correct, groups),
        brier=estimate_brier(scores, correct, groups) if is_probability else UNDEFINED,
        ece=estimate_ece(scores, correct, groups) if is_probability else UNDEFINED,
    )
