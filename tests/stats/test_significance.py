import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from knowwhen.stats import metrics
from knowwhen.stats.estimates import METRICS, Runs, summarise
from knowwhen.stats.significance import (
    ASO_THRESHOLD,
    aso,
    benjamini_hochberg,
    holm,
    violation_ratio,
)

SCORES = st.lists(st.integers(0, 20), min_size=1, max_size=12).map(lambda v: np.array(v) / 20)


def test_the_violation_ratio_worked_out_by_hand():
    # B is 1 higher on the 100 quantiles up to the median, and 2 lower on the 99 above it.
    assert violation_ratio(np.array([0.0, 4]), np.array([2.0, 1])) == pytest.approx(100 / 496)


@given(SCORES, SCORES)
def test_the_ratios_of_both_directions_add_up_to_one(a, b):
    assert violation_ratio(a, b) + violation_ratio(b, a) == pytest.approx(1)
    assert violation_ratio(a, b) <= aso(a, b) <= aso(a, b, comparisons=5) <= 1


def test_aso_finds_a_real_lead_and_seldom_an_imagined_one():
    rng = np.random.default_rng(0)

    def wins(lead):
        pairs = rng.normal(size=(100, 2, 10))
        return sum(aso(a + lead, b) < ASO_THRESHOLD for a, b in pairs)

    assert wins(2) > 90
    assert wins(0) < 20


def honest(rng, size):
    confidence = rng.uniform(0.05, 0.95, size)
    return confidence, rng.random(size) < confidence, np.arange(size)


def test_one_run_has_the_figures_of_evaluate_and_several_their_mean():
    confidence, correct, groups = honest(np.random.default_rng(0), 200)
    expected = summarise(confidence, correct, groups)
    twice = Runs(np.array([confidence, confidence**2]), correct, groups)
    for metric in METRICS:
        assert Runs(confidence[None], correct, groups).estimate(metric) == getattr(expected, metric)
        each = [getattr(metrics, metric)(run, correct) for run in twice.confidences]
        assert twice.estimate(metric).value == pytest.approx(np.mean(each))


def test_pairing_shows_a_gap_that_separate_intervals_hide():
    confidence, correct, groups = honest(np.random.default_rng(0), 400)
    worse = Runs(confidence[None], correct, groups)
    better = Runs((confidence + 0.02 * (correct - confidence))[None], correct, groups)
    assert worse.estimate("brier").low < better.estimate("brier").high
    assert worse.minus(better, "brier").low > 0


def test_honest_confidences_are_not_found_worse_calibrated_than_a_constant():
    rng = np.random.default_rng(0)
    lows = []
    for _ in range(20):
        confidence, correct, groups = honest(rng, 300)
        constant = Runs(np.full((1, 300), 0.5), correct, groups)
        lows.append(Runs(confidence[None], correct, groups).minus(constant, "ece").low)
    assert sum(low > 0 for low in lows) <= 1
    assert Runs(confidence[None] ** 4, correct, groups).minus(constant, "ece").low > 0


def test_holms_correction_worked_out_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_discoveries_are_those_of_scipy():
    rng = np.random.default_rng(0)
    for _ in range(200):
        p_values = rng.random(rng.integers(1, 30)) ** 4
        assert benjamini_hochberg(p_values, 0.05) == list(false_discovery_control(p_values) <= 0.05)
