"""The package as users get it."""

import subprocess
import sys
import venv
from collections import defaultdict
from pathlib import Path

from backbones import learnable_rows
from fake_endpoint import choice, reply
from helpers import read_jsonl, write_jsonl, write_lines

import knowwhen

ROOT = Path(__file__).parent.parent


def call(*command, cwd=None):
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_needs(extra, *command):
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refused.returncode, f'pip install ".[{extra}]"' in refused.stderr) == (2, True)


def test_the_demo_runs_from_a_wheel_with_the_core_dependencies_alone(tmp_path, fake, tiny_bert):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    call(programs / "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    assert "torch" not in call(programs / "pip", "freeze")
    output = " ".join(call(programs / "knowwhen", "demo", cwd=tmp_path).split())
    for phrase in ("with the encoder Xenova", "It beats a constant", "Guarantee:", "are honest"):
        assert phrase in output
    assert Path(output.split("Open the report: ")[1]).is_file()

    ask = [programs / "knowwhen", "generate", tmp_path / "knowwhen-demo" / "new.jsonl", "--limit=2"]
    ask += ["-o", tmp_path / "answers.jsonl"]
    assert_needs("train", *ask, "--model", "gpt2")
    fake.script = lambda _: reply(choice("Paris"))
    assert "answered 2 questions" in call(*ask, *fake.flags())

    assert_needs("train", ask[0], "choose", ask[2], *ask[4:], "--model", "gpt2")
    assert_needs("train", ask[0], "probe", "--prompt", "It is [Y].", "--model", "gpt2")
    asked = [ask[0], "probe", ask[2], "--template", "{question}", "--limit=2", *fake.flags()]
    assert "asked 2 facts" in " ".join(call(*asked).split())

    fitted = tmp_path / "knowwhen-demo" / "calibrator"
    assert_needs("serve", ask[0], "serve", fitted)
    assert_needs("ray", ask[0], "score", fitted, ask[2], *ask[4:], "--engine", "ray")
    assert_needs("parquet", ask[0], "convert", ask[2], "-o", tmp_path / "new.parquet")
    call(ask[0], "convert", ask[2], "-o", tmp_path / "new.xlsx")
    assert "records" in call(ask[0], "check", tmp_path / "new.xlsx")
    pairs = (("(x+1)^2", "x^2+2x+1"), ("90 minutes", "1.5 hours"))
    typed = [{"question": "q", "answer": said, "references": [wanted]} for said, wanted in pairs]
    write_jsonl(graded := tmp_path / "typed.jsonl", typed)
    assert "100.0% of the answers are right" in call(ask[0], "grade", graded, "-o", graded)

    looking_up = [ask[0], "fit", ask[2], "--no-labels", "-o", tmp_path / "checking", "--documents"]
    assert "looks each answer up" in call(*looking_up, ROOT / "README.md").replace("\n", " ")
    assert_needs("documents", *looking_up, write_lines(tmp_path / "a.html", ["<p>Hello</p>"]))

    tags = write_lines(tmp_path / "tags.conll", ["Rome B-LOC B-LOC"])
    spans = [programs / "knowwhen", "report", tags, "--task", "ner", "-o", tmp_path / "ner.html"]
    assert_needs("tasks", *spans)

    rows = learnable_rows(100, seed=0)
    log, tuned = write_jsonl(tmp_path / "log.jsonl", rows), tmp_path / "tuned"
    fit = [programs / "knowwhen", "fit", log, "-o", tuned, "--method", "apricot"]
    assert_needs("train", *fit)
    assert not tuned.exists()
    tuning = knowwhen.FineTuning(backbone=tiny_bert, steps=2)
    calibrator = knowwhen.fit(rows, method="apricot-binary", fine_tuning=tuning)
    calibrator.save(tuned)
    call(programs / "knowwhen", "score", tuned, log, "-o", tmp_path / "scored.jsonl")
    assert read_jsonl(tmp_path / "scored.jsonl") == list(calibrator.score_rows(rows))


def test_the_demo_has_many_kinds_of_question_each_with_both_outcomes(answers):
    outcomes = defaultdict(set)
    for row in answers:
        outcomes[row["kind"]].add(row["correct"])
    assert len({row["question"] for row in answers}) > 3000
    assert len(outcomes) >= 20
    assert all(seen == {True, False} for seen in outcomes.values())
