"""The evidence of many rows, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from knowwhen.evidence.cues import CueName, Topic
from knowwhen.models.onnx.small_model import Vectors
from knowwhen.stats.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that the sources found. Stored weights follow the order of its cues, bags and vectors."""

    cues: Floats  # Rows by cues, with NaN for missing.
    names: Sequence[CueName]  # One for each cue.
    topics: Sequence[Topic]  # Likewise.
    bags: dict[str, csr_array]
    vectors: dict[str, Vectors]  # Empty without an encoder.
    matrix_topics: Mapping[str, Topic]  # For the bags and the vectors.
    signals: list[frozenset[str]]  # What each row has.

    def __len__(self) -> int:
        return len(self.signals)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            cues=self.cues[rows],
            bags={name: bag[rows] for name, bag in self.bags.items()},
            vectors={name: vectors[rows] for name, vectors in self.vectors.items()},
            signals=[self.signals[row] for row in rows],
        )

    def limited_to(self, signals: frozenset[str]) -> Self:
        """Return the evidence as it would be if rows had no other signals than these."""
        kept = {name for name, topic in self.matrix_topics.items() if topic.is_known_from(signals)}
        return replace(
            self,
            cues=np.where([t.is_known_from(signals) for t in self.topics], self.cues, np.nan),
            bags={name: bag if name in kept else _emptied(bag) for name, bag in self.bags.items()},
            vectors={n: v if n in kept else np.zeros_like(v) for n, v in self.vectors.items()},
            signals=[present & signals for present in self.signals],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join batches of rows, with a column for every cue that any of them has."""
        first = parts[0]
        topics = {n: topic for p in parts for n, topic in zip(p.names, p.topics, strict=True)}
        columns = {name: column for column, name in enumerate(sorted(topics))}
        tables = [np.full((len(part), len(columns)), np.nan) for part in parts]
        for table, part in zip(tables, parts, strict=True):
            table[:, [columns[name] for name in part.names]] = part.cues
        return replace(
            first,
            cues=np.concatenate(tables),
            names=list(columns),
            topics=[topics[name] for name in columns],
            bags={name: csr_array(vstack([p.bags[name] for p in parts])) for name in first.bags},
            vectors={n: np.concatenate([p.vectors[n] for p in parts]) for n in first.vectors},
            signals=[signals for part in parts for signals in part.signals],
        )


def _emptied(bag: csr_array) -> csr_array:
    return csr_array(bag.shape, dtype=bag.dtype)
