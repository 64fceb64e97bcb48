"""A judge's figures, corrected by people's labels."""

import pytest
from helpers import analysed, invoke, write_jsonl

import knowwhen
from knowwhen import InputError


def judged(checked=100, **fields):
    """Six answers in ten are right. The judge passes those, and half of the wrong ones."""
    rows = []
    for number in range(1000):
        is_right, passes = number % 10 < 6, number % 10 < 8
        row = {"question": f"What is item {number}?", "answer": "a", "judge_correct": passes}
        by_a_person = {"correct": is_right, "grader": "person", **fields}
        rows.append(
            row | (by_a_person if number < checked else {"correct": passes, "grader": "judge"})
        )
    return rows


def test_a_random_sample_corrects_the_judge_and_measures_its_errors():
    evaluation = knowwhen.evaluate(judged())
    judge = evaluation.judge
    assert (judge.n, judge.sampled, judge.accuracy.value) == (1000, 100, 0.8)
    assert (judge.passes_wrong.value, judge.fails_right.value) == (0.5, 0)
    assert judge.corrected_accuracy.value == pytest.approx(0.6)
    assert judge.corrected_accuracy.low < 0.6 < judge.corrected_accuracy.high < 0.7
    assert evaluation.accuracy == judge.corrected_accuracy


def test_labels_that_were_chosen_by_score_correct_nothing():
    judge = knowwhen.evaluate(judged(label_sample="by_score")).judge
    assert (judge.sampled, judge.not_random, judge.corrected_accuracy.value) == (0, 100, None)


def test_an_unchecked_judge_is_said_to_be_so():
    assert "its errors are unknown" in " ".join(knowwhen.evaluate(judged(0)).summary().split())


def test_a_bound_on_accuracy_goes_by_the_corrected_figure(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [row | {"confidence": 0.7} for row in judged()])
    result = invoke("evaluate", path, "--min-accuracy", 0.7)
    assert (result.exit_code, "Corrected accuracy is 0.6," in result.stderr) == (1, True)


def test_a_report_opens_with_the_correction():
    said = " ".join(analysed(judged()).summary().split())
    assert said.startswith("A judge made 900 of these labels")
    assert "accuracy is 60.0%" in said


def test_a_verdict_that_cannot_be_read_is_an_error():
    with pytest.raises(InputError, match=r"Row 1.*'judge_correct'"):
        knowwhen.evaluate([judged()[0] | {"judge_correct": "perhaps"}])
