"""Policies, through the wrapper that shares them with the proxy."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from fake_endpoint import Events, choice, chunks_of, error, reply
from helpers import warned, write_lines
from hypothesis import given
from hypothesis import strategies as st

import knowwhen
from knowwhen import InputError, Policy
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.chat import relay
from knowwhen.generation.prompts import prompted_fields, question_prompt
from knowwhen.generation.templates import Template
from knowwhen.records.record import Record

CHAT = {"model": "weak", "messages": [{"role": "user", "content": "What is item 1?"}]}
SURE = choice("Paris", tokens=[("Paris", -0.01)])
UNSURE = choice("Lyon", tokens=[("Lyon", -3.0)])
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
BOTH_WAYS = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(scope="module")
def likelihood(train):
    """Its confidence is the likelihood itself: 0.99 for Paris and 0.05 for Lyon."""
    return knowwhen.fit(train, method="likelihood", max_risk=0.4)


@pytest.fixture
def ask(fake, likelihood):
    def texts_and_end(policy, stream=False, **fields):
        client = knowwhen.wrap(openai.OpenAI(base_url=fake.url, api_key="k"), likelihood, policy)
        response = client.chat.completions.create(**CHAT | fields, stream=stream)
        if not stream:
            return [said.message.content for said in response.choices], response
        texts, chunks = {}, list(response)
        for part in (part for chunk in chunks for part in chunk.choices):
            texts[part.index] = texts.get(part.index, "") + (part.delta.content or "")
        return [texts[index] or None for index in sorted(texts)], chunks[-1]

    return texts_and_end


@BOTH_WAYS
@pytest.mark.parametrize(
    ("policy", "if_sure", "if_unsure", "action"),
    [
        ("annotate", "Paris", "Lyon", "answered"),
        (
            "say",
            "Paris\n\nI am almost certain of this.",
            "Lyon\n\nThis is very likely wrong.",
            "answered",
        ),
        (Policy("say", phrases={0: "({percent})", 0.9: ""}), "Paris", "Lyon\n\n(5%)", "answered"),
        (Policy("abstain", message="Ask a person."), "Paris", "Ask a person.", "abstained"),
        (Policy("escalate", escalate_to="strong"), "Paris", "Nice", "escalated"),
    ],
)
def test_each_policy(fake, ask, stream, policy, if_sure, if_unsure, action):
    fake.script = lambda _: reply(SURE)
    texts, end = ask(policy, stream)
    assert (texts, end.confidence, len(fake.asked)) == ([if_sure], 0.99005, 1)
    fake.script = lambda asked: reply(UNSURE if asked.body["model"] == "weak" else choice("Nice"))
    texts, end = ask(policy, stream)
    assert (texts, end.knowwhen["action"]) == ([if_unsure], action)
    assert end.knowwhen["confidence"] == 0.049787
    assert end.confidence == (0.049787 if action == "answered" else None)


@BOTH_WAYS
def test_each_of_several_choices_is_judged_alone(fake, ask, stream):
    fake.script = lambda _: reply(UNSURE, SURE)
    texts, _ = ask(Policy("escalate", escalate_to="strong", message="No."), stream, n=2)
    assert (texts, len(fake.asked)) == (["No.", "Paris"], 1)


@BOTH_WAYS
def test_tool_calls_and_refusals_pass_whatever_the_policy(fake, ask, stream):
    for said in (choice(None, "tool_calls", tool_calls=[CALL]), choice(None, refusal="I won't.")):
        fake.script = lambda _, said=said: reply(said)
        texts, end = ask(Policy("escalate", escalate_to="strong"), stream)
        assert (texts, end.knowwhen["action"]) == ([None], "answered")
        assert ("unscored" in end.knowwhen) == ("tool_calls" in said["message"])
    assert len(fake.asked) == 2


@BOTH_WAYS
def test_a_spoken_answer_is_not_scored_as_an_empty_one(fake, ask, stream):
    fake.script = lambda _: reply(choice(None, audio={"transcript": "Lyon"}))
    texts, end = ask(Policy("abstain", message="No."), stream)
    assert (texts, end.knowwhen["unscored"]) == (["No."], "the reply is not text alone")


def test_json_stays_json(fake, ask):
    fake.script = lambda _: reply(choice("{}", tokens=[("{}", -3.0)]))
    assert ask("say", response_format={"type": "json_object"})[0] == ["{}"]
    message = ask("abstain", response_format={"type": "json_object"})[1].choices[0].message
    assert (message.content, "not sure" in message.refusal) == (None, True)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("policy", "text"),
    [
        (Policy("say"), "Paris"),
        (Policy("annotate", on_failure="withhold", message="No."), "No."),
        (Policy("abstain", message="No."), "No."),
        (Policy("abstain", on_failure="pass"), "Paris"),
    ],
)
def test_the_user_decides_what_becomes_of_an_answer_if_scoring_fails(
    fake, ask, likelihood, monkeypatch, stream, policy, text
):
    fake.script = lambda _: reply(SURE)
    monkeypatch.setattr(Pipeline, "score", lambda *_: 1 / 0)
    with pytest.warns(knowwhen.KnowwhenWarning, match="Scoring failed"):
        texts, end = ask(policy, stream)
    assert (texts, end.confidence, end.knowwhen["unscored"]) == ([text], None, "scoring failed")


def test_only_requests_like_a_refused_one_go_without_log_probabilities_and_not_for_ever(
    fake, likelihood, monkeypatch
):
    def script(asked):
        is_refused = asked.body.get("logprobs") and asked.body.get("reasoning_effort") == "high"
        return is_refused and error(400, "logprobs is unsupported")

    def logprobs_asked_for(effort):
        before = len(fake.asked)
        assert client.chat.completions.create(**CHAT, reasoning_effort=effort).confidence
        return [asked.body.get("logprobs") for asked in fake.asked[before:]]

    fake.script, plain = script, openai.OpenAI(base_url=fake.url, api_key="k")
    client = knowwhen.wrap(plain, likelihood).with_options(timeout=30)
    with warned() as messages:
        found = list(map(logprobs_asked_for, ["high", "high", "none"]))
        monkeypatch.setattr(relay, "SECONDS_REMEMBERED", 0)
        client = knowwhen.wrap(plain, likelihood)
        assert list(map(logprobs_asked_for, ["high", "high"])) == [[True, None]] * 2
    assert found == [[True, None], [None], [True]]
    assert sum("refuses log-probabilities" in message for message in messages) == 3
    assert sum("are missing here" in message for message in messages) == 2  # Once for each client.


def test_the_sdks_objects_and_iterators_survive_a_second_call(fake, ask):
    fake.script = lambda _: reply(UNSURE)
    earlier = ask("annotate")[1].choices[0].message
    tool = {"type": "function", "function": {"name": "f"}}
    turns, policy = iter([earlier, *CHAT["messages"]]), Policy("escalate", escalate_to="strong")
    ask(policy, messages=turns, tools=iter([tool]), seed=openai.omit, extra_body={"model": "mine"})
    sent = {"messages": [UNSURE["message"], *CHAT["messages"]], "tools": [tool], "stream": False}
    assert [asked.body for asked in fake.asked[1:]] == [
        sent | {"model": "mine", "logprobs": True, "top_logprobs": 1},
        sent | {"model": "strong"},
    ]


def test_a_stream_that_is_cut_off_is_an_error_and_no_answer(fake, ask):
    fake.script = lambda _: Events(chunks_of(reply(SURE))[:2])
    with pytest.raises(openai.OpenAIError, match="ended before"):
        ask("abstain", stream=True)


def test_an_async_client_works_alike(fake, likelihood):
    async def both():
        client = openai.AsyncOpenAI(base_url=fake.url, api_key="k")
        async with knowwhen.wrap(client, likelihood, "abstain") as wrapped:
            whole = await wrapped.chat.completions.create(**CHAT)
            async with await wrapped.chat.completions.create(**CHAT, stream=True) as stream:
                return [whole, *[chunk async for chunk in stream][-1:]]

    fake.script = lambda _: reply(UNSURE)
    with ThreadPoolExecutor() as thread:  # A browser's event loop may be running in this one.
        ends = thread.submit(asyncio.run, both()).result()
    assert [end.knowwhen["action"] for end in ends] == ["abstained"] * 2


def test_a_chain_of_thought_is_read_as_generate_read_it(fake, train, out):
    rows = [row | {"generation_settings": {"cot": True}} for row in train]
    client = openai.OpenAI(base_url=fake.url, api_key="k")
    tokens = [("Hmm.", -5.0), ("\nAnswer:", -1.0), (" Paris", -0.01)]
    fake.script = lambda _: reply(choice("Hmm.\nAnswer: Paris", tokens=tokens))
    reasoned = knowwhen.fit(rows, method="likelihood")
    assert knowwhen.wrap(client, reasoned).chat.completions.create(**CHAT).confidence == 0.99005
    whole = knowwhen.wrap(client, reasoned, whole_replies=True).chat.completions.create(**CHAT)
    assert whole.confidence == pytest.approx(0.1349, abs=1e-4)


LINE = st.text("abc :.?{}", min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(
    question=LINE,
    context=st.lists(LINE, max_size=3),
    choices=st.lists(LINE, max_size=3),
    cot=st.booleans(),
    shots=st.integers(0, 1),
)
def test_a_prompt_gives_back_the_fields_that_it_was_made_of(question, context, choices, cot, shots):
    fields = {"question": question, "context": "\n\n".join(context), "choices": choices}
    record = Record.from_row(fields)
    examples = [(Record(question="q", context=("c",)), "a")] * shots
    found = prompted_fields(question_prompt(record, examples, cot=cot))
    assert found == {name: value for name, value in fields.items() if value}
    template = Template("Use {{this}}:\n{context}\n--\nQ: {question}\nA:", needs="question")
    parts = template.parts_of(template.fill(record, {"question": question}))
    assert parts == {"question": question, "context": fields["context"]}
    assert template.parts_of(question) is prompted_fields(question) is None


def test_phrases_come_from_a_file_and_bad_settings_are_refused(tmp_path, train):
    path = write_lines(tmp_path / "phrases.txt", ["80%: Sure.", "", "0 Unsure, sorry."])
    assert Policy("say", phrases=path).phrases == {0.8: "Sure.", 0: "Unsure, sorry."}
    client, bare = openai.OpenAI(api_key="k"), knowwhen.fit(train, method="constant")
    for make, message in [
        (lambda: Policy("say", phrases=write_lines(path, ["0.5 a", "high b"])), "line 2: 'high'"),
        (lambda: Policy("annotate", threshold=0.5), "`threshold` is for `policy` abstain or"),
        (lambda: Policy("ignore"), "no policy named"),
        (lambda: knowwhen.wrap(client, bare, "abstain"), "has no certified one"),
        (lambda: knowwhen.wrap(client, bare).chat.completions.parse(**CHAT), "bypass the policy"),
        (lambda: knowwhen.wrap(client, bare).beta.chat.completions.parse(), "bypass the policy"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_a_calibrator_that_uses_margins_gets_them_from_the_reply(fake, train):
    rows = [row | {"signals": {"margin_min": 0.9 if row["correct"] else 0.1}} for row in train[:60]]
    client = openai.OpenAI(base_url=fake.url, api_key="k")
    client = knowwhen.wrap(client, knowwhen.fit(rows, encoder=None))

    def confidence(rival):
        said = choice("Paris", tokens=[("Paris", -0.7)])
        top = [{"token": "Paris", "logprob": -0.7}, {"token": "Lyon", "logprob": rival}]
        said["logprobs"]["content"][0]["top_logprobs"] = top
        fake.script = lambda _: reply(said)
        return client.chat.completions.create(**CHAT | {"model": rows[0]["model"]}).confidence

    assert confidence(-9) > confidence(-0.7) + 0.05
    assert fake.asked[-1].body["top_logprobs"] == 5
