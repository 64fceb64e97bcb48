"""What `check` says of near repeats, and where it leads a log that has no labels."""

import json
import shlex

import pytest
from fake_endpoint import choice, reply
from helpers import invoke, questions, warned, without, write_jsonl
from simulated_logs import sampled_rows

import knowwhen


def checked(*arguments):
    return json.loads(invoke("check", *arguments, "--json").stdout)


def commands(found):
    return [shlex.split(line)[1:] for line in (found["next_command"], *found["later_commands"])]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_near_repeats_are_counted_apart_from_exact_ones_and_one_is_shown(tmp_path):
    asked = ["Who wrote Emma?", "Why?", "who wrote emma", "Hi, who wrote Emma?", "Hey, why? Thanks"]
    path = write_jsonl(tmp_path / "a.jsonl", [{"question": q, "answer": "a"} for q in asked])
    found = checked(path)
    assert (found["repeated_questions"], found["near_repeats"]) == (1, 2)
    said = " ".join(invoke("check", "a.jsonl").stdout.split())
    assert "2 near repeats, as in a.jsonl, row 1 and row 4." in said


def test_the_commands_for_a_spreadsheet_without_labels_can_be_pasted(fake, monkeypatch):
    rows = [{"Asked": row["question"], "answer": "Paris", "model": "fake"} for row in questions(60)]
    knowwhen.write(rows, "my log.xlsx")
    generate, fit, certify, serve = commands(checked("my log.xlsx", "--map", "question=Asked"))
    fake.script = lambda asked: reply(
        *[choice("Paris" if asked.item % 3 else "Lyon")] * asked.body.get("n", 1)
    )
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    with warned():
        assert [invoke(*command).exit_code for command in (generate, fit)] == [0, 0]
    right, wrong = (
        knowwhen.load("ranker").score("What is item 99?", "Paris", samples=[sample] * 5)
        for sample in ("Paris", "Lyon")
    )
    assert right.confidence > wrong.confidence
    assert certify[:3] == ["certify", "ranker", "sampled.jsonl"]
    assert serve[:2] == ["serve", certify[certify.index("-o") + 1]]


def test_a_log_that_has_a_signal_needs_no_call_and_no_folder_is_replaced(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", without(sampled_rows(60, 0), "correct"))
    (tmp_path / "ranker").mkdir()
    fit, certify, _ = commands(checked("a.jsonl"))
    assert fit == ["fit", "a.jsonl", "--no-labels", "-o", "ranker-2"]
    assert certify[:3] == ["certify", "ranker-2", "a.jsonl"]
