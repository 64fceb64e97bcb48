"""The manual's commands and code run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import openai
import pytest
from fact_samples import CAPITAL_OF, facts, quiz
from fake_endpoint import choice, reply
from helpers import invoke, warned, without, write_lines
from made_up_actions import call_row, rows_of
from marked_answers import marked_answers
from sample_documents import write_help_centre
from surface import DOCS, commands

import knowwhen

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
STORED = Path(__file__).parent / "stored" / "models"
TINY = {"google/flan-t5-base": STORED / "causal", "google-bert/bert-base-cased": STORED / "masked"}
# The tests of serving run these, with a real server, Ray and the keyboard.
NOT_RUN_HERE = {"serve", "ray", "label", "--quality", "--entailment"}


def shown(text):
    """Square brackets mark optional flags, which are given too."""
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", "")
    lines = re.findall(r"(?m)^knowwhen (.*)", blocks)
    return [shlex.split(re.sub(r"[][]", "", line), comments=True) for line in lines]


def parse(words):
    size = 1 + (words[0] == "prompts")
    commands()[" ".join(words[:size])].make_context("knowwhen", words[size:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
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


def test_every_command_has_an_example_and_every_flag_a_place_in_the_manual():
    mentioned = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
    for name, subcommand in commands().items():
        examples = re.findall(r"Example: `knowwhen ([^`]*)`", subcommand.help)
        assert examples, name
        for example in examples:
            assert example.startswith(name)
            parse(shlex.split(example))
        flags = {flag.opts[0] for flag in subcommand.params if flag.param_type_name == "option"}
        assert flags - {"--output"} - mentioned == set(), name


@pytest.fixture
def folder(tmp_path, monkeypatch, fake, train, new, scored, calibrator):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", fake.url)
    fake.script = lambda asked: reply(*[choice("Yes")] * asked.body.get("n", 1))
    graded = [row | {"topic": "ab"[n % 2]} for n, row in enumerate(train[:120])]
    for names, rows in {
        "graded.jsonl train.jsonl": graded,
        "answers.jsonl answers.xlsx logs/one.jsonl": without(graded[:40], "correct", "grader"),
        "calls.jsonl new-calls.jsonl": rows_of(call_row, 120, 0),
        "marked.jsonl": marked_answers(60, seed=0),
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
    calibrator.save("calibrator")
    return tmp_path


@pytest.mark.parametrize(
    "name",
    [
        "abstention",
        "actions",
        "calibrating",
        "comparing",
        "documents",
        "evaluating",
        "files",
        "grading",
        "importing",
        "monitoring",
        "passages",
        "reporting",
        "sentences",
    ],
)
def test_a_pages_commands_run(name, folder):
    quicker = {
        **{command: ["--encoder=none"] for command in ("fit", "report")},
        "compare": ["--encoder=none", "--methods=constant,platt"],
    }
    lines = [
        line for line in shown((DOCS / f"{name}.md").read_text()) if not NOT_RUN_HERE & set(line)
    ]
    assert lines
    for words in lines:
        with warned():
            result = invoke(*words, *quicker.get(words[0], []))
        # So few rows certify nothing, which is what that flag is for.
        expected = 1 if "--only-if-certified" in words else 0
        assert result.exit_code == expected, (words, result.exception, result.output)


def code_of(name):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (DOCS / f"{name}.md").read_text())
    assert blocks
    return blocks


def test_the_librarys_code_runs(folder, fake):
    knowwhen.write(
        [
            {"question": f"Is {n} even?", "references": ["No" if n % 2 else "Yes"]}
            for n in range(40)
        ],
        "questions.jsonl",
    )
    (folder / "answers.jsonl").unlink()
    for name, rows in {"train.jsonl": quiz(40), "test.jsonl": quiz(3)}.items():
        knowwhen.write(rows, name)
    for name in ("train.csv", "test.csv"):
        knowwhen.write(facts(), name)
    knowwhen.write([{"relation": "capital", "template": CAPITAL_OF}], "relations.csv")
    names = {"knowwhen": knowwhen, "small_rows": list(knowwhen.read("gpt.jsonl"))}
    for code in code_of("library"):
        for given, local in (TINY | {"http://localhost:11434/v1": fake.url}).items():
            code = code.replace(given, str(local))
        with warned():
            exec(code, names)
    assert (len(names["run"].rows), len(names["rows"])) == (40, 3)
    assert (folder / "report.html").is_file()


def test_the_code_that_wraps_a_client_runs(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    names = {"openai": openai}
    with warned():
        exec(code_of("serving")[-1], names)
    assert 0 < names["response"].confidence < 1
