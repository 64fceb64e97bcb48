"""The commands that ask a model: their pages and flags, and what a fault leaves behind."""

import errno
import os
import re
import shlex
import socket
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

import huggingface_hub
import pytest
from fact_samples import CAPITAL_OF, CAPITALS, facts, quiz
from fake_endpoint import choice, reply
from helpers import command, invoke, questions, read_jsonl, warned, write_jsonl, write_lines
from surface import commands

from knowwhen import InputError, generate, write
from knowwhen.models import hub
from knowwhen.models.torch import loading

TESTS = Path(__file__).parent.parent
MASKED, CAUSAL = (str(TESTS / "stored" / "models" / name) for name in ("masked", "causal"))
TINY = {
    "google-bert/bert-base-cased": MASKED,
    "google/flan-t5-base": CAUSAL,
    "openai-community/gpt2": CAUSAL,
}
ASKING = ("generate", "grade", "choose", "probe", "prompts")
QUICKER = {
    "fit": ["--encoder=none"],
    "mine": ["--method=middle-words"],
    "paraphrase": ["--translator", CAUSAL, "--paraphrase-beams=2"],
    "autoprompt": ["--steps=5"],
    "tune": ["--epochs=1"],
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = [{"question": f"Capital of {s}?", "references": [o]} for s, o in CAPITALS.items()]
    for name, rows in {
        **dict.fromkeys(("facts.csv", "train.csv", "test.csv"), facts()),
        **dict.fromkeys(("test.jsonl", "new.jsonl"), quiz(3)),
        **dict.fromkeys(("questions.jsonl", "graded.jsonl"), asked),
        "train.jsonl": [*quiz(40), *(r | {"references": r["choices"][:1]} for r in quiz(60)[40:])],
        "relations.csv": [{"relation": "capital", "template": CAPITAL_OF}],
        "log.csv": [row | {"answer": "Paris"} for row in asked],
        "reviews.csv": [{"text": "Fine."}],
    }.items():
        write(rows, name)
    write_lines(tmp_path / "articles.txt", [f"{o} rules {s}." for s, o in CAPITALS.items()])
    write_lines(tmp_path / "wordings.txt", ["Briefly: {question}", "{question}"])
    return tmp_path


def page(name):
    return (TESTS.parent / "docs" / "reference" / f"{name}.md").read_text().replace("\\\n", "")


def shown(name):
    lines = re.findall(r"(?m)^knowwhen (.*)", page(name))
    assert lines
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("name", ["generating", "choosing", "probing", "prompts"])
def test_a_pages_commands_run_on_tiny_models(name, files, fake, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    fake.script = lambda asked: reply(*[choice("Paris")] * asked.body.get("n", 1))
    for file, content in re.findall(r"(?s)`([\w.]+)`:\n\n```csv\n(.*?)```", page(name)):
        (files / file).write_text(content)
    for words in shown(name):
        quicker = QUICKER.get(words[words[0] == "prompts"], [])
        with warned():
            result = invoke(*(TINY.get(word, word) for word in words), *quicker)
        assert result.exit_code == 0, (words, result.exception, result.output)


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    kinds = defaultdict(set)
    for name, definition in commands().items():
        for flag in definition.params if name.startswith(ASKING) else ():
            kinds[flag.opts[0]].add(flag.metavar)
    assert {flag: found for flag, found in kinds.items() if flag[0] == "-" and len(found) > 1} == {}


def test_choose_takes_a_limit_and_probe_a_template_from_a_file(files):
    assert invoke("choose", "test.jsonl", "--model", CAUSAL, "--limit=2", "-oa.jsonl").stdout
    assert len(read_jsonl(files / "a.jsonl")) == 2
    write_lines(files / "own.txt", ["[X] has [Y] ."])
    assert invoke("probe", "facts.csv", "--model", MASKED, "--template=own.txt", "-oa.jsonl").stdout
    assert read_jsonl(files / "a.jsonl")[0]["question"] == "France has ___ ."


def test_without_a_network_the_hub_is_tried_once_and_the_cache_serves(monkeypatch):
    name, tries = "google/flan-t5-small", []
    config = loading.load_config(name)

    def unreachable(*address, **_):
        tries.append(address)
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    huggingface_hub.close_session()
    monkeypatch.setattr(socket, "getaddrinfo", unreachable)
    monkeypatch.setattr(hub, "_hub_or_cache", cache(hub._hub_or_cache.__wrapped__))
    assert loading.load_config(name).d_model == loading.load_config(name).d_model == config.d_model
    with pytest.raises(InputError, match="not on this machine, and the hub cannot be reached"):
        loading.load_config("nobody/nothing")
    with pytest.raises(InputError, match="neither a folder nor a name"):
        loading.load_config("./no/such/folder")
    assert len(tries) == 2


def test_a_journal_that_cannot_grow_ends_the_run_in_one_line_and_loses_no_call(fake, out):
    source = write_jsonl(out.with_name("questions.jsonl"), questions(40))
    out.write_text("earlier")
    arguments = command("generate", source, "-o", out, *fake.flags(), "--concurrency=1")
    cramped = ["sh", "-c", 'ulimit -f 4; PYTHONDONTWRITEBYTECODE=1 exec "$@"', "sh", *arguments]
    ended = subprocess.run(cramped, capture_output=True, text=True, check=False)
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, f"{out}.journal" in line, out.read_text()) == (1, True, "earlier")
    assert "The journal holds" in line
    assert not list(out.parent.glob(".*"))
    fake.script = lambda _: None
    assert len(generate(source, out, model=fake.model()).rows) == 40
    assert len(fake.asked) == 41


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize(
    "line",
    [
        f"choose test.jsonl --model {CAUSAL} --calibrate-on train.jsonl",
        f"probe facts.csv --relations relations.csv --model {MASKED} --report page.html",
        f"prompts tune train.csv --relations relations.csv --model {MASKED} --epochs 1",
    ],
    ids=["choose", "probe", "tune"],
)
def test_a_fault_while_writing_leaves_earlier_files_whole(line, fault, files, monkeypatch):
    def contents():
        paths = (path for path in files.rglob("*") if "cache" not in path.parts[len(files.parts) :])
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def fail(_):
        raise fault

    (files / "out.jsonl.chooser").mkdir()
    for name in ("out.jsonl", "page.html", "out.jsonl.chooser/chooser.json"):
        (files / name).write_text("earlier")
    before = contents()
    monkeypatch.setattr(os, "fsync", fail)
    with warned():
        result = invoke(*line.split(), "-o", "out.jsonl")
    assert result.exit_code == 130 or result.exception.errno == errno.ENOSPC
    assert contents() == before
