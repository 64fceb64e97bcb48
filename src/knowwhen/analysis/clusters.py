"""APRICOT's clusters in a file of answers, how tight they are, and the topics above them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowwhen.analysis.scored import Scored
from knowwhen.analysis.topics import Topic, find_topics
from knowwhen.calibrators import DEFAULT_ENCODER, NO_ENCODER
from knowwhen.calibrators.clusters import (
    MOST_ROWS_FOR_A_TABLE,
    NOISE,
    SMALLEST_CLUSTER,
    cluster_targets,
    find_clusters,
    standardised,
)
from knowwhen.calibrators.encoder import Encoder, Vectors
from knowwhen.calibrators.encoder_files import EncoderUnavailableError
from knowwhen.errors import warn
from knowwhen.grading.rouge import rouge_l
from knowwhen.stats.arrays import Ints
from knowwhen.stats.metrics import BINS, bin_numbers
from knowwhen.text.words import words

FEWEST_QUESTIONS = 10
PAIRS_IN_A_CLUSTER, RANDOM_PAIRS = 5, 1000
LARGEST_SIZE_APART = 10
WORD_DIMENSIONS = 100
MOST_WORDS = 200


@dataclass(frozen=True, slots=True)
class Similarity:
    """The mean over pairs of questions."""

    rouge_l: float
    cosine: float


@dataclass(frozen=True, slots=True)
class ClusterAnalysis:
    encoder: str | None  # None: questions were compared by their words.
    rows: int
    accuracy: float
    count: int
    noise_share: float
    sizes: dict[str, int]  # Clusters by their size.
    targets: list[int]  # Clustered rows by their target, in ten bins.
    within: Similarity | None  # None: there are no clusters.
    random: Similarity | None
    topics: list[Topic]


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

    def embed(self, questions: list[str]) -> Vectors:
        if self.encoder:
            return self.encoder.embed_many(questions, "questions")
        return _word_vectors(questions)


def analyse_clusters(scored: Scored, embedder: Embedder) -> ClusterAnalysis | None:
    """Return None if there are too few questions. A large file is sampled."""
    rng = np.random.default_rng(0)
    asked = np.flatnonzero([bool(record.question) for record in scored.records])
    scored = scored.take(np.sort(rng.permutation(asked)[:MOST_ROWS_FOR_A_TABLE]))
    questions = [record.question for record in scored.records]
    if len(set(questions)) < FEWEST_QUESTIONS:
        return None
    vectors = embedder.embed(questions)
    clusters = find_clusters(vectors)
    clustered = clusters != NOISE
    sizes = np.bincount(np.bincount(clusters[clustered]).clip(max=LARGEST_SIZE_APART + 1))
    targets = cluster_targets(clusters, scored.correct)[clustered]
    within, random = (_similarity(pairs, questions, vectors) for pairs in _pairs(clusters, rng))
    return ClusterAnalysis(
        encoder=embedder.encoder.identity.name if embedder.encoder else None,
        rows=len(questions),
        accuracy=float(scored.correct.mean()),
        count=int(clusters.max()) + 1,
        noise_share=float(np.mean(~clustered)),
        sizes={
            str(size) if size <= LARGEST_SIZE_APART else f"{size}+": int(sizes[size])
            for size in range(SMALLEST_CLUSTER, len(sizes))
        },
        targets=np.bincount(bin_numbers(targets), minlength=BINS).tolist(),
        within=within,
        random=random,
        topics=find_topics(scored, vectors),
    )


def _pairs(clusters: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw pairs of rows from the same cluster, and from different ones."""
    members = [np.flatnonzero(clusters == number) for number in range(clusters.max() + 1)]
    within = [rng.choice(rows, 2, replace=False) for rows in members * PAIRS_IN_A_CLUSTER]
    random = []
    for _ in range(RANDOM_PAIRS if len(members) > 1 else 0):
        random.append([rng.choice(members[n]) for n in rng.choice(len(members), 2, replace=False)])
    return np.array(within), np.array(random)


def _similarity(pairs: Ints, questions: list[str], vectors: Vectors) -> Similarity | None:
    """Cosines are of the standardised vectors, which the clustering saw."""
    from sklearn.preprocessing import normalize

    if not len(pairs):
        return None
    units = normalize(standardised(vectors))
    overlaps = [rouge_l(*(words(questions[row])[:MOST_WORDS] for row in pair)) for pair in pairs]
    cosines = (units[pairs[:, 0]] * units[pairs[:, 1]]).sum(axis=1)
    return Similarity(rouge_l=float(np.mean(overlaps)), cosine=float(cosines.mean()))


def _word_vectors(questions: list[str]) -> Vectors:
    """Latent semantic analysis, which needs no download."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    weights = TfidfVectorizer(analyzer=lambda text: words(text) or [text]).fit_transform(questions)
    _, _, directions = randomized_svd(weights, min(WORD_DIMENSIONS, *weights.shape), random_state=0)
    return np.asarray(normalize(weights @ directions.T), dtype=np.float32)
