import numpy as np
import pytest

from knowwhen.stats.intervals import UNDEFINED, proportion
from knowwhen.stats.judging import corrected_accuracy, judge_errors


def flags(text):
    return np.array([mark == "1" for mark in text])


def test_error_rates_by_hand():
    errors = judge_errors(judge=flags("111001110"), people=flags("000001111"))
    assert (errors.wrong, errors.passes_wrong.value) == (5, 0.6)
    assert (errors.right, errors.fails_right.value) == (4, 0.25)
    assert "passes 3 of the 5 that people found wrong: 60% (95% interval 23% to 88%)" in str(errors)


def test_a_rate_with_no_answers_is_undefined():
    errors = judge_errors(flags("10"), flags("11"))
    assert errors.passes_wrong == UNDEFINED
    assert "untested on wrong answers" in str(errors)


def test_the_correction_by_hand_reads_only_the_sample():
    judge, sampled = flags("1111111100"), flags("1111000010")
    for others in ("0000", "1111"):
        people = flags(f"1110{others}00")
        assert corrected_accuracy(judge, people, sampled, np.arange(10)).value == pytest.approx(0.6)


def test_a_verdict_that_nobody_checked_may_be_wrong_every_time():
    judge = np.arange(1000) < 600
    sampled = np.arange(1000) < 200
    estimate = corrected_accuracy(judge, judge, sampled, np.arange(1000))
    assert (estimate.value, estimate.high) == (0.6, 1)
    assert corrected_accuracy(judge, judge, judge & ~judge, np.arange(1000)) == UNDEFINED


@pytest.mark.parametrize(
    ("accuracy", "passes_wrong", "fails_right", "labels", "repeats"),
    [
        (0.6, 0.4, 0.05, 100, 1),
        (0.9, 0.05, 0.01, 30, 1),
        (0.3, 0.85, 0.07, 50, 1),
        (0.5, 0.9, 0.9, 50, 1),
        (0.6, 0.3, 0.1, 400, 20),
    ],
)
def test_the_corrected_interval_covers_the_true_accuracy(
    accuracy, passes_wrong, fails_right, labels, repeats
):
    rng, size, covered = np.random.default_rng(0), 1000, []
    groups = np.arange(size) // repeats
    for _ in range(600):
        people = (rng.random(size) < accuracy)[groups]
        judge = rng.random(size) < np.where(people, 1 - fails_right, passes_wrong)
        estimate = corrected_accuracy(judge, people, rng.permutation(size) < labels, groups)
        covered.append(estimate.low <= accuracy <= estimate.high)
    assert np.mean(covered) >= 0.925  # Three standard errors below 0.95.


def test_a_good_judge_narrows_the_interval_of_the_sample_alone():
    rng, groups = np.random.default_rng(0), np.arange(5000)
    people = rng.random(5000) < 0.6
    judge, sampled = people ^ (rng.random(5000) < 0.05), groups < 200
    corrected = corrected_accuracy(judge, people, sampled, groups)
    alone = proportion(people[sampled], groups[sampled])
    assert corrected.high - corrected.low < 0.65 * (alone.high - alone.low)
