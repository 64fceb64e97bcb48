"""Describe a new calibrator for its manifest: its rows, its held-out figures and its traffic."""

from collections import Counter
from collections.abc import Collection, Sequence, Set
from itertools import compress
from statistics import median_high
from typing import Any

import numpy as np

from knowwhen.calibrator.groups import ByValues
from knowwhen.calibrator.manifest import (
    ByColumn,
    CascadeFigures,
    CurvePoint,
    Figures,
    HeldOut,
    ValueFigures,
)
from knowwhen.calibrator.traffic import Traffic, question_hashes
from knowwhen.calibrator.watch import settings_seen
from knowwhen.evidence.signals import signals_of
from knowwhen.fitting.certifying import HonestScores
from knowwhen.fitting.reading import FEWEST_ROWS
from knowwhen.fitting.refining import Refined
from knowwhen.fitting.split import Split, fair_rows
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Fitted, Method
from knowwhen.methods.raw_signals import RAW_SIGNALS, STATED, success_rate
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.estimates import brier_gain, estimate_auroc, estimate_brier, estimate_ece
from knowwhen.stats.intervals import UNDEFINED, proportion
from knowwhen.stats.metrics import auroc
from knowwhen.stats.splits import FOLDS, one_row_per_group
from knowwhen.version import __version__


def describe_fit(
    dataset: Dataset, method: Method, fitted: Fitted, features: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the manifest's fields about the rows and the method."""
    records = dataset.records
    rows_with = Counter(signal for record in records for signal in signals_of(record, features))
    return {
        "package_version": __version__,
        "method": method.name,
        "rows": len(records),
        "features": features,
        "reads_calls": any(record.tool_calls for record in records),
        **describe_generation(records, fitted.scorer.signals),
        "texts": fitted.texts,
        "signals": {signal: rows_with[signal] / len(records) for signal in fitted.scorer.signals},
        "certain_share": float(np.mean([record.likelihood == 1 for record in records])),
        "success_rate": success_rate(records) if method.signal is STATED else None,
        "encoder": fitted.encoder,
        "entailment": fitted.entailment,
        "fine_tuned": fitted.fine_tuned,
    }


def describe_generation(records: Sequence[Record], signals: Collection[str]) -> dict[str, Any]:
    """Return the manifest's fields on how the rows were made: models, settings and samples."""
    sampled = [record for record in records if record.samples and "samples" in signals]
    counts = [len(record.all_samples) for record in sampled] or [0]
    return {
        "models": tuple(sorted({record.model for record in records} - {""})),
        "generation_settings": settings_seen(records),
        "fewest_samples": min(counts),
        "usual_samples": median_high(counts),
    }


def held_out_figures(
    dataset: Dataset, split: Split, confidence: Floats, curve: Sequence[CurvePoint]
) -> HeldOut:
    """Compare the held-out confidences with what the user had without a calibrator."""
    has_score = ~np.isnan(confidence)
    judged, confidence = dataset.take(has_score), confidence[has_score]
    constant = _held_out_base_rates(dataset, split)[has_score]
    signals = {signal.title: signal.values(judged.records) for signal in RAW_SIGNALS}
    for name in sorted({name for record in judged.records for name in record.signals}):
        signals[name] = np.array([record.signals.get(name, np.nan) for record in judged.records])
    return HeldOut(
        calibrator=_figures(confidence, judged),
        # A constant ranks nothing. It differs between folds only by chance.
        constant=_figures(constant, judged).model_copy(update={"auroc": UNDEFINED}),
        raw_signals={
            name: _figures(values[present], judged.take(present))
            for name, values in signals.items()
            if (present := ~np.isnan(values)).any()
        },
        brier_gain=brier_gain(confidence, constant, judged.correct, judged.groups),
        learning_curve=tuple(curve),
    )


def _held_out_base_rates(dataset: Dataset, split: Split) -> Floats:
    """Give each row the accuracy of the other training folds. The reserve is a further fold."""
    folds = np.full(len(dataset), FOLDS)
    folds[split.training] = split.folds.numbers
    others = (split.training & (folds != fold) for fold in range(FOLDS + 1))
    return np.take([dataset.correct[rows].mean() for rows in others], folds)


def _figures(scores: Floats, judged: Dataset) -> Figures:
    return figures_of(scores, judged.correct, judged.groups)


def figures_of(scores: Floats, correct: Bools, groups: Ints) -> Figures:
    is_probability = bool(((scores >= 0) & (scores <= 1)).all())
    labels = correct, groups
    return Figures(
        n=len(scores),
        auroc=estimate_auroc(scores, *labels),
        brier=estimate_brier(scores, *labels) if is_probability else UNDEFINED,
        ece=estimate_ece(scores, *labels) if is_probability else UNDEFINED,
    )


def figures_by_value(
    dataset: Dataset, confidence: Floats, column: str, values: ByValues, common: Sequence[str]
) -> ByColumn:
    """Return the held-out figures within each common value of the column."""

    def figures(has_value: Bools) -> ValueFigures:
        rows = has_value & ~np.isnan(confidence)
        correct = dataset.correct[rows]
        return ValueFigures(
            rows=int(has_value.sum()),
            accuracy=proportion(correct, dataset.groups[rows]),
            confidence=float(confidence[rows].mean()) if rows.any() else None,
            auroc=auroc(confidence[rows], correct) if _has_both_outcomes(correct) else None,
        )

    return ByColumn(column=column, values={value: figures(values == value) for value in common})


def cascade_figures(
    refined: Refined, scores: HonestScores, split: Split, budget: float
) -> CascadeFigures:
    """Return what a cascade spends, and its AUROC with no samples, as it runs, and with all."""
    ways = refined.paths[:, 0], refined.held_out, refined.paths[:, -1]
    with_none, as_it_runs, with_all = (auroc(confidence, refined.correct) for confidence in ways)
    return CascadeFigures(
        budget=budget,
        most_samples=refined.paths.shape[1] - 1,
        mean_samples=np.append(refined.samples_used, scores.samples_used[split.reserved]).mean(),
        auroc=(with_none, as_it_runs, with_all) if _has_both_outcomes(refined.correct) else None,
        ran_out=scores.in_doubt.sum(),
    )


def _has_both_outcomes(correct: Bools) -> bool:
    return bool(correct.any() and not correct.all())


def describe_traffic(
    dataset: Dataset,
    split: Split,
    confidence: Floats,
    seen_before: Set[int],
    rng: np.random.Generator,
) -> Traffic:
    """Record what typical rows looked like, and which questions had a say in the weights."""
    trained_on = compress(question_hashes(dataset.records, dataset.groups), split.training)
    fair = fair_rows(dataset)
    typical = fair if fair.sum() >= FEWEST_ROWS else np.ones_like(fair)
    drawn = one_row_per_group(dataset.groups, typical, rng)
    questions = [dataset.records[row].question for row in drawn]
    return Traffic.of(questions, confidence[drawn], set(seen_before).union(*trained_on))
