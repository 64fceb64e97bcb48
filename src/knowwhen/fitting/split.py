"""The split: which rows train a calibrator, and which are reserved to test its guarantee."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knowwhen.errors import InputError, setting
from knowwhen.fitting.reading import check_outcomes
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.arrays import Bools
from knowwhen.stats.splits import Folds

RESERVED_SHARE = 1 / 3


@dataclass(frozen=True, slots=True)
class Split:
    """The part that each row of a dataset plays in a fit."""

    training: Bools
    reserved: Bools  # These rows shape nothing. They serve only to test thresholds.
    testable: Bools  # The rows that can bear a guarantee.
    folds: Folds  # Of the training rows.

    def take(self, rows: Bools) -> Self:
        """Leave out some rows, none of which trains."""
        return type(self)(self.training[rows], self.reserved[rows], self.testable[rows], self.folds)


def split_dataset(
    dataset: Dataset, seen_before: Bools, rng: np.random.Generator, *, reserve: bool
) -> Split:
    """Split a dataset by groups. Rows `seen_before`, by an earlier calibrator, test nothing."""
    testable = fair_rows(dataset) & ~seen_before
    reserved = _reserve(dataset, testable, rng) if reserve else np.zeros_like(testable)
    trains = ~reserved & dataset.labelled
    training = dataset.take(trains)
    check_outcomes(training, has_reserve=reserve)
    folds = Folds.draw(training.groups, training.correct, training.from_validation, rng)
    return Split(trains, reserved, testable, folds)


def fair_rows(dataset: Dataset) -> Bools:
    """Mark the rows whose labels are a fair sample, which volunteered feedback is not."""
    return np.array([not record.is_volunteered for record in dataset.records])


def _reserve(dataset: Dataset, testable: Bools, rng: np.random.Generator) -> Bools:
    """Mark a random third of the groups, each with a testable row, without reading a label."""
    available = ~dataset.from_validation
    candidates = np.unique(dataset.groups[available & testable])
    if not len(candidates):
        raise InputError(
            f"{dataset.name} has only volunteered labels, on which no guarantee can rest. Label "
            f"the rows marked 'audit', or leave out {setting('max_risk')}."
        )
    wanted = round(dataset.count_groups(available) * RESERVED_SHARE)
    return np.isin(dataset.groups, rng.permutation(candidates)[:wanted])
