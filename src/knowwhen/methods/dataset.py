"""The dataset: graded answers, as every method is fitted on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Ints


@dataclass(frozen=True, slots=True)
class Dataset:
    """Records with their labels and groups. Each record's `grader` says who made its label."""

    name: str  # The file, for messages.
    records: list[Record]
    correct: Bools
    groups: Ints  # Rows with the same number are not independent, and are never parted.
    from_validation: Bools  # The rows of the user's own validation split.

    @classmethod
    def of(cls, name: str, records: Sequence[Record], groups: Ints) -> Self:
        """Take the labels from the records. None of them is a validation row."""
        correct = np.array([record.correct for record in records], dtype=bool)
        return cls(name, list(records), correct, groups, np.zeros_like(correct))

    def __len__(self) -> int:
        return len(self.correct)

    @property
    def labelled(self) -> Bools:
        """The rows with a label. The others are audits that nobody judged, and count as wrong."""
        return np.array([record.correct is not None for record in self.records], dtype=bool)

    def take(self, rows: Bools) -> Self:
        arrays = self.correct[rows], self.groups[rows], self.from_validation[rows]
        return type(self)(self.name, list(compress(self.records, rows)), *arrays)

    def count_groups(self, rows: Bools | None = None) -> int:
        return len(np.unique(self.groups if rows is None else self.groups[rows]))
