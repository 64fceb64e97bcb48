"""The evidence of many rows, as arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from knowwhen.evidence.catalogue import TEXTS, Topic
from knowwhen.evidence.wording import BAGS
from knowwhen.models.onnx.encoder import Vectors
from knowwhen.stats.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Evidence:
    cues: Floats  # Rows by cues, with NaN for missing.
    topics: Sequence[Topic]  # One for each cue.
    bags: dict[str, csr_array]
    vectors: dict[str, Vectors]  # Empty without an encoder.
    signals: list[frozenset[str]]  # What each row has.

    def __len__(self) -> int:
        return len(self.signals)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            self.cues[rows],
            self.topics,
            {name: bag[rows] for name, bag in self.bags.items()},
            {name: vectors[rows] for name, vectors in self.vectors.items()},
            [self.signals[row] for row in rows],
        )

    def limited_to(self, signals: frozenset[str]) -> Self:
        """Return the evidence as it would be if rows had no other signals than these."""
        allowed: Collection[str | None] = signals | {None}
        kept = {name for name, topic in TEXTS.items() if topic.needs in allowed}
        return type(self)(
            np.where([topic.needs in allowed for topic in self.topics], self.cues, np.nan),
            self.topics,
            {name: bag if BAGS[name] in kept else _emptied(bag) for name, bag in self.bags.items()},
            {name: v if name in kept else np.zeros_like(v) for name, v in self.vectors.items()},
            [present & signals for present in self.signals],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        return cls(
            np.concatenate([part.cues for part in parts]),
            first.topics,
            {name: csr_array(vstack([part.bags[name] for part in parts])) for name in first.bags},
            {
                name: np.concatenate([part.vectors[name] for part in parts])
                for name in first.vectors
            },
            [signals for part in parts for signals in part.signals],
        )


def _emptied(bag: csr_array) -> csr_array:
    return csr_array(bag.shape, dtype=bag.dtype)
