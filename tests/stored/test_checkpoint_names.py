"""Searches and fine-tuning name their checkpoints as the first release did, so those still resume.

A name is a hash of the model, the settings and the data. These were recorded from that release.
"""

import os
import shutil
from pathlib import Path

import pytest
from fact_samples import CAPITAL_OF, CITIES, facts, quiz

import knowwhen
from knowwhen.storage import checkpoints

MASKED, CAUSAL, OUTPUT = "models/masked", "models/causal", "found.jsonl"
POOL = [
    {"template": "[X] has [Y] .", "weight": 2, "source": "mined", "fitted_on": "0a1b2c3d4e"},
    {"template": "[X]'s [T] [Y] .", "triggers": ["capital"], "label": "its capital"},
]
MANUAL = {"template": CAPITAL_OF, "vocab": CITIES}
RELATIONS = [{"relation": "capital", "template": CAPITAL_OF}]


def search(function, model=MASKED, **settings):
    return lambda: getattr(knowwhen, function)(facts(), OUTPUT, model=model, **settings)


def choose(**settings):
    chooser = knowwhen.Chooser(CAUSAL, checkpoints=f"{OUTPUT}.checkpoints", **settings)
    chooser.fine_tune(quiz(68)[60:], lora=True, steps=1)
    return chooser.choose([{"question": "Capital of Sweden?", "context": "Oslo is in Norway."}])


JOBS = {
    "select": search("select_prompts", prompts=POOL, **MANUAL),
    "select both ways": search(
        "select_prompts", prompts=POOL, candidates=CITIES, method="top-k", backward=True, race=True
    ),
    "autoprompt": search("autoprompt", steps=2, tries=2, **MANUAL),
    "autoprompt from masks": search("autoprompt", triggers=2, steps=2, seed=3, vocab=CITIES),
    "vectors": search("tune_prompts", epochs=1, relations=RELATIONS, vocab=CITIES),
    "control": search("tune_prompts", epochs=1, vectors=2, control="random-weights", **MANUAL),
    "prefix": search("tune_prompts", CAUSAL, epochs=1, template=CAPITAL_OF, candidates=CITIES),
    "fine-tuning": choose,
}
RELEASED_NAMES = {
    "select": ["relation-476c626a852beed19c97"],
    "select both ways": ["relation-d9ef519dd66a700ee96d"],
    "autoprompt": ["relation-bc077e8598de234404e2"],
    "autoprompt from masks": ["relation-3efd884e2a29442dd6b6"],
    "vectors": ["relation-f56c849219f2e3267c72"],
    "control": ["relation-a3a89c36b75b18ec54e4"],
    "prefix": ["relation-62af726a720ac26ed72b"],
    "fine-tuning": ["candidates-ff3bb9da38d8b46bdcff", "tuning-845a353e10c8bdac641a"],
}


@pytest.mark.parametrize("job", JOBS)
def test_a_checkpoint_has_the_name_that_it_was_released_with(job, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "models", tmp_path / "models")
    for weights in tmp_path.glob("models/*/*.safetensors"):
        os.utime(weights, (0, 0))  # The time of the weights is part of a model's identity.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints, "clear", lambda folder: None)
    JOBS[job]()
    names = sorted(path.stem for path in tmp_path.glob(f"{OUTPUT}.checkpoints/*"))
    assert names == RELEASED_NAMES[job]
