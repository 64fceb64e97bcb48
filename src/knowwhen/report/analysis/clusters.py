"""APRICOT's clusters in a file of answers, and how tight they are."""

from collections.abc import Sequence

import numpy as np

from knowwhen.grading.rules.overlap import rouge_l
from knowwhen.methods.apricot.clusters import (
    NOISE,
    SMALLEST_CLUSTER,
    cluster_targets,
    find_clusters,
    standardised,
)
from knowwhen.models.onnx.small_model import Vectors
from knowwhen.report.analysis.results import ClusterStatistics, Similarity
from knowwhen.report.analysis.topics import EmbeddedSample
from knowwhen.stats.arrays import Bools, Ints
from knowwhen.stats.metrics import BINS, bin_numbers
from knowwhen.text.words import words

PAIRS_IN_A_CLUSTER, RANDOM_PAIRS = 5, 1000
LARGEST_SIZE_LISTED = 10
MOST_WORDS = 200


def analyse_clusters(
    sample: EmbeddedSample, correct_by_system: Sequence[Bools]
) -> list[ClusterStatistics]:
    """Describe the clusters for each system. Systems share them, and differ in their targets."""
    clusters = find_clusters(sample.vectors)
    clustered = clusters != NOISE
    sizes = np.bincount(np.bincount(clusters[clustered]).clip(max=LARGEST_SIZE_LISTED + 1))
    drawn = _pairs(clusters, np.random.default_rng(0))
    within, random = (_similarity(pairs, sample.texts, sample.vectors) for pairs in drawn)
    by_system = (cluster_targets(clusters, correct[sample.rows]) for correct in correct_by_system)
    return [
        ClusterStatistics(
            encoder=sample.encoder,
            rows=len(sample.rows),
            count=int(clusters.max()) + 1,
            noise_share=float(np.mean(~clustered)),
            sizes={
                str(size) if size <= LARGEST_SIZE_LISTED else f"{size}+": int(sizes[size])
                for size in range(SMALLEST_CLUSTER, len(sizes))
            },
            targets=np.bincount(bin_numbers(targets[clustered]), minlength=BINS).tolist(),
            within=within,
            random=random,
        )
        for targets in by_system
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
    """Return how alike these pairs of questions are on average, or None if there are none.

    Cosines are those of the standardised vectors, which the clustering saw.
    """
    from sklearn.preprocessing import normalize

    if not len(pairs):
        return None
    units = normalize(standardised(vectors))
    overlaps = [rouge_l(*(words(questions[row])[:MOST_WORDS] for row in pair)) for pair in pairs]
    cosines = (units[pairs[:, 0]] * units[pairs[:, 1]]).sum(axis=1)
    return Similarity(rouge_l=float(np.mean(overlaps)), cosine=float(cosines.mean()))
