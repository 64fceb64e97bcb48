import numpy as np
import pytest

from knowwhen.stats.sequential import RisingShares, highest_shares, start_of_rise


def run(hits, limits, alpha=0.05, step=None):
    test = RisingShares(np.array(limits), alpha)
    for start in range(0, len(hits), step or len(hits)):
        test.add(hits[start : start + (step or len(hits))])
    return test


def test_looking_after_every_row_keeps_false_alarms_within_alpha():
    rng = np.random.default_rng(0)
    alarms = [run(rng.random((1500, 1)) < 0.1, [0.1], alpha=0.3).crossing for _ in range(400)]
    assert 0.02 < np.mean([alarm is not None for alarm in alarms]) < 0.3


def test_a_late_rise_is_found_soon_and_traced_to_its_start():
    rng = np.random.default_rng(0)
    shares = np.full((50_300, 3), 0.1)
    shares[50_000:, 1] = 0.6
    hits = rng.random(shares.shape) < shares
    crossing = run(hits, [0.15] * 3).crossing
    assert (crossing.share, 50_000 < crossing.row < 50_100) == (1, True)
    assert start_of_rise(hits[: crossing.row + 1, 1], 0.15) == pytest.approx(50_000, abs=10)


def test_batches_make_no_difference():
    hits = np.random.default_rng(0).random((700, 2)) < 0.18
    assert 0 < run(hits[:200], [0.1, 0.5]).evidence < 1
    assert run(hits[:200], [0.1, 0.5], step=1).evidence == pytest.approx(
        run(hits[:200], [0.1, 0.5]).evidence
    )
    assert run(hits, [0.1, 0.5], step=7).crossing == run(hits, [0.1, 0.5]).crossing is not None


def test_upper_bounds_are_exact_at_both_ends():
    bounds = highest_shares(np.array([0, 10]), np.array([10, 10]), 0.1)
    assert bounds == pytest.approx([1 - 0.05**0.1, 1])
