"""The manual's commands and code run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from fake_endpoint import choice, reply
from helpers import invoke, warned, without, write_lines
from sample_documents import write_help_centre
from surface import DOCS, GENERATED, commands

import knowwhen

ROOT, REFERENCE = DOCS.parent, DOCS / "reference"
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(DOCS.rglob("*.md"))]
STORED = Path(__file__).parent / "stored" / "models"
TINY = {"google/flan-t5-small": STORED / "causal", "google-bert/bert-base-cased": STORED / "masked"}
# The tests of serving run these, with a real server, Ray and the keyboard.
NOT_RUN_HERE = {"serve", "ray", "label", "--web", "--quality", "--entailment"}


def shown(text):
    """Square brackets mark optional flags, which are given too."""
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", "")
    lines = re.findall(r"(?m)^knowwhen (.*)", blocks)
    return [shlex.split(re.sub(r"[][]", "", line), comments=True) for line in lines]


def parse(words):
    size = 1 + (words[0] == "prompts")
    commands()[" ".join(words[:size])].make_context("knowwhen", words[size:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_parse_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for words in shown(text):
        parse(words)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_generated_reference_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "write_reference.py", tmp_path], check=True)
    for name in GENERATED:
        assert (tmp_path / name).read_text() == (REFERENCE / name).read_text(), "`make reference`"


def test_every_command_has_an_example():
    for name, subcommand in commands().items():
        examples = re.findall(r"Example: `knowwhen ([^`]*)`", subcommand.help)
        assert examples, name
        for example in examples:
            assert example.startswith(name)
            parse(shlex.split(example))


@pytest.fixture
def folder(tmp_path, monkeypatch, fake, train, new, scored, calibrator):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    fake.script = lambda asked: reply(*[choice("Yes")] * asked.body.get("n", 1))
    graded = [row | {"topic": "ab"[n % 2]} for n, row in enumerate(train[:120])]
    for names, rows in {
        "graded.jsonl train.jsonl": graded,
        "answers.jsonl answers.xlsx logs/one.jsonl": without(graded[:40], "correct", "grader"),
        "log.xlsx": without(graded[:40], "correct", "grader", "generation_settings"),
        "knowwhen-demo/train.jsonl": train[:300],
        "knowwhen-demo/new.jsonl": new[:100],
        "new.jsonl test.jsonl": new[:40],
        "scored.jsonl rescored.jsonl served.jsonl": scored[:1500],
        "checked.jsonl": [row | {"judge_correct": True, "grader": "person"} for row in graded],
        "gpt.jsonl llama.jsonl large.jsonl": [
            row | {"language": ("en", "de")[n % 2]} for n, row in enumerate(scored[:40])
        ],
    }.items():
        for name in names.split():
            knowwhen.write(rows, name)
    for name in ("cnn", "lstm", "en", "de"):
        write_lines(tmp_path / f"{name}.txt", ["good", "good"])
    for name in ("test", "en", "de"):
        write_lines(tmp_path / f"{name}.tsv", ["A fine film\tgood", "A dull film\tbad"])
    write_help_centre(tmp_path / "help-centre")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name in ("calibrator", "knowwhen-demo/calibrator"):
        calibrator.save(name)
    return tmp_path


RUN_HERE = [
    "../README",
    *(f"guides/{page.stem}" for page in sorted(DOCS.glob("guides/*.md"))),
    *(f"reference/{name}" for name in ("abstention", "calibrating", "comparing", "documents")),
    *(f"reference/{name}" for name in ("evaluating", "files", "grading", "importing", "reporting")),
]
QUICKER = {
    **{command: ["--encoder=none"] for command in ("fit", "report")},
    "compare": ["--encoder=none", "--methods=constant,platt"],
    "prompts": ["--epochs=1"],
}


@pytest.mark.parametrize("name", RUN_HERE)
def test_a_pages_commands_and_code_run(name, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    text = (DOCS / f"{name}.md").read_text()
    lines = [line for line in shown(text) if not NOT_RUN_HERE & set(line)]
    assert lines
    for words in lines:
        with warned():
            result = invoke(*(TINY.get(word, word) for word in words), *QUICKER.get(words[0], []))
        # So few rows certify nothing, which is what that flag is for.
        expected = 1 if "--only-if-certified" in words else 0
        assert result.exit_code == expected, (words, result.exception, result.output)
    for code in re.findall(r"(?s)```python\n(.*?)```", text):
        if "import knowwhen" in code:  # The rest are fragments, or need a server.
            with warned():
                exec(code, {})
