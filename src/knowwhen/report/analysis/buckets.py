"""One system's figures in every bucket."""

import math
from collections.abc import Sequence

import numpy as np

from knowwhen.report.analysis.bucketing import Bucketing
from knowwhen.report.analysis.results import Bucket, Standing
from knowwhen.report.analysis.scoring import Contestant, Scorer, Scores
from knowwhen.stats.arrays import Ints
from knowwhen.stats.contrasts import HigherLoss, InGroups
from knowwhen.stats.significance import discoveries

FALSE_DISCOVERY_RATE = 0.05


def score_buckets(
    contestant: Contestant, system: int, bucketings: Sequence[Bucketing], scorer: Scorer
) -> tuple[dict[str, list[Bucket]], dict[str, list[Scores]]]:
    """Return the buckets by feature, and beside them the resamples that gaps are made from."""
    members = {
        own.summary.name: [
            np.flatnonzero(own.buckets[system] == n) for n in range(len(own.summary.labels))
        ]
        for own in bucketings
    }
    scores = {name: scorer.score(contestant.outcome.counts, own) for name, own in members.items()}
    flat = [pair for name in members for pair in zip(members[name], scores[name], strict=True)]
    standings = iter(_standings(contestant, flat, scorer))

    def described(label: str, rows: Ints, own: Scores) -> Bucket:
        honesty = contestant.honesty(rows, scorer.groups)
        return Bucket(label, int(scorer.in_gold[rows].sum()), own.metrics, next(standings), honesty)

    buckets = {
        name: list(map(described, own.summary.labels, members[name], scores[name]))
        for name, own in zip(members, bucketings, strict=True)
    }
    return buckets, scores


def _standings(
    contestant: Contestant, buckets: Sequence[tuple[Ints, Scores]], scorer: Scorer
) -> list[Standing]:
    """Among many buckets some stand out by chance, so the false discovery rate is controlled."""
    judged = ~np.isnan(contestant.losses)
    overall = contestant.overall.main.value
    if not buckets or not judged.any() or overall is None:
        return ["usual"] * len(buckets)
    losses, groups = contestant.losses[judged], scorer.groups[judged]
    weaker, stronger = (InGroups(HigherLoss(own), groups) for own in (losses, -losses))
    leanings: list[Standing] = []
    p_values = []
    for rows, scores in buckets:
        inside = np.isin(scorer.everything, rows, kind="table")[judged]
        if scores.main.value is not None and scorer.sign * (scores.main.value - overall) < 0:
            leanings.append("weak")
            log_p = max(weaker.log_p(inside), scorer.confirms(scores, contestant.overall))
        else:
            leanings.append("strong")
            log_p = max(stronger.log_p(inside), scorer.confirms(contestant.overall, scores))
        p_values.append(2 * math.exp(log_p))
    real = discoveries(p_values, FALSE_DISCOVERY_RATE)
    return [
        leaning if is_real else "usual" for leaning, is_real in zip(leanings, real, strict=True)
    ]
