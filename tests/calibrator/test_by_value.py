import numpy as np
import pytest
from helpers import confidences, labels, record, warned, without
from scipy.stats import binom
from simulated_logs import TOPICS, by_topic, fit, topical_rows

import knowwhen
from knowwhen import InputError
from knowwhen.calibrator.groups import fit_adjustments, value_of
from knowwhen.fitting.certifying import Certifier, HonestScores
from knowwhen.fitting.patterns import Pattern
from knowwhen.fitting.split import Split
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.risk_control import certify

RISK, DELTA = 0.2, 0.2
NEW = topical_rows(3000, 3)


def test_each_value_is_calibrated_and_keeps_the_promise_on_new_rows(tmp_path):
    by_topic().save(tmp_path)
    scored = list(knowwhen.load(tmp_path).score_rows(NEW))
    for topic in TOPICS:
        rows = [row for row in scored if row["topic"] == topic]
        accuracy = labels(rows).mean()
        assert np.mean([row["confidence"] for row in rows]) == pytest.approx(accuracy, abs=0.04)
        threshold = by_topic().guarantee.by_value[topic].threshold
        answered = [row for row in rows if row["decision"] == "answer"]
        assert answered == [row for row in rows if row["confidence"] >= threshold]
        assert 1 - labels(answered).mean() < 0.2
    pooled = fit(topical_rows(3000, 0), method="platt", max_risk=0.2)
    law = pooled.score_rows([row for row in NEW if row["topic"] == "law"])
    assert 1 - labels([row for row in law if row["decision"] == "answer"]).mean() > 0.2


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"topic": "chess"}, "'chess'"), ({"topic": "Law"}, "'Law'"), ({}, "no 'topic'")],
)
def test_a_rare_new_or_missing_value_is_abstained_on_with_a_warning(fields, words):
    with warned() as said:
        verdict = by_topic().score("Who?", "Paris", answer_probability=0.999, **fields)
    assert (verdict.decision, verdict.confidence > 0.85) == ("abstain", True)
    (message,) = said
    assert words in message


def test_a_small_value_takes_no_share_of_delta_and_the_summary_says_what_becomes_of_it():
    parts, summary = by_topic().guarantee.by_value, " ".join(by_topic().summary().split())
    assert (parts["sport"].threshold, parts["law"].delta) == (None, pytest.approx(0.1 / 3))
    assert (
        by_topic().score("Who?", "Paris", answer_probability=1, topic="sport").decision == "abstain"
    )
    assert f"{parts['law'].threshold:.3f} {parts['law'].coverage:.0%}" in summary
    assert "for 1 of the 4 values" in summary
    assert "That goes for 4 rows here" in summary


def simulated(rng, values, reserved, error_rate, groups=None):
    """Scores are uniform, and say nothing. So every threshold's true risk is the `error_rate`."""
    size = len(values)
    groups = np.arange(size) if groups is None else groups
    everything = np.ones(size, dtype=bool)
    log = Dataset("", [], rng.random(size) >= error_rate, groups, ~everything)
    common, split = sorted(set(values) - {""}), Split(~reserved, reserved, everything, folds=None)
    certifier = Certifier(log, split, values, common, RISK, DELTA, rng)
    whole = Pattern(frozenset(), everything, everything, is_common=True, share_of_delta=1)
    return log, lambda *scores: certifier.certify_pattern(
        HonestScores(*scores, None), whole, reserved
    )


def test_all_values_hold_at_once_as_they_would_not_with_a_delta_each(monkeypatch):
    monkeypatch.setattr("knowwhen.fitting.certifying.reserved_rows_needed", lambda *_: None)
    monkeypatch.setattr("knowwhen.fitting.certifying.lowest_certifiable", lambda *_, **__: None)
    rng, runs, shared, each = np.random.default_rng(0), 100, 0, 0
    values, reserved = np.repeat(list("abcdefgh"), 120).astype(object), np.arange(960) % 2 == 0
    for _ in range(runs):
        log, guarantee = simulated(rng, values, reserved, RISK + 0.001)
        scores = rng.random(960)
        shared += guarantee(scores, np.zeros(960, dtype=bool)).is_certified
        reserves = ((values == value) & reserved for value in "abcdefgh")
        each += any(
            certify(scores[~reserved], scores[r], log.correct[r], RISK, DELTA) for r in reserves
        )
    assert shared <= binom.ppf(0.99, runs, DELTA) < each


def test_reserved_rows_that_ran_out_of_samples_cannot_hide_errors():
    rng, reserved = np.random.default_rng(0), np.arange(800) % 2 == 0
    log, guarantee = simulated(rng, np.full(800, "", dtype=object), reserved, 0.4)
    ran_out = ~log.correct & reserved
    scores = np.where(ran_out, 0.01, 0.9)
    assert guarantee(scores, np.zeros(800, dtype=bool)).is_certified
    assert not guarantee(scores, ran_out).is_certified


def test_a_question_counts_once_for_each_model_that_answered_it():
    values, groups = np.tile(["a", "a", "b"], 100).astype(object), np.arange(300) // 3
    _, guarantee = simulated(np.random.default_rng(0), values, groups < 40, 0, groups)
    parts = guarantee(np.full(300, 0.9), np.zeros(300, dtype=bool)).by_value
    assert [(part.reserved, part.one_row_per_group) for part in parts.values()] == [
        (40, True),
        (40, False),
    ]


def test_values_are_shrunk_as_far_as_they_are_alike():
    rng, values = np.random.default_rng(0), np.repeat(list("abcdefghijkl"), 30).astype(object)

    def shifts(chance):
        found = fit_adjustments(
            np.zeros(360), rng.random(360) < chance, values, sorted(set(values))
        )
        return np.abs([adjustment.shift for adjustment in found.values()])

    assert shifts(0.5).max() < 0.2
    assert shifts(np.repeat([0.1, 0.9], 180)).min() > 1


def test_held_out_figures_do_not_flatter_a_column_that_only_seems_to_help():
    """Half of the values lean each way, so a fit that saw a row's label would rank it well."""
    shifts = {f"topic {n}": 0.0 for n in range(30)}
    rows = topical_rows(450, 0, shifts)
    for number, row in enumerate(rows):
        row |= {
            "topic": f"topic {number // 15}",
            "correct": number % 15 < (4, 11)[number // 15 % 2],
        }
    calibrator = fit(rows, method="constant", by="topic")
    in_sample = np.mean((confidences(calibrator, rows) - labels(rows)) ** 2)
    assert calibrator.held_out.calibrator.brier.value > in_sample + 0.005


@pytest.mark.parametrize(("one", "other"), [(True, "TRUE"), (3, "3.0"), (3.0, " 3 "), (None, " ")])
def test_a_value_reads_the_same_from_json_and_from_a_table(one, other):
    assert value_of(record(level=one), "level") == value_of(record(level=other), "level")


@pytest.mark.parametrize(
    ("rows", "by", "words"),
    [
        (NEW[:60], "correct", "field of the record"),
        (NEW[:60], "is_correct", "names a label"),
        (without(NEW[:60], "topic"), "topic", "'topic'"),
        ([row | {"topic": n} for n, row in enumerate(NEW[:60])], "topic", "use `group_by`"),
        ([row | {"topic": ["a", "b"]} for row in NEW[:60]], "topic", "not one value"),
        (NEW[:60], ["topic", "model"], "one column"),
    ],
)
def test_a_column_that_cannot_serve_says_why(rows, by, words):
    with pytest.raises(InputError, match=words):
        fit(rows, method="platt", by=by)
