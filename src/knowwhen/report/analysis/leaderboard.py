"""Systems beside each other: which clearly beat which, and what they would score together."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations

import numpy as np

from knowwhen.evaluation.paired import PairedScorings, pair_scorings
from knowwhen.report.analysis.results import Combination, PairedTest, Rank
from knowwhen.report.analysis.scoring import ItemScorer, ScoredSystem, SubsetScores
from knowwhen.report.tasks.task import Measurement
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.significance import holm

SIGNIFICANCE_LEVEL = 0.05
FOLDS = 5


def compare_pairs(
    systems: Sequence[ScoredSystem], in_buckets: Sequence[Mapping[str, Sequence[SubsetScores]]]
) -> list[PairedTest]:
    """Test every pair of systems by a permutation test, with Holm's correction.

    `in_buckets` holds each system's scores by feature, from which the gaps in each bucket come.
    """
    if len(systems) < 2:
        return []
    scorer, counts = systems[0].scorer, [system.outcome.counts for system in systems]
    p_values = holm(scorer.resampler.swap_tests(counts, scorer.formulas[scorer.main]))
    pairs = combinations(range(len(systems)), 2)
    return [
        PairedTest(
            first=systems[one].name,
            second=systems[other].name,
            gap=scorer.gap(systems[one].overall, systems[other].overall),
            p_value=p_value,
            buckets={
                name: list(map(scorer.gap, scores, in_buckets[other][name]))
                for name, scores in in_buckets[one].items()
            },
        )
        for (one, other), p_value in zip(pairs, p_values, strict=True)
    ]


def compare_scorings(
    systems: Sequence[ScoredSystem], output_fields: Sequence[str]
) -> list[PairedScorings]:
    """Compare each system with the last, if they differ only in how the same answers are scored."""
    *others, last = systems
    rows = np.flatnonzero(~np.isnan([system.confidence for system in systems]).any(axis=0))

    def outputs(system: ScoredSystem) -> list[list[object]]:
        entries = system.outputs.entries
        return [[entry.fields.get(name) for name in output_fields] for entry in entries]

    def has_same_answers(system: ScoredSystem) -> bool:
        return np.array_equal(system.right, last.right) and outputs(system) == outputs(last)

    if not others or not len(rows) or not all(map(has_same_answers, others)):
        return []
    old = last.answers(rows)
    return [pair_scorings(new.answers(rows), old, new.name, last.name) for new in others]


def _best_first(systems: Sequence[ScoredSystem]) -> list[ScoredSystem]:
    def merit_order(system: ScoredSystem) -> tuple[bool, float]:
        value = system.overall.main.value
        return value is None, -system.scorer.sign * (value or 0)

    return sorted(systems, key=merit_order)


def rank(systems: Sequence[ScoredSystem], pairs: Sequence[PairedTest]) -> list[Rank]:
    """Return the leaderboard, on which systems share a rank unless a test tells them apart."""
    sign = systems[0].scorer.sign
    wins = {
        (pair.first, pair.second) if sign * pair.gap.value > 0 else (pair.second, pair.first)
        for pair in pairs
        if pair.p_value < SIGNIFICANCE_LEVEL and pair.gap.value
    }
    names = [system.name for system in _best_first(systems)]
    beats = {name: [other for other in names if (name, other) in wins] for name in names}
    defeats = Counter(loser for _, loser in wins)
    return [Rank(name, 1 + defeats[name], beats[name]) for name in names]


def combine(systems: Sequence[ScoredSystem], measurement: Measurement) -> list[Combination]:
    """Score the ways to combine the systems. All but the average pick one output for each item."""
    if len(systems) < 2:
        return []
    scorer, counts = systems[0].scorer, np.array([system.outcome.counts for system in systems])
    confidence = np.array([system.probability for system in systems])
    chosen = {}
    if agreement := measurement.agreement or _same_vote(systems):
        tie_breaker = _scores_on_other_folds(counts, scorer)
        chosen["vote"] = _vote(agreement, np.ones_like(confidence), tie_breaker)
        if not np.isnan(confidence).all(axis=1).any():
            chosen["weighted_vote"] = _vote(agreement, np.nan_to_num(confidence), tie_breaker)
    failed = np.array([system.failed for system in systems])
    losses = np.array([system.losses for system in systems])
    # A span that a system left out may have no score. Then all that counts is whether it erred.
    losses = np.where(np.isnan(losses), np.where(failed, np.inf, -np.inf), losses)
    chosen["oracle"] = np.lexsort((failed, losses), axis=0)[0]
    together = {} if measurement.average is None else {"average": measurement.average}
    together |= {name: counts[picks, scorer.all_items] for name, picks in chosen.items()}
    best = _best_first(systems)[0].overall
    results = []
    for name, combined in together.items():
        (scores,) = scorer.score(combined, [scorer.all_items])
        results.append(Combination(name, scores.metrics, scorer.gap(scores, best)))
    return results


def _same_vote(systems: Sequence[ScoredSystem]) -> Callable[[int, int], Floats] | None:
    """Return a function that gives 1 where two systems' votes are equal, if all have votes."""
    numbers: dict[Hashable, int] = {}
    votes = [
        np.array([numbers.setdefault(vote, len(numbers)) for vote in system.outcome.votes])
        for system in systems
        if system.outcome.votes is not None
    ]
    if len(votes) < len(systems):
        return None
    return lambda one, other: (votes[one] == votes[other]).astype(np.float64)


def _vote(agreement: Callable[[int, int], Floats], weights: Floats, tie_breaker: Floats) -> Ints:
    """Return the system to follow on each item: the one with the most weighted support."""
    support = weights.copy()
    for one, other in combinations(range(len(weights)), 2):
        agrees = agreement(one, other)
        support[one] += agrees * weights[other]
        support[other] += agrees * weights[one]
    return np.asarray(np.lexsort((-tie_breaker, -support.round(9)), axis=0)[0], dtype=np.int64)


def _scores_on_other_folds(counts: Floats, scorer: ItemScorer) -> Floats:
    """Return each system's score on the folds that an item is not in, with higher being better.

    These break ties in a vote, so that no item's label settles its own.
    """
    resampler = scorer.resampler
    folds = (np.random.default_rng(0).permutation(resampler.size) % FOLDS)[resampler.groups]
    scores = [scorer.of_each(counts[:, folds != fold].sum(axis=1)) for fold in range(FOLDS)]
    return np.asarray(np.nan_to_num(scorer.sign * np.array(scores).T)[:, folds], dtype=np.float64)
