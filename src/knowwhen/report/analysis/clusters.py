"""APRICOT's clusters in a file of answers, and how tight they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.grading.rouge import rouge_l
from knowwhen.methods.apricot.clusters import (
    NOISE,
    SMALLEST_CLUSTER,
    cluster_targets,
    find_clusters,
    standardised,
)
from knowwhen.models.onnx.encoder import Vectors
from knowwhen.report.analysis.embedding import Sample
from knowwhen.stats.arrays import Bools, Ints
from knowwhen.stats.metrics import BINS, bin_numbers
from knowwhen.text.words import words

PAIRS_IN_A_CLUSTER, RANDOM_PAIRS = 5, 1000
LARGEST_SIZE_APART = 10
MOST_WORDS = 200


@dataclass(frozen=True, slots=True)
class Similarity:
    """The mean over pairs of questions."""

    rouge_l: float
    cosine: float


@dataclass(frozen=True, slots=True)
class Clusters:
    encoder: str | None  # None: questions were compared by their words.
    rows: int
    count: int
    noise_share: float
    sizes: dict[str, int]  # Clusters by their size.
    targets: list[int]  # Clustered rows by their target, in ten bins.
    within: Similarity | None  # None: there are no clusters.
    random: Similarity | None


def analyse_clusters(sample: Sample, correct_by_system: Sequence[Bools]) -> list[Clusters]:
    """Systems share the clusters, and differ in their targets."""
    clusters = find_clusters(sample.vectors)
    clustered = clusters != NOISE
    sizes = np.bincount(np.bincount(clusters[clustered]).clip(max=LARGEST_SIZE_APART + 1))
    drawn = _pairs(clusters, np.random.default_rng(0))
    within, random = (_similarity(pairs, sample.texts, sample.vectors) for pairs in drawn)
    targets = (cluster_targets(clusters, own[sample.rows])[clustered] for own in correct_by_system)
    return [
        Clusters(
            encoder=sample.encoder,
            rows=len(sample.rows),
            count=int(clusters.max()) + 1,
            noise_share=float(np.mean(~clustered)),
            sizes={
                str(size) if size <= LARGEST_SIZE_APART else f"{size}+": int(sizes[size])
                for size in range(SMALLEST_CLUSTER, len(sizes))
            },
            targets=np.bincount(bin_numbers(own), minlength=BINS).tolist(),
            within=within,
            random=random,
        )
        for own in targets
    ]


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
