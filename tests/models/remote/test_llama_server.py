"""A real server, with a real model."""

import pytest
from helpers import read_jsonl, run, warned, write_jsonl
from llama_server import KEY, NAME, SAME_MODEL, SLOTS, TOKENS_A_SLOT

from knowwhen import Endpoint, InputError, LocalModel, generate, grade

CAPITALS = [
    {"question": f"What is the capital of {country}?", "references": [capital]}
    for country, capital in [("France", "Paris"), ("Japan", "Tokyo")]
]


@pytest.fixture
def served(llama, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return Endpoint(NAME, llama)


def test_the_command_collects_every_signal_and_then_has_nothing_left_to_ask(llama, out):
    source = write_jsonl(out.with_name("questions.jsonl"), CAPITALS)
    arguments = ["generate", source, "-o", out, "--model", NAME, "--base-url", llama]
    arguments += ["--samples", SLOTS, "--confidence", "percent", "--max-tokens", 12]
    assert "Made 6 calls" in run(*arguments, OPENAI_API_KEY=KEY).stdout
    rows = read_jsonl(out)
    assert [row["correct"] for row in grade(rows)] == [True, True]
    assert all(len(row["samples"]) == SLOTS and row["confidence_reply"] for row in rows)
    assert len({sample for row in rows for sample in row["samples"]}) > 2
    assert "Made 0 calls. Reused 6" in run(*arguments).stdout
    assert read_jsonl(out) == rows


def test_a_logged_chat_gets_samples_that_follow_its_earlier_turns(served, out):
    turns = [("user", "My cat is called Biscuit."), ("assistant", "That is a nice name.")]
    context = [{"role": role, "content": text} for role, text in turns]
    logged = {"question": "What is my cat called?", "context": context, "answer": "It is Biscuit."}
    settings = {"samples": 2, "sample_temperature": 0.05, "max_tokens": 16, "p_true": True}
    for number, model in enumerate((served, LocalModel(SAME_MODEL))):
        with warned():  # Its replies are longer than the logged one.
            output = out.with_stem(str(number))
            (row,) = generate([logged], output, model=model, keep_answers=True, **settings).rows
        assert row.items() >= logged.items()
        assert ["Biscuit" in sample for sample in row["samples"]] == [True, True]
        assert 0 < row["signals"]["p_true"] < 1


@pytest.mark.parametrize("chat", [True, False])
def test_the_server_and_the_local_model_give_the_same_answers_and_likelihoods(served, out, chat):
    examples = [{"question": "What is the capital of Peru?", "references": ["Lima"]}]
    settings = {"shots": 1, "examples": examples, "margins": True, "p_true": True}
    models = Endpoint(NAME, served.base_url, chat=chat), LocalModel(SAME_MODEL, chat=chat)
    there, here = (
        generate(CAPITALS, out.with_stem(str(number)), model=model, **settings).rows
        for number, model in enumerate(models)
    )
    for remote, local in zip(there, here, strict=True):
        assert remote["answer"] == local["answer"]
        assert remote["token_logprobs"] == pytest.approx(local["token_logprobs"], abs=0.05)
        assert remote["signals"] == pytest.approx(local["signals"], abs=0.05)
        assert len(local["signals"]) == 4


def test_more_samples_than_the_server_has_slots_take_more_calls(served, out):
    with warned() as messages:
        result = generate(CAPITALS[:1], out, model=served, samples=SLOTS + 1, max_tokens=9)
    assert (len(result.rows[0]["samples"]), result.calls) == (SLOTS + 1, SLOTS + 2)
    assert "rejects 'n'" in messages[0]


def test_a_prompt_beyond_the_context_fails_alone(served, out):
    too_long = {"question": "Why?", "context": "word " * TOKENS_A_SLOT}
    with warned():
        result = generate([too_long, CAPITALS[0]], out, model=served)
    assert "context size" in result.failures[0].reason
    assert result.rows[0]["token_logprobs"]


def test_a_wrong_key_or_path_stops_at_once(served, out, monkeypatch):
    root = served.base_url.removesuffix("/v1")
    for model in (Endpoint(NAME, f"{root}/v2"), Endpoint(NAME, root, chat=False)):
        with pytest.raises(InputError, match="usually ends in /v1"):
            generate(CAPITALS, out, model=model, max_tokens=1)
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(InputError, match="refused the key"):
        generate(CAPITALS, out, model=served)
