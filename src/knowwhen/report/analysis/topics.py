"""Topics: texts grouped broadly enough for a score on each to mean something.

A sample of the texts is embedded and clustered by k-means. The rest join the nearest topic.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knowwhen.errors import warn
from knowwhen.methods.apricot.clusters import MOST_ROWS_FOR_A_TABLE
from knowwhen.models.onnx import DEFAULT_ENCODER, NO_ENCODER
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.small_model import EncoderUnavailableError, Vectors
from knowwhen.report.analysis.results import TopicTile
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.text.words import STOP_WORDS, words

FEWEST_TEXTS = 10
WORD_DIMENSIONS = 100

TEXTS_TO_A_TOPIC = 25
# Rows and columns of the map, largest first. Each tile holds one topic.
GRIDS = ((4, 6), (4, 5), (3, 5), (3, 4), (2, 4), (2, 3), (2, 2), (1, 2))
NAMING_WORDS = 3
LONGEST_NAMING_WORD = 25


@dataclass(frozen=True, slots=True)
class EmbeddedSample:
    """A random sample of a dataset's texts, with a vector for each."""

    rows: Ints
    texts: list[str]
    vectors: Vectors
    encoder: str | None  # None: the texts were compared by their words.


class Embedder:
    """Embeds samples of texts with an encoder, or by their words if there is none.

    The encoder is opened on first use. If the default one is out of reach, words are used instead.
    """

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

    def sample(self, texts: Sequence[str]) -> EmbeddedSample | None:
        """Draw and embed a sample of the texts, or return None if there are too few."""
        filled = np.flatnonzero([bool(text.strip()) for text in texts])
        rows = np.sort(np.random.default_rng(0).permutation(filled)[:MOST_ROWS_FOR_A_TABLE])
        drawn = [texts[row] for row in rows]
        if len(set(drawn)) < FEWEST_TEXTS:
            return None
        if self.encoder is None:
            return EmbeddedSample(rows, drawn, _word_vectors(drawn), None)
        vectors = self.encoder.embed_many(drawn, "texts")
        return EmbeddedSample(rows, drawn, vectors, self.encoder.identity.name)


def _tfidf() -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer=lambda text: words(text) or [text], dtype=np.float32)


def _word_vectors(texts: list[str]) -> Vectors:
    """Embed texts by latent semantic analysis, which needs no download."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    weights = _tfidf().fit_transform(texts)
    dimensions = min(WORD_DIMENSIONS, *weights.shape)
    _, _, directions = randomized_svd(weights, dimensions, n_iter=2, random_state=0)
    return np.asarray(normalize(weights @ directions.T), dtype=np.float32)


@dataclass(frozen=True, slots=True)
class FoundTopics:
    """The topic of each text, and each topic's typical words and place on the map."""

    names: list[str | None]  # For each text. An empty one has no topic.
    words: dict[str, list[str]]
    places: list[tuple[int, int]]  # The row and column of each topic, in the order of `words`.

    def tiles(self, labels: list[str]) -> list[TopicTile]:
        """Return the map's tiles, given the labels of the buckets that the topics became."""
        topics = zip(self.words.items(), self.places, strict=True)
        return [TopicTile(words, labels.index(name), *place) for (name, words), place in topics]


def find_topics(texts: Sequence[str], sample: EmbeddedSample) -> FoundTopics | None:
    """Group the texts into as many topics as they can fill, or return None if they are too few."""
    from sklearn.cluster import KMeans

    distinct = len(set(map(bytes, sample.vectors)))
    grid = next((size for size in GRIDS if math.prod(size) * TEXTS_TO_A_TOPIC <= distinct), None)
    if grid is None:
        return None
    kmeans = KMeans(math.prod(grid), n_init=3, random_state=0).fit(sample.vectors)
    numbers, labels = np.unique(kmeans.labels_, return_inverse=True)
    members = [np.flatnonzero(labels == number) for number in range(len(numbers))]
    words_by_name: dict[str, list[str]] = {}
    for number, typical in enumerate(_typical_words(sample.texts, members), start=1):
        name = ", ".join(typical) or "no typical words"
        words_by_name[f"{name} ({number})" if name in words_by_name else name] = typical
    topic_of = dict(zip(sample.texts, labels.tolist(), strict=True))
    if others := [text for text in dict.fromkeys(texts) if text not in topic_of and text.strip()]:
        topic_of |= zip(others, _nearest_in_words(others, sample.texts, members), strict=True)
    names = list(words_by_name)
    by_text = [names[topic_of[text]] if text in topic_of else None for text in texts]
    places = _places_on_the_map(kmeans.cluster_centers_[numbers], grid)
    return FoundTopics(by_text, words_by_name, places)


def _nearest_in_words(texts: list[str], sampled: list[str], members: Sequence[Ints]) -> list[int]:
    """Return the nearest topic of each text by TF-IDF, as encoding all would take minutes."""
    from sklearn.preprocessing import normalize

    tfidf = _tfidf()
    weights = tfidf.fit_transform(sampled)
    centres = normalize(np.vstack([np.asarray(weights[rows].mean(axis=0)) for rows in members]))
    return list((tfidf.transform(texts) @ centres.T).argmax(axis=1).tolist())


def _typical_words(texts: Sequence[str], members: Sequence[Ints]) -> list[list[str]]:
    """Return the words that are common in each topic, and rare outside it."""
    used = [list(dict.fromkeys(filter(_can_name, words(text)))) for text in texts]
    everywhere = Counter(word for in_text in used for word in in_text)
    names = []
    for rows in members:
        here = Counter(word for row in rows for word in used[row])
        lift = {word: n / len(rows) / (everywhere[word] / len(texts)) for word, n in here.items()}
        ranked = sorted(here, key=lambda word: -(here[word] - 0.5) * math.log(lift[word]))
        stems: dict[str, str] = {}
        for word in ranked:
            stems.setdefault(word.removesuffix("s")[:5], word)  # Not both "play" and "plays".
        names.append(list(stems.values())[:NAMING_WORDS])
    return names


def _can_name(word: str) -> bool:
    is_fragment = len(word) < 3 and word.isascii()
    is_too_long = len(word) > LONGEST_NAMING_WORD
    return not (is_fragment or is_too_long or word in STOP_WORDS or word.isdigit())


def _places_on_the_map(centres: Floats, grid: tuple[int, int]) -> list[tuple[int, int]]:
    """Give each topic the tile nearest to where it lies along the two main directions."""
    from scipy.optimize import linear_sum_assignment

    directions, _, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    plane = np.pad(directions, ((0, 0), (0, 1)))[:, [1, 0]]  # The main one runs across.
    wanted = plane.argsort(axis=0).argsort(axis=0) / max(len(centres) - 1, 1) * np.subtract(grid, 1)
    tiles = list(np.ndindex(grid))
    _, chosen = linear_sum_assignment(((wanted[:, None] - np.array(tiles)) ** 2).sum(axis=2))
    return [(tiles[tile][0], tiles[tile][1]) for tile in chosen]
