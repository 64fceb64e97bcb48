"""Escalation in a fit: certify the fewest escalations that cost little accuracy."""

from collections.abc import Sequence

import numpy as np

from knowwhen.calibrator.guarantee import EscalationTest, LossGuarantee
from knowwhen.errors import InputError, count, setting, warn
from knowwhen.fitting.patterns import Pattern
from knowwhen.fitting.reserved import ReservedRows
from knowwhen.grading.labels import fallback_label
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.arrays import Bools
from knowwhen.stats.risk_control import lowest_threshold_within


def check_fallback_labels(dataset: Dataset) -> None:
    """Refuse a log that says nothing of the stronger model, and warn of one that says little."""
    unknown = [record.place for record in dataset.records if fallback_label(record) is None]
    if len(unknown) == len(dataset):
        raise InputError(
            f"{setting('max_loss')} needs to know where the stronger model is right, and no row of "
            f"{dataset.name} says. Add 'fallback_correct', or 'fallback_answer' with 'references'."
        )
    if unknown:
        warn(
            f"{unknown[0]} has no 'fallback_correct'. In {count(len(unknown), 'such row')} the "
            "stronger model is taken to be right, so more is escalated than need be."
        )


def stronger_is_right(dataset: Dataset) -> Bools:
    """Tell where the stronger model is right. Where that is unknown, it is taken to be."""
    return np.array([fallback_label(record) is not False for record in dataset.records], dtype=bool)


def certify_escalation(
    reserved: ReservedRows, patterns: Sequence[Pattern], plan: LossGuarantee
) -> LossGuarantee:
    """Add to the `plan` a threshold for each pattern of signals."""
    tests = tuple(_test(reserved, pattern, plan) for pattern in patterns)
    return plan.model_copy(update={"tests": tests, **reserved.caveats()})


def _test(reserved: ReservedRows, pattern: Pattern, plan: LossGuarantee) -> EscalationTest:
    tested, verdicts = reserved.scored_as(pattern)
    confidence = np.array([verdict.confidence for verdict in verdicts])
    fallback = stronger_is_right(tested)
    loss_if_kept = fallback.astype(np.float64) - tested.correct
    delta = plan.delta * pattern.share_of_delta
    threshold = lowest_threshold_within(
        confidence, loss_if_kept, tested.groups, plan.max_loss, delta
    )
    test = EscalationTest(missing=tuple(sorted(pattern.missing)), reserved=tested.count_groups())
    if threshold is None:
        return test
    kept = confidence >= threshold
    return test.model_copy(
        update={
            "threshold": threshold,
            "escalated": float(1 - kept.mean()),
            "accuracy": float(np.where(kept, tested.correct, fallback).mean()),
            "fallback_accuracy": float(fallback.mean()),
        }
    )
