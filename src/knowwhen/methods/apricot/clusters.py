"""APRICOT's clusters of similar questions, and the targets that they give."""

import numpy as np

from knowwhen.models.onnx.small_model import Vectors
from knowwhen.stats.arrays import Bools, Floats, Ints

NOISE = -1
SMALLEST_CLUSTER = 3
# A table of all distances is much the faster way, but takes memory by the square of the rows.
MOST_ROWS_FOR_A_TABLE = 5000


def standardised(vectors: Vectors) -> Floats:
    wide = vectors.astype(np.float64)
    return np.asarray((wide - wide.mean(axis=0)) / (wide.std(axis=0) + 1e-6))


def find_clusters(vectors: Vectors) -> Ints:
    """Give each embedded question its cluster's number, from 0, or `NOISE`."""
    from sklearn.cluster import HDBSCAN

    if len(vectors) < 2 * SMALLEST_CLUSTER:
        return np.full(len(vectors), NOISE)
    algorithm = "brute" if len(vectors) <= MOST_ROWS_FOR_A_TABLE else "kd_tree"
    finder = HDBSCAN(
        min_cluster_size=SMALLEST_CLUSTER, min_samples=1, algorithm=algorithm, copy=False
    )
    return np.asarray(finder.fit_predict(standardised(vectors)), dtype=np.int64)


def cluster_targets(clusters: Ints, correct: Bools) -> Floats:
    """Return each row's target: its cluster's accuracy, or for noise its own label."""
    targets = correct.astype(np.float64)
    inside = clusters[clusters != NOISE]
    right = np.bincount(inside, targets[clusters != NOISE])
    targets[clusters != NOISE] = right[inside] / np.bincount(inside)[inside]
    return targets
