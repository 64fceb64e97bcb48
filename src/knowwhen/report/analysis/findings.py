"""The worst slices of one system, in plain sentences."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Literal

import numpy as np

from knowwhen.errors import count
from knowwhen.report.analysis.bucketing import Bucketing
from knowwhen.report.analysis.results import Condition, Finding, Honesty
from knowwhen.report.analysis.scoring import Contestant, Scorer
from knowwhen.report.analysis.settings import Settings
from knowwhen.report.tasks.metrics import Metric
from knowwhen.stats.contrasts import SMALLEST_OVERCONFIDENCE, HigherLoss, Overconfidence
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.slices import Axis, Slice, find_slices

Kind = Literal["weak", "overconfident"]

MOST_TRIED, MOST_OF_A_KIND, MOST_FINDINGS = 6, 3, 5


def find(
    contestant: Contestant,
    system: int,
    bucketings: Sequence[Bucketing],
    scorer: Scorer,
    dataset: str,
    settings: Settings,
) -> list[Finding]:
    """Return the findings, the clearest first."""
    axes = [Axis(own.buckets[system], own.choices(), own.stands_alone) for own in bucketings]
    findings: list[Finding] = []
    told: list[Slice] = []
    for kind, found in _search(contestant, axes, scorer, settings.level):
        rows, others = np.flatnonzero(found.inside), np.flatnonzero(~found.inside)
        scores = scorer.score(contestant.outcome.counts, [rows, others])
        here, elsewhere = (own.main for own in scores)
        honesty, size = contestant.honesty(rows, scorer.groups), int(scorer.in_gold[rows].sum())
        if kind == "overconfident":
            holds = _is_too_sure(honesty)
        else:
            holds = scorer.confirms(*scores) + found.log_tests < math.log(settings.level)
            # The search saw only the rows that earlier slices left. All rows must bear it out.
            holds = holds and (
                not findings or _is_clearly_below(*(here, elsewhere)[:: scorer.sign])
            )
        is_enough = sum(own.kind == kind for own in findings) == MOST_OF_A_KIND
        if not holds or not size or is_enough or any(_mostly_the_same(found, own) for own in told):
            continue
        conditions = []
        for axis, choice in found.conditions:
            own, buckets = bucketings[axis], np.flatnonzero(axes[axis].choices[choice]).tolist()
            conditions.append(Condition(own.summary.name, buckets, own.phrase(buckets)))
        phrases = " and ".join(own.phrase for own in conditions)
        where = f"Where {phrases} ({count(size, settings.task.item)})"
        sentence = f"{where}, {_what_happens(kind, scorer.main, here, elsewhere, honesty)}."
        figures = size, here, elsewhere, honesty, math.exp(found.log_p)
        findings.append(Finding(contestant.name, dataset, kind, conditions, *figures, sentence))
        told.append(found)
    return findings[:MOST_FINDINGS]


def _search(
    contestant: Contestant, axes: Sequence[Axis], scorer: Scorer, level: float
) -> list[tuple[Kind, Slice]]:
    losses, confidence, right = contestant.losses, contestant.confidence, contestant.right
    judged, stated = np.flatnonzero(~np.isnan(losses)), np.flatnonzero(~np.isnan(confidence))
    level /= 2 if len(stated) else 1
    weak = find_slices(axes, lambda rows: HigherLoss(losses[rows]), judged, scorer.groups, level)
    too_sure = find_slices(
        axes,
        lambda rows: Overconfidence(confidence[rows], right[rows]),
        stated,
        scorer.groups,
        level,
    )
    found: list[tuple[Kind, Slice]] = [("weak", own) for own in islice(weak, MOST_TRIED)]
    found += [("overconfident", own) for own in islice(too_sure, MOST_TRIED)]
    return sorted(found, key=lambda pair: pair[1].log_p)


def _is_clearly_below(one: Estimate, other: Estimate) -> bool:
    return one.high is not None and other.low is not None and one.high < other.low


def _mostly_the_same(one: Slice, other: Slice) -> bool:
    return bool(2 * (one.inside & other.inside).sum() > (one.inside | other.inside).sum())


def _is_too_sure(honesty: Honesty | None) -> bool:
    if honesty is None or honesty.accuracy.high is None or honesty.accuracy.value is None:
        return False
    least = max(honesty.accuracy.high, honesty.accuracy.value + SMALLEST_OVERCONFIDENCE)
    return honesty.confidence > least


def _what_happens(
    kind: Kind, metric: Metric, here: Estimate, elsewhere: Estimate, honesty: Honesty | None
) -> str:
    if kind == "overconfident" and honesty:
        right = honesty.accuracy.value
        return f"it says {honesty.confidence:.0%} and is right {right:.0%} of the time"
    own, other = (metric.shown(estimate.value, 0) for estimate in (here, elsewhere))
    if own == other:
        own, other = metric.shown(here.value), metric.shown(elsewhere.value)
    claim = (
        f"it is right {own} of the time" if metric.name == "accuracy" else f"{metric.noun} is {own}"
    )
    claim += f", against {other} elsewhere"
    if honesty is None:
        return claim
    if _is_too_sure(honesty):
        return f"{claim}, yet it says {honesty.confidence:.0%}"
    return f"{claim}, and it says {honesty.confidence:.0%}"
