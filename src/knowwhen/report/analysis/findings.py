"""Where one system is weak: its figures in every bucket, and its worst slices in sentences.

A slice is the items in some buckets of one feature, or of two.
"""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from knowwhen.errors import count
from knowwhen.report.analysis.buckets import Bucketing
from knowwhen.report.analysis.doubt import DOUBTFUL
from knowwhen.report.analysis.results import (
    Bucket,
    BucketCalibration,
    Condition,
    Finding,
    FindingKind,
    Standing,
)
from knowwhen.report.analysis.scoring import ScoredSystem, SubsetScores
from knowwhen.report.tasks.metrics import Metric
from knowwhen.stats.arrays import Ints
from knowwhen.stats.contrasts import (
    SMALLEST_OVERCONFIDENCE,
    GroupedContrast,
    HigherLoss,
    Overconfidence,
)
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.significance import benjamini_hochberg
from knowwhen.stats.slices import Axis, Slice, find_slices

FALSE_DISCOVERY_RATE = 0.05
MOST_TRIED, MOST_OF_A_KIND, MOST_FINDINGS = 6, 3, 5


def score_buckets(
    system: ScoredSystem, bucketings: Sequence[Bucketing]
) -> tuple[dict[str, list[Bucket]], dict[str, list[SubsetScores]]]:
    """Return a system's buckets by feature, and their scores likewise.

    The scores hold the resamples, from which gaps between systems are worked out.
    """
    scorer, items, scores = system.scorer, {}, {}
    for bucketing in bucketings:
        name, size = bucketing.summary.name, len(bucketing.summary.labels)
        items[name] = [np.flatnonzero(bucketing.buckets[system.position] == n) for n in range(size)]
        scores[name] = scorer.score(system.outcome.counts, items[name])
    flat = [pair for name in items for pair in zip(items[name], scores[name], strict=True)]
    standings = iter(_standings(system, flat))

    def described(label: str, rows: Ints, figures: SubsetScores) -> Bucket:
        calibration = system.calibration_on(rows)
        return Bucket(label, scorer.size_of(rows), figures.metrics, next(standings), calibration)

    buckets = {
        name: list(map(described, bucketing.summary.labels, items[name], scores[name]))
        for name, bucketing in zip(items, bucketings, strict=True)
    }
    return buckets, scores


def _standings(
    system: ScoredSystem, buckets: Sequence[tuple[Ints, SubsetScores]]
) -> list[Standing]:
    """Say of each bucket whether the system is weaker or stronger there than elsewhere.

    Among many buckets some stand out by chance, so the false discovery rate is controlled.
    """
    scorer, judged = system.scorer, ~np.isnan(system.losses)
    overall = system.overall.main.value
    if not buckets or not judged.any() or overall is None:
        return ["usual"] * len(buckets)
    losses, groups = system.losses[judged], scorer.groups[judged]
    weaker, stronger = (
        GroupedContrast(HigherLoss(losses), groups),
        GroupedContrast(HigherLoss(-losses), groups),
    )
    directions: list[Standing] = []
    p_values = []
    for rows, scores in buckets:
        inside = np.isin(scorer.all_items, rows, kind="table")[judged]
        if scores.main.value is not None and scorer.sign * (scores.main.value - overall) < 0:
            directions.append("weak")
            log_p = max(weaker.log_p(inside), scorer.log_p_of_gap(scores, system.overall))
        else:
            directions.append("strong")
            log_p = max(stronger.log_p(inside), scorer.log_p_of_gap(system.overall, scores))
        p_values.append(2 * math.exp(log_p))
    significant = benjamini_hochberg(p_values, FALSE_DISCOVERY_RATE)
    return [direction if significant[n] else "usual" for n, direction in enumerate(directions)]


def find_weak_slices(
    system: ScoredSystem,
    bucketings: Sequence[Bucketing],
    dataset: str,
    item_noun: str,
    level: float,
) -> list[Finding]:
    """Return the findings on a system, the clearest first.

    `level` is the chance of a false finding that the system is allowed.
    """
    scorer = system.scorer
    axes = [
        Axis(bucketing.buckets[system.position], bucketing.choices(), bucketing.stands_alone)
        for bucketing in bucketings
    ]
    findings: list[Finding] = []
    reported: list[Slice] = []
    for kind, found in _search(system, axes, level):
        rows, others = np.flatnonzero(found.inside), np.flatnonzero(~found.inside)
        inside, outside = scorer.score(system.outcome.counts, [rows, others])
        here, elsewhere = inside.main, outside.main
        calibration, size = system.calibration_on(rows), scorer.size_of(rows)
        if kind == "overconfident":
            holds = _is_too_sure(calibration)
        else:
            holds = scorer.log_p_of_gap(inside, outside) + found.log_tests < math.log(level)
            # The search saw only the rows that earlier slices left. All rows must bear it out.
            lower, higher = (here, elsewhere) if scorer.sign > 0 else (elsewhere, here)
            holds = holds and (not findings or _is_clearly_below(lower, higher))
        is_enough = sum(finding.kind == kind for finding in findings) == MOST_OF_A_KIND
        is_repeat = any(_mostly_the_same(found, earlier) for earlier in reported)
        if not holds or not size or is_enough or is_repeat:
            continue
        conditions = []
        for axis, choice in found.conditions:
            bucketing = bucketings[axis]
            chosen = np.flatnonzero(axes[axis].choices[choice]).tolist()
            conditions.append(Condition(bucketing.summary.name, chosen, bucketing.phrase(chosen)))
        phrases = " and ".join(condition.phrase for condition in conditions)
        if kind == "overconfident" and calibration:
            accuracy = calibration.accuracy.value
            claim = f"its mean confidence is {calibration.confidence:.0%}, "
            claim += f"but it is right {accuracy:.0%} of the time"
        else:
            claim = _describe_weakness(scorer.main, here, elsewhere, calibration)
        sentence = f"Where {phrases} ({count(size, item_noun)}), {claim}."
        figures = size, here, elsewhere, calibration, math.exp(found.log_p)
        findings.append(Finding(system.name, dataset, kind, conditions, *figures, sentence))
        reported.append(found)
    return findings[:MOST_FINDINGS]


def _search(
    system: ScoredSystem, axes: Sequence[Axis], level: float
) -> list[tuple[FindingKind, Slice]]:
    """Return slices where losses are high or confidences are too high, the clearest first."""
    losses, confidence, groups = system.losses, system.probability, system.scorer.groups
    judged, stated = np.flatnonzero(~np.isnan(losses)), np.flatnonzero(~np.isnan(confidence))
    if len(stated):
        level /= 2  # There are two searches.

    def overconfidence(rows: Ints) -> Overconfidence:
        return Overconfidence(confidence[rows], system.right[rows])

    weak = find_slices(axes, lambda rows: HigherLoss(losses[rows]), judged, groups, level)
    too_sure = find_slices(axes, overconfidence, stated, groups, level)
    slices: list[tuple[FindingKind, Slice]] = [("weak", one) for one in islice(weak, MOST_TRIED)]
    slices += [("overconfident", one) for one in islice(too_sure, MOST_TRIED)]
    return sorted(slices, key=lambda pair: pair[1].log_p)


def _is_clearly_below(one: Estimate, other: Estimate) -> bool:
    return one.high is not None and other.low is not None and one.high < other.low


def _mostly_the_same(one: Slice, other: Slice) -> bool:
    return bool(2 * (one.inside & other.inside).sum() > (one.inside | other.inside).sum())


def _is_too_sure(calibration: BucketCalibration | None) -> bool:
    """Tell whether confidence exceeds accuracy both clearly and by enough to matter."""
    if calibration is None:
        return False
    value, high = calibration.accuracy.value, calibration.accuracy.high
    if value is None or high is None:
        return False
    return calibration.confidence > max(high, value + SMALLEST_OVERCONFIDENCE)


def _describe_weakness(
    metric: Metric, here: Estimate, elsewhere: Estimate, calibration: BucketCalibration | None
) -> str:
    """Say how the system does in a slice, against how it does elsewhere."""
    score, other = (metric.shown(estimate.value, 0) for estimate in (here, elsewhere))
    if score == other:
        score, other = metric.shown(here.value), metric.shown(elsewhere.value)
    claim = f"{metric.noun} is {score}"
    if metric.name == "accuracy":
        claim = f"it is right {score} of the time"
    elif metric is DOUBTFUL:
        claim = f"{score} are doubtful"
    claim += f", against {other} elsewhere"
    if calibration is None:
        return claim
    conjunction = "yet" if _is_too_sure(calibration) else "and"
    return f"{claim}, {conjunction} its mean confidence is {calibration.confidence:.0%}"
