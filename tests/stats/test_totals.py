import numpy as np
import pytest
from scipy.stats import binomtest

from knowwhen.stats.intervals import bootstrap
from knowwhen.stats.totals import Resampler, apply, from_draws


def mean(totals):
    return totals[..., 1] / totals[..., 0]


def counts_of(values):
    return np.column_stack([np.ones(len(values)), values])


def test_summed_counts_give_the_plain_bootstraps_interval_for_any_subset():
    rng = np.random.default_rng(0)
    values, groups = rng.normal(size=300), rng.integers(60, size=300)
    subsets = [np.arange(300), np.flatnonzero(values > 0), np.array([], dtype=int)]
    whole, part, empty = apply(mean, Resampler(groups).totals(counts_of(values), subsets))
    for draws, keep in ((whole, values > -9), (part, values > 0)):
        expected = bootstrap(lambda rows, keep=keep: values[rows][keep[rows]].mean(), groups)
        found = from_draws(draws, groups=60)
        assert [found.value, found.low, found.high] == pytest.approx(
            [expected.value, expected.low, expected.high]
        )
    assert from_draws(empty, groups=0).value is None


def test_a_gap_that_never_varies_still_has_an_interval_as_wide_as_a_sign_test():
    assert from_draws(np.ones(1001), 5, (-1, 1)).low < 0 < from_draws(np.ones(1001), 6, (-1, 1)).low
    assert from_draws(np.zeros(1001), 200, (-1, 1)).high == pytest.approx(0.018, abs=0.001)
    assert from_draws(np.zeros(1001), 200).high is None


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (30, 18), (12, 12), (0, 0)])
def test_swapping_hits_and_misses_is_mcnemars_exact_test(wins, losses):
    first = np.repeat([1, 0, 1], [wins, losses, 100])
    second = np.repeat([0, 1, 1], [wins, losses, 100])
    resampler = Resampler(np.arange(len(first)))
    (p_value,) = resampler.swap_tests([counts_of(first), counts_of(second)], mean)
    assert p_value == pytest.approx(binomtest(wins, wins + losses).pvalue if wins else 1, abs=0.02)


def test_a_gap_beyond_every_swap_gets_a_tiny_p_value_unless_it_lies_in_few_groups():
    counts = [counts_of(np.ones(100)), counts_of(np.zeros(100))]
    assert Resampler(np.arange(100)).swap_tests(counts, mean)[0] < 1e-10
    assert Resampler(np.arange(100) % 3).swap_tests(counts, mean)[0] > 0.2
