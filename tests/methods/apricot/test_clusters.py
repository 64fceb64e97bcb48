import numpy as np
import pytest

from knowwhen.methods.apricot import clusters
from knowwhen.methods.apricot.clusters import NOISE, cluster_targets, find_clusters


def test_targets_are_cluster_accuracies_and_noise_keeps_its_label():
    numbers = np.array([0, 0, 0, 1, 1, 1, 1, NOISE, NOISE])
    correct = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0], dtype=bool)
    assert cluster_targets(numbers, correct) == pytest.approx([1 / 3] * 3 + [0.75] * 4 + [1, 0])


def test_with_no_clusters_the_targets_are_the_labels():
    assert cluster_targets(np.full(3, NOISE), np.array([True, False, True])).tolist() == [1, 0, 1]


def test_two_knots_and_a_stray_point_give_the_targets_worked_out_by_hand():
    points = [(0, 0), (0, 0.1), (0.1, 0), (5, 0), (5, 0.1), (5.1, 0), (5.1, 0.1), (2.5, 90)]
    # Unless each dimension is standardised, the second one alone decides.
    vectors = np.array(points, dtype=np.float32) * np.float32([1e-3, 1])
    correct = np.array([1, 1, 0, 0, 0, 0, 1, 1], dtype=bool)
    found = find_clusters(vectors)
    assert found[-1] == NOISE
    assert cluster_targets(found, correct) == pytest.approx([2 / 3] * 3 + [0.25] * 4 + [1])


def test_the_way_that_saves_memory_finds_the_same_clusters(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(60, 16)).repeat(4, axis=0) + rng.normal(0, 0.6, size=(240, 16))

    def together():
        found = find_clusters(vectors.astype(np.float32))
        return (found[:, None] == found) & (found != NOISE)

    by_table = together()
    monkeypatch.setattr(clusters, "MOST_ROWS_FOR_A_TABLE", 0)
    assert by_table.sum() > 500
    assert (together() == by_table).all()
