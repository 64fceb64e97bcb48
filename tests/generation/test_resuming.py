"""No paid call is lost or repeated."""

import json
import signal
import subprocess
import threading
from collections import Counter

import pytest
from fake_endpoint import FakeEndpoint, choice, error, reply
from helpers import command, questions, read_jsonl, run, warned, write_jsonl

from knowwhen import Endpoint, InputError, generate
from knowwhen.errors import naming_flags

EVERY_SIGNAL = {"confidence": "percent", "samples": 2}


@pytest.fixture
def journal(out):
    return out.with_name("answers.jsonl.journal")


def test_a_run_killed_three_times_has_every_row_once(fake, out, journal):
    source = write_jsonl(out.with_name("questions.jsonl"), questions(100))
    arguments = ["generate", source, "-o", out, *fake.flags(), "--concurrency", 4]
    arguments += ["--samples", 2, "--confidence", "percent"]

    def run_until(calls):
        fake.script = lambda _: len(fake.asked) >= calls and process.kill()
        process = subprocess.Popen(command(*arguments))
        return process.wait()

    for calls in (40, 130, 220):
        assert run_until(calls) == -signal.SIGKILL
        assert not out.exists()
        with journal.open("ab") as stream:
            stream.write(b'{"row":"cut in mid-li')
    fake.script = lambda _: None
    assert run(*arguments).returncode == 0

    sent = Counter(json.dumps(asked.body) for asked in fake.asked)
    assert len(sent) == 300
    assert 3 <= sent.total() - 300 <= 3 * 4
    unbroken = generate(source, out.with_name("unbroken.jsonl"), model=fake.model(), **EVERY_SIGNAL)
    assert read_jsonl(out) == unbroken.rows
    assert [row["id"] for row in unbroken.rows] == [f"q{n}" for n in range(100)]


def test_an_interrupted_run_keeps_the_calls_that_were_under_way(fake, out):
    source = write_jsonl(out.with_name("questions.jsonl"), questions(10))
    under_way, release = threading.Barrier(4, timeout=60), threading.Event()

    def hold_all_but_the_first(asked):
        if asked.item:
            under_way.wait()
            release.wait(60)

    fake.script = hold_all_but_the_first
    arguments = command("generate", source, "-o", out, *fake.flags(), "--concurrency", 3)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        under_way.wait()
        process.send_signal(signal.SIGINT)
        assert any("Waiting for 3 calls" in line for line in process.stderr)
        release.set()
        (last_line,) = process.stderr.read().splitlines()
        assert last_line.startswith("Interrupted.")
    assert process.returncode == 130
    fake.script = lambda _: None
    assert generate(source, out, model=fake.model()).calls == 6


def test_a_journal_cut_anywhere_asks_only_for_what_it_lost(fake, out, journal):
    whole = generate(questions(2), out, model=fake.model(concurrency=1), **EVERY_SIGNAL)
    content = journal.read_bytes()
    for length in [0, *range(content.index(b"\n") + 1, len(content), 97)]:
        journal.write_bytes(content[:length])
        # A line that lacks only its line break is whole.
        kept = sum(b'"reply"' in line for line in content[: length + 1].split(b"\n")[:-1])
        resumed = generate(questions(2), out, model=fake.model(), **EVERY_SIGNAL)
        assert (resumed.calls, resumed.rows) == (6 - kept, whole.rows)


def test_an_error_that_ends_a_run_notes_what_is_kept(fake, out):
    fake.script = lambda asked: asked.item == 2 and error(402, "Pay up")
    with pytest.raises(InputError, match="holds 2 finished calls"):
        generate(questions(3), out, model=fake.model(concurrency=1))


def test_a_damaged_line_costs_one_call(fake, out, journal):
    generate(questions(3), out, model=fake.model())
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join([lines[0], b"\x00\xff\n", *lines[2:]]))
    with warned() as messages:
        assert generate(questions(3), out, model=fake.model()).calls == 1
    assert "1 damaged line" in messages[0]


def test_a_failed_row_keeps_the_calls_that_it_finished(fake, out):
    fake.script = lambda asked: "n" in asked.body and error(500, "Overloaded")
    with warned():
        assert not generate(questions(1), out, model=fake.model(), **EVERY_SIGNAL).rows
    fake.script = lambda _: None
    assert generate(questions(1), out, model=fake.model(), **EVERY_SIGNAL).calls == 1


def test_questions_may_be_reordered_added_repeated_and_edited(fake, out):
    first, second, third = questions(3)
    generate([first, second, third], out, model=fake.model())
    changed = [third | {"topic": "new"}, first, first, second | {"question": "Is item 9 new?"}]
    resumed = generate(changed, out, model=fake.model())
    assert [row["answer"] for row in resumed.rows] == ["thing 2", "thing 0", "thing 0", "thing 9"]
    assert (resumed.calls, resumed.rows[0]["topic"]) == (2, "new")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"name": "other"}, '`model` was "fake" and is now "other"'),
        ({"chat": False}, "`chat=False` was not given"),
        ({"params": {"top_p": 0.5}}, "`params` was not given and is now"),
        ({"temperature": 0.5}, "`temperature` was 0.0 and is now 0.5"),
        ({"margins": True}, "`margins` was not given"),
        ({"cot": True}, "`cot` was not given"),
        ({"template": "{question}!"}, "`template` had other content"),
        ({"system": "Be brief."}, "`system` was not given"),
    ],
)
def test_other_settings_are_refused_by_name(fake, out, journal, change, named):
    generate(questions(2), out, model=fake.model(), template="{question}")
    before = out.read_bytes(), journal.read_bytes()
    of_model = change if change.keys() & {"name", "chat", "params"} else {}
    model = Endpoint(**{"name": "fake", "base_url": fake.url} | of_model)
    settings = {"template": "{question}"} | ({} if of_model else change)
    with pytest.raises(InputError, match=named):
        generate(questions(3), out, model=model, **settings)
    assert (out.read_bytes(), journal.read_bytes()) == before


def test_a_command_names_changed_settings_by_their_flags(fake, out):
    generate(questions(1), out, model=fake.model())
    model = fake.model(chat=False, params={"top_p": 0.5})
    with naming_flags(), pytest.raises(InputError) as refused:
        generate(questions(1), out, model=model, max_tokens=9)
    assert (
        '--no-chat was not given; --param was not given and is now {"top_p": 0.5}; --max-tokens '
        "was 50 and is now 9."
    ) in str(refused.value)


def test_a_signal_that_is_added_later_costs_only_its_own_calls(fake, out):
    def again(**signals):
        with warned():  # The server gives no top log-probabilities.
            run = generate(questions(1), out, model=fake.model(), **signals)
        return run.calls, run.rows[0]

    fake.script = lambda asked: "Very high" in asked.prompt and reply(choice("Low"))
    assert again()[0] == 1
    for signals, calls, stated in [
        ({"confidence": "percent", "samples": 2}, 2, 0.8),
        ({"confidence": "scale", "samples": 3}, 2, 0.3),
        ({"confidence": "percent", "samples": 1, "p_true": True}, 1, 0.8),
    ]:
        made, row = again(**signals)
        assert (made, row["stated_confidence"]) == (calls, stated)
        assert len(set(row["samples"])) == signals["samples"]


def test_settings_may_change_while_nothing_has_been_paid_for(fake, out):
    fake.script = lambda asked: "system" in str(asked.body) and error(400, "No such role")
    with warned():
        assert not generate(questions(2), out, model=fake.model(), system="Be brief.").rows
    assert not out.exists()
    assert len(generate(questions(2), out, model=fake.model()).rows) == 2


def test_a_server_may_move(fake, out):
    generate(questions(2), out, model=fake.model())
    with FakeEndpoint() as moved, warned() as messages:
        assert generate(questions(3), out, model=moved.model(concurrency=2)).calls == 1
    assert "both serve the same model" in messages[0]


def test_a_partial_result_does_not_replace_another_runs_file(fake, out):
    out.write_text("earlier")
    fake.script = lambda asked: asked.item == 1 and error(500, "Overloaded")
    with warned():
        assert "left as it was" in generate(questions(3), out, model=fake.model()).summary
    assert out.read_text() == "earlier"


def test_two_runs_cannot_share_a_journal(fake, out):
    source, second = write_jsonl(out.with_name("questions.jsonl"), questions(1)), []
    fake.script = lambda _: second.append(run("generate", source, "-o", out, *fake.flags()))
    generate(source, out, model=fake.model())
    assert (second[0].returncode, len(fake.asked)) == (2, 1)
    assert "Another run is writing" in second[0].stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [("My diary\n", "not the start of a journal"), ('{"knowwhen_journal": 99}\n', "newer")],
)
def test_a_file_that_is_not_our_journal_is_left_alone(fake, out, journal, content, message):
    journal.write_text(content)
    with pytest.raises(InputError, match=message):
        generate(questions(1), out, model=fake.model())
    assert journal.read_text() == content


def test_the_first_samples_of_a_finished_run_may_have_any_temperature(fake, out):
    def again(**signals):
        return generate(questions(2), out, model=fake.model(), **signals)

    answers = [row["answer"] for row in again().rows]
    assert again(samples=2, sample_temperature=0.5).calls == 2
    assert "also has the calls for `samples`" in again().summary
    more = again(samples=3, sample_temperature=0.5)
    assert (more.calls, [row["answer"] for row in more.rows]) == (2, answers)
    with pytest.raises(InputError, match=r"`sample_temperature` was 0\.5 and is now 1\.0"):
        again(samples=3)
