"""Patterns of missing signals. Each that is likely to occur gets a threshold of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from knowwhen.evidence.signals import FROM_LOGPROBS, signals_of
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.arrays import Bools

COMMON_SHARE = 0.2
MOST_PATTERNS, MOST_FAMILIES_TO_COMBINE = 12, 3

Signals = frozenset[str]


@dataclass(frozen=True, slots=True)
class Pattern:
    """Some signals that rows may lack, and the rows of a dataset that can stand for such rows."""

    missing: Signals
    natural: Bools  # The rows that lack just these.
    eligible: Bools  # The rows that lack no others, and so look the same once these are hidden.
    is_common: bool  # Whether much of the log has this pattern.
    share_of_delta: float  # The common patterns share delta, so that all hold at once.


def likely_patterns(
    dataset: Dataset, training: Bools, signals: Sequence[str], features: Sequence[str]
) -> list[Pattern]:
    """List the patterns of the training rows, commonest first, and those that an outage makes."""
    lacking = [frozenset(signals) - signals_of(record, features) for record in dataset.records]
    seen = Counter(missing for missing, trains in zip(lacking, training, strict=True) if trains)
    (usual, most), fewest = seen.most_common(1)[0], COMMON_SHARE * seen.total()
    common = {missing: rows for missing, rows in seen.most_common() if rows >= min(fewest, most)}
    outages = (usual | lost for lost in _outages(frozenset(signals) - usual))
    others = (missing for missing, _ in seen.most_common())
    return [
        Pattern(
            missing,
            natural=np.array([lacked == missing for lacked in lacking]),
            eligible=np.array([lacked <= missing for lacked in lacking]),
            is_common=missing in common,
            share_of_delta=common[missing] / sum(common.values()) if missing in common else 1,
        )
        for missing in list(dict.fromkeys([*common, *outages, *others]))[:MOST_PATTERNS]
    ]


def _outages(signals: Signals) -> Iterator[Signals]:
    """Yield the sets of signals that may go missing together, the likeliest first."""
    families = [
        signals & FROM_LOGPROBS,
        *(frozenset([name]) for name in sorted(signals - FROM_LOGPROBS)),
    ]
    families = [family for family in families if family]
    yield signals
    yield from families
    yield from (signals - family for family in families)
    if len(families) <= MOST_FAMILIES_TO_COMBINE + 1:
        yield from (first | second for first, second in combinations(families, 2))
    # An API may give the probability of the answer, and nothing about its tokens.
    yield signals & FROM_LOGPROBS - {"likelihood"}
