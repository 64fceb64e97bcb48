"""What several systems would score together. Each way picks one system's output for each item."""

from collections.abc import Callable, Hashable, Sequence
from itertools import combinations

import numpy as np

from knowwhen.report.analysis.leaderboard import best_first
from knowwhen.report.analysis.results import Combination
from knowwhen.report.analysis.scoring import Contestant, Scorer
from knowwhen.report.tasks.task import Measured
from knowwhen.stats.arrays import Floats, Ints

FOLDS = 5


def combine(
    contestants: Sequence[Contestant], measured: Measured, scorer: Scorer
) -> list[Combination]:
    if len(contestants) < 2:
        return []
    counts = np.array([own.outcome.counts for own in contestants])
    confidence = np.array([own.confidence for own in contestants])
    chosen = {}
    if agreement := measured.agreement or _same_vote(contestants):
        merit = _merit_elsewhere(counts, scorer)
        chosen["vote"] = _vote(agreement, np.ones_like(confidence), merit)
        if not np.isnan(confidence).all(axis=1).any():
            chosen["weighted_vote"] = _vote(agreement, np.nan_to_num(confidence), merit)
    failed = np.array([own.failed for own in contestants])
    losses = np.array([own.losses for own in contestants])
    # A span that a system left out may have no score. Then all that counts is whether it erred.
    losses = np.where(np.isnan(losses), np.where(failed, np.inf, -np.inf), losses)
    chosen["oracle"] = np.lexsort((failed, losses), axis=0)[0]
    together = {} if measured.average is None else {"average": measured.average}
    together |= {name: counts[systems, scorer.everything] for name, systems in chosen.items()}
    best = best_first(contestants, scorer)[0].overall
    scores = {name: scorer.score(own, [scorer.everything])[0] for name, own in together.items()}
    return [Combination(name, own.metrics, scorer.gap(own, best)) for name, own in scores.items()]


def _same_vote(contestants: Sequence[Contestant]) -> Callable[[int, int], Floats] | None:
    numbers: dict[Hashable, int] = {}
    votes = [
        np.array([numbers.setdefault(vote, len(numbers)) for vote in own.outcome.votes])
        for own in contestants
        if own.outcome.votes is not None
    ]
    if len(votes) < len(contestants):
        return None
    return lambda one, other: (votes[one] == votes[other]).astype(np.float64)


def _vote(agreement: Callable[[int, int], Floats], weights: Floats, merit: Floats) -> Ints:
    support = weights.copy()
    for one, other in combinations(range(len(weights)), 2):
        agrees = agreement(one, other)
        support[one] += agrees * weights[other]
        support[other] += agrees * weights[one]
    return np.asarray(np.lexsort((-merit, -support.round(9)), axis=0)[0], dtype=np.int64)


def _merit_elsewhere(counts: Floats, scorer: Scorer) -> Floats:
    """Ties go to the system that is best on the other folds, so no item's label settles its own."""
    resampler = scorer.resampler
    folds = (np.random.default_rng(0).permutation(resampler.size) % FOLDS)[resampler.groups]
    merit = [scorer.of_each(counts[:, folds != fold].sum(axis=1)) for fold in range(FOLDS)]
    return np.asarray(np.nan_to_num(scorer.sign * np.array(merit).T)[:, folds], dtype=np.float64)
