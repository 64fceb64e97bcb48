import numpy as np
from scipy.stats import binom

from knowwhen.stats.changepoint import start_of_worse_tail


def start(wrong, alpha):
    return start_of_worse_tail(wrong, [np.ones_like(wrong), np.arange(len(wrong)) % 2 == 0], alpha)


def test_an_unchanged_log_raises_an_alarm_no_more_often_than_alpha():
    rng = np.random.default_rng(0)
    alarms = sum(start(rng.random(400) < 0.3, 0.05) > 0 for _ in range(400))
    assert alarms <= binom.ppf(0.99, 400, 0.05)


def test_a_worse_tail_is_found_near_its_start():
    rng, chance = np.random.default_rng(0), np.repeat([0.15, 0.4], [800, 200])
    starts = np.array([start(rng.random(1000) < chance, 0.004) for _ in range(50)])
    assert np.mean(np.abs(starts - 800) <= 50) > 0.85


def test_a_gradual_decline_leads_to_its_last_stretch_and_a_gain_to_nothing():
    wrong = np.random.default_rng(0).random(20_000) < np.linspace(0.05, 0.6, 20_000)
    assert start(wrong, 0.004) >= 16_000
    assert start(wrong[::-1], 0.004) == 0


def test_logs_too_short_to_test_have_no_worse_tail():
    assert [start(np.ones(size, dtype=bool), 0.05) for size in (0, 1, 5)] == [0, 0, 0]
