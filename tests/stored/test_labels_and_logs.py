"""People's verdicts and a service's log, as an earlier knowwhen wrote them, still open whole."""

import json
import shutil
from pathlib import Path

from helpers import read_jsonl, warned, without
from service_process import service
from typer.testing import CliRunner

import knowwhen
from knowwhen.cli.application import app

STORED = Path(__file__).parent


def labelled_from(folder, tmp_path):
    folder = shutil.copytree(folder, tmp_path / "verdicts")
    arguments = ["label", str(folder / "rows.jsonl"), "-o", str(folder / "labelled.jsonl")]
    assert CliRunner().invoke(app, arguments, input="q\n").exit_code == 0
    return read_jsonl(folder / "labelled.jsonl"), json.loads((folder / "expected.json").read_text())


def test_labelling_goes_on_from_stored_verdicts(tmp_path):
    rows, expected = labelled_from(STORED / "verdicts-1", tmp_path)
    assert [row.get("correct") for row in rows] == expected


def test_stored_verdicts_keep_their_notes_names_and_withdrawals(tmp_path):
    rows, expected = labelled_from(STORED / "verdicts-2", tmp_path)
    assert without(rows, "question", "answer", "context", "choices", "grader") == expected


def test_certifying_goes_on_with_a_stored_plan_and_its_verdicts(tmp_path):
    folder = shutil.copytree(STORED / "plan-1", tmp_path / "sitting")
    arguments = ["certify", STORED / "calibrator-2" / "no-labels", folder / "log.jsonl"]
    arguments += ["--max-risk", 0.3, "-o", folder / "calibrator"]
    said = CliRunner().invoke(app, list(map(str, arguments)), input="q\n").stdout
    assert "21 of 100 labels. Certified: 58% of answers" in said
    assert knowwhen.load(folder / "calibrator").guarantee.answered == 35


def test_a_stored_log_can_be_fitted_on_and_monitored():
    log = STORED / "service-log-1" / "scored.jsonl"
    with warned():
        assert "on 50 answers, 56.0% of them right" in knowwhen.fit(log, method="platt").summary()
        assert knowwhen.monitor(knowwhen.load(STORED / "calibrator-1" / "platt"), log).rows == 60


def test_a_service_appends_to_a_stored_log_and_takes_feedback_on_its_rows(tmp_path):
    log = Path(shutil.copy(STORED / "service-log-1" / "scored.jsonl", tmp_path))
    first, *others = read_jsonl(log)
    with service(STORED / "calibrator-1" / "platt", "--log", log) as running:
        feedback = running.http.post("/v1/feedback", json={"id": first["id"], "correct": False})
        running.score([{"question": "Who wrote Emma?", "answer": "Jane Austen"}])
    assert feedback.status_code == 200
    *earlier, added = read_jsonl(log)
    assert earlier == [first | {"correct": False}, *others]
    assert added["answer"] == "Jane Austen"


def test_an_escalated_chat_in_a_stored_log_takes_feedback_on_both_answers(tmp_path):
    log = Path(shutil.copy(STORED / "service-log-2" / "scored.jsonl", tmp_path))
    first, *others = read_jsonl(log)
    with service(STORED / "calibrator-1" / "platt", "--log", log) as running:
        for ending, correct in (("", False), ("/fallback", True)):
            running.http.post("/v1/feedback", json={"id": first["id"] + ending, "correct": correct})
    assert read_jsonl(log) == [first | {"correct": False, "fallback_correct": True}, *others]


def test_stored_verdicts_keep_the_sentences_that_were_marked(tmp_path):
    rows, expected = labelled_from(STORED / "verdicts-3", tmp_path)
    assert [row.get("wrong_spans") for row in rows] == expected
