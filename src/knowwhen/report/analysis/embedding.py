"""Vectors for a sample of texts, in which topics and clusters are then found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knowwhen.errors import warn
from knowwhen.methods.apricot.clusters import MOST_ROWS_FOR_A_TABLE
from knowwhen.models.onnx import DEFAULT_ENCODER, NO_ENCODER
from knowwhen.models.onnx.encoder import Encoder, Vectors
from knowwhen.models.onnx.encoder_files import EncoderUnavailableError
from knowwhen.stats.arrays import Ints
from knowwhen.text.words import words

FEWEST_TEXTS = 10
WORD_DIMENSIONS = 100


@dataclass(frozen=True, slots=True)
class Sample:
    rows: Ints
    texts: list[str]
    vectors: Vectors
    encoder: str | None  # None: the texts were compared by their words.


class Embedder:
    """Opens the encoder on first use, and does without the default one if it is out of reach."""

    def __init__(self, name: str | None) -> None:
        self._name = name

    @cached_property
    def encoder(self) -> Encoder | None:
        if self._name is None or self._name == NO_ENCODER:
            return None
        try:
            return Encoder(self._name)
        except EncoderUnavailableError:
            if self._name != DEFAULT_ENCODER:
                raise
        warn(f"{self._name} could not be downloaded, so topics are found by shared words alone.")
        return None

    def sample(self, texts: Sequence[str]) -> Sample | None:
        """Return None if there are too few texts."""
        filled = np.flatnonzero([bool(text.strip()) for text in texts])
        rows = np.sort(np.random.default_rng(0).permutation(filled)[:MOST_ROWS_FOR_A_TABLE])
        drawn = [texts[row] for row in rows]
        if len(set(drawn)) < FEWEST_TEXTS:
            return None
        if self.encoder is None:
            return Sample(rows, drawn, _word_vectors(drawn), None)
        vectors = self.encoder.embed_many(drawn, "texts")
        return Sample(rows, drawn, vectors, self.encoder.identity.name)


def word_weigher() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer=lambda text: words(text) or [text], dtype=np.float32)


def _word_vectors(texts: list[str]) -> Vectors:
    """Latent semantic analysis, which needs no download."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    weights = word_weigher().fit_transform(texts)
    dimensions = min(WORD_DIMENSIONS, *weights.shape)
    _, _, directions = randomized_svd(weights, dimensions, n_iter=2, random_state=0)
    return np.asarray(normalize(weights @ directions.T), dtype=np.float32)
