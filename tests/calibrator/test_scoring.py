import itertools

import numpy as np
import pytest
from helpers import confidences, noise_rows, warned, without
from scipy.special import logit

import knowwhen
from knowwhen.methods import method

SURE = {"question": "What is the capital of France?", "token_logprobs": [-0.01]}


def test_rows_keep_their_order_and_fields(scored, new):
    added = "confidence", "decision", "guaranteed", "not_guaranteed_because", "promised_risk"
    assert without(scored, *added) == new
    assert all(row.get("promised_risk") == (0.2 if row["guaranteed"] else None) for row in scored)


def test_a_score_does_not_depend_on_the_other_rows(calibrator, scored, new):
    expected = np.array([row["confidence"] for row in scored])
    assert confidences(calibrator, new[::-1])[::-1] == pytest.approx(expected, abs=2e-6)
    row = next(row for row in scored if "token_logprobs" in row)
    verdict = calibrator.score(**without([row], "kind", "grader", "confidence", "decision")[0])
    assert (verdict.confidence, verdict.decision) == (row["confidence"], row["decision"])


def test_scoring_never_reads_labels(calibrator, new):
    expected = confidences(calibrator, without(new[:300], "correct", "references"))
    for label in ({"correct": True}, {"correct": "unreadable", "references": {"not": "a list"}}):
        assert (confidences(calibrator, [row | label for row in new[:300]]) == expected).all()


def test_the_spacing_that_an_editor_adds_changes_no_score(calibrator):
    plain = calibrator.score("Name a\ncity of Peru.", "It is Lima", token_logprobs=[-0.5])
    saved = calibrator.score(
        " Name\xa0a\r\ncity of Peru.", "It\xa0is\xa0Lima ", token_logprobs=[-0.5]
    )
    assert saved == plain


def test_scoring_streams(calibrator, new):
    first = next(calibrator.score_rows(itertools.cycle(new)))
    assert first["id"] == new[0]["id"]


def test_an_earlier_decision_does_not_outlive_a_new_score(train, scored):
    calibrator = knowwhen.fit(train[:60], encoder=None)
    with pytest.warns(knowwhen.KnowwhenWarning, match="already there is replaced"):
        (row,) = calibrator.score_rows([scored[0] | {"confidence": 7, "confidence_drivers": []}])
    assert row.keys() == scored[0].keys() - {"decision", "guaranteed", "promised_risk"}
    assert 0 < row["confidence"] < 1


@pytest.mark.parametrize(
    "answer", ["", "  ", "...", None, "I don't know.", "Sorry, I can't help with that."]
)
def test_an_empty_or_refused_answer_scores_low(calibrator, answer):
    assert calibrator.score(answer="Paris", **SURE).confidence > 0.8
    verdict = calibrator.score(answer=answer, explain=True, **SURE)
    assert (verdict.confidence < 0.02, verdict.decision) == (True, "abstain")
    assert verdict.drivers[0].evidence in ("an empty answer", "a refusal")


def test_refusals_score_high_where_the_labels_say_that_they_are_right():
    refusals = [
        row | {"answer": "I don't know.", "correct": True} for row in noise_rows(60, seed=1)
    ]
    calibrator = knowwhen.fit(noise_rows(140, seed=0) + refusals, encoder=None)
    assert calibrator.score("abc?", "I don't know.").confidence > 0.8
    assert calibrator.score("abc?", "").confidence < 0.02


def test_the_strongest_driver_is_what_changed(calibrator):
    drivers = calibrator.score(
        SURE["question"], "Paris", token_logprobs=[-6.0], explain=True
    ).drivers
    assert drivers[0].evidence == "the model's likelihood"
    assert drivers[0].effect < -1


def test_drivers_add_up_to_the_distance_from_one_typical_score(calibrator, new, monkeypatch):
    monkeypatch.setattr(method, "MOST_DRIVERS", 100)
    rows = list(calibrator.score_rows([row for row in new[:100] if row["answer"]], explain=True))
    logits = logit([row["confidence"] for row in rows])
    typical = logits - [
        sum(driver["effect"] for driver in row["confidence_drivers"]) for row in rows
    ]
    assert np.ptp(logits) > 4
    assert np.ptp(typical) < 0.1


def test_a_row_with_no_answer_field_is_scored_low_aloud(calibrator):
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 2: there is no 'answer' field"):
        assert confidences(calibrator, [SURE | {"answer": "a"}, SURE | {"other": "a"}])[1] < 0.02


def test_a_misspelled_field_is_not_silently_ignored(calibrator):
    with pytest.warns(knowwhen.KnowwhenWarning, match="'sample' is not a field"):
        calibrator.score(answer="Paris", sample=["Paris"], **SURE)


@pytest.mark.parametrize(
    "answer", ["?", "\x00\ud83d", "9" * 5000, "1e99", "one " * 100_000, "中" * 50_000], ids=len
)
def test_strange_answers_get_a_probability(calibrator, answer):
    with warned():
        assert 0 < calibrator.score(answer=answer, **SURE).confidence < 1
