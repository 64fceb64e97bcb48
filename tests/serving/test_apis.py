"""The three APIs, through real SDKs and frameworks, before llama.cpp's server and a fake one."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import llama_server
import openai
import pytest
from fake_endpoint import Events, FakeEndpoint, Raw, choice, chunks_of, error, reply
from helpers import read_jsonl, warned
from hypothesis import given
from hypothesis import strategies as st
from made_up_actions import BOOKING, call, call_row, rows_of
from service_process import service

import knowwhen
from knowwhen import InputError, Policy
from knowwhen.chat.apis.interface import Outcome
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.chat.policies import MESSAGE

QUESTION = "What is the capital of France?"
TURNS = [{"role": "user", "content": QUESTION}]
GREEDY = {"temperature": 0, "cache_prompt": False}
MODEL = llama_server.NAME


def clients(url, key=llama_server.KEY):
    """Anthropic's base URL has no /v1."""
    settings = {"api_key": key, "max_retries": 0, "timeout": 60}
    return (
        openai.OpenAI(base_url=url, **settings),
        anthropic.Anthropic(base_url=url.removesuffix("/v1"), **settings),
    )


def every_way(of_openai, of_anthropic, model=MODEL):
    """Yield the text and the `knowwhen` object from each API, whole and then streamed."""
    shared = {"model": model, "extra_body": GREEDY}
    chat = shared | {"messages": TURNS, "max_tokens": 7}
    asked = shared | {"input": QUESTION, "max_output_tokens": 7}
    whole = of_openai.chat.completions.create(**chat)
    yield whole.choices[0].message.content, whole.knowwhen
    whole = of_openai.responses.create(**asked)
    yield whole.output_text, whole.knowwhen
    events = list(of_openai.responses.create(**asked, stream=True))
    text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
    assert text == events[-1].response.output_text
    yield text, events[-1].response.knowwhen
    whole = of_anthropic.messages.create(**chat)
    yield "".join(block.text for block in whole.content), whole.knowwhen
    events = list(of_anthropic.messages.create(**chat, stream=True))
    text = "".join(e.delta.text for e in events if e.type == "content_block_delta")
    yield text, events[-1].knowwhen


@pytest.fixture(scope="module")
def of_text(train):
    kept = ("question", "answer", "correct")
    return knowwhen.fit([{name: row[name] for name in kept} for row in train[:200]], encoder=None)


@pytest.fixture(scope="module")
def folder(of_text, tmp_path_factory):
    of_text.save(path := tmp_path_factory.mktemp("text"))
    return path


@pytest.fixture(scope="module")
def proxy(folder, llama):
    with service(folder, "--upstream", llama, "--policy", "abstain", "--threshold", 0) as running:
        yield running


def test_one_answer_gets_one_confidence_through_every_api(proxy, of_text):
    texts, notes = zip(*every_way(*clients(f"{proxy.url}/v1")), strict=True)
    (text,), (confidence,) = set(texts), {note["confidence"] for note in notes}
    assert "Paris" in text
    assert confidence == of_text.score(QUESTION, text).confidence


@pytest.mark.parametrize(
    ("policy", "pattern", "action"),
    [
        (Policy("say", phrases={0: "Check it."}), r".*Paris.*\n\nCheck it\.", "answered"),
        (Policy("abstain", threshold=1), re.escape(MESSAGE), "abstained"),
        (Policy("escalate", threshold=1, escalate_to="other"), ".*Paris.*", "escalated"),
    ],
)
def test_wrap_applies_a_policy_in_every_api(llama, of_text, policy, pattern, action):
    # The server hangs up after a stream, which the SDKs meet with a retry.
    wrapped = (
        knowwhen.wrap(c, of_text, policy).with_options(max_retries=1) for c in clients(llama)
    )
    for text, note in every_way(*wrapped):
        assert re.fullmatch(pattern, text)
        assert note["action"] == action


def test_the_manuals_frameworks_get_the_confidence(proxy, monkeypatch, capsys):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, llama_server.KEY)
    page = (Path(__file__).parents[2] / "docs" / "reference" / "frameworks.md").read_text("utf-8")
    names = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(code.replace("500", "4").replace("http://127.0.0.1:8000", proxy.url), names)
    printed = capsys.readouterr().out.split()
    assert len(printed) == page.count("print(")
    assert all(0 < float(confidence) < 1 for confidence in printed)


def as_response(items, **fields):
    usage = {"input_tokens": 9, "output_tokens": 3}
    return {
        "id": "resp_1",
        "model": "m",
        "status": "completed",
        "output": items,
        "usage": usage,
    } | fields


def in_any_api(asked, text=None, made=None):
    """Say a text or make a call in the API that was asked, with thinking that quotes it."""
    if asked.path.endswith("/responses"):
        tokens = [{"token": text, "logprob": -0.1}] if asked.body.get("include") else []
        part = {"type": "output_text", "text": text, "logprobs": tokens}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
        if made:
            arguments = json.dumps(made["arguments"])
            item = {"type": "function_call", "call_id": "c", **made, "arguments": arguments}
        thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": f"So {text}"}]}
        body, bare = as_response([thought, item]), as_response([], status="in_progress")
        events = [
            {"type": "response.created", "response": bare},
            {"type": "response.completed", "response": body},
        ]
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        if made:
            block = {"type": "tool_use", "id": "c", "name": made["name"], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(made["arguments"])}
        usage, ending = {"input_tokens": 9, "output_tokens": 3}, {"stop_reason": "end_turn"}
        bare = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
        whole = block | ({"input": made["arguments"]} if made else {"text": text})
        body = bare | ending | {"content": [{"type": "thinking", "thinking": f"So {text}"}, whole]}
        events = [
            {"type": "message_start", "message": bare},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": ending, "usage": usage},
            {"type": "message_stop"},
        ]
    return as_events(events) if asked.body.get("stream") else Raw(json.dumps(body))


def as_events(events):
    return Events([f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events])


@pytest.fixture(scope="module")
def guarded(folder):
    flags = "--policy", "abstain", "--threshold", 1, "--api-key-env", "THEIRS"
    with (
        FakeEndpoint() as upstream,
        service(folder, "--upstream", upstream.url, *flags, key="ours", THEIRS="sk/the+key") as run,
    ):
        yield run, upstream


def test_nothing_of_a_withheld_answer_is_left_and_the_sdks_helpers_read_the_rest(guarded):
    running, upstream = guarded
    upstream.script = lambda asked: in_any_api(asked, "Lyon")
    for route, body in (("responses", {"input": QUESTION}), ("messages", {"messages": TURNS})):
        for stream in (False, True):
            response = running.http.post(f"/v1/{route}", json=body | {"stream": stream})
            assert (MESSAGE in response.text, "Lyon" in response.text) == (True, False)
            assert response.headers["x-knowwhen-action"] == "abstained"
            assert "x-knowwhen-confidence" not in response.headers
    of_openai, of_anthropic = clients(f"{running.url}/v1", "ours")
    with of_openai.responses.stream(model="m", input=QUESTION) as stream:
        assert stream.get_final_response().output_text == MESSAGE
    with of_anthropic.messages.stream(model="m", messages=TURNS, max_tokens=9) as stream:
        assert stream.get_final_message().knowwhen["action"] == "abstained"
        assert stream.get_final_text() == MESSAGE
    sent = upstream.asked[-1].headers
    assert (sent["x-api-key"], "anthropic-version" in sent) == ("sk/the+key", True)
    assert "ours" not in str(sent)
    form = {"format": {"type": "json_schema", "name": "b", "schema": BOOKING}}
    refused = of_openai.responses.create(model="m", input=QUESTION, text=form)
    assert refused.output[0].content[0].refusal == MESSAGE


def test_errors_have_each_apis_form_and_hide_the_key_however_it_is_escaped(guarded):
    running, upstream = guarded
    with pytest.raises(anthropic.AuthenticationError) as raised:
        clients(running.url, "no")[1].messages.create(model="m", messages=TURNS, max_tokens=9)
    assert raised.value.body["error"]["type"] == "authentication_error"
    echoed = r'{"error": {"message": "sk\/the+key sk\u002Fthe\u002bkey sk%2Fthe%2Bkey"}}'
    upstream.script = lambda _: Raw(echoed, 401)
    said = running.http.post("/v1/responses", json={"input": QUESTION}).json()
    assert said["error"]["message"] == "[hidden] [hidden] [hidden]"
    half = [{"type": "message", "content": [{"type": "output_text", "text": "Lyon"}]}]
    failed = as_response(half, status="failed", error={"code": "server_error", "message": "Oops"})
    upstream.script = lambda _: as_events([{"type": "response.failed", "response": failed}])
    response = running.http.post("/v1/responses", json={"input": QUESTION, "stream": True})
    assert (response.status_code, "Oops" in response.text, "Lyon" in response.text) == (
        502,
        True,
        False,
    )


def test_embeddings_and_moderation_pass_and_other_routes_stay_closed(guarded):
    running, upstream = guarded
    upstream.script = lambda _: Raw(
        '{"data": [{"embedding": [0.5]}], "results": [{"flagged": true}]}'
    )
    client = running.sdk("ours")
    assert client.embeddings.create(model="m", input="a").data[0].embedding == [0.5]
    assert client.moderations.create(input="a").results[0].flagged
    for closed in (client.files.list, lambda: client.responses.retrieve("resp_1")):
        with pytest.raises(openai.NotFoundError):
            closed()


def test_providers_as_they_are(guarded):
    running, upstream = guarded

    def ask(script, **fields):
        upstream.script = lambda _: script
        return running.http.post("/v1/chat/completions", json={"messages": TURNS, **fields})

    assert ask(error(200, "Slow down", code=429)).status_code == 429
    waiting = ask(error(429, "Quota", details=[{"retryDelay": "36.2s"}]))
    assert waiting.headers["retry-after"] == "37"
    *words, _, usage = chunks_of(reply(choice("Lyon")))
    unended = Events([*words, usage, b"data: [DONE]\n\n"])
    text = ask(unended, stream=True).text
    assert (MESSAGE in text, '"choices":[]' in text) == (True, False)
    assert '"choices":[]' in ask(unended, stream=True, stream_options={"include_usage": True}).text


def test_a_filtered_reply_is_not_escalated_and_typed_parts_get_their_phrase(fake, of_text):
    client, chat = clients(fake.url)[0], {"model": "m", "messages": TURNS}
    escalating = knowwhen.wrap(client, of_text, Policy("escalate", threshold=1, escalate_to="big"))
    fake.script = lambda _: reply({"finish_reason": "content_filter: RECITATION"})
    assert escalating.chat.completions.create(**chat).knowwhen["action"] == "answered"
    fake.script = lambda _: reply(choice([{"type": "text", "text": "Paris"}], tokens=[]))
    saying = knowwhen.wrap(client, of_text, Policy("say", phrases={0: "Check."}))
    said = saying.chat.completions.create(**chat).choices[0].message.content
    assert [part["text"] for part in said] == ["Paris", "\n\nCheck."]


@pytest.mark.parametrize("stream", [False, True])
def test_a_doubtful_call_is_withheld_in_every_api(fake, stream):
    fitted = knowwhen.fit(rows_of(call_row, 90, 0), encoder=None)
    policy, asked = Policy("abstain", threshold=0.5), "Book a hotel in Oslo for 3 nights."
    of_openai, of_anthropic = (knowwhen.wrap(c, fitted, policy) for c in clients(fake.url))
    tool, shared = (
        {"name": "book_hotel", "description": "Book a hotel."},
        {"model": "m", "stream": stream},
    )
    for nights, action in ((3, "answered"), (43, "abstained")):
        fake.script = lambda asked, nights=nights: in_any_api(asked, made=call("Oslo", nights))
        replies = [
            of_openai.responses.create(
                **shared, input=asked, tools=[tool | {"parameters": BOOKING}]
            ),
            of_anthropic.messages.create(
                **shared,
                max_tokens=9,
                messages=[{"role": "user", "content": asked}],
                tools=[tool | {"input_schema": BOOKING}],
            ),
        ]
        notes = [(list(each)[-1] if stream else each).knowwhen for each in replies]
        assert [note["action"] for note in notes] == [action] * 2


def test_responses_are_asked_for_log_probabilities_which_the_client_does_not_get(fake, train):
    fake.script = lambda asked: in_any_api(asked, "Paris")
    client = knowwhen.wrap(clients(fake.url)[0], knowwhen.fit(train, method="likelihood"))
    response = client.responses.create(model="m", input=QUESTION)
    assert response.confidence == pytest.approx(0.905, abs=1e-3)
    assert response.output[1].content[0].logprobs == []


def test_no_way_round_the_policy_is_silent(fake, of_text):
    of_openai, of_anthropic = (knowwhen.wrap(client, of_text) for client in clients(fake.url))
    with warned() as messages:
        assert all([of_openai.responses.parse, of_openai.completions, of_anthropic.beta.messages])
        assert all([of_anthropic.messages.batches, of_openai.embeddings, of_anthropic.models])
    named = [message.split("`")[1] for message in messages]
    assert named == ["responses.parse", "completions", "beta.messages", "messages.batches"]
    with pytest.raises(InputError, match="bypass the policy"):
        of_anthropic.messages.stream()
    with pytest.raises(InputError, match="cannot be wrapped"):
        knowwhen.wrap(object(), of_text)


def test_an_async_client_escalates_to_another(fake, of_text):
    fake.script = lambda asked: in_any_api(
        asked, asked.headers.get("x-api-key") or asked.headers["authorization"][-1]
    )
    first, second = (anthropic.AsyncAnthropic(base_url=fake.url[:-3], api_key=k) for k in "ab")
    policy = Policy("escalate", threshold=1, escalate_to="big")
    client = knowwhen.wrap(first, of_text, policy, escalate_with=second)
    asking = client.messages.create(model="m", messages=TURNS, max_tokens=9)
    with ThreadPoolExecutor() as thread:  # A browser's event loop may be running in this one.
        assert thread.submit(asyncio.run, asking).result().content[-1].text == "b"


def test_an_escalated_chat_is_logged_whole_and_takes_feedback(folder, fake, tmp_path):
    log, chat = tmp_path / "log.jsonl", {"model": "small", "messages": TURNS}
    fake.script = lambda _: reply(choice("Lyon"))
    with FakeEndpoint() as other:
        other.script = lambda _: reply(choice("Paris"), prompt_tokens=30)
        flags = "--policy", "escalate", "--threshold", 1, "--escalate-to", "big", "--log", log
        flags += "--escalate-upstream", other.url, "--escalate-key-env", "SECOND"
        with service(folder, "--upstream", fake.url, *flags, SECOND="second-key") as running:
            create = running.sdk("first-key").chat.completions.create
            whole, (*_, last) = create(**chat), create(**chat, stream=True)
            for response, correct in ((whole, True), (last, False)):
                feedback = {"id": response.knowwhen["id"], "correct": correct}
                assert running.http.post("/v1/feedback", json=feedback).json() == feedback
            assert running.metric("tokens_total", call="fallback", direction="input") == 60
            other.script = lambda _: error(500, "Down")
            with pytest.raises(openai.InternalServerError):
                create(**chat)
            running.score([{"id": "twice", "question": "Who?", "answer": "I"}] * 2)
            shared = running.http.post("/v1/feedback", json={"id": "twice", "correct": True})
            assert "only the newest" in shared.json()["warning"]
    keys = [server.asked[0].headers["authorization"] for server in (fake, other)]
    assert keys == ["Bearer first-key", "Bearer second-key"]
    fields = "action", "answer", "correct", "fallback_answer", "fallback_correct"
    assert [[row.get(name) for name in fields] for row in read_jsonl(log)[:3]] == [
        ["escalated", "Lyon", None, "Paris", True],
        ["escalated", "Lyon", None, "Paris", False],
        ["escalated", "Lyon", None, None, None],
    ]
    assert [list(each.values()) for each in read_jsonl(log)[0]["usage"]] == [
        ["answer", "small", 10, 2],
        ["fallback", "big", 30, 2],
    ]


KEYS = "type output content text delta index response message item part logprobs usage choices"
VALUES = "output_text text tool_use message_delta response.completed content_block_delta Paris"
ANY_JSON = st.recursive(
    st.sampled_from([None, 1, *VALUES.split()]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=12,
)


@given(st.sampled_from(CHAT_APIS), st.dictionaries(st.sampled_from(KEYS.split()), ANY_JSON))
def test_a_reply_or_a_chunk_of_any_shape_is_read_without_an_error(api, body):
    api.new_stream({}).add(body)
    with warned():
        outcomes = [Outcome({}, replacement="No.") for _ in api.read_reply(body)]
    assert not outcomes or "No." in json.dumps(api.rewrite(api.without_logprobs(body), outcomes))
