"""The arithmetic, on made-up scores."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from knowwhen.lab.choosing import calibration
from knowwhen.lab.choosing.fine_tuning import loss_of
from knowwhen.lab.choosing.scoring import Slate, best_apart, with_paraphrases
from knowwhen.stats.metrics import ece


def slate(*by_order):
    size = len(by_order[0])
    return Slate(list("abcde"[:size]), [list(scores) for scores in by_order], [2] * size, 30)


def too_sure(size, temperature):
    rng = np.random.default_rng(0)
    scores = [rng.normal(size=rng.integers(2, 6)) for _ in range(size)]
    rights = [np.arange(len(row)) == rng.choice(len(row), p=softmax(row)) for row in scores]
    return [slate(temperature * row - 50) for row in scores], rights


def test_the_temperature_is_recovered_and_questions_with_no_right_candidate_are_skipped():
    slates, rights = too_sure(2000, temperature=4)
    found = calibration.fit_temperature(slates, rights)
    assert found == pytest.approx(4, rel=0.1)
    assert (
        calibration.fit_temperature([*slates, slate([0, -9])], [*rights, np.zeros(2, bool)])
        == found
    )
    shares = calibration.with_temperature(slate([0, -2 * np.log(3)]), 2, coverage=0.8)
    assert shares == pytest.approx([0.6, 0.2])


def test_a_file_with_no_mistake_does_not_make_it_certain():
    temperature = calibration.fit_temperature([slate([0, -1])] * 20, [np.array([True, False])] * 20)
    assert 0.99 < calibration.with_temperature(slate([0, -1]), temperature, 1)[0] < 0.9999


def test_the_tree_makes_overconfident_scores_honest_on_other_questions():
    slates, rights = too_sure(3000, temperature=4)
    features = [calibration.tree_features(each, -3.0) for each in slates]
    assert features[0][0] == pytest.approx(
        [slates[0].probabilities[0], slates[0].entropy, -3, 30, 2]
    )
    trees = calibration.fit_tree(features[:1500], rights[:1500], np.arange(1500), seed=0)
    found = calibration.with_tree(features[1500:], trees)
    tops = list(map(calibration.best_first, slates[1500:], found))
    assert [each[0] for each in tops] == [each.probabilities.argmax() for each in slates[1500:]]
    right = np.array([marks[top[0]] for marks, top in zip(rights[1500:], tops, strict=True)])
    raw = np.array([each.probabilities.max() for each in slates[1500:]])
    assert ece(np.array([shares.max() for shares in found]), right) < 0.05 < 0.2 < ece(raw, right)


def test_orders_are_averaged_as_probabilities_and_give_signals():
    both = slate(np.log([0.09, 0.01]), np.log([0.2, 0.3]))
    assert both.probabilities == pytest.approx([0.65, 0.35])
    assert np.exp(both.log_probabilities) == pytest.approx([0.65, 0.35])
    assert both.signals(0) == pytest.approx(
        {
            "candidate_probability": 0.65,
            "candidate_margin": 0.3,
            "candidate_entropy": -0.65 * np.log(0.65) - 0.35 * np.log(0.35),
            "candidate_log_mass": np.log(0.3),
            "order_agreement": 0.5,
        },
        abs=1e-6,
    )


def test_the_two_losses_worked_out_by_hand():
    scores, right = torch.tensor([-1.0, -1.5, -4.0, 0.0]), torch.tensor([True, False, False, False])
    assert float(loss_of("margin", scores, right)) == 0.5 + 0 + 2
    assert float(loss_of("softmax", scores, right)) == pytest.approx(
        -np.log(softmax(scores.numpy())[0])
    )


def test_spans_apart_from_better_ones_come_first():
    scores = {
        "New York": -1,
        "York": -2,
        "in New York": -3,
        "new york": -4,
        "Boston": -5,
        "Yorkshire": -6,
    }
    assert best_apart(scores, 4) == ["New York", "Boston", "Yorkshire", "York"]


def test_no_paraphrase_counts_twice_or_for_two_candidates():
    trips = {"big": ["big", "large", "Small", "sized", *"wxyz"], "small": ["tiny", "sized"]}
    assert with_paraphrases({"big": ["big"], "small": ["small"]}, trips) == {
        "big": ["big", "large", "w", "x", "y"],
        "small": ["small", "tiny"],
    }
