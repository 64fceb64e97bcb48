import pytest
from fake_endpoint import choice, error, reply
from helpers import questions, read_jsonl, run, write_jsonl


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "questions.jsonl", questions(3))


def test_each_flag_reaches_the_endpoint(fake, source, out):
    examples = write_jsonl(out.with_name("solved.jsonl"), [{"question": "Who?", "answer": "Ann"}])
    flags = "--shots 1 --system Hello --max-tokens 9 --stop \\n --temperature 0.2 --limit 1 "
    flags += "--param top_p=0.5 --param user=me --api-key-env MY_KEY --retries 0"
    arguments = ["generate", source, "-o", out, *fake.flags(), "--examples", examples]
    assert run(*arguments, *flags.split(), MY_KEY="key").returncode == 0
    (asked,) = fake.asked
    expected = {"max_tokens": 9, "stop": ["\n"], "temperature": 0.2, "top_p": 0.5, "user": "me"}
    assert asked.body.items() >= expected.items()
    assert (asked.headers["authorization"], "Ann" in asked.prompt) == ("Bearer key", True)


def test_the_sdks_variable_names_the_endpoint_too(fake, source, out):
    result = run("generate", source, "-o", out, "--model", "org/fake", OPENAI_BASE_URL=fake.url)
    assert (result.returncode, len(read_jsonl(out))) == (0, 3)


def test_failed_rows_are_listed_inertly_and_fail_the_command(fake, source, out):
    fake.script = lambda asked: asked.item == 1 and error(400, "Bad \x1b[2J")
    result = run("generate", source, "-o", out, *fake.flags())
    assert (result.returncode, len(read_jsonl(out))) == (1, 2)
    assert "questions.jsonl, row 2 (id q1): HTTP 400: Bad \\x1b" in result.stderr


def test_the_judge(fake, out):
    write_jsonl(out, [row | {"answer": "x"} for row in questions(2)])
    fake.script = lambda _: reply(choice("Verdict: correct"))
    arguments = ["grade", out, "-o", out, "--grader", "judge", *fake.flags()]
    assert "would make 2 calls" in run(*arguments, "--dry-run").stdout
    assert "Graded 2 answers with the judge" in run(*arguments).stdout
    assert len(fake.asked) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate --model m --base-url {url} --device cpu", "--device for a local model"),
        ("generate --model org/m --concurrency 4", "Add --base-url"),
        ("generate --model m --base-url {url} --param top_p", "lacks its name or value"),
        ("grade --model m", "--model is for the judge"),
        ("grade --grader judge", "Add --model"),
        ("grade --grader judgy", "choice, judge"),
    ],
)
def test_flags_that_do_not_fit_are_one_error(fake, source, out, line, message):
    write_jsonl(source, [{"question": "Who?", "answer": "Ann"}])
    name, *flags = line.format(url=fake.url).split()
    result = run(name, source, "-o", out, *flags)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
