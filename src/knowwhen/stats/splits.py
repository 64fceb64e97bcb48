"""Divide rows into folds and a reserve, never parting rows that belong together."""

import numpy as np

from knowwhen.stats.arrays import Bools, Ints

FOLDS = 5
RESERVED_SHARE = 1 / 3
VALIDATION_FOLD = 0
ENOUGH_VALIDATION_ROWS = 1000
FEWEST_VALIDATION_GROUPS = 4  # Half choose a checkpoint, and half judge the choice.


def divide(
    groups: Ints, correct: Bools, given: Bools, rng: np.random.Generator
) -> tuple[Ints, Bools]:
    """Return the folds, and the validation rows: those `given`, or else enough of one fold."""
    if given.any():
        folds = np.full(len(groups), VALIDATION_FOLD)
        folds[~given] = 1 + assign_folds(groups[~given], correct[~given], rng, FOLDS - 1)
        return folds, given
    folds = assign_folds(groups, correct, rng)
    names = np.unique(groups[folds == VALIDATION_FOLD])
    share = ENOUGH_VALIDATION_ROWS / (folds == VALIDATION_FOLD).sum()
    kept = max(round(share * len(names)), FEWEST_VALIDATION_GROUPS)
    return folds, np.isin(groups, rng.spawn(1)[0].permutation(names)[:kept])


def assign_folds(
    groups: Ints, correct: Bools, rng: np.random.Generator, folds: int = FOLDS
) -> Ints:
    """Deal the groups out in order of accuracy, so that every fold gets its share of errors."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    accuracy = np.bincount(group_of_row, correct) / sizes
    order = np.lexsort((rng.random(len(sizes)), accuracy))
    return np.asarray(np.argsort(order)[group_of_row] % folds, dtype=np.int64)


def first_half(groups: Ints) -> Bools:
    """Mark the rows of every other group."""
    return np.isin(groups, np.unique(groups)[::2])


def reserve(groups: Ints, fair: Bools, rng: np.random.Generator) -> Bools:
    """Mark the rows of a random share of the groups, each with a `fair` row, whatever its label."""
    names = rng.permutation(np.unique(groups[fair]))
    return np.isin(groups, names[: round(len(np.unique(groups)) * RESERVED_SHARE)])


def one_row_per_group(groups: Ints, wanted: Bools, rng: np.random.Generator) -> Ints:
    """Draw a `wanted` row from each group. The test of a threshold needs independent rows."""
    order = np.flatnonzero(wanted)[rng.permutation(int(wanted.sum()))]
    return order[np.unique(groups[order], return_index=True)[1]]
