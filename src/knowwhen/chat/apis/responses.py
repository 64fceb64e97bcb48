"""OpenAI's Responses API."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from knowwhen.chat.apis.chat_completions import LOGPROBS, OpenAiApi, read_choice
from knowwhen.chat.apis.interface import (
    Json,
    Outcome,
    Prompt,
    ReplyChoice,
    SdkMethod,
    StreamedReply,
)
from knowwhen.chat.apis.shapes import object_in, objects_in, only, resampled, texts_in, without
from knowwhen.errors import InputError
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.payloads import offered
from knowwhen.records.logprobs import as_list

INCLUDE_LOGPROBS = "message.output_text.logprobs"
# A sample must not join the client's conversation, nor be kept by the provider.
NOT_FOR_A_SAMPLE = ("stream", "stream_options", "top_logprobs", "conversation", "background")
FOR_THE_CLIENTS_TURNS = (
    *("tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "text"),
    *("instructions", "prompt", "previous_response_id"),
)
# Any other field might quote an answer that is withheld.
NEUTRAL_FIELDS = (
    *("id", "object", "created_at", "completed_at", "model", "usage", "service_tier", "metadata"),
    *("tools", "tool_choice", "parallel_tool_calls", "previous_response_id", "store"),
)
FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
TEXT_DELTA, TEXT_DONE = "response.output_text.delta", "response.output_text.done"
LAST_EVENTS = ("response.completed", "response.incomplete")


class Responses(OpenAiApi):
    """The form of `POST /v1/responses`."""

    route, required_fields = "/responses", ("model", "input")
    error_event, end_of_stream = "error", None
    sdk = SdkMethod(
        "responses",
        reply="openai.types.responses:Response",
        chunk="openai.types.responses:ResponseStreamEvent",
    )

    def read_request(self, request: Json) -> Prompt:
        given = request.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
            raise InputError("'input' is no text, nor a list of items. Give a user's turn in it.")
        system = {"role": "system", "content": request.get("instructions")}
        form = object_in(object_in(request, "text"), "format")
        must_call = request.get("tool_choice") == "required" or object_in(request, "tool_choice")
        return Prompt(
            from_messages([system, *items]) | offered(request | {"response_format": form or None}),
            str(request.get("model") or ""),
            is_streamed=bool(request.get("stream")),
            is_structured=form.get("type") not in (None, "text") or bool(must_call),
        )

    def with_messages(self, request: Json, messages: Sequence[Mapping[str, str]]) -> Json:
        return without(request, FOR_THE_CLIENTS_TURNS) | {"input": list(messages)}

    def for_a_sample(
        self, request: Json, number: int, temperature: float | None, params: Mapping[str, Any]
    ) -> Json:
        return resampled(without(request, NOT_FOR_A_SAMPLE), temperature, params) | {"store": False}

    def with_logprobs(self, request: Json, top_tokens: int) -> Json | None:
        included = as_list(request.get("include"))
        if INCLUDE_LOGPROBS in included:
            return None
        top = {"top_logprobs": top_tokens} if top_tokens > 1 else {}
        return request | top | {"include": [*included, INCLUDE_LOGPROBS]}

    def without_logprobs(self, body: Json) -> Json:
        return dict(_edited_texts(body, lambda part: part | {"logprobs": []}))

    def refuses_logprobs(self, error: ApiError) -> bool:
        return bool(error.blamed(LOGPROBS)) or error.parameter.startswith("include")

    def kind_of(self, request: Json) -> object:
        return super().kind_of(request), object_in(request, "reasoning").get("effort")

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("output"), list)

    def read_reply(self, body: Json) -> list[ReplyChoice]:
        if body.get("status") in ("queued", "in_progress"):  # It is written in the background.
            return []
        items = objects_in(body, "output")
        parts = [part for item in items for part in objects_in(item, "content")]
        summaries = [part for item in items for part in objects_in(item, "summary")]
        message = {
            "content": texts_in(parts, "output_text"),
            "refusal": texts_in(parts, "refusal", "refusal"),
            "reasoning": texts_in(parts, "reasoning_text") or texts_in(summaries, "summary_text"),
            "tool_calls": [_call(item) for item in items if _is_for_the_client(item)],
            "images": [item for item in items if item.get("type") == "image_generation_call"],
        }
        reason = str(object_in(body, "incomplete_details").get("reason"))
        tokens = [token for part in parts for token in objects_in(part, "logprobs")]
        return [read_choice(_choice(message, FINISH_REASONS.get(reason, "stop"), tokens), body)]

    def rewrite(self, body: Json, outcomes: Sequence[Outcome]) -> Json:
        if not outcomes:
            return body
        if outcomes[0].replacement is not None:
            return _abstention(body, outcomes[0])
        return _with_suffix(body, outcomes[0].suffix)

    def annotated(self, body: Json, fields: Json) -> Json:
        if response := object_in(body, "response"):
            return body | fields | {"response": self.annotated(response, fields)}
        if "output" in body and fields["confidence"] is not None:
            told = {"knowwhen_confidence": str(fields["confidence"])}  # It holds only texts.
            body = body | {"metadata": object_in(body, "metadata") | told}
        return body | fields

    def new_stream(self, request: Json) -> StreamedReply:
        return _StreamedResponse()

    def event_name(self, chunk: Json) -> str:
        return str(chunk.get("type"))

    def error_in(self, body: Json) -> Json | None:
        if body.get("type") == "error" and not body.get("error"):  # The SDK would not raise this.
            return body | {"error": only(body, ("code", "message", "param"))}
        # A failed response may hold the start of an answer, which no policy has seen.
        error = object_in(body, "response").get("error") or body.get("error")
        return {"type": "error", "error": error} if error else None

    def error_body(self, status: int, code: str, message: str, param: str | None) -> Json:
        as_event = {"type": "error", "code": code, "message": message, "param": param}
        return as_event | super().error_body(status, code, message, param)


class _StreamedResponse(StreamedReply):
    """A stream of events, the last of which holds the whole response."""

    def __init__(self) -> None:
        self._response: Json | None = None
        self._tokens: list[Json] = []

    def add(self, chunk: Json) -> bool:
        if chunk.get("type") == TEXT_DELTA:
            self._tokens += objects_in(chunk, "logprobs")
        elif chunk.get("type") in LAST_EVENTS:
            self._response = object_in(chunk, "response")
        return chunk.get("type") in (TEXT_DONE, *LAST_EVENTS)

    def whole(self) -> Json | None:
        if self._response is None or not self._tokens:
            return self._response
        tokens = iter([self._tokens])  # The last event need not repeat those of the deltas.
        return dict(_edited_texts(self._response, lambda p: p | {"logprobs": next(tokens, [])}))

    def rewrite(self, held: list[Json], outcomes: Sequence[Outcome]) -> list[Json]:
        if not outcomes or self._response is None:
            return held
        if outcomes[0].replacement is not None:
            return _numbered(_as_events(_abstention(self._response, outcomes[0])), 0)
        ends = [at for at, event in enumerate(held) if event.get("type") == TEXT_DONE]
        if not (suffix := outcomes[0].suffix) or not ends:
            return held
        before, (done, *after) = held[: ends[-1]], held[ends[-1] :]
        delta = without(done, ("text",)) | {"type": TEXT_DELTA, "delta": suffix, "logprobs": []}
        events = [*before, delta, *(_with_suffix(event, suffix) for event in (done, *after))]
        first = held[0].get("sequence_number")
        return _numbered(events, first) if isinstance(first, int) else events


def _choice(message: Json, finish_reason: str, tokens: list[Json]) -> Json:
    return {"message": message, "finish_reason": finish_reason, "logprobs": {"content": tokens}}


def _is_for_the_client(item: Json) -> bool:
    """Tell a call that the client is to run from one that the provider has run."""
    return "call_id" in item and str(item.get("type")).endswith("_call")


def _call(item: Json) -> Json:
    """Return a call. One of a built-in tool, such as a shell, is named after its type."""
    return {"name": item["type"], "args": item.get("action") or item.get("operation")} | item


def _edited_texts(value: Any, edit: Callable[[Json], Json]) -> Any:
    """Return a copy of a response or an event, with each piece of output text edited in order."""
    if isinstance(value, list):
        return [_edited_texts(item, edit) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in ("output_text", TEXT_DELTA, TEXT_DONE):
        return edit(value)
    holders = value.keys() & {"response", "output", "item", "content", "part"}
    return value | {name: _edited_texts(value[name], edit) for name in holders}


def _with_suffix(body: Json, suffix: str) -> Json:
    """Say something after the last text of a response or an event, if it has any."""
    texts: list[Json] = []

    def copied(part: Json) -> Json:
        texts.append(dict(part))
        return texts[-1]

    edited: Json = _edited_texts(body, copied)
    if texts and isinstance(texts[-1].get("text"), str) and texts[-1]["text"]:
        texts[-1]["text"] += suffix
    return edited


def _abstention(body: Json, outcome: Outcome) -> Json:
    """Return the response that stands in place of a withheld or edited one."""
    part: Json = {"type": "output_text", "text": outcome.replacement, "annotations": []}
    if outcome.as_refusal:
        part = {"type": "refusal", "refusal": outcome.replacement}
    message = {
        "type": "message",
        "id": f"msg_{str(body.get('id')).removeprefix('resp_')}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    ending = only(body, ("status", "incomplete_details")) if outcome.is_edited else {}
    return only(body, NEUTRAL_FIELDS) | {"status": "completed", "output": [message]} | ending


def _as_events(response: Json) -> list[Json]:
    """Stream a response that has one message of one part."""
    (message,) = response["output"]
    (part,) = message["content"]
    field = "refusal" if part["type"] == "refusal" else "text"
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    of_item = {"output_index": 0}
    of_part = of_item | {"item_id": message["id"], "content_index": 0}
    events: list[tuple[str, Json]] = [
        ("created", {"response": begun}),
        ("output_item.added", of_item | {"item": message | {"content": []}}),
        ("content_part.added", of_part | {"part": part | {field: ""}}),
        (f"{part['type']}.delta", of_part | {"delta": part[field], "logprobs": []}),
        (f"{part['type']}.done", of_part | {field: part[field], "logprobs": []}),
        ("content_part.done", of_part | {"part": part}),
        ("output_item.done", of_item | {"item": message}),
        (response["status"], {"response": response}),
    ]
    return [{"type": f"response.{name}"} | event for name, event in events]


def _numbered(events: list[Json], first: int) -> list[Json]:
    return [event | {"sequence_number": n} for n, event in enumerate(events, start=first)]
