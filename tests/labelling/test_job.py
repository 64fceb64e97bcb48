"""Which rows `label` asks about, and what it writes."""

import pytest
from helpers import read_jsonl, write_jsonl
from typer.testing import CliRunner

import knowwhen
from knowwhen.cli.application import app
from knowwhen.labelling.job import LabellingJob

ROWS = [{"question": f"Question {n}?", "answer": f"Answer {n}"} for n in range(40)]


def label(path, out, keys, *flags):
    arguments = ["label", str(path), "-o", str(out), *flags]
    return CliRunner().invoke(app, arguments, input="\n".join(keys))


def said(result):
    assert result.exit_code == 0, result.exception
    return " ".join(result.stdout.split())


def by_people(out):
    return [row for row in knowwhen.read(out) if row.get("grader") == "person"]


@pytest.fixture
def log(tmp_path):
    return write_jsonl(tmp_path / "log.jsonl", ROWS)


def test_a_note_and_a_name_reach_the_row_that_they_were_given_on(log, out):
    keys = ["c", "Out of date", "m", "w", "r", "c", "Not my field", "s"]
    assert "2 of 40 labelled, 1 right, 1 skipped." in said(label(log, out, keys, "--labeller=Ana"))
    found = {
        (row.get("correct"), row.get("labeller"), row.get("label_note")) for row in read_jsonl(out)
    }
    noted = {(False, "Ana", "Out of date"), (None, None, "Not my field")}
    assert found == {*noted, (True, "Ana", None), (None, None, None)}


def test_two_runs_at_once_part_ways_and_keep_both_verdicts_on_a_shared_answer(log, out):
    ana, ben = LabellingJob(log, out, 0), LabellingJob(log, out, 0)
    shared = ana.session.current
    assert ben.session.current == shared
    for _ in range(10):
        ana.session.mark(True, labeller="Ana")
        ben.session.mark(False, "Too vague", "Ben")
    ben.finish()
    ana.session.mark(True, labeller="Ana")
    assert "Labellers disagreed on" in ana.finish()
    rows = {row["answer"]: row for row in by_people(out)}
    assert len(rows) >= 15  # In step, they would have labelled 11.
    disputed = rows[shared.answer]
    assert (disputed["correct"], disputed["labeller"]) == (True, "Ana")
    assert disputed["label_note"] == "Ben marked it wrong. Too vague"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx"])
def test_runs_on_different_files_keep_each_others_rows(tmp_path, name):
    out = tmp_path / name
    rows = [row | {"context": ["=One,\nand", "two"]} for row in ROWS[:3]]
    first = write_jsonl(tmp_path / "a.jsonl", rows)
    (second := tmp_path / "b.csv").write_text("asked;said\nWho?;Me\nWhen?;Now\n")
    flags = ["--map=question=asked", "--map=answer=said", "--delimiter=;"]
    said(label(first, out, "rr"))
    for keys in ("w", "q"):
        assert "keeps 2 rows of earlier runs" in said(label(second, out, keys, *flags))
        assert len(list(knowwhen.read(out))) == 4
    said(label(first, out, "r"))
    verdicts = [str(row["correct"]).lower() for row in by_people(out)]
    assert verdicts == ["true", "true", "true", "false"]


def test_the_labels_of_a_run_that_has_not_ended_are_accounted_for(tmp_path, log, out):
    unfinished = LabellingJob(
        write_jsonl(tmp_path / "b.jsonl", [ROWS[0] | {"answer": "b"}]), out, 0
    )
    unfinished.session.mark(False)
    assert "has labels on 1 answer of another file" in said(label(log, out, "r"))
    unfinished.finish()
    assert [row["correct"] for row in by_people(out)] == [False, True]


@pytest.mark.parametrize("is_older", [True, False])
def test_a_spot_check_is_blind_and_keeps_the_judges_verdict(tmp_path, out, is_older):
    field = "correct" if is_older else "judge_correct"
    judged = [row | {field: n % 4 > 0, "grader": "judge"} for n, row in enumerate(ROWS[:20])]
    path = write_jsonl(tmp_path / "judged.jsonl", [*judged, ROWS[20], ROWS[21] | {"correct": True}])
    job = LabellingJob(path, out, 0, spot_check=True)
    asked = []
    while job.session.current and len(asked) < 19:
        asked.append(number := int(job.session.current.answer.split()[1]))
        job.session.mark(number >= 8)
    assert asked != sorted(asked)
    job.finish()
    (last,) = set(range(20)) - set(asked)
    screen, _, summary = said(
        label(path, out, "r" if last >= 8 else "w", "--spot-check")
    ).partition("[q]uit")
    assert f"Answer {last}" in screen
    assert not {"true", "false", "judge"} & set(screen.lower().split())
    assert "passes 6 of the 8 that people found wrong: 75% (95% interval" in summary
    assert "fails 3 of the 12 that people found right: 25% (95% interval" in summary
    said(label(path, out, "q"))  # A run without the flag keeps them.
    found = [(row["correct"], row["judge_correct"]) for row in by_people(out)]
    assert found == [(n >= 8, n % 4 > 0) for n in range(20)]


def test_doubtful_rows_come_first_and_are_no_sample_of_the_judge(tmp_path, out):
    sure = [row | {"references": [row["answer"]]} for row in ROWS[:10]]
    marks = {"correct": True, "grader": "auto", "grade_doubtful": True, "judge_correct": True}
    path = write_jsonl(tmp_path / "a.jsonl", [*sure, *ROWS[10:20], ROWS[20] | marks])
    assert "judge" not in said(label(path, out, "wr", "--doubtful")).rpartition("[q]uit")[2]
    for _ in range(2):
        ordinary, doubted = by_people(out)
        assert (ordinary["correct"], ordinary.get("label_sample")) == (True, None)
        assert (doubted["correct"], doubted["label_sample"]) == (False, "doubtful")
        assert "grade_doubtful" not in doubted
        said(label(path, out, "q"))


def test_a_file_with_nothing_to_ask_names_the_flag_that_would(tmp_path, out):
    path = write_jsonl(tmp_path / "a.jsonl", [ROWS[0] | {"correct": True, "grader": "judge"}])
    assert "which --spot-check asks about. Wrote nothing." in said(label(path, out, "", "--web"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--spot-check"], "has no verdicts of a judge"),
        (["--spot-check", "--doubtful"], "Give one of them"),
        (["--port=0"], "--port does nothing without --web"),
        (["--web", "--port=70000"], "--port is 70000, which is out of range"),
    ],
)
def test_flags_that_cannot_work_are_refused(log, out, flags, message):
    assert message in str(label(log, out, "r", *flags).exception)
    assert not out.exists()
