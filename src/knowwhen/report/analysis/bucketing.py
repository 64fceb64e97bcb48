"""Divide the values of a feature into buckets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context
from itertools import pairwise
from operator import lt

import numpy as np

from knowwhen.report.analysis.columns import MISSING, MOST_CODES, PREFIX
from knowwhen.report.analysis.results import FeatureSummary, Spread
from knowwhen.report.tasks.task import Feature
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.text.words import without_middle

BUCKETS = 4
MOST_LABELS = 60
OTHERS = "(all others)"
LONGEST_LABEL = 100


@dataclass(frozen=True, slots=True)
class Bucketing:
    summary: FeatureSummary
    buckets: list[Ints]  # For each system, the bucket of each item.
    ranges: list[tuple[str, str]]  # The least and greatest value of each bucket of numbers.
    is_quoted: bool
    stands_alone: bool

    def choices(self) -> Bools:
        """The sets of buckets that a slice may take: each alone, and of numbers, either end."""
        numbers, last = np.arange(len(self.summary.labels)), len(self.ranges) - 1
        alone = [numbers == number for number in numbers]
        low = [numbers <= number for number in range(1, last)]
        high = [(numbers >= number) & (numbers <= last) for number in range(1, last)]
        return np.array([*alone, *low, *high])

    def phrase(self, buckets: Sequence[int]) -> str:
        """Say what the items in these buckets have in common."""
        summary, label = self.summary, self.summary.labels[buckets[0]]
        subject = summary.title if summary.name.startswith(PREFIX) else f"the {summary.title}"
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
    by_system: Sequence[Feature], owners: Ints, in_gold: Bools, cuts: Sequence[float] | None
) -> Bucketing:
    """Systems that differ in a feature share the edges of its buckets."""
    first = by_system[0]
    is_own = not all(_same(first, other) for other in by_system[1:])
    parts = by_system if is_own else [first]
    counted = np.tile(in_gold if first.of_items else np.ones(len(first.values), bool), len(parts))
    spread = None
    ranges: list[tuple[str, str]] = []
    if isinstance(first.values, list):
        buckets, labels = _of_names([name for part in parts for name in part.values], counted)
    else:
        values = np.concatenate([part.values for part in parts])
        known = values[counted & ~np.isnan(values)]
        if cuts is None:
            is_code = first.name.startswith(PREFIX) and len(np.unique(known)) <= MOST_CODES
            cuts = _tidy(even_cuts(known, MOST_CODES if is_code else BUCKETS), known)
        buckets, ranges = _of_numbers(values, cuts)
        labels = [low if low == high else f"{low} to {high}" for low, high in ranges]
        labels += [MISSING] * bool(np.isnan(values).any())
        if len(known):
            spread = Spread(float(known.mean()), np.quantile(known, np.linspace(0, 1, 5)).tolist())
    shares = np.bincount(buckets[counted], minlength=len(labels)) / max(counted.sum(), 1)
    of_items = [own if first.of_items else own[owners] for own in np.split(buckets, len(parts))]
    return Bucketing(
        FeatureSummary(
            first.name, first.title, first.unit, labels, shares.tolist(), spread, is_own
        ),
        of_items if is_own else of_items * len(by_system),
        ranges,
        first.is_quoted,
        first.stands_alone,
    )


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
    left, held = len(values), 0
    for value, times in zip(distinct.tolist(), uses.tolist(), strict=True):
        due = left / (buckets - len(cuts))
        if held and max(held, times) >= due and len(cuts) < buckets - 1:
            cuts.append(value)
            left, held = left - held, 0
        held += times
    return cuts


def _of_numbers(values: Floats, cuts: Sequence[float]) -> tuple[Ints, list[tuple[str, str]]]:
    known = ~np.isnan(values)
    used, places = np.unique(
        np.searchsorted(sorted(cuts), values[known], "right"), return_inverse=True
    )
    buckets = np.full(len(values), len(used))
    buckets[known] = places
    lows, highs = (
        [float(end(values[buckets == n])) for n in range(len(used))] for end in (np.min, np.max)
    )
    # Ends are rounded outwards, but never so far as to take in a value of the next bucket.
    for digits in range(2, 18):
        below = [_rounded(low, digits, ROUND_FLOOR) for low in lows]
        above = [_rounded(high, digits, ROUND_CEILING) for high in highs]
        if all(map(lt, highs, below[1:])) and all(map(lt, above, lows[1:])):
            break
    return buckets, [
        (_written(_rounded(low, digits, ROUND_HALF_EVEN)),) * 2
        if low == high
        else (_written(start), _written(end))
        for low, high, start, end in zip(lows, highs, below, above, strict=True)
    ]


def _rounded(number: float, digits: int, direction: str) -> float:
    """Round to significant digits, but never those before the point."""
    digits = max(digits, len(f"{abs(number):.0f}"))
    return float(Context(digits, direction).create_decimal(repr(number)))


def _written(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")  # Adding zero drops the sign of -0.


def _tidy(cuts: list[float], values: Floats) -> list[float]:
    """Move each cut down a little to a round number, so that labels need few digits."""
    edges = [float(values.min(initial=np.inf)), *cuts]
    tidy = []
    for before, cut in pairwise(edges):
        rounder = (_rounded(cut, digits, ROUND_FLOOR) for digits in range(2, 18))
        tidy.append(next((own for own in rounder if cut - own <= (cut - before) / 10), cut))
    return tidy


def _of_names(names: list[object], counted: Bools) -> tuple[Ints, list[str]]:
    uses = Counter(name for name, counts in zip(names, counted, strict=True) if counts)
    ranked = sorted(set(names) - {None}, key=lambda name: (-uses[name], name))
    places: dict[object, int] = {name: min(n, MOST_LABELS) for n, name in enumerate(ranked)}
    labels = [without_middle(str(name), LONGEST_LABEL, "…") for name in ranked[:MOST_LABELS]]
    labels += [OTHERS] * bool(ranked[MOST_LABELS:])
    buckets = np.array([places.get(name, len(labels)) for name in names], dtype=np.int64)
    return buckets, labels + [MISSING] * (None in names)
