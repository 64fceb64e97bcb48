"""Divide items into buckets by a feature, or into the cells of a confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from itertools import pairwise
from operator import lt

import numpy as np

from knowwhen.report.analysis.columns import COLUMN_PREFIX, MISSING, MOST_CODES
from knowwhen.report.analysis.results import Confusion, FeatureDistribution, FeatureSummary
from knowwhen.report.tasks.task import Feature
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.text.words import without_middle

BUCKETS = 4
MOST_LABELS = 60
OTHERS = "(all others)"
LONGEST_LABEL = 100


@dataclass(frozen=True, slots=True)
class Bucketing:
    """One feature's buckets, and which of them each item is in."""

    summary: FeatureSummary
    buckets: list[Ints]  # For each system, the bucket of each item.
    ranges: list[tuple[str, str]]  # The least and greatest value of each bucket of numbers.
    is_quoted: bool
    stands_alone: bool

    def choices(self) -> Bools:
        """Return the sets of buckets that a slice may take, as a row of flags for each.

        A set is one bucket alone or, where the feature is a number, a run of them from either end.
        """
        numbers, last = np.arange(len(self.summary.labels)), len(self.ranges) - 1
        alone = [numbers == number for number in numbers]
        low = [numbers <= number for number in range(1, last)]
        high = [(numbers >= number) & (numbers <= last) for number in range(1, last)]
        return np.array([*alone, *low, *high])

    def phrase(self, buckets: Sequence[int]) -> str:
        """Say what the items in these buckets have in common."""
        summary, label = self.summary, self.summary.labels[buckets[0]]
        subject = (
            summary.title if summary.name.startswith(COLUMN_PREFIX) else f"the {summary.title}"
        )
        if label == MISSING:
            return f"there is no {summary.title}"
        if label == OTHERS:
            return f"{subject} is one of the rarest"
        if not self.ranges:
            return f"{subject} is “{label}”" if self.is_quoted else f"{subject} is {label}"
        low, high = self.ranges[buckets[0]][0], self.ranges[buckets[-1]][1]
        unit = summary.unit.removesuffix("s") if high == "1" else summary.unit
        unit = f" {unit}" if unit.isalpha() else unit
        if low == high:
            return f"{subject} is {low}{unit}"
        if buckets[0] == 0:
            return f"{subject} is at most {high}{unit}"
        if buckets[-1] == len(self.ranges) - 1:
            return f"{subject} is at least {low}{unit}"
        return f"{subject} is {low} to {high}{unit}"


def bucket(
    by_system: Sequence[Feature], example_of: Ints, in_gold: Bools, cuts: Sequence[float] | None
) -> Bucketing:
    """Divide the items into buckets by one feature, which is given for each system.

    Numbers are cut at `cuts`, or else evenly. Where systems differ in the feature's values, they
    still share the edges of its buckets.
    """
    first = by_system[0]
    differs = not all(_same(first, other) for other in by_system[1:])
    parts = by_system if differs else [first]
    counted = np.tile(in_gold if first.of_items else np.ones(len(first.values), bool), len(parts))
    distribution = None
    ranges: list[tuple[str, str]] = []
    if isinstance(first.values, list):
        buckets, labels = _of_names([name for part in parts for name in part.values], counted)
    else:
        values = np.concatenate([part.values for part in parts])
        known = values[counted & ~np.isnan(values)]
        if cuts is None:
            is_code = first.name.startswith(COLUMN_PREFIX) and len(np.unique(known)) <= MOST_CODES
            cuts = _round_cuts(even_cuts(known, MOST_CODES if is_code else BUCKETS), known)
        buckets, ranges = _of_numbers(values, cuts)
        labels = [low if low == high else f"{low} to {high}" for low, high in ranges]
        if np.isnan(values).any():
            labels.append(MISSING)
        if len(known):
            quartiles = np.quantile(known, np.linspace(0, 1, 5)).tolist()
            distribution = FeatureDistribution(float(known.mean()), quartiles)
    shares = np.bincount(buckets[counted], minlength=len(labels)) / max(counted.sum(), 1)
    rows = slice(None) if first.of_items else example_of
    by_item = [part[rows] for part in np.split(buckets, len(parts))]
    summary = FeatureSummary(
        first.name, first.title, first.unit, labels, shares.tolist(), distribution, differs
    )
    if not differs:
        by_item *= len(by_system)
    return Bucketing(summary, by_item, ranges, first.is_quoted, first.stands_alone)


def _same(one: Feature, other: Feature) -> bool:
    if isinstance(one.values, list) or isinstance(other.values, list):
        return list(one.values) == list(other.values)
    return np.array_equal(one.values, other.values, equal_nan=True)


def even_cuts(values: Floats, buckets: int) -> list[float]:
    """Return where each bucket after the first starts. Equal values stay together.

    A bucket closes once it has its share of what is left, or before a value that fills one alone.
    """
    distinct, uses = np.unique(values, return_counts=True)
    if len(distinct) <= buckets:
        return list(distinct[1:].tolist())
    cuts: list[float] = []
    left, filled = len(values), 0
    for value, times in zip(distinct.tolist(), uses.tolist(), strict=True):
        fair_share = left / (buckets - len(cuts))
        if filled and max(filled, times) >= fair_share and len(cuts) < buckets - 1:
            cuts.append(value)
            left, filled = left - filled, 0
        filled += times
    return cuts


def _of_numbers(values: Floats, cuts: Sequence[float]) -> tuple[Ints, list[tuple[str, str]]]:
    """Return the bucket of each value, and each bucket's range as text. NaN comes last."""
    known = ~np.isnan(values)
    used, places = np.unique(
        np.searchsorted(sorted(cuts), values[known], "right"), return_inverse=True
    )
    buckets = np.full(len(values), len(used))
    buckets[known] = places
    lows = [float(values[buckets == number].min()) for number in range(len(used))]
    highs = [float(values[buckets == number].max()) for number in range(len(used))]
    # Ends are rounded outwards, but never so far as to take in a value of the next bucket.
    for digits in range(2, 18):
        below = [_rounded(low, digits, ROUND_FLOOR) for low in lows]
        above = [_rounded(high, digits, ROUND_CEILING) for high in highs]
        if all(map(lt, highs, below[1:])) and all(map(lt, above, lows[1:])):
            break
    ranges = []
    for low, high, start, end in zip(lows, highs, below, above, strict=True):
        if low == high:
            start = end = _rounded(low, digits, ROUND_HALF_EVEN)
        ranges.append((_written(start), _written(end)))
    return buckets, ranges


def _rounded(number: float, digits: int, direction: str) -> float:
    """Round to significant digits, but never those before the point."""
    digits = max(digits, len(f"{abs(number):.0f}"))
    return float(Context(digits, direction).create_decimal(repr(number)))


def _written(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")  # Adding zero drops the sign of -0.


def _round_cuts(cuts: list[float], values: Floats) -> list[float]:
    """Move each cut down a little to a round number, so that labels need few digits."""
    edges = [float(values.min(initial=np.inf)), *cuts]
    round_cuts = []
    for before, cut in pairwise(edges):
        candidates = (_rounded(cut, digits, ROUND_FLOOR) for digits in range(2, 18))
        near = (candidate for candidate in candidates if cut - candidate <= (cut - before) / 10)
        round_cuts.append(next(near, cut))
    return round_cuts


def _of_names(names: list[object], counted: Bools) -> tuple[Ints, list[str]]:
    """Return the bucket of each name, and the buckets' labels, with the commonest first."""
    uses = Counter(name for name, counts in zip(names, counted, strict=True) if counts)
    ranked = sorted(set(names) - {None}, key=lambda name: (-uses[name], name))
    places: dict[object, int] = {name: min(n, MOST_LABELS) for n, name in enumerate(ranked)}
    labels = [without_middle(str(name), LONGEST_LABEL, "…") for name in ranked[:MOST_LABELS]]
    if len(ranked) > MOST_LABELS:
        labels.append(OTHERS)
    buckets = np.array([places.get(name, len(labels)) for name in names], dtype=np.int64)
    return buckets, [*labels, MISSING] if None in names else labels


def count_confusions(pairs: Sequence[tuple[str, str] | None]) -> tuple[Confusion, Ints]:
    """Return the confusion matrix, and each item's row and column, which are -1 if it has none."""
    uses = Counter(label for pair in pairs if pair for label in pair)
    # Stand-ins such as "(no span)" come last.
    kept = sorted(dict(uses.most_common(MOST_LABELS)), key=lambda label: (label[:1] == "(", label))
    places = {label: number for number, label in enumerate(kept)}
    labels = [without_middle(label, LONGEST_LABEL, "…") or "(empty)" for label in kept]
    if len(uses) > len(kept):
        labels.append(OTHERS)
    cells = np.array(
        [[places.get(n, len(kept)) for n in pair] if pair else [-1, -1] for pair in pairs]
    )
    counts = np.zeros((len(labels), len(labels)), dtype=np.int64)
    np.add.at(counts, tuple(cells[cells[:, 0] >= 0].T), 1)
    return Confusion(labels, counts.tolist()), cells
