"""Weighing templates, on made-up scores."""

import numpy as np
import pytest
from scipy.special import log_softmax

from knowwhen.lab.probing.ensembles import ScoreTable


def test_learned_weights_recover_the_mixture_that_made_the_data():
    rng = np.random.default_rng(0)
    scores = log_softmax(3 * rng.normal(size=(3, 3000, 6)), axis=2)
    drawn = (np.tensordot([0.7, 0.3, 0], scores, 1) + rng.gumbel(size=(3000, 6))).argmax(axis=1)
    table = ScoreTable(scores, np.eye(6, dtype=bool)[drawn], scores.argmax(axis=2) == drawn)
    assert table.learned_weights() == pytest.approx([0.7, 0.3, 0], abs=0.03)
    assert table.best_first().tolist() == [0, 1, 2]
