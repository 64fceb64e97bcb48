"""Which systems clearly beat which, overall and in each bucket."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from knowwhen.report.analysis.results import Pair, Rank
from knowwhen.report.analysis.scoring import Contestant, Scorer, Scores
from knowwhen.stats.significance import holm

LEVEL = 0.05


def compare_pairs(
    contestants: Sequence[Contestant],
    in_buckets: Sequence[Mapping[str, Sequence[Scores]]],
    scorer: Scorer,
) -> list[Pair]:
    if len(contestants) < 2:
        return []
    counts = [own.outcome.counts for own in contestants]
    p_values = holm(scorer.resampler.swap_tests(counts, scorer.formulas[scorer.main]))
    return [
        Pair(
            first=contestants[one].name,
            second=contestants[other].name,
            gap=scorer.gap(contestants[one].overall, contestants[other].overall),
            p_value=p_value,
            buckets={
                name: list(map(scorer.gap, scores, in_buckets[other][name]))
                for name, scores in in_buckets[one].items()
            },
        )
        for (one, other), p_value in zip(
            combinations(range(len(contestants)), 2), p_values, strict=True
        )
    ]


def best_first(contestants: Sequence[Contestant], scorer: Scorer) -> list[Contestant]:
    def key(contestant: Contestant) -> tuple[bool, float]:
        value = contestant.overall.main.value
        return value is None, -scorer.sign * (value or 0)

    return sorted(contestants, key=key)


def rank(contestants: Sequence[Contestant], pairs: Sequence[Pair], scorer: Scorer) -> list[Rank]:
    wins = {
        (pair.first, pair.second)[:: 1 if scorer.sign * pair.gap.value > 0 else -1]
        for pair in pairs
        if pair.p_value < LEVEL and pair.gap.value
    }
    names = [own.name for own in best_first(contestants, scorer)]
    return [
        Rank(
            system=name,
            rank=1 + sum((other, name) in wins for other in names),
            beats=[other for other in names if (name, other) in wins],
        )
        for name in names
    ]
