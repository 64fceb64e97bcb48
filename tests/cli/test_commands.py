"""The real command, in its own process."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from helpers import read_jsonl, run, without, write_jsonl

import knowwhen
from knowwhen.grading.rules.registry import GRADERS
from knowwhen.records.writing import write_rows


def succeed(*arguments, **settings):
    done = run(*arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done


def test_the_main_job_from_a_csv(tmp_path, train, new):
    write_rows(tmp_path / "log.csv", without(train[:400], "correct", "grader"))
    write_jsonl(tmp_path / "new.jsonl", new[:200])

    def command(line):
        return succeed(*line.split(), cwd=tmp_path).stdout

    assert "Graded 400 answers with the auto grader" in command("grade log.csv -o graded.tsv")
    assert "Kept 400 existing labels" in command("grade graded.tsv -o graded.tsv")
    assert "Guarantee:" in command("fit graded.tsv -o cal --encoder none --max-risk 0.3")
    assert "Scored 200 rows" in command("score cal new.jsonl -o scored.jsonl --explain")
    same = knowwhen.fit(train[:400], encoder=None, max_risk=0.3)
    assert read_jsonl(tmp_path / "scored.jsonl") == list(same.score_rows(new[:200], explain=True))

    figures = json.loads(command("evaluate scored.jsonl --json"))
    assert list(figures)[:7] == ["n", "accuracy", "brier", "ece", "smece", "auroc", "aurc"]
    assert re.search(rf"AUROC +{figures['auroc']['value']:.3f}", command("evaluate scored.jsonl"))
    command("report scored.jsonl -o out/report.html --json out/report.json")
    (system,) = json.loads((tmp_path / "out" / "report.json").read_text())["systems"]
    assert (system["name"], system["n"]) == ("scored.jsonl", figures.pop("n"))
    assert {name: system["metrics"][name] for name in figures} == figures


def test_scores_can_be_piped(saved, new, scored, tmp_path):
    done = succeed("score", saved, write_jsonl(tmp_path / "a.jsonl", new[:3]), "-o", "-")
    assert [json.loads(line) for line in done.stdout.splitlines()] == scored[:3]


def test_warnings_go_to_standard_error(saved, new, tmp_path):
    rows = [row | {"token_logprobs": [-9999]} for row in new[:20]]
    done = succeed("score", saved, write_jsonl(tmp_path / "a.jsonl", rows), "-o", tmp_path / "b")
    placeholder, missing = done.stderr.splitlines()
    assert placeholder.startswith(f"Warning: {tmp_path / 'a.jsonl'}, row 1: 'token_logprobs'")
    assert missing.startswith("Warning: The calibrator relies on signals that are missing")
    assert "Warning" not in done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grade absent.csv -o out", "absent.csv: there is no such file"),
        ("grade broken.jsonl -o out", "broken.jsonl, row 1201: this is not JSON"),
        ("score SAVED broken.jsonl -o out", "broken.jsonl, row 1201: this is not JSON"),
        ("score . few.jsonl -o out", "is not a calibrator"),
        ("score . few.jsonl -o calibrator.json", "would be overwritten"),
        ("fit few.jsonl -o out", "out is a file, but the output is a folder"),
        ("fit few.jsonl -o fresh", "few.jsonl has 5 graded rows"),
        ("evaluate few.jsonl", "no 'confidence' column"),
        ("report few.jsonl broken.jsonl -o out", "broken.jsonl, row 1201: this is not JSON"),
        ("report few.jsonl -o out --cuts length", "Write it like question_length=10,20"),
        ("report few.jsonl --gold out -o out", "would be overwritten"),
        ("report few.jsonl -o report.pdf", "End it in .html"),
        ("report out -o out", "would be overwritten"),
    ],
)
def test_bad_input_gives_one_line_and_status_2_and_loses_nothing(
    tmp_path, saved, train, line, message
):
    write_jsonl(tmp_path / "few.jsonl", train[:5])
    broken = write_jsonl(tmp_path / "broken.jsonl", train)
    broken.write_text(broken.read_text() + '{"question": "cut')
    (tmp_path / "out").write_text("earlier")
    done = run(*(saved if word == "SAVED" else word for word in line.split()), cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"few.jsonl", "broken.jsonl", "out"}
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_trace(tmp_path, saved, stop):
    os.mkfifo(tmp_path / "slow.jsonl")
    (tmp_path / "out").write_text("earlier")
    command = [sys.executable, "-m", "knowwhen", "score", saved, "slow.jsonl", "-o", "out"]
    with (
        subprocess.Popen(
            command,
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
        (tmp_path / "slow.jsonl").open("w"),  # Returns once the command is reading.
    ):
        assert len(list(tmp_path.iterdir())) == 3
        process.send_signal(stop)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors) == (130, "Interrupted. No file is left half-written.\n")
    assert {path.name for path in tmp_path.iterdir()} == {"slow.jsonl", "out"}
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize("command", [[], ["fit"], ["compare"], ["generate"], ["grade"]])
def test_help_imports_nothing_heavy(command):
    done = succeed(*command, "--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {
        "numpy",
        "scipy",
        "sklearn",
        "onnxruntime",
        "lightgbm",
        "jinja2",
        "openai",
    }
    if command == ["grade"]:
        assert all(name in done.stdout for name in GRADERS)


def test_without_a_network_the_demo_goes_on_and_fit_names_the_way_out(tmp_path):
    offline = {"cwd": tmp_path, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    demo = succeed("demo", **offline)
    assert "runs with no encoder" in demo.stderr
    assert "It beats a constant" in demo.stdout
    assert (tmp_path / "knowwhen-demo" / "report.html").is_file()
    fit = run("fit", "knowwhen-demo/train.jsonl", "-o", "other", **offline)
    assert (fit.returncode, "--encoder none" in fit.stderr) == (2, True)
