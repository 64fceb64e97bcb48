import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from helpers import confidences, labels, noise_rows, without
from sklearn.metrics import roc_auc_score

import knowwhen
from knowwhen.methods.stacked.training import Stacked
from knowwhen.stats.metrics import brier, ece
from knowwhen.stats.splits import assign_folds


def fit(rows, **settings):
    return knowwhen.fit(rows, encoder=None, **settings)


def flat(summary):
    return " ".join(summary.split())


def test_it_beats_the_raw_likelihood_on_new_real_answers(scored):
    confidence, correct = np.array([row["confidence"] for row in scored]), labels(scored)
    likelihood = np.array([row.get("answer_probability", 0) for row in scored])
    assert roc_auc_score(correct, confidence) > roc_auc_score(correct, likelihood) + 0.04
    assert brier(confidence, correct) < 0.6 * correct.var()
    assert ece(confidence, correct) < 0.05


def test_held_out_figures_foretell_those_on_new_answers(calibrator, scored):
    actual = knowwhen.evaluate(scored)
    assert calibrator.held_out.calibrator.auroc.value == pytest.approx(actual.auroc.value, abs=0.03)
    for phrase in ("constant", "raw likelihood", "It beats a constant"):
        assert phrase in calibrator.summary()


def test_on_noise_it_says_so_and_stays_near_the_base_rate():
    calibrator = fit(noise_rows(400, seed=0, accuracy=0.7))
    assert "no better than a constant" in flat(calibrator.summary())
    confidence = confidences(calibrator, noise_rows(200, seed=1))
    assert confidence.mean() == pytest.approx(0.7, abs=0.06)
    assert confidence.std() < 0.07


def test_repeats_of_a_question_cannot_inflate_the_held_out_figures():
    assert fit(noise_rows(100, seed=0) * 4).held_out.calibrator.auroc.value < 0.65


def test_a_conversation_stays_in_one_fold_only_when_named():
    rows = [
        {**row, "question": f"{row['question'][:-1]} at turn {turn}?", "chat": chat}
        for chat, row in enumerate(noise_rows(100, seed=0))
        for turn in range(4)
    ]
    assert fit(rows).held_out.calibrator.auroc.value > 0.9
    assert fit(rows, group_by="chat").held_out.calibrator.auroc.value < 0.65


def test_every_fold_gets_both_outcomes_and_whole_groups():
    groups = np.repeat(np.arange(50), 2)
    correct = groups >= 5
    folds = assign_folds(groups, correct, np.random.default_rng(0))
    assert (folds[::2] == folds[1::2]).all()
    assert sorted(folds[~correct][::2]) == [0, 1, 2, 3, 4]


def with_logprobs(rows):
    """Rows of one pattern of signals, which all serve the same test."""
    return [row for row in rows if "token_logprobs" in row]


@pytest.fixture
def trainings(monkeypatch):
    """Record what the real method is given and what it returns."""
    real, seen = Stacked.fit, []

    def watched(method, data, folds, seed):
        seen.append((data, real(method, data, folds, seed), folds))
        return seen[-1][1]

    monkeypatch.setattr(Stacked, "fit", watched)
    return seen


def test_no_label_of_a_fold_reaches_its_held_out_scores(train, trainings):
    fit(train[:200])
    data, fitted, folds = trainings[0]
    in_fold = folds.numbers == 0
    changed = dataclasses.replace(data, correct=data.correct ^ in_fold)
    flipped = Stacked(name="stacked").fit(changed, folds, 0)
    assert (flipped.held_out[in_fold] == fitted.held_out[in_fold]).all()
    assert np.abs(flipped.held_out - fitted.held_out)[~in_fold].max() > 0.05


def test_reserved_rows_never_shape_the_scorer(train, new, trainings):
    train = with_logprobs(train)
    calibrator = fit(train[:300], max_risk=0.3)
    used = {record.id for record in trainings[0][0].records}
    assert len(used) == 300 - calibrator.guarantee.reserved == pytest.approx(200, abs=3)
    altered = [
        row if row["id"] in used else {**row, "answer": "x", "correct": not row["correct"]}
        for row in train[:300]
    ]
    other = fit(altered, max_risk=0.3)
    assert (confidences(other, new[:100]) == confidences(calibrator, new[:100])).all()


def test_the_same_seed_gives_the_same_files_from_any_source(train, tmp_path):
    def files(name, data, seed):
        fit(data, seed=seed, max_risk=0.3).save(tmp_path / name)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    first = files("first", train[:200], seed=1)
    assert files("again", pd.DataFrame(train[:200]), seed=1) == first
    assert files("other", train[:200], seed=2).keys() != first.keys()


def test_rows_with_only_references_are_graded_first(train, new):
    one, other = fit(train[:100]), fit(without(train[:100], "correct"))
    assert (confidences(one, new[:50]) == confidences(other, new[:50])).all()


def test_a_column_is_a_feature_only_when_named():
    def with_judge(rows):
        return [
            {**row, "judge": 0.9 * row["correct"], "team": f"t{row['correct']}"} for row in rows
        ]

    rows, fresh = with_judge(noise_rows(150, seed=0)), with_judge(noise_rows(200, seed=1))
    assert roc_auc_score(labels(fresh), confidences(fit(rows), fresh)) < 0.62
    for column in ("team", "judge"):
        calibrator = fit(rows, features=[column], trust_features=True)
        assert roc_auc_score(labels(fresh), confidences(calibrator, fresh)) > 0.99
    with pytest.raises(knowwhen.InputError, match=r"'judge' is 'high'.*Give a number"):
        calibrator.score("q", "a", judge="high")


def test_placeholder_logprobs_are_dropped_with_a_warning(train):
    rows = [{**row, "token_logprobs": [0, 0]} for row in without(train[:100], "answer_probability")]
    with pytest.warns(knowwhen.KnowwhenWarning, match="placeholder"):
        assert "likelihood" not in fit(rows).summary()


def test_the_smallest_and_most_lopsided_log_still_fits():
    rows = [{**row, "correct": number >= 3} for number, row in enumerate(noise_rows(30, seed=0))]
    assert confidences(fit(rows), noise_rows(50, seed=1)).mean() == pytest.approx(0.9, abs=0.07)


def test_the_guarantee_holds_on_new_answers_and_is_told_in_words(calibrator, scored):
    guarantee, actual = calibrator.guarantee, knowwhen.evaluate(scored)
    assert actual.risk.value <= 0.2
    assert actual.coverage.value == pytest.approx(guarantee.coverage, abs=0.08)
    assert guarantee.coverage > 0.3
    for row in scored:
        assert (row["decision"] == "answer") == (row["confidence"] >= guarantee.threshold)
    assert "at most 20% are wrong. This holds with probability 90%" in flat(calibrator.summary())


def test_even_a_lenient_risk_never_answers_with_nothing():
    calibrator = fit(noise_rows(300, seed=0, accuracy=0.9), max_risk=0.4)
    decisions = [
        calibrator.score("abc?", answer).decision for answer in ("def", "", "I don't know!")
    ]
    assert decisions == ["answer", "abstain", "abstain"]


def test_copies_of_a_question_count_once_towards_the_guarantee(train):
    calibrator = fit(with_logprobs(train)[:45] * 10, max_risk=0.1)
    assert (calibrator.guarantee.reserved, calibrator.guarantee.threshold) == (15, None)


def test_without_a_threshold_it_abstains_and_says_how_many_rows_it_would_take(train, new):
    calibrator = fit(train[:150], max_risk=0.15)
    assert calibrator.guarantee.threshold is None
    assert {row["decision"] for row in calibrator.score_rows(new[:200])} == {"abstain"}
    assert calibrator.guarantee.more_rows_needed > 0
    assert "more rows like these" in flat(calibrator.summary())


def test_an_unreachable_risk_is_not_blamed_on_too_few_rows():
    summary = flat(fit(noise_rows(300, seed=0), max_risk=0.05).summary())
    assert "No threshold could be certified" in summary
    assert "more rows like these" not in summary


ROWS = noise_rows(40, seed=0)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS[:29], {}, "29 graded rows, too few.*at least 30"),
        ([{**row, "correct": True} for row in ROWS], {}, "all 40 answers are right"),
        ([{**r, "correct": i < 2} for i, r in enumerate(ROWS)], {}, "2 questions with a right"),
        ([{**row, "question": "Same?"} for row in ROWS], {}, "1 distinct question.*at least 10"),
        (without(ROWS, "correct"), {}, "no row has a 'correct' label"),
        (ROWS, {"max_risk": 10}, "`max_risk` is 10.*give 0.1"),
        (ROWS, {"max_risk": 0}, "`max_risk` is 0"),
        (ROWS, {"max_risk": math.nan}, "`max_risk` is nan"),
        (ROWS, {"delta": 1}, "`delta` is 1"),
        (ROWS, {"seed": -1}, "`seed` is -1"),
        (ROWS, {"method": "magic"}, "no method named 'magic'.*stacked"),
        (ROWS, {"group_by": "chat"}, "no 'chat' column"),
        (ROWS, {"features": ["correct"]}, "labels and scores are never read"),
    ],
)
def test_what_cannot_be_fitted_is_explained(rows, settings, message):
    with pytest.raises(knowwhen.InputError, match=message):
        fit(rows, **settings)
