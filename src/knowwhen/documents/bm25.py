"""BM25 search over arrays, which may be mapped from a file."""

import hashlib
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from knowwhen.stats.arrays import Floats


@dataclass(frozen=True, slots=True)
class Bm25:
    """The weight of each term in each passage. Terms are hashed, so no vocabulary is loaded."""

    hashes: NDArray[np.uint64]  # Rising.
    columns: NDArray[np.int64]  # That of the term with each hash.
    starts: NDArray[np.int64]  # Where each column begins in the next two.
    passages: NDArray[np.int32]
    weights: NDArray[np.float32]
    size: NDArray[np.int64]  # One number: how many passages there are.

    @classmethod
    def build(cls, passages: Iterable[Sequence[str]], k1: float = 1.5, b: float = 0.75) -> Self:
        """Index passages, each given as its terms. `k1` and `b` are BM25's own parameters."""
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It asks for DEBUG as it loads.
        vocabulary: dict[str, int] = {}
        ids = [[vocabulary.setdefault(term, len(vocabulary)) for term in said] for said in passages]
        hashes, model = (
            np.array(list(map(_hash, vocabulary)), dtype=np.uint64),
            bm25s.BM25(k1=k1, b=b),
        )
        model.index(bm25s.tokenization.Tokenized(ids, dict(vocabulary)), show_progress=False)
        order, found = np.argsort(hashes), model.scores
        return cls(
            hashes=hashes[order],
            columns=order.astype(np.int64),
            starts=found["indptr"].astype(np.int64),
            passages=found["indices"].astype(np.int32),
            weights=found["data"].astype(np.float32),
            size=np.array([len(ids)], dtype=np.int64),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return int(self.size[0])

    def scores(self, terms: Iterable[str]) -> Floats:
        """Return each passage's score for these terms."""
        scores = np.zeros(len(self))
        for postings in map(self._postings, terms):
            scores[self.passages[postings]] += self.weights[postings]
        return scores

    def rarity(self, term: str) -> float:
        """Return a term's inverse document frequency, which is highest if no passage has it."""
        postings = self._postings(term)
        having = postings.stop - postings.start
        return math.log1p((len(self) - having + 0.5) / (having + 0.5))

    def _postings(self, term: str) -> slice:
        wanted = np.uint64(_hash(term))
        place = self.hashes.searchsorted(wanted)
        if place == len(self.hashes) or self.hashes[place] != wanted:
            return slice(0, 0)
        column = self.columns[place]
        return slice(int(self.starts[column]), int(self.starts[column + 1]))


def _hash(term: str) -> int:
    return int.from_bytes(hashlib.blake2b(term.encode(errors="replace"), digest_size=8).digest())
