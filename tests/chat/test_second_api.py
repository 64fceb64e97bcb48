"""A made-up chat API, which shares no field with Chat Completions, through the real app."""

import json
import math
from contextlib import ExitStack

import httpx2
import pytest
from fake_endpoint import Events, Raw
from helpers import warned
from simulated_logs import cascade
from starlette.testclient import TestClient

import knowwhen
from knowwhen import InputError, Policy
from knowwhen.chat.apis.interface import ChatApi, Prompt, ReplyChoice, StreamedReply
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.chat.reading import ChatReader
from knowwhen.records.completions import Completion, Token
from knowwhen.serving import Limits, service
from knowwhen.serving.proxy import Proxy
from knowwhen.serving.routes import build_app
from knowwhen.serving.upstream import HttpUpstream


class Oracle(ChatApi):
    """It takes {"sage", "riddle"} and gives {"saying", "odds"}, or events that end in "amen"."""

    provider, route, required_fields = "Delphi", "/oracle", ("sage", "riddle")
    passed_headers, error_event, end_of_stream, sdk = ("delphi-",), "woe", None, None

    def read_request(self, request):
        if not isinstance(request.get("riddle"), str):
            raise InputError("'riddle' is no text.")
        return Prompt({"question": request["riddle"]}, request["sage"], request.get("drip", False))

    def with_model(self, request, model):
        return request | {"sage": model}

    def with_messages(self, request, messages):
        return request | {"riddle": messages[-1]["content"]}

    def for_a_sample(self, request, number, temperature, params):
        return request | {"drip": False, "heat": temperature, "try": number}

    def with_logprobs(self, request, top_tokens):
        return None if request.get("tell_odds") else request | {"tell_odds": True}

    def without_logprobs(self, body):
        return {name: value for name, value in body.items() if name != "odds"}

    def refuses_logprobs(self, error):
        return "tell_odds" in error.message

    def kind_of(self, request):
        return request["sage"]

    def is_reply(self, body):
        return "saying" in body

    def read_reply(self, body):
        tokens = (Token(0, len(body["saying"]), math.log(body["odds"])),) if "odds" in body else ()
        return [ReplyChoice(Completion(body["saying"], tokens=tokens))]

    def rewrite(self, body, outcomes):
        (outcome,) = outcomes
        if outcome.replacement is not None:
            return {"saying": outcome.replacement}
        return body | {"saying": body["saying"] + outcome.suffix}

    def new_stream(self, request):
        return Drips()

    def event_name(self, chunk):
        return chunk["is"]

    def error_in(self, body):
        return body if "woe" in body else None

    def error_body(self, status, code, message, param):
        return {"woe": code, "why": message}

    def key_headers(self, key):
        return {"x-offering": key}


class Drips(StreamedReply):
    def __init__(self):
        self.saying, self.end = "", None

    def add(self, chunk):
        self.saying += chunk.get("drop", "")
        self.end = chunk if chunk["is"] == "amen" else None
        return bool(self.end)

    def whole(self):
        return self.end and self.end | {"saying": self.saying}

    def rewrite(self, held, outcomes):
        (outcome,), (*drips, end) = outcomes, held
        if outcome.replacement is not None:
            return [{"is": "drip", "drop": outcome.replacement}, {"is": "amen"}]
        return [*drips, {"is": "drip", "drop": outcome.suffix}, end]


@pytest.fixture
def registered():
    CHAT_APIS.append(api := Oracle())  # The one line of registration.
    yield
    CHAT_APIS.remove(api)


ASK = {"sage": "weak", "riddle": "What is item 1?"}
KEY, UPSTREAM_KEY = "key-of-the-service", "key-of-the-upstream"
BOTH_WAYS = pytest.mark.parametrize("drip", [False, True])


def says(saying, odds, asked):
    """Return the upstream's reply, whole or one letter at a time."""
    told = {"odds": odds} if asked.body.get("tell_odds") else {}
    if not asked.body.get("drip"):
        return Raw(json.dumps({"saying": saying} | told), headers={"delphi-id": "7"})
    chunks = [*({"is": "drip", "drop": letter} for letter in saying), {"is": "amen"} | told]
    return Events([f"event: {c['is']}\ndata: {json.dumps(c)}\n\n".encode() for c in chunks])


def heard(response):
    """Return the text of a response, and its body or last chunk."""
    assert response.status_code == 200, response.text
    if response.headers["content-type"] == "application/json":
        return response.json()["saying"], response.json()
    events = list(httpx2.EventSource(response))
    chunks = [event.json() for event in events]
    assert [event.event for event in events] == [chunk.get("is", "woe") for chunk in chunks]
    return "".join(chunk.get("drop", "") for chunk in chunks), chunks[-1]


@pytest.fixture(scope="module")
def likelihood(train):
    """Its confidence is the likelihood itself."""
    return knowwhen.fit(train, method="likelihood", max_risk=0.4)


@pytest.fixture
def start(registered, fake, likelihood, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", UPSTREAM_KEY)
    monkeypatch.setattr(service, "leave_cores_to_the_models", lambda: None)  # It is process-wide.

    def started(policy, calibrator=likelihood):
        calibrator.save(folder := tmp_path / "calibrator")
        proxy = Proxy(HttpUpstream(fake.url, KEY), policy, ChatReader())
        app = build_app(service.Service(folder, None, Limits(), proxy.check), proxy, KEY)
        return clients.enter_context(TestClient(app, headers={"authorization": f"Bearer {KEY}"}))

    with ExitStack() as clients:
        yield started


@BOTH_WAYS
@pytest.mark.parametrize(
    ("policy", "if_sure", "if_unsure", "action"),
    [
        (Policy("annotate"), "Paris", "Lyon", "answered"),
        (Policy("say", phrases={0: "({percent})", 0.9: ""}), "Paris", "Lyon\n\n(5%)", "answered"),
        (Policy("abstain", message="No."), "Paris", "No.", "abstained"),
        (Policy("escalate", escalate_to="strong"), "Paris", "Nice", "escalated"),
    ],
)
def test_each_policy(start, fake, drip, policy, if_sure, if_unsure, action):
    client, ask = start(policy), ASK | {"drip": drip}
    fake.script = lambda asked: says("Paris", 0.99, asked)
    text, end = heard(client.post("/v1/oracle", json=ask))
    assert (text, end["confidence"], "odds" in end) == (if_sure, 0.99, False)
    assert (fake.asked[0].path, fake.asked[0].body) == ("/v1/oracle", ask | {"tell_odds": True})
    fake.script = lambda asked: says(
        "Lyon" if asked.body["sage"] == "weak" else "Nice", 0.05, asked
    )
    text, end = heard(client.post("/v1/oracle", json=ask))
    note = end["knowwhen"]
    assert (text, note["action"], note["confidence"]) == (if_unsure, action, 0.05)


@BOTH_WAYS
def test_a_cascade_draws_its_samples_in_that_api(start, fake, drip):
    fake.script = lambda asked: says("Paris", 0.3, asked)
    _, end = heard(start(Policy(), cascade()).post("/v1/oracle", json=ASK | {"drip": drip}))
    verdict = cascade().score(ASK["riddle"], "Paris", answer_probability=0.3, draw=lambda: "Paris")
    assert end["confidence"] == verdict.confidence
    draws = [ASK | {"drip": False, "heat": 0.8, "try": n + 1} for n in range(verdict.samples_used)]
    assert [asked.body for asked in fake.asked[1:]] == draws != []


def test_a_refusal_of_log_probabilities_is_understood_and_remembered(start, fake):
    refusal, client = Raw('{"woe": "No tell_odds here."}', 400), start(Policy())
    fake.script = lambda asked: refusal if "tell_odds" in asked.body else says("Paris", 1, asked)
    with warned() as messages:
        assert [heard(client.post("/v1/oracle", json=ASK))[0] for _ in range(2)] == ["Paris"] * 2
    assert "refuses log-probabilities" in messages[0]
    assert ["tell_odds" in asked.body for asked in fake.asked] == [True, False, False]


def test_keys_headers_and_errors_have_that_apis_form(start, fake):
    client = start(Policy())
    fake.script = lambda asked: says("Paris", 0.99, asked)
    response = client.post("/v1/oracle", json=ASK, headers={"delphi-rite": "1", "openai-x": "1"})
    sent = fake.asked[0].headers
    assert (sent["x-offering"], sent["delphi-rite"]) == (UPSTREAM_KEY, "1")
    assert (sent.keys() & {"authorization", "openai-x"}, response.headers["delphi-id"]) == (
        set(),
        "7",
    )

    def failure(body=ASK, **options):
        response = client.post("/v1/oracle", json=body, **options)
        return response.status_code, response.json()["woe"]

    assert failure(headers={"authorization": "Bearer wrong"}) == (401, "invalid_api_key")
    assert failure({"sage": "weak"}) == (400, "invalid_field")
    fake.script = lambda _: Raw(json.dumps({"woe": f"Not {UPSTREAM_KEY}"}))
    assert failure() == (502, "Not [hidden]")
    fake.script = lambda _: Raw('{"choices": []}')
    assert failure() == (502, "upstream_error")
    fake.script = lambda asked: Events(says("Paris", 0.99, asked).chunks[:2])
    text, end = heard(client.post("/v1/oracle", json=ASK | {"drip": True}))
    assert (text, end["woe"]) == ("Pa", "upstream_cut_off")
    assert "error" in client.post("/v1/score", json={}).json()
    assert "/v1/oracle" in client.get("/openapi.json").json()["paths"]
