"""Search buckets, and pairs of them, for rows that stand out by more than chance."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import log_ndtr

from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.contrasts import Contrast, GroupedContrast

FEWEST_ROWS, FEWEST_GROUPS = 10, 5
LARGEST_SHARE = 2 / 3


@dataclass(frozen=True, slots=True)
class Axis:
    """The bucket of each row by one feature, and the sets of buckets that a slice may take."""

    buckets: Ints
    choices: Bools  # A row for each set, a column for each bucket.
    stands_alone: bool = False  # It is in no pair.


@dataclass(frozen=True, slots=True)
class Slice:
    """The rows that meet one or two conditions, and how clearly they stand out."""

    conditions: list[tuple[int, int]]  # An axis, and one of its choices.
    inside: Bools
    log_p: float  # Corrected for the number of slices tried.
    log_tests: float  # What that correction added.


def find_slices(
    axes: Sequence[Axis],
    contrast_of: Callable[[Ints], Contrast],
    rows: Ints,
    groups: Ints,
    level: float,
) -> Iterator[Slice]:
    """Yield slices, the clearest first. If none is real, one comes with a chance below `level`.

    The rows of each are then set aside, so that the next cannot be the same one in other words.
    """
    while len(rows) > FEWEST_ROWS and axes:
        found = _most_significant(axes, contrast_of(rows), rows, groups[rows], math.log(level))
        if found is None:
            return
        yield found
        rows = rows[~found.inside[rows]]


def _most_significant(
    axes: Sequence[Axis], contrast: Contrast, rows: Ints, groups: Ints, log_level: float
) -> Slice | None:
    """Return the most significant slice once groups are allowed for, if any passes the level."""
    grouped = GroupedContrast(contrast, groups)
    best: Slice | None = None
    for log_p, log_tests, conditions in sorted(_candidates(axes, contrast, rows, log_level)):
        if log_p >= (best.log_p if best else log_level):
            break  # Allowing for groups only ever weakens a score.
        inside = np.logical_and.reduce(
            [axes[axis].choices[choice][axes[axis].buckets] for axis, choice in conditions]
        )
        here = inside[rows]
        log_p = grouped.log_p(here) + log_tests
        if log_p < (best.log_p if best else log_level) and _spans_groups(here, groups):
            best = Slice(conditions, inside, log_p, log_tests)
    return best


def _candidates(
    axes: Sequence[Axis], contrast: Contrast, rows: Ints, log_level: float
) -> Iterator[tuple[float, float, list[tuple[int, int]]]]:
    """Yield the `log_p`, `log_tests` and `conditions` of each slice that passes, ignoring groups.

    Bonferroni's correction gives half of the level to single features, and half to pairs. Pairs
    are many, so a pair must be much clearer than a single feature to come before it.
    """
    on_rows = [Axis(axis.buckets[rows], axis.choices) for axis in axes]
    tests = 0  # It runs on, so that a pair never pays less than a single feature.
    for width in (1, 2):
        scores = {}
        usable = [number for number, axis in enumerate(axes) if width == 1 or not axis.stands_alone]
        for numbers in combinations(usable, width):
            sums = _sums([on_rows[number] for number in numbers], contrast.columns)
            eligible = (sums[0] >= FEWEST_ROWS) & (sums[0] <= LARGEST_SHARE * len(rows))
            scores[numbers] = contrast.evidence(sums) * eligible
            tests += int(eligible.sum())
        log_tests = math.log(2 * max(tests, 1))
        for numbers, table in scores.items():
            log_ps = log_ndtr(-table) + log_tests
            for choices in map(tuple, np.argwhere(log_ps < log_level).tolist()):
                yield log_ps[choices], log_tests, list(zip(numbers, choices, strict=True))


def _sums(axes: Sequence[Axis], columns: Sequence[Floats]) -> Floats:
    """Sum each column over every choice of one axis, or every pair of choices of two."""
    shape = [axis.choices.shape[1] for axis in axes]
    cells = np.ravel_multi_index([axis.buckets for axis in axes], shape)
    size = math.prod(shape)
    sums = np.array([np.bincount(cells, column, size).reshape(shape) for column in columns])
    for axis in axes:
        sums = np.tensordot(sums, axis.choices, axes=(1, 1))
    return np.asarray(sums, dtype=np.float64)


def _spans_groups(inside: Bools, groups: Ints) -> bool:
    """Tell whether there are enough groups both inside and outside the slice."""
    return all(len(np.unique(groups[side])) >= FEWEST_GROUPS for side in (inside, ~inside))
