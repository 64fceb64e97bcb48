"""Rows unlike those in training are outside the guarantee, and say why."""

from pathlib import Path

import numpy as np
import pytest
from helpers import read_jsonl, record, warned, without

import knowwhen
from knowwhen.calibrator.envelope import Envelope

STORED = Path(__file__).parents[1] / "stored" / "calibrator-1"
SOUND = {"question": "What is the capital of Atlantis?", "answer": "Poseidonia"}
STRANGE = {
    "far longer": {"question": "x" * 100_000, "answer": "y" * 100_000},
    "'answer' is far longer": {"answer": "It may be Poseidonia, or else another town. " * 30},
    "more repetitive": {"answer": "y" * 150},
    "in a script": {"question": "Какой город является столицей Атлантиды?"},
    "has no word": {"question": "Qwrt zxcv plmk?"},
    "speculative decoding": {"token_logprobs": [-0.01, 0, 0, 0, 0, 0]},
}


@pytest.mark.parametrize("cause", STRANGE)
def test_a_strange_row_is_not_confident_not_answered_and_not_guaranteed(calibrator, cause):
    row = SOUND | {"token_logprobs": [-0.001, -0.001]}
    assert calibrator.score(**row).guaranteed
    with pytest.warns(knowwhen.KnowwhenWarning, match="unlike any in training"):
        verdict = calibrator.score(**row | STRANGE[cause], explain=True)
    assert (verdict.decision, verdict.guaranteed) == ("abstain", False)
    assert cause in verdict.not_guaranteed_because
    assert verdict.confidence < 0.5
    assert "being unlike the training rows" in [driver.evidence for driver in verdict.drivers]


def test_the_envelope_is_saved_with_the_calibrator(saved):
    with warned():
        verdict = knowwhen.load(saved).score(**SOUND | STRANGE["in a script"])
    assert "in a script" in verdict.not_guaranteed_because


def test_a_signal_on_another_scale_is_outside_the_envelope():
    envelope = Envelope.fit([record(signals={"p_true": 0.9})], ["signals.p_true"])
    assert envelope.why_outside(record(signals={"p_true": 0.2, "unused": 90})) is None
    assert "'signals.p_true'" in envelope.why_outside(record(signals={"p_true": 90}))


@pytest.mark.parametrize("size", [30, 300])
def test_rows_like_those_in_training_seldom_fall_outside(answers, size):
    records, alarms = np.array([record(**row) for row in answers]), []
    for seed in range(10):
        drawn = np.random.default_rng(seed).permutation(records)
        envelope = Envelope.fit(drawn[:size], ["question", "answer", "token_logprobs"])
        alarms += [envelope.why_outside(row) is not None for row in drawn[-300:]]
    assert np.mean(alarms) < 1 / size


def test_a_file_in_which_only_first_log_probabilities_are_real_is_not_guaranteed(calibrator, new):
    rows = [row | {"token_logprobs": [-0.01, 0, 0], "answer_probability": 0.99} for row in new[:20]]
    with warned() as said:
        scored = list(calibrator.score_rows(rows))
        bare = list(calibrator.score_rows(without(rows, "token_logprobs", "answer_probability")))
    assert "only zeros after its first value" in said[0]
    assert not any(row["guaranteed"] for row in scored)
    assert [row["confidence"] for row in scored] == [row["confidence"] for row in bare]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"model": "other"}, "answers of 'other'"), ({"generation_settings": {"cot": True}}, ": cot")],
)
def test_another_model_or_setting_keeps_its_decision_and_loses_the_guarantee(train, change, cause):
    usual = {"model": "usual", "generation_settings": {"cot": False}}
    fitted = knowwhen.fit([row | usual for row in train[:400]], method="platt", max_risk=0.4)
    with warned():
        verdict = fitted.score(**SOUND | usual | change, token_logprobs=[-0.001])
    assert (verdict.decision, verdict.guaranteed) == ("answer", False)
    assert cause in verdict.not_guaranteed_because


def test_a_stored_calibrator_keeps_its_decisions_and_marks_those_it_cannot_vouch_for():
    stored = knowwhen.load(STORED / "stacked")
    with warned():
        rows = list(stored.score_rows(without(read_jsonl(STORED / "rows.jsonl"), "samples")))
        nonsense = stored.score("x" * 100_000, "y" * 100_000)
    threshold = stored.guarantee.threshold
    assert {row["decision"] for row in rows} == {"answer", "abstain"}
    assert all((row["decision"] == "answer") == (row["confidence"] >= threshold) for row in rows)
    assert all("samples" in row["not_guaranteed_because"] for row in rows)
    assert (nonsense.decision, nonsense.guaranteed) == ("abstain", False)
