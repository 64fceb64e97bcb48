"""`convert`, `check`, `label`, and the flags that every reading command shares."""

import json
import os
import pty
import select
import shlex
import subprocess
import termios
import time

import datasets
import pytest
from helpers import command, invoke, read_jsonl, run, warned, without, write_jsonl, write_lines
from typer.testing import CliRunner

import knowwhen
from knowwhen.cli.application import app
from knowwhen.errors import naming_flags
from knowwhen.records.system_files import read_system_file

ROWS = [{"question": f"Question {n}?", "answer": f"Answer {n}"} for n in range(4)]


def converted(out, *arguments):
    result = invoke("convert", *arguments, "-o", out)
    assert result.exit_code == 0, result.exception
    return read_jsonl(out)


def test_a_folder_or_pattern_is_read_once_and_never_takes_in_the_output(tmp_path, out):
    knowwhen.write(ROWS[:2], tmp_path / "a.csv")
    knowwhen.write(ROWS[2:], tmp_path / "later" / "b.xlsx")
    (tmp_path / "later" / "~$b.xlsx").write_text("Excel's lock")
    (tmp_path / "README.md").write_text("notes")
    for source in (tmp_path, tmp_path, tmp_path / "**" / "[ab].*sv*"):
        found = converted(out, source)
        assert without(found, "source_file") == (ROWS if source == tmp_path else ROWS[:2])
    assert converted(out, tmp_path)[-1]["source_file"].endswith("b.xlsx")


def test_a_saved_dataset_gives_its_rows_and_its_classes_by_name(tmp_path, out):
    table = datasets.Dataset.from_list([row | {"correct": n % 2} for n, row in enumerate(ROWS)])
    table = table.cast_column("correct", datasets.ClassLabel(names=["right", "wrong"]))
    datasets.DatasetDict(train=table, test=table).save_to_disk(tmp_path / "saved")
    found = converted(out, tmp_path / "saved" / "train")
    assert [row["correct"] for row in found] == [True, False, True, False]
    assert "several splits" in str(invoke("convert", tmp_path / "saved", "-o", out).exception)


def test_standard_input_may_be_any_format_and_standard_output_stays_clean(tmp_path):
    knowwhen.write([{"prompt": "q", "output": "007"}], tmp_path / "a.xlsx")
    piped = (tmp_path / "a.xlsx").read_bytes()
    done = subprocess.run(command("convert", "-", "-o", "-"), input=piped, capture_output=True)
    assert json.loads(done.stdout) == {"question": "q", "answer": "007"}
    assert b"'prompt' as question, 'output' as answer" in done.stderr


def test_bad_rows_stop_the_command_or_else_are_counted_and_kept(tmp_path, out):
    lines = [json.dumps(ROWS[0]), "{oops", json.dumps(ROWS[1] | {"correct": "maybe"}), "[1]"]
    path = write_lines(tmp_path / "a.jsonl", [*lines, json.dumps(ROWS[2])])
    assert "row 2" in str(invoke("convert", path, "-o", out).exception)
    assert not out.exists()
    with warned() as messages:
        assert converted(out, path, "--skip-bad-rows") == [ROWS[0], ROWS[2]]
    assert "Skipped 3 bad rows" in messages[-1]
    aside = read_jsonl(tmp_path / "answers.jsonl.bad-rows.jsonl")
    kept = {entry["place"].rpartition(" ")[2]: entry["row"] for entry in aside}
    assert kept == {"2": "{oops", "3": json.loads(lines[2]), "4": [1]}


def test_bad_rows_stay_until_their_output_is_made_again_without_any(tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good, bad = write_jsonl(tmp_path / "a.jsonl", ROWS), write_jsonl(tmp_path / "b", [*ROWS, [1]])
    broken = write_jsonl(tmp_path / "c.jsonl", [[2], ROWS[0] | {"correct": 3}])
    aside = tmp_path / "answers.jsonl.bad-rows.jsonl"
    for flags in (["--skip-bad-rows"], []):
        with warned():
            converted(out, bad, "--skip-bad-rows")
        assert invoke("convert", broken, "-o", out, *flags).exit_code == 1
        assert invoke("check", out, *flags).exit_code == 0
        assert [entry["row"] for entry in read_jsonl(aside)] == [[1]]
        converted(out, good, *flags)
        assert not aside.exists()
    with warned():
        for source in (bad, good):
            assert list(knowwhen.read(source, bad_rows=aside)) == ROWS
            assert aside.exists() == (source == bad)


def test_a_command_with_several_outputs_reads_a_folder_and_skips_bad_rows(tmp_path, train, new):
    knowwhen.write(train[:40], tmp_path / "log" / "a.csv")
    test = write_jsonl(tmp_path / "test.jsonl", [*new[:20], [1]])
    flags = ["--methods", "constant", "--skip-bad-rows", "-o", tmp_path / "c.md"]
    with warned():
        result = invoke("compare", tmp_path / "log", test, *flags, "-o", tmp_path / "c.json")
    assert json.loads((tmp_path / "c.json").read_text())["n"] == 20, result.exception
    assert len(read_jsonl(tmp_path / "c.md.bad-rows.jsonl")) == 1


def test_the_main_job_runs_on_a_spreadsheet_with_its_own_names(tmp_path, train, new):
    def sheet(name, rows):
        rows = [
            {"Frage": r["question"], "Bot": r["answer"], "Note": 1 + 4 * r["correct"]} for r in rows
        ]
        knowwhen.write(rows, tmp_path / name)
        return tmp_path / name

    flags = ["--map", "question=Frage", "--map", "answer=Bot", "--map", "correct=Note"]
    flags += ["--label-threshold", "3"]
    checked = json.loads(invoke("check", sheet("a.xlsx", train[:150]), *flags, "--json").stdout)
    assert checked["right"] == sum(row["correct"] for row in train[:150])
    _, *fit = shlex.split(checked["next_command"])
    assert fit[0] == "fit"
    folder, scored = tmp_path / "calibrator", tmp_path / "scored.parquet"
    with warned():
        assert invoke(*fit[:-1], folder, "--encoder", "none").exit_code == 0
        assert (
            invoke("score", folder, sheet("b.csv", new[:60]), *flags, "-o", scored).exit_code == 0
        )
        figures = json.loads(invoke("evaluate", scored, "--json").stdout)
    assert figures["accuracy"]["value"] == pytest.approx(sum(r["correct"] for r in new[:60]) / 60)


def test_a_chatbots_export_is_read_as_it_is_or_told_every_flag_that_it_needs(tmp_path, out):
    lines = ["User message,Bot reply,Correct?", "a,b,👍🏽", "c,d,👎", "e,f,✔\ufe0f"]
    rows = converted(out, write_lines(tmp_path / "a.csv", lines))
    assert rows[1] == {"question": "c", "answer": "d", "correct": False}
    assert [row["correct"] for row in rows] == [True, False, True]
    for header, advice in (
        ("Asked,Said,Gold", "'Said', 'Gold'. Add them, .*question=COLUMN --map answer=COLUMN"),
        ("Prompt,Bot reply,AI answer", "--map 'answer=Bot reply'"),
    ):
        with naming_flags(), pytest.raises(knowwhen.InputError, match=advice):
            knowwhen.grade(write_lines(tmp_path / "a.csv", [header, "a,b,c"]))


def test_check_counts_labels_signals_repeats_conflicts_and_bad_rows(tmp_path):
    rows = [{"prompt": f"Q{n}?", "answer": "a", "correct": n < 30} for n in range(40)]
    rows = [row | {"stated_confidence": 0.5 + n / 100} for n, row in enumerate(rows)]
    rows += [
        {"prompt": "Q0?", "answer": "a", "correct": False, "samples": ["a"]},
        {"prompt": "q1", "answer": "", "references": ["b"], "topic": "x"},
        {"prompt": "Q50?", "answer": "a", "correct": "maybe"},
    ]
    path = write_jsonl(tmp_path / "my log.jsonl", rows)
    found = json.loads(invoke("check", path, "--json").stdout)
    expected = {"rows": 42, "bad_rows": 1, "right": 30, "wrong": 11, "with_references": 1}
    expected |= {"repeated_questions": 2, "empty_answers": 1, "other_columns": ["topic"]}
    expected |= {"conflicts": [[f"{path}, row 1", f"{path}, row 41"]]}
    expected |= {"signals": {"samples": 1, "stated_confidence": 40}}
    expected |= {"usable_signals": ["stated_confidence"]}
    assert {name: found[name] for name in expected} == expected
    assert found["next_command"] == f"knowwhen grade '{path}' --skip-bad-rows -o graded.jsonl"
    assert "question from 'prompt'" in invoke("check", path).stdout


@pytest.mark.parametrize(
    ("rows", "step"),
    [
        (without(ROWS, "answer"), "generate"),
        (ROWS, "label"),
        ([row | {"correct": True, "confidence": 0.5} for row in ROWS], "report"),
    ],
)
def test_check_names_the_step_that_is_missing(tmp_path, rows, step):
    assert f"  knowwhen {step} " in invoke("check", write_jsonl(tmp_path / "a.jsonl", rows)).stdout


def label(path, out, keys):
    result = CliRunner().invoke(app, ["label", str(path), "-o", str(out)], input="\n".join(keys))
    shown = [line.split(None, 1)[1] for line in result.stdout.splitlines() if line[:7] == "Answer "]
    return shown, {row["answer"]: row.get("correct") for row in read_jsonl(out)}


def test_label_takes_verdicts_undoes_and_resumes_even_if_the_file_was_sorted(tmp_path, out):
    path = write_jsonl(
        tmp_path / "a.jsonl", [*ROWS, {"question": "q", "answer": "b", "correct": 0}]
    )
    shown, labels = label(path, out, "rsr?uwq")
    first, skipped, undone, last, *_ = shown
    assert shown == [first, skipped, undone, last, undone, last]
    assert labels == {first: True, skipped: None, undone: False, last: None, "b": 0}
    shown, labels = label(write_jsonl(path, ROWS[::-1]), out, "wr")
    assert shown == [last, skipped]
    assert labels == {first: True, skipped: True, undone: False, last: False}


def test_a_verdict_needs_no_enter_and_survives_a_kill(tmp_path, out):
    path = write_jsonl(tmp_path / "a.jsonl", [row | {"confidence": 0.123} for row in ROWS])
    process, terminal = pty.fork()
    if not process:
        os.execv((line := command("label", path, "-o", out))[0], line)
    screen, deadline = b"", time.monotonic() + 60
    try:
        for answers, key in enumerate([b"w", b""], start=1):
            # Keys are dropped until the terminal stops waiting for whole lines.
            while (
                screen.count(b"[q]uit") < answers or termios.tcgetattr(terminal)[3] & termios.ICANON
            ):
                assert time.monotonic() < deadline
                if select.select([terminal], [], [], 0.05)[0]:
                    screen += os.read(terminal, 4096)
            os.write(terminal, key)
    finally:
        os.kill(process, 9)
        os.waitpid(process, 0)
    assert b"0.123" not in screen
    assert sorted(label(path, out, "q")[1].values(), key=str) == [False, None, None, None]


def test_label_never_writes_over_labels_that_it_did_not_make(tmp_path, out):
    path = write_jsonl(tmp_path / "a.jsonl", ROWS)
    out.write_text("someone's work")
    for target in (path, out):
        assert run("label", path, "-o", target).returncode == 2
    assert (read_jsonl(path), out.read_text()) == (ROWS, "someone's work")


def test_an_output_among_the_inputs_neither_loses_rows_nor_doubles_them_unsaid(tmp_path, out):
    first, second = (write_jsonl(tmp_path / f"{name}.jsonl", ROWS) for name in "ab")
    for sources in ([first, second], [tmp_path]):
        assert "would be overwritten" in str(invoke("convert", *sources, "-o", first).exception)
    second.unlink()
    assert converted(out, tmp_path) == converted(out, tmp_path)
    with pytest.warns(knowwhen.KnowwhenWarning, match="rows count twice"):
        list(knowwhen.read(tmp_path))


def test_check_suggests_a_command_that_can_run_and_replaces_nothing(tmp_path, monkeypatch):
    def suggested(source, piped=None):
        result = CliRunner().invoke(app, ["check", source, "--json"], input=piped)
        return json.loads(result.stdout)["next_command"]

    monkeypatch.chdir(tmp_path)
    path = write_jsonl(tmp_path / "graded.jsonl", ROWS)
    assert suggested(".") == "knowwhen label . -o graded-2.jsonl"
    assert suggested("-", path.read_bytes()) == "knowwhen convert - -o answers.jsonl"
    (tmp_path / "report.html").touch()
    assert suggested("-", json.dumps(ROWS[0] | {"correct": True})).endswith("-o report-2.html")


def test_a_piped_archive_is_named_as_standard_input():
    result = CliRunner().invoke(app, ["check", "-"], input=b"PK\x03\x04")
    assert str(result.exception).startswith("Standard input is cut off")


def test_the_rows_of_a_report_can_be_skipped_too(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [ROWS[0] | {"correct": "maybe"}, ROWS[1]])
    source = knowwhen.read(path, bad_rows=tmp_path / "bad.jsonl")
    with pytest.warns(knowwhen.KnowwhenWarning, match="Skipped 1 bad row"):
        (entry,) = read_system_file(source, None, "", as_records=True).entries
    assert entry.fields == ROWS[1]


def test_a_stray_byte_among_piped_keys_costs_no_verdict(tmp_path, out):
    path = write_jsonl(tmp_path / "a.jsonl", ROWS)
    CliRunner().invoke(app, ["label", str(path), "-o", str(out)], input=b"r\n\xff\nw\n")
    assert sorted(row["correct"] for row in read_jsonl(out) if "correct" in row) == [False, True]


def test_a_system_without_a_file_name_is_named_after_where_it_came_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    piped = write_jsonl(tmp_path / "a.jsonl", [row | {"correct": True} for row in ROWS]).read_text()
    for source, name in (("-", "Standard input"), (".", tmp_path.name)):
        CliRunner().invoke(app, ["report", source, "-o", "r.html"], input=piped)
        assert f"<title>{name} · " in (tmp_path / "r.html").read_text()
