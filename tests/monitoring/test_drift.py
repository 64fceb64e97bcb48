import json
import random

import pytest
from helpers import invoke, warned, without, write_jsonl
from simulated_logs import by_topic, topical_rows

import knowwhen
from knowwhen import InputError
from knowwhen.calibrator.calibrator import manifest_of
from knowwhen.monitoring import audits
from knowwhen.monitoring.monitor import Monitor
from knowwhen.records.record import Record


def kinds(drift):
    return {alarm.kind for alarm in drift.alarms}


def as_logged(calibrator, rows, audit):
    served = {"calibrator": manifest_of(calibrator).id}
    return [row | served | {"audit": audit(number, row)} for number, row in enumerate(rows)]


def test_unchanged_traffic_raises_no_alarm_in_any_order_or_with_bursts_of_repeats(
    calibrator, scored
):
    for seed in range(5):
        rows = random.Random(seed).sample(scored, 1000)
        drift = knowwhen.monitor(calibrator, [*rows[:500], *rows[:1] * 300, *rows[500:]])
        assert (drift.alarms, drift.rows) == ([], 1300)
        assert 990 < drift.distinct <= 1000


@pytest.mark.parametrize("method", ["constant", "isotonic"])
def test_confidences_that_take_few_values_are_no_drift(train, new, method):
    assert not knowwhen.monitor(knowwhen.fit(train[:200], method=method), new).alarms


def test_a_turn_to_other_questions_is_found_and_dated(tmp_path, saved, new):
    sums = [
        {"question": f"Tom has {n} apples and buys {n + 3} more. How many has he?", "answer": "9"}
        for n in range(100)
    ]
    path = write_jsonl(tmp_path / "live.jsonl", [*new[:300], *sums])
    result = invoke("monitor", saved, path, "--json")
    first = json.loads(result.stdout)["alarms"][0]
    assert (result.exit_code, first["kind"], first["since"]) == (1, "questions", f"{path}, row 301")
    assert "ALARM" in invoke("monitor", saved, path).stdout


def test_a_topic_that_was_rare_in_training_and_takes_over_is_found(calibrator, scored):
    rows = [row for row in scored if row["kind"] == scored[0]["kind"]]
    assert "questions" in kinds(knowwhen.monitor(calibrator, rows))


def test_a_model_that_grows_unsure_moves_the_confidences_alone(calibrator, new):
    rows = [
        row | {"token_logprobs": [-4.0]}
        for row in without(new[:300], "answer_probability", "correct")
    ]
    assert kinds(knowwhen.monitor(calibrator, rows)) == {"confidences"}


def test_only_audited_rows_can_show_that_the_promise_is_broken(calibrator, scored):
    broken = [row | {"correct": row["correct"] and n % 2 == 0} for n, row in enumerate(scored)]
    audited = as_logged(calibrator, broken, lambda n, _: n % 3 == 0)
    assert kinds(knowwhen.monitor(calibrator, audited)) == {"errors"}
    # People report wrong answers alone, whether or not those were drawn for audit.
    complaints = [row | {"correct": None if row["correct"] else False} for row in scored]
    drift = knowwhen.monitor(calibrator, as_logged(calibrator, complaints, lambda n, _: n % 2 == 0))
    assert (drift.alarms, drift.wrong) == ([], drift.labelled)
    assert drift.wrong > 20


def test_a_label_goes_to_the_newest_row_of_an_id_as_in_the_log(calibrator):
    watcher = Monitor(calibrator)
    for number, (audit, wrong) in enumerate([(True, 1), (True, 2), (False, 2)]):
        row = {"question": f"Question {number}?", "confidence": 1, "calibrator": "c"}
        watcher.add([Record.from_row(row | {"audit": audit}, "id 7")])
        watcher.errors.label("id 7", not audit)
        assert watcher.drift().wrong == wrong


def test_late_labels_and_frequent_looks_give_the_same_audit(monkeypatch):
    labels = [n < 60 or n % 2 == 0 for n in range(200)]
    at_once, late = audits.ErrorWatch(0.1), audits.ErrorWatch(0.1)
    for number, label in enumerate(labels):
        at_once.add(str(number), label)
        late.add(str(number), None)
        if number >= 5:
            late.label(str(number - 5), labels[number - 5])
        if number % 7 == 0:
            late.audit()
    for number in range(195, 200):
        late.label(str(number), labels[number])
    assert late.audit() == at_once.audit()
    monkeypatch.setattr(audits, "AUDITS_KEPT", 50)
    forgetful = audits.ErrorWatch(0.1)
    for number, label in enumerate(labels):
        forgetful.add(str(number), label)
    assert forgetful.audit().alarm.at == at_once.audit().alarm.at


def test_evaluate_and_the_guarantee_rest_on_audited_rows(calibrator, scored):
    flattered = [
        row if n % 4 == 0 or n % 50 == 1 else row | {"correct": True}
        for n, row in enumerate(scored)
    ]
    log = as_logged(calibrator, flattered, lambda n, _: n % 4 == 0)
    assert knowwhen.evaluate(log) == knowwhen.evaluate(scored[::4])
    with warned():
        guarantee = knowwhen.fit(log, method="constant", max_risk=0.3, seed=1).guarantee
        assert (guarantee.reserved, guarantee.threshold) == (
            pytest.approx(len(log) / 4, abs=5),
            None,
        )
        assert knowwhen.fit(flattered, method="constant", max_risk=0.3, seed=1).guarantee.threshold
        with pytest.raises(InputError, match="only volunteered labels"):
            knowwhen.fit([row | {"audit": False} for row in log], max_risk=0.3)


def test_a_log_with_its_headers_in_capitals_is_still_a_log(calibrator, scored):
    log = as_logged(calibrator, scored[:40], lambda n, _: n % 2 == 0)
    shouted = [{name.upper(): cell for name, cell in row.items()} for row in log]
    assert knowwhen.monitor(calibrator, shouted) == knowwhen.monitor(calibrator, log)


def test_rows_of_an_earlier_calibrator_are_left_out(calibrator, scored):
    log = as_logged(calibrator, scored[:100], lambda *_: False)
    earlier = [row | {"calibrator": "another", "confidence": 0} for row in log]
    assert knowwhen.monitor(calibrator, earlier + log).rows == 100


def test_evaluate_fails_a_build_that_misses_a_bound(tmp_path, scored):
    path = write_jsonl(tmp_path / "a.jsonl", scored[:200])
    assert invoke("evaluate", path, "--min-auroc", 0.6, "--max-risk", 0.5).exit_code == 0
    missed = invoke(
        "evaluate", path, "--min-auroc", 0.99, "--max-ece", 0, "--max-brier", 0.5, "--json"
    )
    assert (missed.exit_code, json.loads(missed.stdout)["n"]) == (1, 200)
    assert [line.split()[1] for line in missed.stderr.splitlines()] == ["AUROC", "ECE"]
    write_jsonl(path, without(scored[:200], "decision"))
    assert "undefined" in invoke("evaluate", path, "--max-risk", 0.5).stderr


def test_monitor_finds_a_broken_promise_that_the_other_values_hide():
    assert not knowwhen.monitor(by_topic(), topical_rows(3000, 4)).alarms
    rows = topical_rows(3000, 4, {"history": 4.0, "law": -3.5, "art": 3.0})
    drift = knowwhen.monitor(by_topic(), rows)
    assert drift.wrong / drift.labelled < 0.2
    assert [(alarm.kind, alarm.value) for alarm in drift.alarms] == [("errors", "law")]
    assert "of 'law'" in " ".join(drift.summary().split())
    assert sum(counts["labelled"] for counts in drift.by_value.values()) == drift.labelled
