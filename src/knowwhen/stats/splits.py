"""Cross-validation folds and random draws that never part the rows of a group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knowwhen.stats.arrays import Bools, Ints

FOLDS = 5
VALIDATION_FOLD = 0
ENOUGH_VALIDATION_ROWS = 1000
FEWEST_VALIDATION_GROUPS = 4  # Half choose a checkpoint, and half judge the choice.


@dataclass(frozen=True, slots=True)
class Folds:
    """How the training rows are divided, so that a method can judge itself."""

    numbers: Ints  # Each row's fold.
    validating: Bools  # The rows that a fine-tuned model is checked on: some or all of one fold.

    @classmethod
    def draw(
        cls, groups: Ints, correct: Bools, validation: Bools, rng: np.random.Generator
    ) -> Self:
        """Deal the rows into folds. The user's own `validation` rows, if any, are one of them."""
        if validation.any():
            numbers, others = np.full(len(groups), VALIDATION_FOLD), ~validation
            numbers[others] = 1 + assign_folds(groups[others], correct[others], rng, FOLDS - 1)
            return cls(numbers, validation)
        numbers = assign_folds(groups, correct, rng)
        candidates = np.unique(groups[numbers == VALIDATION_FOLD])
        share = ENOUGH_VALIDATION_ROWS / (numbers == VALIDATION_FOLD).sum()
        wanted = max(round(share * len(candidates)), FEWEST_VALIDATION_GROUPS)
        return cls(numbers, np.isin(groups, rng.spawn(1)[0].permutation(candidates)[:wanted]))


def assign_folds(
    groups: Ints, correct: Bools, rng: np.random.Generator, folds: int = FOLDS
) -> Ints:
    """Return each row's fold, stratified by the groups' accuracy so that every fold has errors."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    accuracy = np.bincount(group_of_row, correct) / sizes
    order = np.lexsort((rng.random(len(sizes)), accuracy))
    return np.asarray(np.argsort(order)[group_of_row] % folds, dtype=np.int64)


def first_half(groups: Ints) -> Bools:
    """Mark the rows of every other group."""
    return np.isin(groups, np.unique(groups)[::2])


def one_row_per_group(groups: Ints, wanted: Bools, rng: np.random.Generator) -> Ints:
    """Draw one `wanted` row from each group, which gives the independent rows that tests need."""
    order = np.flatnonzero(wanted)[rng.permutation(int(wanted.sum()))]
    return order[np.unique(groups[order], return_index=True)[1]]
