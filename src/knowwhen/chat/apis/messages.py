"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any

from knowwhen.chat.apis.chat_completions import read_choice
from knowwhen.chat.apis.interface import (
    ChatApi,
    Json,
    Outcome,
    Prompt,
    ReplyChoice,
    SdkMethod,
    StreamedReply,
)
from knowwhen.chat.apis.shapes import (
    index_of,
    messages_in,
    object_in,
    objects_in,
    only,
    resampled,
    texts_in,
    without,
)
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.payloads import offered

FOR_THE_CLIENTS_TURNS = ("tools", "tool_choice", "system", "stop_sequences", "output_config")
# Any other field might quote an answer that is withheld.
NEUTRAL_FIELDS = ("id", "type", "role", "model", "usage")
FINISH_REASONS = {"max_tokens": "length", "model_context_window_exceeded": "length"}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class Messages(ChatApi):
    """The form of `POST /v1/messages`. It has no log-probabilities."""

    provider, route = "Anthropic", "/messages"
    required_fields = ("model", "messages", "max_tokens")
    passed_headers = ("anthropic-", "request-id")
    error_event, end_of_stream = "error", None
    sdk = SdkMethod(
        "messages",
        reply="anthropic.types:Message",
        chunk="anthropic.types:RawMessageStreamEvent",
    )

    def read_request(self, request: Json) -> Prompt:
        system = {"role": "system", "content": request.get("system")}
        form = object_in(object_in(request, "output_config"), "format") or None
        must_call = object_in(request, "tool_choice").get("type") in ("any", "tool")
        chat = from_messages([system, *messages_in(request)])
        return Prompt(
            chat | offered(request | {"response_format": form}),
            str(request.get("model") or ""),
            is_streamed=bool(request.get("stream")),
            is_structured=bool(form) or must_call,
        )

    def with_messages(self, request: Json, messages: Sequence[Mapping[str, str]]) -> Json:
        system = {m["role"]: m["content"] for m in messages if m["role"] == "system"}
        turns = [message for message in messages if message["role"] != "system"]
        return without(request, FOR_THE_CLIENTS_TURNS) | system | {"messages": turns}

    def for_a_sample(
        self, request: Json, number: int, temperature: float | None, params: Mapping[str, Any]
    ) -> Json:
        thinks = object_in(request, "thinking").get("type") not in (None, "disabled")
        return resampled(without(request, ("stream",)), None if thinks else temperature, params)

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def read_reply(self, body: Json) -> list[ReplyChoice]:
        blocks, reason = objects_in(body, "content"), str(body.get("stop_reason"))
        message = {
            "content": texts_in(blocks, "text"),
            "reasoning": texts_in(blocks, "thinking", "thinking"),
            "tool_calls": [block for block in blocks if block.get("type") == "tool_use"],
        }
        ending = "content_filter" if reason == "refusal" else FINISH_REASONS.get(reason, "stop")
        return [read_choice({"message": message, "finish_reason": ending}, body)]

    def rewrite(self, body: Json, outcomes: Sequence[Outcome]) -> Json:
        (outcome,), blocks = outcomes, objects_in(body, "content")
        if outcome.replacement is not None:
            return _abstention(body, outcome)
        if outcome.suffix and _ends_in_text(blocks):
            return body | {"content": [*blocks[:-1], _extended(blocks[-1], "text", outcome.suffix)]}
        return body

    def annotated(self, body: Json, fields: Json) -> Json:
        if body.get("type") == "message_start":  # The SDK builds its final message on this one.
            return body | fields | {"message": object_in(body, "message") | fields}
        return body | fields

    def new_stream(self, request: Json) -> StreamedReply:
        return _StreamedMessage()

    def event_name(self, chunk: Json) -> str:
        return str(chunk.get("type"))

    def error_body(self, status: int, code: str, message: str, param: str | None) -> Json:
        kind = ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message, "code": code}}

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}


class _StreamedMessage(StreamedReply):
    """A message that is put together from its events."""

    def __init__(self) -> None:
        self._head: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, chunk: Json) -> bool:
        kind, delta, index = chunk.get("type"), object_in(chunk, "delta"), index_of(chunk)
        if kind == "message_start":
            self._head = object_in(chunk, "message")
        elif kind == "content_block_start":
            self._blocks[index] = object_in(chunk, "content_block")
        elif kind == "content_block_delta":
            for name in delta.keys() & {"text", "thinking", "partial_json"}:
                block = self._blocks.get(index, {"type": name})
                self._blocks[index] = _extended(block, name, str(delta[name]))
        elif kind == "message_delta":
            usage = object_in(self._head, "usage") | object_in(chunk, "usage")
            self._head = self._head | delta | {"usage": usage}
        return kind == "message_delta"

    def whole(self) -> Json | None:
        blocks = [
            block | {"input": block["partial_json"]} if block.get("partial_json") else block
            for _, block in sorted(self._blocks.items())
        ]
        return self._head | {"content": blocks} if self._head.get("stop_reason") else None

    def rewrite(self, held: list[Json], outcomes: Sequence[Outcome]) -> list[Json]:
        (outcome,), whole = outcomes, self.whole() or {}
        if outcome.replacement is not None:
            message = _abstention(whole, outcome)
            ending = only(message, ("stop_reason", "stop_sequence"))
            return [
                {
                    "type": "message_start",
                    "message": message | {"content": [], "stop_reason": None},
                },
                *_text_events(0, outcome.replacement),
                {"type": "message_delta", "delta": ending, "usage": message.get("usage")},
                {"type": "message_stop"},
            ]
        if not outcome.suffix or not _ends_in_text(whole["content"]):
            return held
        # The answer's own block has been closed, so the phrase gets another.
        at = next(n for n, event in enumerate(held) if event.get("type") == "message_delta")
        return [*held[:at], *_text_events(max(self._blocks) + 1, outcome.suffix), *held[at:]]


def _abstention(body: Json, outcome: Outcome) -> Json:
    """Return the message that stands in place of a withheld or edited one."""
    reason = "refusal" if outcome.as_refusal else "end_turn"
    return only(body, NEUTRAL_FIELDS) | {
        "content": [{"type": "text", "text": outcome.replacement}],
        "stop_reason": body.get("stop_reason") if outcome.is_edited else reason,
        "stop_sequence": None,
    }


def _text_events(index: int, text: str) -> list[Json]:
    events: dict[str, Json] = {
        "start": {"content_block": {"type": "text", "text": ""}},
        "delta": {"delta": {"type": "text_delta", "text": text}},
        "stop": {},
    }
    return [{"type": f"content_block_{name}", "index": index} | e for name, e in events.items()]


def _ends_in_text(blocks: list[Json]) -> bool:
    return bool(texts_in(blocks[-1:], "text"))


def _extended(block: Json, name: str, text: str) -> Json:
    return block | {name: f"{block.get(name) or ''}{text}"}
