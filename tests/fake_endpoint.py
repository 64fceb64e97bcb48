"""An OpenAI-compatible server for injecting faults."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from knowwhen import Endpoint

HANG, HANG_UP, TRICKLE = "hang", "hang up", "trickle"


@dataclass
class Raw:
    body: str
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Events:
    """A stream. Among its chunks may be raw bytes, an Event to wait for, or HANG."""

    chunks: list


@dataclass
class Asked:
    body: dict
    headers: dict
    path: str
    time: float

    @property
    def prompt(self):
        return self.body.get("prompt") or self.body["messages"][-1]["content"]

    @property
    def item(self):
        """The number in a question that `helpers.questions` made."""
        return int(re.findall(r"item (\d+)", self.prompt)[-1])


def error(status, message, headers=None, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}), status, headers or {})


def choice(content, finish="stop", tokens=None, **message):
    """`tokens` pairs texts with log-probabilities. By default each word has -0.5."""
    if tokens is None:
        tokens = [(word, -0.5) for word in re.findall(r"\s*\S+", content or "")]
    entries = [{"token": t, "bytes": list(t.encode()), "logprob": p} for t, p in tokens]
    return {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
        "logprobs": {"content": entries},
    }


def reply(*choices, **usage):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, **usage}
    numbered = [entry and {"index": index} | entry for index, entry in enumerate(choices)]
    return {"model": "fake", "choices": numbered, "usage": usage}


def chunks_of(body):
    """Split a reply as a server would stream it."""
    chunks, head = [], {"object": "chat.completion.chunk", "model": "fake"}
    for index, entry in enumerate(body["choices"]):
        message, tokens = entry["message"], (entry["logprobs"] or {}).get("content", [])
        words = re.findall(r"\s*\S+", message["content"] or "")
        first = {name: value for name, value in message.items() if name != "content"}
        parts = [{"delta": first}, *({"delta": {"content": word}} for word in words)]
        for part, token in zip(parts[1:], tokens, strict=False):
            part["logprobs"] = {"content": [token]}
        parts.append({"delta": {}, "finish_reason": entry["finish_reason"]})
        chunks += [head | {"choices": [part | {"index": index}]} for part in parts]
    return [*chunks, head | {"choices": [], "usage": body["usage"]}]


def well_behaved(asked):
    if asked.prompt.endswith("Confidence:"):
        return reply(choice("80%"))
    if not asked.body.get("temperature"):
        return reply(choice(f"thing {asked.item}"))
    draws = range(asked.body.get("n", 1))
    return reply(*(choice(f"draw {asked.body.get('seed', 0) + draw}") for draw in draws))


class FakeEndpoint(ThreadingHTTPServer):
    """Set `script` to a function of the request. Where it returns None, the server behaves."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = lambda asked: None
        self.models = {"data": [{"id": "fake"}]}
        self.asked = []
        self.closing = threading.Event()

    def model(self, **settings):
        return Endpoint("fake", self.url, **settings)

    def flags(self):
        return ["--model", "fake", "--base-url", self.url]

    def about(self, item):
        return [asked for asked in self.asked if asked.item == item]

    def handle_error(self, request, client_address):
        """Clients that were killed are part of the tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        asked = Asked(body, headers, self.path, time.monotonic())
        self.server.asked.append(asked)
        outcome = self.server.script(asked) or well_behaved(asked)
        if isinstance(outcome, dict) and not body.get("logprobs") and outcome.get("choices"):
            choices = [each and each | {"logprobs": None} for each in outcome["choices"]]
            outcome = outcome | {"choices": choices}
        if isinstance(outcome, dict) and body.get("stream"):
            outcome = Events([*chunks_of(outcome), b"data: [DONE]\n\n"])
        if isinstance(outcome, Events):
            self._stream(outcome.chunks)
        elif outcome == HANG:
            self.server.closing.wait()
        elif outcome == TRICKLE:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                while not self.server.closing.wait(0.05):
                    self.wfile.write(b" ")
        elif outcome != HANG_UP:
            self._send(outcome)

    def _stream(self, chunks):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for chunk in chunks:
            if chunk == HANG or isinstance(chunk, threading.Event):
                (self.server.closing if chunk == HANG else chunk).wait(60)
            else:
                is_raw = isinstance(chunk, bytes)
                self.wfile.write(chunk if is_raw else f"data: {json.dumps(chunk)}\n\n".encode())

    def _send(self, outcome):
        raw = outcome if isinstance(outcome, Raw) else Raw(json.dumps(outcome))
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", **raw.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(raw.body.encode())))
        self.end_headers()
        self.wfile.write(raw.body.encode())

    def log_message(self, *_):
        pass
