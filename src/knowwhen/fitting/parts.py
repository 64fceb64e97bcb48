"""Parts in a fit: describe their scorer, and certify the threshold at which answers are trimmed."""

from collections.abc import Sequence

import numpy as np

from knowwhen.calibrator.guarantee import PartGuarantee, TrimmingTest
from knowwhen.calibrator.manifest import CONFIDENCE_DECIMALS, PartFigures
from knowwhen.calibrator.parts import Part
from knowwhen.fitting.describing import figures_of
from knowwhen.fitting.patterns import Pattern
from knowwhen.fitting.reserved import ReservedRows
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.parts.table import fairly_marked, is_marked, wrong_paths
from knowwhen.methods.parts.training import FittedParts
from knowwhen.records.record import Record
from knowwhen.stats.risk_control import LOWEST_THRESHOLD, highest_risky_threshold
from knowwhen.text.sentences import split_sentences


def describe_parts(fitted: FittedParts, data: Dataset) -> PartFigures:
    """Judge the held-out confidences, where people marked the wrong parts."""
    answer_of, records = fitted.table.answer_of, data.records
    unmarked = np.unique(answer_of[np.isnan(fitted.labels)])
    has_fields = any(name.startswith("origin.") for name in fitted.table.names)
    is_labelled = not np.isnan(fitted.held_out).all()
    judged = fairly_marked(records)[answer_of]
    right, groups = fitted.labels[judged] == 1, data.groups[answer_of[judged]]
    has_both = right.any() and not right.all()
    return PartFigures(
        parts=len(answer_of),
        noun="field" if has_fields else "sentence",
        calibrated=is_labelled,
        marked_answers=sum(map(is_marked, records)),
        unmarked_answers=len(unmarked) if is_labelled else 0,
        share_right=float(right.mean()) if has_both else None,
        held_out=figures_of(fitted.held_out[judged], right, groups) if has_both else None,
    )


def certify_trimming(
    reserved: ReservedRows,
    patterns: Sequence[Pattern],
    plan: PartGuarantee,
    rng: np.random.Generator,
) -> PartGuarantee:
    """Add to the `plan` a threshold for each pattern of signals."""
    tests = tuple(_test(reserved, pattern, plan, rng) for pattern in patterns)
    return plan.model_copy(update={"tests": tests, **reserved.caveats()})


def _test(
    reserved: ReservedRows, pattern: Pattern, plan: PartGuarantee, rng: np.random.Generator
) -> TrimmingTest:
    """Find the lowest threshold that passes for one pattern."""
    tested, verdicts = reserved.scored_as(pattern)
    parts = [verdict.parts or () for verdict in verdicts]
    wrong_up_to = np.array(list(map(_wrong_up_to, tested.records, parts)))
    delta = plan.delta * pattern.share_of_delta
    risky = highest_risky_threshold(wrong_up_to, tested.groups, plan.max_risk, delta, rng)
    test = TrimmingTest(missing=tuple(sorted(pattern.missing)), reserved=tested.count_groups())
    if risky == np.inf:
        return test
    step = 10**-CONFIDENCE_DECIMALS
    threshold = round(max(risky + step, LOWEST_THRESHOLD), CONFIDENCE_DECIMALS)
    right = [
        _kept_up_to(part, own) >= threshold
        for record, own in zip(tested.records, parts, strict=True)
        if record.correct or is_marked(record)
        for paths in [wrong_paths(record)]
        for part in own
        if part.path not in paths and not _is_wrong(record, part)
    ]
    return test.model_copy(
        update={
            "threshold": threshold,
            "still_wrong": float(np.mean(wrong_up_to >= threshold)),
            "right_kept": float(np.mean(right)) if right else 0.0,
        }
    )


def _wrong_up_to(record: Record, parts: Sequence[Part]) -> float:
    """Return the highest threshold at which trimming may leave something wrong in an answer.

    Where the fault is not known to lie in a part, the answer stays wrong until nothing is left.
    """
    if not record.answer_with_calls.strip() or (record.correct and not record.wrong_spans):
        return -np.inf
    wrong = [part for part in parts if _is_wrong(record, part)]
    others = (one for one in split_sentences(record.answer) if not one.is_claim)
    if not wrong or any(record.is_marked_wrong(one.start, one.end) for one in others):
        wrong = list(parts)
    return max((_kept_up_to(part, parts) for part in wrong), default=np.inf)


def _kept_up_to(part: Part, parts: Sequence[Part]) -> float:
    """Return the highest threshold that keeps a part. Fields go as soon as any of them does."""
    return min(each.confidence for each in parts) if part.path else part.confidence


def _is_wrong(record: Record, part: Part) -> bool:
    return record.is_marked_wrong(part.start or 0, part.end or 0)
