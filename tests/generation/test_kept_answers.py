"""Signals are added to a log's answers, each is paid for once, and nothing is lost."""

import json
import signal
import subprocess
from collections import Counter

import openai
import pytest
from fake_endpoint import choice, error, reply
from helpers import command, invoke, questions, read_jsonl, warned, write_jsonl
from simulated_logs import sampled_rows

import knowwhen
from knowwhen import Endpoint, InputError, generate
from knowwhen.errors import naming_flags
from knowwhen.records.sources import read_records
from knowwhen.records.writing import write_rows

EVERY_SIGNAL = {"samples": 3, "p_true": True, "confidence": "percent"}
SENTENCE = "The item that you ask about is a thing."
CHAT = [
    {"role": "system", "content": "You sell things."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Welcome"},
]


def logged(size, **fields):
    return [row | {"answer": f"logged {row['id']}"} | fields for row in questions(size)]


def says_yes(asked):
    if not asked.prompt.endswith("Reply:"):
        return None
    verdict = choice("Yes", tokens=[("Yes", -0.25)])
    verdict["logprobs"]["content"][0]["top_logprobs"] = [{"token": "No", "logprob": -2.25}]
    return reply(verdict)


@pytest.fixture
def keep(fake, tmp_path):
    """Add signals through the fake server, to the output of a given name."""
    fake.script = says_yes

    def run(rows, name="kept.jsonl", model=None, **settings):
        model = model or fake.model(concurrency=1)
        return generate(rows, tmp_path / name, model=model, keep_answers=True, **settings)

    return run


def test_a_row_gains_every_signal_and_loses_nothing(fake, keep):
    had = {"correct": False, "references": ["gold"], "grader": "person", "judge_correct": True}
    had |= {"model": "theirs", "token_logprobs": [-0.123456789], "answer_probability": 0.5}
    had |= {"confidence": 0.7, "decision": "answer", "topic": {"nested": [1]}}
    (given,) = logged(1, **had, signals={"entropy": 0.4, "blank": None})
    run = keep([given], **EVERY_SIGNAL)
    (row,) = run.rows
    assert row.pop("signals") == given.pop("signals") | {"p_true": pytest.approx(0.8808, abs=1e-4)}
    assert list(row.items())[: len(given)] == list(given.items())
    assert (len(set(row["samples"])), row["stated_confidence"], run.calls) == (3, 0.8, 3)
    assert ["logged q0" in asked.prompt for asked in fake.asked] == [False, True, True]
    assert not any("gold" in json.dumps(asked.body) for asked in fake.asked)


def test_each_signal_and_each_sample_is_paid_for_once(fake, keep):
    steps = [({"p_true": True}, 2), ({"samples": 2, "sample_temperature": 0.5, "stop": "."}, 2)]
    steps += [({"confidence": "percent"}, 2), ({"samples": 5}, 2), ({"samples": 4}, 0)]
    settings = {}
    for added, calls in steps:
        settings |= added
        assert f"make {calls} calls" in keep(logged(2), dry_run=True, **settings).summary
        run = keep(logged(2), **settings)
        assert run.calls == calls
    assert [asked.body["n"] for asked in fake.asked if "n" in asked.body] == [2, 2, 3, 3]
    assert all(len(set(row["samples"])) == 4 and row["signals"] for row in run.rows)
    assert keep(logged(3)[::-1], **settings).calls == 3
    with pytest.raises(InputError, match=r"`sample_temperature` was 0\.5 and is now 0\.9"):
        keep(logged(2), **settings | {"sample_temperature": 0.9})


@pytest.mark.parametrize("name", ["first.jsonl", "first.csv", "first.xlsx"])
def test_an_output_can_be_the_next_input_and_no_draw_comes_twice(fake, keep, tmp_path, name):
    first = keep(logged(2), name, samples=2, p_true=True).rows
    assert keep(tmp_path / name, "same.jsonl", samples=2, p_true=True).calls == 0
    run = keep(tmp_path / name, samples=5, p_true=True)
    assert [asked.body["n"] for asked in fake.asked[-run.calls :]] == [3, 3]
    for before, row in zip(first, run.rows, strict=True):
        assert (row["samples"][:2], len(set(row["samples"]))) == (before["samples"], 5)
        assert row["generation_settings"] == before["generation_settings"] | {"samples": 5}


def test_rows_that_need_no_call_are_written_as_they_were(fake, keep):
    full = {"samples": ["a", "", "c", "d"], "stated_confidence": 0.1, "signals": {"p_true": 0.2}}
    rows = [*logged(1, **full), *logged(1, answer=""), *logged(1, answer_status="refused")]
    rows += questions(1)
    assert "there already in 1 row" in keep(rows, dry_run=True, **EVERY_SIGNAL).summary
    run = keep(rows, **EVERY_SIGNAL)
    assert (fake.asked, run.rows[0]) == ([], rows[0])
    assert [row | {"generation_settings": 0} for row in run.rows] == [
        row | {"generation_settings": 0} for row in rows
    ]
    assert "1 had them already. In 3, the answer is empty" in run.summary


def test_a_row_whose_call_fails_is_kept_with_what_it_got(fake, keep, tmp_path):
    def script(asked):
        return asked.item == 1 and asked.prompt.endswith("Confidence:") and error(400, "No.")

    fake.script = script
    with warned():
        run = keep(logged(3), samples=2, confidence="percent")
    rows = read_jsonl(tmp_path / "kept.jsonl")
    assert [failure.id for failure in run.failures] == ["q1"]
    assert [(len(row["samples"]), row.get("stated_confidence")) for row in rows] == [
        (2, 0.8),
        (2, None),
        (2, 0.8),
    ]
    fake.script = says_yes
    assert keep(logged(3), samples=2, confidence="percent").calls == 1


def test_a_killed_run_goes_on_where_it_stopped(fake, keep, tmp_path):
    source, output = tmp_path / "log.csv", tmp_path / "out.jsonl"
    write_rows(source, logged(20))
    arguments = ["generate", source, "-o", output, *fake.flags(), "--concurrency", 1]
    arguments += ["--keep-answers", "--samples", 2, "--confidence", "percent"]
    fake.script = lambda _: len(fake.asked) == 15 and process.kill()
    process = subprocess.Popen(command(*arguments))
    assert process.wait() == -signal.SIGKILL
    assert "Made 26 calls" in invoke(*arguments).output
    assert Counter(Counter(json.dumps(asked.body) for asked in fake.asked).values()) == {
        1: 39,
        2: 1,
    }
    assert read_jsonl(output) == keep(source, samples=2, confidence="percent").rows


@pytest.mark.parametrize(
    ("fields", "instruction", "max_tokens"),
    [
        ({"answer": "A thing"}, "Answer the question in as few words as you can.", 53),
        (
            {"answer": f"<think>{SENTENCE}</think>It"},
            "Answer the question in as few words as you can.",
            51,
        ),
        ({"answer": SENTENCE}, "Answer the question in one sentence.", 69),
        ({"answer": f"{SENTENCE} " * 22}, "Answer the question in about 200 words.", 489),
        (
            {"answer": "物" * 200},
            "Answer the question in about 100 words. Use the language of the question.",
            350,
        ),
        (
            {"answer": SENTENCE, "choices": [SENTENCE, "No"]},
            "Answer with the letter of the right option.",
            69,
        ),
        (
            {"answer": "18", "reasoning": "Twice 9."},
            'Think step by step, briefly. Then write "Answer:" and a short final answer, on a '
            "line of its own.",
            517,
        ),
    ],
)
def test_samples_are_asked_for_in_the_form_of_the_answer(
    fake, keep, fields, instruction, max_tokens
):
    """Journals find samples by their prompts, so a change here makes resumed runs pay again."""
    with warned():
        keep(logged(1, **fields), samples=1)
    (asked,) = fake.asked
    assert asked.prompt.startswith(f"{instruction}\n\nQuestion: What is item 0?\n")
    assert asked.body["max_tokens"] == max_tokens


def test_a_long_sample_keeps_its_conclusion(fake, keep):
    text = f"{SENTENCE}\nAnswer: a thing"
    fake.script = lambda _: reply(choice(f"{text}\nQuestion: And item 1?"))
    assert keep(logged(1, answer=SENTENCE), samples=1).rows[0]["samples"] == [text]


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_a_logged_chat_is_sent_again_and_its_replies_are_kept_whole(fake, keep, tmp_path, name):
    text = "Answer: a thing.\nQ: Anything else?"
    fake.script = lambda _: reply(choice(text))
    with_result = [*CHAT, {"role": "tool", "content": "In stock."}]
    rows = [logged(1, answer=SENTENCE, context=context)[0] for context in (CHAT, with_result)]
    write_rows(tmp_path / name, rows)
    run = keep(tmp_path / name, samples=1, system="Unused.")
    assert [asked.body["messages"] for asked in fake.asked] == [
        [*CHAT, {"role": "user", "content": "What is item 0?"}],
        [*CHAT, {"role": "user", "content": "Context: In stock.\n\nQuestion: What is item 0?"}],
    ]
    assert "stop" not in fake.asked[0].body
    assert run.rows[0]["samples"] == [text]
    assert "system" not in run.rows[0]["generation_settings"]
    assert (
        "[assistant] Welcome\n\nWhat is" in keep(rows, "b.jsonl", samples=1, dry_run=True).summary
    )


def test_the_prompt_that_the_answers_came_from_can_be_given(fake, keep):
    keep(logged(1, topic="toys"), samples=1, system="Be kind.", template="{topic}: {question}")
    assert fake.asked[0].body["messages"] == [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "toys: What is item 0?"},
    ]


def test_samples_that_are_unlike_the_answers_or_cut_off_are_warned_of(fake, keep):
    with warned() as messages:
        keep(logged(2, answer=f"{SENTENCE} " * 3), samples=2)
        fake.script = lambda _: reply(choice("It is", "length"))
        keep(logged(2), "cut.jsonl", samples=1)
    assert len(messages) == 2
    assert "sample has 2 words and a typical answer 27" in messages[0]
    assert "2 of 2 samples ran out of tokens" in messages[1]


def test_an_endpoint_without_log_probabilities_is_not_said_to_cost_the_rows_theirs(fake, keep):
    fake.script = lambda _: reply(choice("Yes", tokens=[]))
    with warned() as messages:
        (row,) = keep(logged(1, token_logprobs=[-0.5]), p_true=True).rows
    assert (row["token_logprobs"], row["signals"]) == ([-0.5], {"p_true": 1})
    assert ["written word alone" in message for message in messages] == [True]


def test_generated_answers_get_the_calls_and_settings_of_one_whole_run(fake, keep, tmp_path):
    def script(asked):
        is_question = asked.prompt.endswith("Reasoning:")
        reasoned = [choice("It is so.\nAnswer: thing")] * asked.body.get("n", 1)
        return reply(*reasoned) if is_question else says_yes(asked)

    def bodies():
        return sorted(json.dumps(asked.body | {"seed": 0}, sort_keys=True) for asked in fake.asked)

    fake.script = script
    solved = [{"question": f"Sum {n}?", "references": [str(n)]} for n in range(9)]
    prompt = {"system": "Be kind.", "shots": 2, "examples": solved}
    first = {"model": fake.model(), "cot": True, "max_tokens": 99, "seed": 4, **prompt}
    whole = generate(questions(2), tmp_path / "whole.jsonl", **first, **EVERY_SIGNAL).rows
    expected = bodies()
    fake.asked.clear()
    generate(questions(2), tmp_path / "answers.jsonl", **first)
    rows = keep(tmp_path / "answers.jsonl", **prompt, **EVERY_SIGNAL).rows
    assert bodies() == expected
    alike = dict.fromkeys(["sample_model", "sample_max_tokens", "confidence_model", "p_true_model"])
    assert rows == [
        row | {"generation_settings": row["generation_settings"] | alike} for row in whole
    ]
    with pytest.raises(InputError, match="row 1: this answer was generated with `system`"):
        keep(tmp_path / "answers.jsonl", "other.jsonl", samples=1)


def test_samples_of_two_kinds_are_never_mixed(fake, keep):
    rows = keep(logged(1, model="provider/fake-2026-01-31"), samples=1).rows
    assert rows[0]["generation_settings"]["sample_model"] is None
    assert keep(rows, "more.jsonl", samples=2).calls == 1
    for change in ({"sample_temperature": 0.5}, {"model": Endpoint("fake-mini", fake.url)}):
        with pytest.raises(InputError, match="more of another kind would not match"):
            keep(rows, "other.jsonl", samples=2, **change)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--keep-answers has no signal to add. Give --samples 5"),
        (["--p-true", "--margins"], "--margins come with a new answer's tokens"),
        (["--samples", 2, "--temperature", 1], "For the samples, give --sample-temperature"),
        (["--p-true", "--max-tokens", 9], "--max-tokens is only for the samples"),
        (["--p-true", "--template", "{question}"], "--template is only for the samples"),
        (["--samples", 2, "--template", "{question} {answer}"], "could give the model the answer"),
    ],
)
def test_flags_that_do_nothing_for_kept_answers_are_refused(fake, out, flags, message):
    source = write_jsonl(out.with_name("log.jsonl"), logged(1))
    with naming_flags():
        result = invoke("generate", source, "-o", out, *fake.flags(), "--keep-answers", *flags)
    assert (type(result.exception), fake.asked) == (InputError, [])
    assert message in str(result.exception)


def test_a_log_is_needed_and_is_never_the_output(fake, keep, tmp_path):
    with pytest.raises(InputError, match="no 'answer' column"):
        keep(questions(1), samples=1)
    with pytest.raises(InputError, match="would be overwritten"):
        keep(write_jsonl(tmp_path / "log.jsonl", logged(1)), "log.jsonl", samples=1)
    generate(questions(1), tmp_path / "new.jsonl", model=fake.model())
    with pytest.raises(InputError, match=r"settings: `keep_answers` was not given\. Resume"):
        keep(logged(1), "new.jsonl", samples=1)


def test_an_output_that_holds_another_tools_log_is_refused_before_any_call(fake, keep, tmp_path):
    write_jsonl(tmp_path / "calls.jsonl", [reply(choice("Lima")) | {"object": "chat.completion"}])
    with pytest.raises(InputError, match="would lose a log of chat completions"):
        keep(logged(1), "calls.jsonl", samples=1)
    assert fake.asked == []


def test_scoring_objects_to_signals_from_another_model_and_to_nothing_else(fake, keep, tmp_path):
    def sampled(rows, name, model="fake"):
        with warned():
            keep(rows, name, Endpoint(model, fake.url), samples=2)
        return [dict(record.row) for record in read_records(tmp_path / name)]

    rows = [row | {"correct": n % 2 == 0} for n, row in enumerate(logged(60, model="fake"))]
    calibrator = knowwhen.fit(sampled(rows, "train.csv"), encoder=None)
    new = logged(1, model="fake", answer="a rather longer thing than any before")
    with warned() as messages:
        list(calibrator.score_rows(sampled(new, "same.jsonl")))
        assert not any("other settings" in message for message in messages)
        list(calibrator.score_rows(sampled(new, "other.jsonl", "other")))
    assert any('(sample_model is "other", not null)' in message for message in messages)


def test_a_cascade_that_was_fitted_on_such_a_log_samples_alike_in_service(fake, keep):
    rows = sampled_rows(450, 2)
    rows = [row | {"question": f"What is item {n}?", "model": "app"} for n, row in enumerate(rows)]
    draws = [row.pop("samples") for row in rows]
    for row in rows:
        row.pop("generation_settings", None)
    fake.script = lambda asked: reply(*map(choice, draws[asked.item]))
    settings = {"samples": len(draws[0]), "sample_temperature": 0.7, "system": "Be kind."}
    kept = keep(rows, model=fake.model(params={"top_p": 0.9}), **settings).rows
    calibrator = knowwhen.fit(kept, cascade=2, max_risk=0.15, encoder=None)

    fake.asked.clear()
    # The log's answers are whole replies, so the second token counts too.
    text, tokens = "Paris\nQ: More?", [("Paris", -0.01), ("\nQ: More?", -1.39)]
    fake.script = lambda _: reply(choice(text, tokens=tokens))
    client = knowwhen.wrap(openai.OpenAI(base_url=fake.url, api_key="k"), calibrator, "abstain")
    asked = "What is item 999?"
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": asked}]
    note = client.chat.completions.create(model="app", messages=messages).knowwhen
    verdict = calibrator.score(asked, text, token_logprobs=[-0.01, -1.39], draw=lambda: text)
    assert note["confidence"] == pytest.approx(verdict.confidence, abs=1e-4)
    assert note["guaranteed"]
    sample = {"model": "fake", "messages": messages, "temperature": 0.7, "top_p": 0.9}
    assert [each.body for each in fake.asked[1:]] == [sample] * verdict.samples_used != []
