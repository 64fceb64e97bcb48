"""Prompts files, choosers and journals that an earlier knowwhen wrote still give its results.

The stored files are never made again: a new format gets a new folder. They come from the facts in
`fact_samples`, with the two tiny models in `models/`, and `expected.json` has what they gave then.
SmolLM2-135M-Instruct wrote the journals of `generate` and the judge, and flan-t5-small the
paraphrases.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
from fact_samples import CAPITAL_OF, CITIES, facts, quiz, shares
from helpers import questions, warned

import knowwhen
from knowwhen import Chooser, LocalModel
from knowwhen.generation import runner
from knowwhen.lab.probing import selection
from knowwhen.models.torch.likelihoods import LikelihoodModel

STORED = Path(__file__).parent
MASKED, CAUSAL = "models/masked", "models/causal"
SMOL = LocalModel("HuggingFaceTB/SmolLM2-135M-Instruct")
UNSEEN = facts({"Portugal": "Madrid", "Sweden": "Oslo"})
ASKED = [{"question": f"Capital of {row['subject']}?", "choices": CITIES[:3]} for row in UNSEEN]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    for name in ("models", "prompts-1", "chooser-1", "journal-1"):
        shutil.copytree(STORED / name, tmp_path / name)
    for weights in tmp_path.glob("models/*/*.safetensors"):
        os.utime(weights, (0, 0))  # A journal tells a retrained folder by this.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNOWWHEN_CACHE", "journal-1/cache")


def assert_as_then(folder, name, found):
    def near(value):
        if isinstance(value, dict):
            return {key: near(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(near, value))
        return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value

    assert found == near(json.loads((STORED / folder / "expected.json").read_text())[name])


def fields(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


@pytest.mark.parametrize(
    "kind",
    ["mined", "paraphrased", "selected", "autoprompt", "classes", "tuned", "control", "prefix"],
)
def test_a_prompts_file(kind):
    rows = [{"text": "Sweden", "label": "north"}] if kind == "classes" else UNSEEN
    model, file = CAUSAL if kind == "prefix" else MASKED, f"prompts-1/{kind}.jsonl"
    found = knowwhen.probe(rows, model=model, prompts=file, vocab=CITIES)
    assert_as_then("prompts-1", kind, list(map(shares, found.rows)))


@pytest.mark.parametrize("kind", ["temperature", "tree", "lora", "tuned"])
def test_a_chooser(kind):
    rows = Chooser.load(f"chooser-1/{kind}").choose(ASKED).rows
    assert_as_then("chooser-1", kind, fields(rows, "answer", "candidates"))


def generate():
    settings = {"margins": True, "p_true": True, "confidence": "percent", "samples": 2}
    rows = [{"question": f"What is the capital of {land}?"} for land in ("France", "Norway")]
    run = knowwhen.generate(rows, "journal-1/local.jsonl", model=SMOL, max_tokens=12, **settings)
    return fields(run.rows, "answer", "token_logprobs", "signals", "samples", "confidence_reply")


def judge():
    row = {"question": "What is the capital of France?", "references": ["Paris"], "answer": "Paris"}
    with warned():
        run = knowwhen.judge([row], "journal-1/graded.jsonl", model=SMOL, max_tokens=20)
    return [[row["judge_reply"], row.get("correct")] for row in run.rows]


def choose():
    chooser = Chooser(CAUSAL, checkpoints="journal-1/chosen.jsonl.checkpoints")
    chooser.fine_tune(quiz(8), lora=True, steps=2, learning_rate=0.01)
    return fields(chooser.choose(ASKED).rows, "answer", "candidates")


def probe():
    found = knowwhen.probe(facts()[:2], model=CAUSAL, template="Question: Capital of [X]?\nAnswer:")
    return fields(found.rows, "answer", "confidence")


def select():
    pool = [{"template": CAPITAL_OF}, {"template": "[X] has [Y] ."}]
    output = "journal-1/best.jsonl"
    return knowwhen.select_prompts(facts(), output, model=MASKED, prompts=pool, vocab=CITIES).rows


@pytest.mark.parametrize("job", [generate, judge, choose, probe, select])
def test_a_journal_spares_all_the_work_that_it_holds(job, monkeypatch):
    for owner, work in [
        (runner, "open_backend"),
        (LikelihoodModel, "read"),
        (selection, "_select"),
    ]:
        monkeypatch.setattr(owner, work, lambda *_: pytest.fail("The work is done again."))
    assert_as_then("journal-1", job.__name__, job())


def test_an_endpoints_journal_resumes_without_a_call(fake):
    solved = [row | {"references": ["gold"]} for row in questions(5)]
    settings = {"shots": 2, "examples": solved, "confidence": "percent", "samples": 2}
    with warned():
        resumed = knowwhen.generate(
            questions(2), "journal-1/endpoint.jsonl", model=fake.model(), **settings
        )
    assert fake.asked == []
    assert [(r["answer"], r["stated_confidence"], r["token_logprobs"]) for r in resumed.rows] == [
        ("thing 0", 0.8, [-0.5, -0.5]),
        ("thing 1", 0.8, [-0.5, -0.5]),
    ]
