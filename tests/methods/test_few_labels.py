"""Known directions, an earlier calibrator and the learning curve."""

import numpy as np
import pytest
from helpers import confidences, invoke, labels, noise_rows, write_jsonl
from made_up_actions import call_row, json_row, rows_of, run_row, sql_row
from sklearn.metrics import roc_auc_score

import knowwhen
from knowwhen.calibrator.manifest import CurvePoint
from knowwhen.calibrator.summary import draw_curve
from knowwhen.documents.collection import read_documents
from knowwhen.documents.index import DocumentIndex
from knowwhen.evidence.extraction import Extractor
from knowwhen.evidence.looking_up import with_look_up
from knowwhen.evidence.registry import known_directions
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.stacked import kernel_ridge
from knowwhen.records.record import Record


def auroc(calibrator, rows):
    return roc_auc_score(labels(rows), confidences(calibrator, rows))


def with_signal(name, size, seed, strength):
    rng = np.random.default_rng(seed + 100)
    return [
        row | {"signals": {name: 1 / (1 + np.exp(rng.normal() - strength * row["correct"]))}}
        for row in noise_rows(size, seed)
    ]


def with_few_labels(name, strength, **settings):
    """So weak a signal often points the wrong way in 30 rows."""
    logs = (with_signal(name, 30, seed, strength) for seed in range(3))
    fresh = with_signal(name, 400, 9, 4 * strength)
    return np.mean([auroc(knowwhen.fit(log, encoder=None, **settings), fresh) for log in logs])


def test_a_signal_of_known_direction_needs_fewer_labels_than_an_unknown_one():
    assert with_few_labels("p_true", 0.2) > with_few_labels("unheard_of", 0.2) + 0.03


def test_labels_overrule_a_known_direction():
    calibrator = knowwhen.fit(with_signal("p_true", 200, 0, -2), encoder=None)
    assert auroc(calibrator, with_signal("p_true", 300, 1, -2)) > 0.85


def test_every_direction_that_needs_no_model_belongs_to_a_cue(tmp_path):
    row = {
        **{"question": "What is 3 times 4?", "answer": "12", "choices": ["12", "7"]},
        **{"reasoning": "We get 3 * 4 = 12.", "context": "It is 12.", "samples": ["12"]},
        **{"token_logprobs": [-0.1], "stated_confidence": 0.9},
        "signals": dict.fromkeys(("p_true", "margin_min", "margin_mean", "entropy_mean"), 0.5),
    }
    makers = call_row, json_row, sql_row, run_row
    actions = [each for make in makers for each in rows_of(make, 40, 0)]
    actions += [each | {"answer": '{"city": 3}'} for each in rows_of(json_row, 10, 1)]
    sampled = (each | {"samples": [each["answer"]]} for each in actions if "answer" in each)
    index = DocumentIndex.build(read_documents([{"text": "3 times 4 is 12."}]), tmp_path)
    records = [
        with_look_up(Record.from_row(each), index) for each in (*[row] * 10, *actions, *sampled)
    ]
    _, evidence = Extractor.fit(records, SourceSettings())
    assert {name for name, _ in known_directions().keys() - set(evidence.names)} == {
        *("answer_closeness", "spans", "context_entailment", "sample_entailment")
    }


def test_an_earlier_calibrator_passes_on_what_it_learned(tmp_path):
    knowwhen.fit(with_signal("own", 300, 20, -1), encoder=None).save(tmp_path / "earlier")
    helped = with_few_labels("own", -0.2, start_from=tmp_path / "earlier")
    assert helped > with_few_labels("own", -0.2) + 0.03


def test_questions_that_an_earlier_calibrator_saw_never_certify(train, new):
    settings = {"encoder": None, "max_risk": 0.2}
    new = [row for row in new if "token_logprobs" in row]  # These all serve the same test.
    first = knowwhen.fit(train[:120], encoder=None)
    with pytest.warns(knowwhen.KnowwhenWarning, match="has seen 90 of these questions"):
        second = knowwhen.fit(train[:90] + new[:20], start_from=first, **settings)
    assert second.guarantee.reserved == 20
    with pytest.raises(knowwhen.InputError, match="has seen every question"):
        knowwhen.fit(train[90:120], start_from=second, **settings)


def test_other_passages_make_a_template_new_but_no_other_question():
    def rows(source):
        return [
            row | {"context": f"{source} {n}."} | ({"question": "Sum it up."} if n < 20 else {})
            for n, row in enumerate(noise_rows(40, 0))
        ]

    first = knowwhen.fit(rows("Old"), encoder=None)
    with pytest.warns(knowwhen.KnowwhenWarning, match="has seen 20 of these questions"):
        knowwhen.fit(rows("New"), encoder=None, start_from=first)


def test_a_curve_below_chance_promises_nothing():
    points = [CurvePoint(rows=n, auroc=area, brier=0.25) for n, area in ((50, 0.45), (100, 0.49))]
    assert "Further signals" in draw_curve(points)


def test_only_a_stack_can_be_started_from(calibrator, new):
    constant = knowwhen.fit(new[:60], method="constant")
    with pytest.raises(knowwhen.InputError, match="has no weights to start from"):
        knowwhen.fit(new[60:120], encoder=None, start_from=constant)
    with pytest.raises(knowwhen.InputError, match="`start_from` has no effect on platt"):
        knowwhen.fit(new[:60], method="platt", start_from=calibrator)


def test_the_learning_curve_rises_and_leaves_the_calibrator_as_it_is(train, new, tmp_path):
    rows = train[:280]
    file = write_jsonl(tmp_path / "log.jsonl", rows)
    done = invoke("fit", file, "-o", tmp_path / "fitted", "--encoder=none", "--learning-curve")
    assert "The last doubling" in done.stdout
    fitted = knowwhen.load(tmp_path / "fitted")
    curve = fitted.held_out.learning_curve
    assert [point.rows for point in curve] == [35, 70, 140, 280]
    assert curve[0].brier > curve[-1].brier + 0.01
    assert curve[-1].auroc == pytest.approx(fitted.held_out.calibrator.auroc.value, abs=1e-4)
    plain = knowwhen.fit(rows, encoder=None)
    assert (confidences(plain, new[:20]) == confidences(fitted, new[:20])).all()


def test_a_long_log_is_summed_up_by_landmarks_with_little_loss(monkeypatch, train, new):
    whole = confidences(knowwhen.fit(train[:200], encoder=None), new[:200])
    monkeypatch.setattr(kernel_ridge, "MOST_ROWS_KEPT", 80)
    monkeypatch.setattr(kernel_ridge, "LANDMARKS", 80)
    summed_up = confidences(knowwhen.fit(train[:200], encoder=None), new[:200])
    assert 0 < np.abs(whole - summed_up).mean() < 0.01
