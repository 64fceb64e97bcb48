"""Two scorings of the same answers, and rows that a calibrator was fitted on."""

import json

import numpy as np
import pytest
from helpers import analysed, invoke, noise_rows, warned, without, write_jsonl
from scipy.special import expit

import knowwhen
from knowwhen import InputError
from knowwhen.records.writing import write_rows
from knowwhen.stats import intervals


def scoring(noise, seed=0, size=400, threshold=None):
    """The same answers each time, scored by their true log-odds plus noise."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0.5, 1.5, size)
    correct = rng.random(size) < expit(logits)
    confidence = expit(
        logits + np.random.default_rng([seed, int(100 * noise)]).normal(0, noise, size)
    )
    rows = [
        {"question": f"What is item {n}?", "answer": "a", "correct": bool(right), "confidence": p}
        for n, (right, p) in enumerate(zip(correct, confidence.tolist(), strict=True))
    ]
    if threshold is None:
        return rows
    return [
        row | {"decision": "answer" if row["confidence"] >= threshold else "abstain"}
        for row in rows
    ]


def brier(rows):
    return np.mean([(row["confidence"] - row["correct"]) ** 2 for row in rows])


def evaluated(tmp_path, new, old, *flags):
    new, old = write_jsonl(tmp_path / "new.jsonl", new), write_jsonl(tmp_path / "old.jsonl", old)
    return invoke("evaluate", new, "--against", old, *flags)


def test_differences_are_paired_by_row_however_the_files_are_sorted():
    good, poor = scoring(0, threshold=0.6), scoring(3, threshold=0.6)
    changes = knowwhen.evaluate(good, against=without(poor[::-1], "correct")).against.changes
    assert list(changes) == ["brier", "auroc", "ece", "coverage", "risk"]
    assert changes["brier"].difference.value == pytest.approx(brier(good) - brier(poor))
    assert {changes[name].direction for name in ("brier", "auroc", "ece", "risk")} == {"better"}


def test_pairing_shows_a_small_steady_loss_that_the_two_intervals_hide():
    old = scoring(0)
    new = [
        row | {"confidence": 0.99 * row["confidence"] + 0.01 * (not row["correct"])} for row in old
    ]
    evaluation = knowwhen.evaluate(new, against=old)
    assert evaluation.brier.low < brier(old) < evaluation.brier.high
    assert evaluation.against.changes["brier"].direction == "worse"


def test_two_equally_good_scorings_seldom_differ(monkeypatch):
    monkeypatch.setattr(intervals, "MOST_RESAMPLES", 200)
    runs = [
        knowwhen.evaluate(scoring(1, seed, 150), against=scoring(1.01, seed, 150)).against.changes
        for seed in range(40)
    ]
    for name in ("brier", "auroc", "ece"):
        assert sum(changes[name].direction != "unclear" for changes in runs) <= 5


def test_the_bound_fails_only_a_scoring_that_is_clearly_worse_by_more_than_it(tmp_path):
    good, poor = scoring(0), scoring(3)
    failed = evaluated(tmp_path, poor, good, "--max-worsening", 0.01)
    assert failed.exit_code == 1
    assert "Failed: AUROC is worse than in" in failed.stderr
    assert evaluated(tmp_path, poor, good, "--max-worsening", 0.5).exit_code == 0
    assert evaluated(tmp_path, good, poor, "--max-worsening", 0).exit_code == 0
    printed = json.loads(evaluated(tmp_path, poor, good, "--json").stdout)
    assert printed["against"]["changes"]["auroc"]["difference"]["high"] < 0


def test_a_refit_that_lost_its_decisions_misses_the_bound(tmp_path):
    result = evaluated(tmp_path, scoring(0), scoring(0, threshold=0.6), "--max-worsening", 0.1)
    assert (result.exit_code, "lacks what" in result.stderr) == (1, True)


def test_other_answers_are_refused_by_their_first_row():
    other = [row | {"answer": "b"} if n == 7 else row for n, row in enumerate(scoring(0))]
    with pytest.raises(InputError, match=r"Row 8 .*has no counterpart"):
        knowwhen.evaluate(scoring(0), against=other)


def test_a_report_on_two_scorings_leads_with_their_difference():
    report = analysed({"new": scoring(0), "old": scoring(3)})
    assert report.summary().startswith("new is better than old on Brier")
    assert "tie" not in report.summary().split()


@pytest.fixture(scope="module")
def memorised():
    """Scores of training rows and of new rows, from a log whose labels are noise."""
    train = noise_rows(200, 0)
    calibrator = knowwhen.fit(train, encoder=None)
    seen = [
        row | {"confidence": 0.1 + 0.8 * row["correct"]} for row in calibrator.score_rows(train)
    ]
    return seen, list(calibrator.score_rows(noise_rows(200, 1)))


def test_training_rows_are_left_out_of_figures_and_bounds_and_that_is_said_first(
    memorised, tmp_path
):
    seen, new = memorised
    assert knowwhen.evaluate(seen + new).auroc == knowwhen.evaluate(new).auroc
    result = invoke("evaluate", write_jsonl(tmp_path / "a.jsonl", seen + new), "--min-auroc", 0.7)
    assert result.exit_code == 1
    for said in (result.stdout, analysed(seen + new).summary()):
        assert said.startswith("The calibrator saw 200 of these 400 answers in training")


def test_training_rows_alone_meet_no_bound_even_from_a_spreadsheet(memorised, tmp_path):
    rows = [{name.replace("_", " ").title(): row[name] for name in row} for row in memorised[0]]
    write_rows(path := tmp_path / "seen.csv", rows)
    with warned():
        result = invoke("evaluate", path, "--min-auroc", 0.7)
    assert result.stdout.startswith("Every answer here was seen in training")
    assert (result.exit_code, "none is left to meet" in result.stderr) == (1, True)


def test_a_comparison_leaves_out_what_either_calibrator_was_fitted_on():
    old = [row | {"seen_in_training": n < 100} for n, row in enumerate(scoring(3))]
    new = [row | {"seen_in_training": n >= 350} for n, row in enumerate(scoring(0))]
    paired = knowwhen.evaluate(new, against=old).against
    assert (paired.n, paired.seen_in_training) == (250, 150)
    assert paired.changes["brier"].old == pytest.approx(brier(old[100:350]))
