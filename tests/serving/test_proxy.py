"""The proxy as a real process, called by the OpenAI SDK."""

import json
import re
import threading
from pathlib import Path

import llama_server
import openai
import pytest
from fake_endpoint import (
    HANG,
    HANG_UP,
    TRICKLE,
    Events,
    FakeEndpoint,
    Raw,
    choice,
    chunks_of,
    error,
    reply,
)
from helpers import read_jsonl, warned
from service_process import eventually, service

import knowwhen
from knowwhen.generation.prompts import question_prompt
from knowwhen.records.record import Record

KEY, UPSTREAM_KEY = "key-of-the-service", "key-of-the-upstream"
CHAT = {"model": "fake", "messages": [{"role": "user", "content": "What is item 1?"}]}
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
START = chunks_of(reply(choice("one two")))[:2]


@pytest.fixture(scope="module")
def upstream():
    with FakeEndpoint() as server:
        yield server


@pytest.fixture(scope="module")
def proxy(saved, upstream):
    flags = ["--upstream", upstream.url, "--timeout", 2]
    with service(saved, *flags, key=KEY, OPENAI_API_KEY=UPSTREAM_KEY) as running:
        yield running


@pytest.fixture
def create(proxy):
    return lambda **fields: proxy.sdk(KEY).chat.completions.create(**CHAT | fields)


def test_before_a_real_model_it_scores_what_generate_records(
    tmp_path, saved, calibrator, llama, new, out, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", llama_server.KEY)
    asked = [{"question": row["question"]} for row in new[:2]]
    asked.append({"question": "Which is red?", "context": "Blood is.", "choices": ["sky", "blood"]})
    # A cached prompt is computed in another order, which moves the log-probabilities.
    model = knowwhen.Endpoint(
        llama_server.NAME, llama, concurrency=1, params={"cache_prompt": False}
    )
    with warned():
        rows = list(
            calibrator.score_rows(knowwhen.generate(asked, out, model=model, max_tokens=8).rows)
        )
    settings = {"temperature": 0, "max_tokens": 8, "extra_body": {"cache_prompt": False}}
    with service(saved, "--upstream", llama, "--log", tmp_path / "log.jsonl") as running:
        client = running.sdk(llama_server.KEY)
        for given, row in zip(asked, rows, strict=True):
            prompt = question_prompt(Record.from_row(given), [], cot=False)
            chat = {"model": llama_server.NAME, "messages": [{"role": "user", "content": prompt}]}
            whole = client.chat.completions.create(**chat, **settings)
            chunks = list(client.chat.completions.create(**chat, **settings, stream=True))
            assert text_of(chunks) == whole.choices[0].message.content
            for confidence in (whole.confidence, chunks[-1].confidence):
                assert confidence == pytest.approx(row["confidence"], abs=1e-4)
        assert [model.id for model in client.models.list()] == [llama_server.NAME]
        with pytest.raises(openai.AuthenticationError):
            running.sdk("wrong").chat.completions.create(**chat)
    fields = ("question", "context", "choices", "answer", "token_logprobs")
    for logged, row in zip(read_jsonl(tmp_path / "log.jsonl")[::2], rows, strict=True):
        assert [logged.get(name) for name in fields] == [row.get(name) for name in fields]
        assert logged["token_logprobs"]


def text_of(chunks):
    return "".join(part.delta.content or "" for chunk in chunks for part in chunk.choices)


def test_fields_pass_both_ways_and_the_services_key_stays_behind(proxy, upstream, create):
    upstream.script = lambda _: Raw(
        json.dumps(reply(choice("Paris")) | {"odd": [1]}),
        headers={"x-request-id": "r1", "set-cookie": "session=1"},
    )
    for _ in range(2):
        response = create(seed=3, extra_body={"top_k": 5}, extra_headers={"x-api-key": KEY})
    sent = upstream.asked[-1]
    assert sent.body == CHAT | {"seed": 3, "top_k": 5, "logprobs": True, "top_logprobs": 1}
    assert sent.headers["authorization"] == f"Bearer {UPSTREAM_KEY}"
    assert KEY not in str(sent.headers)
    assert "cookie" not in sent.headers
    assert (response.odd, response._request_id, response.choices[0].logprobs) == ([1], "r1", None)
    assert create(logprobs=True).choices[0].logprobs.content[0].logprob == -0.5
    assert proxy.metric("actions_total", action="answered", scored="true") >= 3


def test_the_examples_of_the_docs_run(proxy, upstream, saved, monkeypatch, capsys):
    docs = Path(__file__).parents[2] / "docs"
    page = "".join(
        (docs / f"{n}.md").read_text() for n in ("guides/production", "reference/serving")
    )
    through_the_proxy, wrapped = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    upstream.script, names = lambda _: reply(choice("Jane Austen")), {}
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    exec(through_the_proxy.replace("http://127.0.0.1:8000", proxy.url), names)
    exec(wrapped.replace('"calibrator"', repr(str(saved))), names)
    first, confidence = capsys.readouterr().out.splitlines()
    assert first.startswith(f"Jane Austen {float(confidence)} {{'confidence'")


def test_a_client_that_leaves_in_mid_stream_is_no_failure(proxy, upstream, create):
    before = proxy.metric("requests_total", status="200")
    upstream.script = lambda _: Events([*START, HANG])
    with create(stream=True) as stream:
        next(stream)
    eventually(lambda: proxy.metric("requests_total", status="200") > before)
    assert "failed" not in proxy.said()


def test_chunks_are_passed_on_before_the_answer_has_ended(upstream, create):
    go_on, chunks = threading.Event(), chunks_of(reply(choice("one two")))
    upstream.script = lambda _: Events([b": ping\r\n\r\n", *chunks[:2], go_on, *chunks[2:]])
    stream = create(stream=True)
    assert text_of([next(stream), next(stream)]) == "one"
    go_on.set()
    *_, last = rest = list(stream)
    assert (text_of(rest), last.usage.prompt_tokens) == (" two", 10)
    assert 0 < last.confidence < 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_stream_is_read_however_its_events_are_written_and_labelled(upstream, create, line_end):
    chunks = chunks_of(reply(choice("één\u2028twee")))
    texts = (json.dumps(chunk, ensure_ascii=False, indent=1) for chunk in chunks)
    events = "".join("data:" + text.replace("\n", "\ndata: ") + "\n\n" for text in texts)
    wire = f"retry: 5\n\nevent: ping\n\n{events}".replace("\n", line_end)
    upstream.script = lambda _: Raw(wire, headers={"Content-Type": "text/plain; charset=latin-1"})
    assert text_of(create(stream=True)) == "één\u2028twee"


@pytest.mark.parametrize("stream", [False, True])
def test_an_upstreams_error_comes_through_as_it_is(upstream, create, stream):
    upstream.script = lambda _: error(
        429, f"Slow down, {UPSTREAM_KEY}", {"retry-after": "7"}, code="c"
    )
    with pytest.raises(openai.RateLimitError) as raised:
        create(stream=stream)
    assert raised.value.body == {"message": "Slow down, [hidden]", "code": "c"}
    assert raised.value.response.headers["retry-after"] == "7"


@pytest.mark.parametrize(
    ("outcome", "stream", "status", "code"),
    [
        (HANG, False, 504, "upstream_timeout"),
        (TRICKLE, True, 504, "upstream_timeout"),
        (HANG_UP, True, 502, "upstream_cut_off"),
        (Raw("<h1>Bad gateway</h1>", 503), False, 503, "upstream_error"),
        (Raw("<h1>Welcome</h1>"), False, 502, "upstream_error"),
        (Raw("", 307, {"location": "/elsewhere"}), False, 502, "upstream_error"),
        (Events(START), True, None, "upstream_cut_off"),
        (Events([*START, b"data: {cut"]), True, None, "upstream_cut_off"),
        (Events([*START, HANG]), True, None, "upstream_timeout"),
        (Events([*START, {"error": {"message": "m", "code": "its own"}}]), True, None, "its own"),
    ],
)
def test_a_failing_upstream_gives_an_error_in_openais_form(
    upstream, create, outcome, stream, status, code
):
    upstream.script, calls = lambda _: outcome, len(upstream.asked)
    with pytest.raises(openai.APIError) as raised:
        list(create(stream=stream))
    assert (getattr(raised.value, "status_code", None), raised.value.code) == (status, code)
    assert len(upstream.asked) == calls + 1


def test_a_bad_field_is_named_before_the_upstream_is_paid(upstream, create):
    calls = len(upstream.asked)
    for fields, named in [
        ({"messages": "hello"}, "'messages'"),
        ({"extra_body": {"knowwhen": {"signals": 3}}}, "'signals'"),
        ({"extra_body": {"knowwhen": {"correct": True}}}, "'correct'"),
    ]:
        with pytest.raises(openai.BadRequestError, match=named):
            create(**fields)
    assert len(upstream.asked) == calls


def test_a_withheld_answer_never_crosses_the_wire_and_a_dead_upstream_is_a_502(saved):
    with FakeEndpoint() as fake:
        flags = [
            "--upstream",
            fake.url,
            "--policy",
            "abstain",
            "--threshold",
            1,
            "--message",
            "No.",
        ]
        with service(saved, *flags, "--max-requests", 1, OPENAI_API_KEY="ambient") as running:
            said = choice("SECRET one", reasoning_content="SECRET")
            fake.script = lambda _: reply(said) | {"debug": "SECRET"}
            for stream in (False, True):
                body = CHAT | {"stream": stream, "logprobs": True}
                wire = running.http.post("/v1/chat/completions", json=body).text
                assert "No." in wire
                assert "SECRET" not in wire
            assert "authorization" not in fake.asked[-1].headers

            fake.script = lambda _: reply(choice(None, "tool_calls", tool_calls=[CALL]), said)
            with running.sdk().chat.completions.stream(**CHAT, n=2) as stream:
                final = stream.get_final_completion()
            called, withheld = (part.message for part in final.choices)
            assert (called.tool_calls[0].function.arguments, withheld.content) == ("{}", "No.")
            assert (final.usage.prompt_tokens, final.knowwhen["action"]) == (10, "answered")

            for site, status in [("localhost:1", 400), ("example.org", 403), ("[", 403)]:
                page = {"origin": f"http://{site}", "host": site.replace("[", "localhost")}
                assert running.http.post("/v1/score", headers=page).status_code == status

            fake.script = lambda _: HANG
            with pytest.raises(openai.APITimeoutError):
                running.sdk().chat.completions.create(**CHAT, timeout=0.3)
            eventually(lambda: running.metric("requests_total", status="499"))

            fake.__exit__()
            down = running.http.post("/v1/chat/completions", json=CHAT)
            assert (down.status_code, down.json()["error"]["code"]) == (502, "upstream_down")
