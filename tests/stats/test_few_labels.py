from itertools import product

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom, norm

from knowwhen.stats.few_labels import Boundary, RisingMap, SequentialTest, fit_rising_map
from knowwhen.stats.risk_control import LOWEST_THRESHOLD

RISK, DELTA = 0.2, 0.1
RUNS = 300
GRID = np.linspace(0, 1, 2001)
# The chance of an error at each score.
WORLDS = {
    "informative": lambda score: 0.8 * (1 - score) ** 2 + 0.02,
    "just too risky everywhere": lambda score: np.full_like(score, 0.201),
    "barely sloping": lambda score: 0.25 - 0.06 * score,
    "wrong when surest": lambda score: np.where(score > 0.9, 0.4, 0.12),
    "a bad patch": lambda score: np.where(abs(score - 0.65) < 0.1, 0.42, 0.05),
}


def with_ties(score):
    return np.round(score * 4) / 4


def draw(world, size, rng, blur=np.asarray):
    score = rng.random(size)
    return blur(score), rng.random(size) >= WORLDS[world](score)


def planned(scores, seed=0, risk=RISK):
    return SequentialTest(scores, risk, DELTA, np.random.default_rng(seed))


def history(test, correct, budget):
    """Answer the test's questions, and return its progress before each and after the last."""
    labels, states = {}, [test.replay({})]
    while len(labels) < budget and (row := states[-1].next_row) is not None:
        labels[row] = correct[row]
        states.append(test.replay(labels))
    return states


def certified_at_any_time(scores, correct, rng):
    """Return every threshold that has passed at some time, since a person may quit then."""
    test = SequentialTest(scores, RISK, DELTA, rng)
    last = test.replay(dict(enumerate(correct))).certificate
    return [threshold for threshold in test.thresholds if last and threshold >= last.threshold]


def failures(certified, world, blur=np.asarray):
    """Count the runs in which a person who knows the truth could quit with a false certificate."""
    rng, errors, scores = np.random.default_rng(0), WORLDS[world](GRID), blur(GRID)
    runs = (certified(*draw(world, 400, rng, blur), rng) for _ in range(RUNS))
    return sum(any(errors[scores >= t].mean() > RISK for t in thresholds) for thresholds in runs)


@pytest.mark.parametrize("blur", [np.asarray, with_ties])
@pytest.mark.parametrize("world", WORLDS)
def test_quitting_at_the_luckiest_moment_fails_no_more_often_than_delta(world, blur):
    assert failures(certified_at_any_time, world, blur) <= binom.ppf(0.99, RUNS, DELTA)


def test_the_simulation_catches_a_fixed_size_test_that_is_tried_after_every_label():
    def peeking(scores, correct, _):
        errors = np.cumsum(~correct[scores >= 0.8])
        passes = binom.cdf(errors, np.arange(1, len(errors) + 1), RISK) <= DELTA
        return [0.8] if passes.any() else []

    assert failures(peeking, "just too risky everywhere") > binom.ppf(0.99, RUNS, DELTA)


@pytest.mark.parametrize("risk", [0.3, 0.5])
def test_a_boundary_spends_what_it_may_over_every_possible_run_of_labels(risk):
    spendable = 0.2 * np.sqrt(np.arange(15) / 14)
    boundary, passed = Boundary(risk, spendable), np.zeros(15)
    for wrong in product([0, 1], repeat=14):
        errors = np.cumsum(wrong)
        passes = [n for n in range(1, 15) if boundary.labels_needed(errors[n - 1]) == n]
        if passes:
            passed[passes[0] :] += risk ** errors[-1] * (1 - risk) ** (14 - errors[-1])
    assert (passed <= spendable + 1e-12).all()
    assert passed[-1] > 0.15


def test_a_hundred_labels_certify_most_of_the_best_possible_coverage_of_082():
    rng, coverage = np.random.default_rng(0), []
    for seed in range(20):
        scores, correct = draw("informative", 2000, rng)
        coverage.append(history(planned(scores, seed), correct, 100)[-1].coverage)
    assert 0.58 < np.mean(coverage) < 0.82


def test_progress_never_goes_back_and_reads_every_label_that_it_asked_for():
    scores, correct = draw("informative", 1000, np.random.default_rng(1))
    states = history(planned(scores), correct, 150)
    asked = [state.next_row for state in states[:-1]]
    assert [state.coverage for state in states] == sorted(state.coverage for state in states)
    assert states[-1].coverage == np.mean(scores >= states[-1].certificate.threshold) > 0.5
    assert sorted(states[-1].used) == sorted(asked) == sorted(set(asked))
    assert all(0 <= s.evidence < 1 and s.coverage <= s.next_coverage for s in states[:-1])


def test_labels_known_beforehand_save_questions_and_change_no_result():
    scores, correct = draw("informative", 1000, np.random.default_rng(2))
    end = history(planned(scores), correct, 1000)[-1]
    assert planned(scores).replay(dict(enumerate(correct))) == end

    test, labels = planned(scores), dict.fromkeys(np.flatnonzero(correct), True)
    while (row := (state := test.replay(labels)).next_row) is not None:
        labels[row] = correct[row]
    assert state == end


def test_a_flawless_log_is_certified_down_to_the_lowest_threshold():
    scores = np.linspace(0, 1, 1000)
    states = history(planned(scores), np.ones(1000, bool), 100)
    assert (states[-1].next_row, states[-1].evidence) == (None, 1)
    assert states[-1].certificate.threshold == LOWEST_THRESHOLD
    assert min(scores[list(states[-1].used)]) >= LOWEST_THRESHOLD


def test_a_hopeless_log_costs_few_labels():
    states = history(planned(np.linspace(0, 1, 5000)), np.zeros(5000, bool), 100)
    assert (len(states), states[-1].certificate, states[-1].next_row) == (4, None, None)


@pytest.mark.parametrize(("rows", "passes"), [(0, False), (1, False), (21, False), (22, True)])
def test_the_fewest_rows_are_enough_if_all_are_right(rows, passes):
    end = history(planned(np.full(rows, 0.5), risk=0.1), np.ones(rows, bool), 100)[-1]
    assert (end.certificate is not None, end.next_row) == (passes, None)


RANKS = np.linspace(0.05, 0.999, 2000)


@pytest.mark.parametrize("ranks", [True, False])
@pytest.mark.parametrize("labels", [[], [True] * 20, [False] * 20, [True] * 500 + [False] * 500])
def test_the_map_rises_strictly_whatever_the_labels_say(labels, ranks):
    scores = np.linspace(0.5, 1, len(labels))
    fitted = fit_rising_map(scores, np.array(labels, bool), RANKS, ranks=ranks)
    stored = RisingMap.model_validate_json(fitted.model_dump_json())
    probabilities = stored(np.linspace(0, 1, 10_001)).round(6)
    assert (np.diff(probabilities) > 0).all()
    assert 0 < probabilities[0] < probabilities[-1] < 1


def test_right_answers_at_the_top_do_not_vouch_for_the_bottom():
    low, high = fit_rising_map(RANKS[-400::20], np.ones(20, bool), RANKS)(np.array([0.1, 0.9]))
    assert low < 0.5
    assert 0.9 < high < 0.99


@pytest.mark.parametrize("level", [-0.5, 1, 2.5])
def test_a_hundred_labels_of_the_upper_ranks_give_fair_probabilities_for_all(level):
    rng, gaps = np.random.default_rng(0), []
    truth = expit(level + 1.3 * norm.ppf(np.linspace(0.001, 0.999, len(RANKS))))
    for _ in range(20):
        rows = rng.choice(np.arange(800, 2000), 100, replace=False)
        fitted = fit_rising_map(RANKS[rows], rng.random(100) < truth[rows], RANKS)
        gaps.append(np.abs(fitted(RANKS) - truth).mean())
    assert np.mean(gaps) < 0.08


def test_probabilities_stand_until_labels_show_that_they_are_too_high():
    rng = np.random.default_rng(0)
    truth = expit(rng.normal(0.5, 1.5, 2000))
    lenient = expit(logit(truth) + 1.5)
    unlabelled = fit_rising_map(truth[:0], np.ones(0, bool), truth, ranks=False)
    mended = fit_rising_map(lenient[:200], rng.random(200) < truth[:200], lenient, ranks=False)
    assert unlabelled(truth) == pytest.approx(truth, abs=0.005)
    assert np.abs(mended(lenient) - truth).mean() < 0.05 < np.abs(lenient - truth).mean()


def test_a_threshold_that_the_planning_rows_place_too_high_does_not_bar_the_way():
    scores = np.linspace(0.1, 0.8, 120)
    scores[np.random.default_rng(0).permutation(120)[:6]] = 0.9  # Half of those set aside.
    test = SequentialTest(scores, 0.5, 0.1, np.random.default_rng(0))
    assert test.replay(dict.fromkeys(range(120), True)).coverage == 1
