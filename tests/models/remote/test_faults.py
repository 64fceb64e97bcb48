"""One row's trouble never stops the rest, and trouble that every row would have stops at once."""

import json
import threading
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from fake_endpoint import HANG, HANG_UP, TRICKLE, Raw, choice, error, reply
from helpers import questions, read_jsonl, warned
from llama_server import free_port

from knowwhen import Endpoint, InputError, generate
from knowwhen.models.remote.api_errors import retry_after

FAULTS = {
    "throttled": error(429, "Rate limit reached"),
    "server error": error(500, "The server had an error"),
    "gateway page": Raw("<html><h1>Bad gateway</h1></html>", 502),
    "page for a reply": Raw("<html>Try later</html>"),
    "half a body": Raw('{"choices": [{"mess'),
    "no body": Raw(""),
    "no choices": {"choices": []},
    "not an object": Raw("[1, 2]"),
    "null choice": {"choices": [None]},
    "error for a reply": {"error": {"message": "Upstream failed"}},
    "broken off": reply(choice("Par", "error")),
    "hang": HANG,
    "trickle": TRICKLE,
    "hang up": HANG_UP,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_tried_again(fake, out, fault):
    fake.script = lambda asked: len(fake.asked) == 1 and FAULTS[fault]
    run = generate(questions(3), out, model=fake.model(timeout=1))
    assert [row["answer"] for row in run.rows] == ["thing 0", "thing 1", "thing 2"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_fails_its_row_alone_until_the_next_run(fake, out, fault):
    fake.script = lambda asked: asked.item == 0 and FAULTS[fault]
    listing = out.with_name("answers.jsonl.failures")
    with warned() as messages:
        generate(questions(4), out, model=fake.model(timeout=1, retries=1))
    assert [row["id"] for row in read_jsonl(out)] == ["q1", "q2", "q3"]
    assert [row["id"] for row in read_jsonl(listing)] == ["q0"]
    assert "Row 1 (id q0): " in messages[0]

    fake.script = lambda asked: None
    assert generate(questions(4), out, model=fake.model()).calls == 1
    assert [row["id"] for row in read_jsonl(out)] == ["q0", "q1", "q2", "q3"]
    assert not listing.exists()


@pytest.mark.parametrize(
    ("outcome", "answer", "status"),
    [
        (reply(choice("")), "", "empty"),
        (reply(choice(None)), "", "empty"),
        (reply(choice(None, refusal="I can't help.")), "I can't help.", "refused"),
        (reply(choice(None, "content_filter")), "", "filtered"),
        (reply({"finish_reason": "content_filter"}), "", "filtered"),
        (error(400, "The response was filtered", code="content_filter"), "", "filtered"),
    ],
)
def test_a_non_answer_is_kept_as_one_and_costs_no_further_call(fake, out, outcome, answer, status):
    fake.script = lambda asked: asked.item == 0 and outcome
    first, second = generate(questions(2), out, model=fake.model(), confidence="percent").rows
    assert (first["answer"], first["answer_status"]) == (answer, status)
    assert not {"token_logprobs", "stated_confidence"} & first.keys()
    assert len(fake.about(0)) == 1
    assert (second["stated_confidence"], second.get("answer_status")) == (0.8, None)


def test_a_slow_first_call_does_not_hold_up_the_rest(fake, out, monkeypatch):
    monkeypatch.setattr("knowwhen.models.remote.pacing.LONGEST_TRIAL_SECONDS", 0.1)
    both = threading.Barrier(2, timeout=30)
    fake.script = lambda _: both.wait() < 0
    assert len(generate(questions(2), out, model=fake.model(retries=0)).rows) == 2


def test_retry_after_holds_back_every_call(fake, out):
    fake.script = lambda _: len(fake.asked) == 1 and error(429, "Slow", {"Retry-After": "2.5"})
    generate(questions(3), out, model=fake.model())
    assert len(fake.asked) == 4
    assert min(asked.time for asked in fake.asked[1:]) >= fake.asked[0].time + 2.5


def test_a_long_wait_is_announced(fake, out, monkeypatch):
    monkeypatch.setattr("knowwhen.models.remote.endpoint.WAIT_WORTH_A_WORD_SECONDS", 0.5)
    fake.script = lambda _: len(fake.asked) == 1 and error(429, "Slow", {"Retry-After": "1"})
    with warned() as messages:
        generate(questions(1), out, model=fake.model())
    assert messages == [f"Waiting 1 s, as {fake.url} asks (HTTP 429: Slow)."]


def test_filtered_samples_are_no_samples(fake, out):
    fake.script = lambda asked: "n" in asked.body and error(400, "No", code="content_filter")
    run = generate(questions(1), out, model=fake.model(), samples=5)
    assert ("samples" in run.rows[0], run.calls) == (False, 2)


def test_retry_after_is_read_in_each_of_its_forms():
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    assert retry_after({"retry-after": in_a_minute}) == pytest.approx(60, abs=10)
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
    assert retry_after({"retry-after": "-3"}) == 0
    assert [retry_after({"retry-after": text}) for text in ("soon", "nan", "")] == [None] * 3


def test_backoff_doubles(fake, out, monkeypatch):
    monkeypatch.setattr("knowwhen.models.remote.endpoint.LONGEST_BACKOFF_SECONDS", 60)
    monkeypatch.setattr("knowwhen.models.remote.endpoint.FIRST_BACKOFF_SECONDS", 0.1)
    fake.script = lambda _: len(fake.asked) <= 3 and FAULTS["server error"]
    generate(questions(1), out, model=fake.model())
    gaps = [after.time - before.time for before, after in pairwise(fake.asked)]
    assert all(gap >= least for gap, least in zip(gaps, (0.075, 0.15, 0.3), strict=True))


def test_the_rate_limit_spaces_calls_out(fake, out):
    start = time.monotonic()
    generate(questions(8), out, model=fake.model(rate_limit=300))
    assert all(asked.time - start >= 0.2 * turn for turn, asked in enumerate(fake.asked))


def test_calls_overlap_up_to_the_concurrency_and_no_further(fake, out):
    together, running, most = threading.Barrier(4, timeout=30), [], []

    def script(asked):
        running.append(asked)
        most.append(len(running))
        if asked.item:
            together.wait()
        running.remove(asked)

    fake.script = script
    assert len(generate(questions(13), out, model=fake.model(concurrency=4)).rows) == 13
    assert max(most) == 4


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (error(401, "Incorrect API key provided: sk-secret-1"), "refused the key in OPENAI_API"),
        (error(403, "Your account has been flagged."), "refused the key"),
        (error(400, "API key not valid. Please pass a valid API key."), "refused the key"),
        (error(400, "No connected db."), "refused the key"),
        (error(404, "The model `x` does not exist."), r"no model 'fake'.* It offers: fake\."),
        (error(400, "Invalid model name passed in model=fake"), "Check `model`"),
        (Raw("404 page not found", 404), "usually ends in /v1"),
        (error(429, "You exceeded your quota", code="insufficient_quota"), "out of credit"),
        (error(429, "Daily limit", {"Retry-After": "7200"}), "wait of 120 minutes"),
    ],
)
def test_a_hopeless_run_stops_after_one_call(fake, out, monkeypatch, outcome, message):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-1")
    fake.script = lambda _: outcome
    with pytest.raises(InputError, match=message) as raised:
        generate(questions(50), out, model=fake.model())
    assert "sk-secret-1" not in str(raised.value)
    assert len(fake.asked) == 1
    assert list(out.parent.iterdir()) == []


def test_a_web_site_or_a_closed_port_is_a_wrong_address(fake, out):
    fake.models = page = Raw("<html>Welcome</html>")
    fake.script = lambda _: page
    with pytest.raises(InputError, match="Check `base_url`"):
        generate(questions(5), out, model=fake.model())
    with pytest.raises(InputError, match=r"Could not connect to http://127\.0\.0\.1"):
        generate(questions(5), out, model=Endpoint("fake", f"http://127.0.0.1:{free_port()}/v1"))


def test_an_outage_ends_the_run_and_rows_that_always_fail_do_not_block_the_next(fake, out):
    fake.script = lambda asked: 5 <= asked.item < 30 and FAULTS["server error"]
    model = fake.model(concurrency=1, retries=0)
    with warned():
        first = generate(questions(60), out, model=model)
        assert (len(first.rows), len(first.failures), len(fake.asked)) == (5, 55, 25)
        assert len(generate(questions(60), out, model=model).rows) == 35


def test_no_secret_is_stored(fake, out, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", " sk-secret-2\n")
    fake.script = lambda asked: asked.item == 1 and error(500, f"{asked.headers} {asked.path}")
    model = Endpoint("fake", f"{fake.url}?token=secret-3", api_key_env="OTHER_KEY", retries=0)
    with warned() as messages:
        generate(questions(2), out, model=model)
    assert fake.asked[0].headers["authorization"] == "Bearer sk-secret-2"
    assert fake.asked[0].path == "/v1/chat/completions?token=secret-3"
    stored = [path.read_text() for path in out.parent.iterdir()]
    assert len(stored) == 3
    assert "secret-" not in " ".join([*stored, *messages, repr(model)])


def test_a_providers_error_inside_a_gateways_is_adapted_to_and_shown(fake, out):
    def wrapped(message):
        raw = json.dumps({"error": {"message": message}})
        return error(200, "Provider returned error", code=400, metadata={"raw": raw})

    fake.script = lambda asked: (
        ("stop" in asked.body and wrapped("'stop' is not supported"))
        or (asked.item == 1 and wrapped("Odd image"))
    )
    with warned() as messages:
        run = generate(questions(2), out, model=fake.model(), stop=["!"])
    assert run.rows[0]["generation_settings"]["rejected"] == ["stop"]
    assert "HTTP 400: Provider returned error: Odd image" in messages[-1]
    assert len(fake.about(1)) == 1


@pytest.mark.parametrize(
    "waiting",
    [
        error(402, "In-flight requests hold your credit", {"Retry-After": "0.3"}),
        Raw('[{"error": {"code": 429, "details": [{"retryDelay": "0.3s"}]}}]', 429),
    ],
)
def test_a_wait_is_kept_wherever_it_is_asked_for(fake, out, waiting):
    fake.script = lambda asked: len(fake.asked) == 1 and waiting
    assert len(generate(questions(1), out, model=fake.model()).rows) == 1
    assert fake.asked[1].time - fake.asked[0].time >= 0.3


def test_thinking_that_shows_only_in_the_total_gets_room(fake, out):
    cut = reply(choice("thi", "length"), total_tokens=250)
    fake.script = lambda asked: asked.body["max_tokens"] < 1000 and cut
    with warned():
        assert generate(questions(1), out, model=fake.model()).rows[0]["answer"] == "thing 0"


def test_a_demand_for_top_p_and_a_cap_on_tokens_are_met_once(fake, out):
    def strict(asked):
        if asked.body.get("max_tokens", asked.body.get("max_completion_tokens", 0)) > 4096:
            return error(400, "max_tokens is too large: 9000. This model supports at most 4096.")
        return "top_p" not in asked.body and error(400, "top_p must be 1 with greedy sampling.")

    fake.script = strict
    with warned() as messages:
        run = generate(questions(5), out, model=fake.model(), max_tokens=9000)
    assert run.rows[4]["generation_settings"]["rejected"] == ["default top_p", "max_tokens"]
    assert len(fake.asked) == 5 + 2
    assert "lower `max_tokens`" in " ".join(messages)


def test_a_prompt_that_was_cut_in_silence_and_rows_without_likelihoods_are_told(fake, out, caplog):
    caplog.set_level("INFO", "knowwhen")
    fake.script = lambda asked: (
        asked.item == 1 and reply(choice("A", tokens=[]), prompt_tokens=2048)
    )
    rows = [row | {"context": "Some words. " * 2000} for row in questions(3)]
    with warned() as messages:
        generate(rows, out, model=fake.model())
    assert "read only 2,048 tokens" in " ".join(messages)
    assert "Rows without log-probabilities: 1 of 3." in caplog.text
