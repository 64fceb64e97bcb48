"""A calibrator from a log with no labels gets its signals in production as it did in training."""

import math
import random

import openai
import pytest
from fake_endpoint import FakeEndpoint, choice, error, reply
from helpers import read_jsonl, warned
from service_process import service

import knowwhen
from knowwhen import InputError

DATED = "fake-2026-01-31"
KNOWN, UNKNOWN = 1000, 1004  # Items that are in no log.
SIGNALS = {"samples": 3, "confidence": "percent", "p_true": True}


def knows(item):
    return item % 4 > 0 or item % 8 == 0


def model(asked):
    """It repeats what it knows, guesses at the rest, and has some idea of which is which."""
    is_known, rng = knows(asked.item), random.Random(asked.item)
    sure = rng.uniform(0.7, 0.99) if is_known else rng.uniform(0.1, 0.6)
    if asked.prompt.endswith("Confidence:"):
        return reply(choice(f"{sure:.0%}"))
    if asked.prompt.endswith("Reply:"):
        verdict = choice("Yes", tokens=[("Yes", math.log(sure))])
        other = {"token": "No", "logprob": math.log(1 - sure)}
        verdict["logprobs"]["content"][0]["top_logprobs"] = [other]
        return reply(verdict)
    said = "Paris" if is_known or not asked.body.get("temperature") else "Lyon"
    return reply(*[choice(said)] * asked.body.get("n", 1)) | {"model": DATED}


def chat(item, **fields):
    turns = [("system", "You work for Acme."), ("user", f"What is item {item}?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    return {"model": "fake", "messages": messages, **fields}


def day_one(folder, **fields):
    """Return a ranker, its certified calibrator, and what was asked about the log's first row."""
    log = [
        {"question": f"What is item {item}?", "answer": "Paris", "model": DATED, **fields}
        for item in range(120)
    ]
    with FakeEndpoint() as fake:
        fake.script, sampled = model, folder / "sampled.jsonl"
        knowwhen.generate(log, sampled, model=fake.model(), keep_answers=True, **SIGNALS)
    ranker = knowwhen.fit(sampled, labels=False, encoder=None)
    calibrator = knowwhen.certify(
        ranker, sampled, max_risk=0.1, ask=lambda row: knows(int(row["question"][13:-1]))
    )
    return ranker, calibrator, fake.about(0)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return day_one(tmp_path_factory.mktemp("day-one"))


def wrapped(fake, calibrator, policy="abstain"):
    fake.script = model
    client = openai.OpenAI(base_url=fake.url, api_key="k", max_retries=0)
    return knowwhen.wrap(client, calibrator, policy).chat.completions


def turns(calls, item):
    return {repr(asked.body["messages"]).replace(f"item {item}?", "item?") for asked in calls}


def test_the_proxy_gives_guaranteed_answers_with_no_further_flag(tmp_path, out, fake, fitted):
    _, calibrator, in_training = fitted
    calibrator.save(folder := tmp_path / "c")
    fake.script = model
    with service(folder, "--upstream", fake.url, "--policy", "abstain", "--log", out) as running:
        create = running.sdk().chat.completions.create
        tools = [{"type": "function", "function": {"name": "search"}}]
        sure, unsure = create(**chat(KNOWN, tools=tools)), create(**chat(UNKNOWN))
        assert "5 more calls" in " ".join(running.said().split())
        assert "Warning" not in running.said()
        assert "reserved rows" not in running.http.get("/health").json()["promise"]
    for note, action in ((sure.knowwhen, "answered"), (unsure.knowwhen, "abstained")):
        assert (note["action"], note["guaranteed"], note["sample_calls"]) == (action, True, 5)
    _, *further = fake.about(KNOWN)
    assert turns(further, KNOWN) == turns(in_training, 0)
    assert not any("tools" in asked.body for asked in further)
    row, _ = read_jsonl(out)
    assert row["samples"] == ["Paris"] * 3
    assert row["signals"]["p_true"] == pytest.approx(row["stated_confidence"], abs=0.01)
    assert next(calibrator.score_rows([row | {"confidence": None, "decision": None}]))["guaranteed"]


def test_a_log_of_chats_has_its_samples_drawn_from_the_clients_own_chat(tmp_path, fake):
    _, calibrator, in_training = day_one(tmp_path, context=chat(0)["messages"][:1])
    assert wrapped(fake, calibrator).create(**chat(KNOWN)).knowwhen["guaranteed"]
    assert turns(fake.asked, KNOWN) == turns(in_training, 0)


def test_a_refit_on_the_proxys_log_asks_as_before(tmp_path, out, fake, fitted):
    _, calibrator, in_training = fitted
    calibrator.save(folder := tmp_path / "c")
    fake.script = model
    with service(folder, "--upstream", fake.url, "--log", out) as running:
        for item in range(200, 232):
            running.sdk().chat.completions.create(**chat(item))
    with warned():
        wrapped(fake, knowwhen.fit(out, labels=False), "annotate").create(**chat(KNOWN))
    assert turns(fake.about(KNOWN)[1:], KNOWN) == turns(in_training, 0)


def test_each_choice_is_judged_alone_and_a_given_signal_takes_no_call(fake, fitted):
    given = {"knowwhen": {"stated_confidence": 0.9}}
    response = wrapped(fake, fitted[1]).create(**chat(KNOWN, n=2, extra_body=given))
    assert [each.knowwhen["guaranteed"] for each in response.choices] == [True, True]
    assert len(fake.asked) == 1 + 3 + 2


def test_an_answer_whose_signal_cannot_be_had_is_withheld(fake, fitted):
    completions = wrapped(fake, fitted[1])
    fake.script = lambda asked: error(400, "No.") if "Reply:" in asked.prompt else model(asked)
    with warned() as messages:
        note = completions.create(**chat(KNOWN)).knowwhen
    assert (note["action"], note["guaranteed"]) == ("abstained", False)
    assert note["missing_signals"] == ["signals.p_true"]
    assert "could not be drawn" in messages[0]


def test_a_ranker_gets_its_signals_but_cannot_abstain(fake, fitted):
    with pytest.raises(InputError, match=r"not yet probabilities\. Run `knowwhen certify`"):
        wrapped(fake, fitted[0])
    with warned():
        completions = wrapped(fake, fitted[0], "annotate")
    sure, unsure = (completions.create(**chat(item)) for item in (KNOWN, UNKNOWN))
    assert (sure.confidence > unsure.confidence, sure.knowwhen["calibrated"]) == (True, False)
