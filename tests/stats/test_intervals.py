import numpy as np
import pytest
from scipy.stats import binom, binomtest

from knowwhen.stats import intervals
from knowwhen.stats.estimates import estimate_auroc, estimate_brier, estimate_ece, summarise

RUNS = 100
FEWEST_COVERED = binom.ppf(0.001, RUNS, 0.95)


@pytest.mark.parametrize(("hits", "size"), [(0, 10), (10, 10), (7, 10), (312, 1000), (1, 1)])
def test_a_share_of_independent_rows_gets_wilsons_interval(hits, size):
    estimate = intervals.proportion(np.arange(size) < hits, np.arange(size))
    expected = binomtest(hits, size).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("estimate", "accuracy_of", "truth"),
    [
        (estimate_brier, lambda p: p, 1 / 6),
        (estimate_auroc, lambda p: p, 5 / 6),
        (estimate_ece, lambda p: p, 0.0),
        (estimate_ece, lambda p: p**2, 1 / 6),
        (estimate_ece, lambda p: 0.9 * p, 0.05),
    ],
)
def test_intervals_cover_the_true_value(monkeypatch, estimate, accuracy_of, truth):
    monkeypatch.setattr(intervals, "MOST_RESAMPLES", 200)
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(RUNS):
        confidence = rng.random(500)
        found = estimate(confidence, rng.random(500) < accuracy_of(confidence), np.arange(500))
        covered += found.low <= truth <= found.high
        widths.append(found.high - found.low)
    assert covered >= FEWEST_COVERED
    assert np.mean(widths) < 0.12


def test_copies_of_a_row_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    confidence, groups = rng.random(200), np.arange(200)
    correct = rng.random(200) < confidence
    once = summarise(confidence, correct, groups)
    copied = summarise(*(np.repeat(values, 5) for values in (confidence, correct, groups)))
    for name in ("accuracy", "brier", "ece", "smece", "auroc"):
        one, other = getattr(once, name), getattr(copied, name)
        assert (other.low, other.high) == pytest.approx((one.low, one.high), abs=1e-6)


def test_one_row_has_a_value_but_no_bootstrap_interval():
    found = summarise(np.array([0.75]), np.array([True]), np.array([0]))
    assert found.brier == intervals.Estimate(0.0625, None, None)
    assert found.auroc.value is None


@pytest.mark.parametrize("sizes", [[12], [10, 40, 200]])
def test_means_of_shares_and_of_gains_cover_their_truth(sizes):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        draws = [rng.random(size) for size in sizes]
        before = [draw < 0.2 for draw in draws]
        after = [(draw > 0.05) & (draw < 0.4) for draw in draws]
        share, gain = intervals.mean_of_shares(before), intervals.mean_of_gains(before, after)
        covered.append([share.low <= 0.2 <= share.high, gain.low <= 0.15 <= gain.high])
    assert all(0.92 < rate < 0.995 for rate in np.mean(covered, axis=0))
