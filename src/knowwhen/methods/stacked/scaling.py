"""Put evidence on the common scale that linear learners need."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from knowwhen.evidence.cues import Topic
from knowwhen.evidence.evidence import Evidence
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.logistic import Block

Arrays = dict[str, NDArray[Any]]
BlockKind = Literal["cues", "direct", "words", "letters", "meaning"]

FARTHEST_CUE = 4  # Standard deviations. Beyond the training rows, a line is not to be trusted.
FEWEST_ROWS_WITH_A_WORD = 2


@dataclass(frozen=True, slots=True)
class ScaledBlock:
    """Scaled evidence of one kind and topic."""

    kind: BlockKind
    topic: Topic
    values: Block
    # What each column stands for: a cue's number or -1 for a flag, or else the name of a text.
    source: Ints | str


@dataclass(frozen=True, slots=True)
class Scaling:
    """The means, scales and vocabularies of the training rows, by their stored names."""

    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        means, factors = means_and_factors(evidence.cues)
        missing = np.isnan(evidence.cues)
        # Cues that go missing together share one flag for it.
        firsts = {missing[:, i].tobytes(): i for i in reversed(range(missing.shape[1]))}
        flagged = [i for i in sorted(firsts.values()) if 0 < missing[:, i].mean() < 1]
        arrays: Arrays = {
            "cue_mean": means,
            "cue_factor": factors,
            "flagged": np.array(flagged, dtype=np.int64),
            "flag_mean": missing[:, flagged].mean(axis=0),
        }
        for name, bag in evidence.bags.items():
            buckets, rows_with = np.unique(bag.indices, return_counts=True)
            common = rows_with >= FEWEST_ROWS_WITH_A_WORD
            arrays[f"{name}.buckets"] = buckets[common].astype(np.int32)
            idf = 1 + np.log((1 + len(evidence)) / (1 + rows_with[common]))
            arrays[f"{name}.rarity"] = idf.astype(np.float32)
        for name, vectors in evidence.vectors.items():
            arrays[f"{name}.mean"] = vectors.sum(axis=0) / max(int(vectors.any(axis=1).sum()), 1)
        return cls(arrays)

    def apply(self, evidence: Evidence) -> list[ScaledBlock]:
        """Return blocks in a fixed order. What a row lacks becomes zero, the typical value."""
        blocks, topics = self._cues(evidence), evidence.matrix_topics
        for name, bag in evidence.bags.items():
            kind: BlockKind = "letters" if name.endswith("letters") else "words"
            blocks.append(ScaledBlock(kind, topics[name], self._tf_idf(name, bag), name))
        for name, vectors in evidence.vectors.items():
            centred = (vectors - self.arrays[f"{name}.mean"]) * vectors.any(axis=1, keepdims=True)
            blocks.append(ScaledBlock("meaning", topics[name], centred, name))
        return blocks

    def _cues(self, evidence: Evidence) -> list[ScaledBlock]:
        """Return a block for each topic: its standardised cues, then flags for missing ones."""
        flagged = self.arrays["flagged"]
        scaled = standardised(evidence.cues, self.arrays["cue_mean"], self.arrays["cue_factor"])
        flags = np.isnan(evidence.cues[:, flagged]) - self.arrays["flag_mean"]
        values = np.hstack([scaled, 2 * flags])
        columns: dict[Topic, list[int]] = {}
        for column, cue in enumerate([*range(len(evidence.topics)), *flagged]):
            columns.setdefault(evidence.topics[cue], []).append(column)
        sources = np.append(np.arange(len(evidence.topics)), np.full(len(flagged), -1))
        return [
            ScaledBlock(
                "direct" if topic.direct else "cues", topic, values[:, numbers], sources[numbers]
            )
            for topic, numbers in columns.items()
        ]

    def _tf_idf(self, name: str, bag: csr_array) -> csr_array:
        """Weigh the known buckets by TF-IDF, and give each row unit length.

        They are picked by hand, as SciPy would spend time on every bucket even for a single row.
        """
        buckets = self.arrays[f"{name}.buckets"]
        columns = np.searchsorted(buckets, bag.indices)
        known = buckets.take(columns, mode="clip") == bag.indices if len(buckets) else columns < 0
        starts, columns = np.append(0, np.cumsum(known))[bag.indptr], columns[known]
        values = (1 + np.log(bag.data[known])) * self.arrays[f"{name}.rarity"][columns]
        rows = np.repeat(np.arange(bag.shape[0]), np.diff(starts))
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return csr_array((values, columns, starts), shape=(bag.shape[0], len(buckets)))


def means_and_factors(cues: Floats) -> tuple[Floats, Floats]:
    """Return what gives each column a mean of 0 and a variance of 1, ignoring missing values."""
    known = np.ma.masked_invalid(cues)
    means, std = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    return means, np.divide(1, std, out=np.zeros_like(std), where=std > 1e-9)


def standardised(cues: Floats, means: Floats, factors: Floats) -> Floats:
    return np.asarray(np.nan_to_num((cues - means) * factors).clip(-FARTHEST_CUE, FARTHEST_CUE))
