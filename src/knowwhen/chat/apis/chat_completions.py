"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from knowwhen.chat.apis.interface import (
    KNOWWHEN_FIELD,
    ChatApi,
    Json,
    Outcome,
    Prompt,
    ReplyChoice,
    SdkMethod,
    StreamedReply,
    Unscored,
)
from knowwhen.chat.apis.shapes import (
    index_of,
    messages_in,
    object_in,
    objects_in,
    only,
    resampled,
    without,
)
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.models.remote.responses import read_response
from knowwhen.records.actions import read_calls, shown
from knowwhen.records.completions import Completion, ending_of, read_completion
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.payloads import offered
from knowwhen.records.importers.replies import call_fields
from knowwhen.records.logprobs import as_list, as_string

TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
CALLS = ("tool_calls", "function_call")
MEDIA = ("audio", "images")
LOGPROBS = ("logprobs", "top_logprobs")
NOT_FOR_A_SAMPLE = ("stream", "stream_options", "n", *LOGPROBS)
FOR_THE_CLIENTS_TURNS = (
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
    *("response_format", "prediction", "logit_bias", "stop"),
)
# Any other field might quote an answer that is withheld.
NEUTRAL_FIELDS = ("id", "object", "created", "model", "usage", "service_tier", "system_fingerprint")
ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class OpenAiApi(ChatApi):
    """The errors, keys and headers that OpenAI's APIs share."""

    provider = "OpenAI"
    passed_headers = ("openai-",)

    def error_body(self, status: int, code: str, message: str, param: str | None) -> Json:
        kind = ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        return {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}


class ChatCompletions(OpenAiApi):
    """The form of `POST /v1/chat/completions`."""

    route, required_fields = "/chat/completions", ("model", "messages")
    error_event, end_of_stream = None, "[DONE]"
    sdk = SdkMethod(
        "chat.completions",
        reply="openai.types.chat:ChatCompletion",
        chunk="openai.types.chat:ChatCompletionChunk",
    )

    def read_request(self, request: Json) -> Prompt:
        has_format = object_in(request, "response_format").get("type") not in (None, "text")
        must_call = request.get("tool_choice") == "required" or bool(
            object_in(request, "tool_choice")
        )
        return Prompt(
            from_messages(messages_in(request)) | offered(request),
            str(request.get("model") or ""),
            is_streamed=bool(request.get("stream")),
            is_structured=has_format or must_call,
        )

    def with_messages(self, request: Json, messages: Sequence[Mapping[str, str]]) -> Json:
        return without(request, FOR_THE_CLIENTS_TURNS) | {"messages": list(messages)}

    def for_a_sample(
        self, request: Json, number: int, temperature: float | None, params: Mapping[str, Any]
    ) -> Json:
        request = resampled(without(request, NOT_FOR_A_SAMPLE), temperature, params)
        if isinstance(request.get("seed"), int):  # One seed would give one sample again and again.
            request["seed"] += number
        return request

    def with_logprobs(self, request: Json, top_tokens: int) -> Json | None:
        added = {"logprobs": True, "top_logprobs": top_tokens}
        return None if request.get("logprobs") else request | added

    def without_logprobs(self, body: Json) -> Json:
        for choice in _choices(body):
            choice["logprobs"] = None
        return body

    def refuses_logprobs(self, error: ApiError) -> bool:
        return bool(error.blamed(LOGPROBS))

    def kind_of(self, request: Json) -> object:
        return super().kind_of(request), request.get("reasoning_effort")

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("choices"), list)

    def read_reply(self, body: Json) -> list[ReplyChoice]:
        return [read_choice(choice, body) for choice in _choices(body)]

    def rewrite(self, body: Json, outcomes: Sequence[Outcome]) -> Json:
        choices = []
        for choice, outcome in zip(_choices(body), outcomes, strict=True):
            if outcome.replacement is not None:
                choice, body = _abstention(choice, outcome), _neutral(body)
            elif outcome.suffix and _has_text(choice):
                message = choice["message"]
                message["content"] = _followed_by(message["content"], outcome.suffix)
            choices.append(choice | {KNOWWHEN_FIELD: outcome.note} if len(outcomes) > 1 else choice)
        return body | {"choices": choices} if choices else body

    def annotated(self, body: Json, fields: Json) -> Json:
        if usage := object_in(body, "usage"):  # LangChain keeps nothing else that is unknown to it.
            body = body | {"usage": usage | {"knowwhen_confidence": fields["confidence"]}}
        return body | fields

    def new_stream(self, request: Json) -> StreamedReply:
        return _StreamedCompletion(bool(object_in(request, "stream_options").get("include_usage")))

    def event_name(self, chunk: Json) -> None:
        return None


class _StreamedCompletion(StreamedReply):
    """A chat completion that is put together from its chunks.

    Media are noted but not joined, since they reach the client in their own chunks.
    """

    def __init__(self, wants_usage: bool) -> None:
        self._wants_usage = wants_usage
        self._head: Json = {}  # The fields beside the choices.
        # For each choice's index, the parts that have come of each of its fields.
        self._parts: dict[int, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))

    def add(self, chunk: Json) -> bool:
        # Azure's filter sends chunks with an empty id and model.
        self._head |= {name: value for name, value in chunk.items() if value}
        for choice in _choices(chunk):
            parts, delta = self._parts[index_of(choice)], object_in(choice, "delta")
            for name, value in delta.items():
                is_text = name in TEXTS and isinstance(value, str)
                if is_text or (name in CALLS + MEDIA and value):
                    parts[name].append(value)
                elif name == "content" and isinstance(value, list):  # As Mistral sends it.
                    parts["typed_content"] += value
            if isinstance(tokens := object_in(choice, "logprobs").get("content"), list):
                parts["logprobs"] += tokens
            if ending := choice.get("finish_reason"):
                parts["finish_reason"].append(ending)
        return any(choice.get("finish_reason") for choice in _choices(chunk))

    def whole(self) -> Json | None:
        choices = self._joined_choices()
        is_finished = choices and all(choice["finish_reason"] for choice in choices)
        return self._head | {"choices": choices} if is_finished else None

    def missing_ends(self) -> list[Json]:
        ends = [
            {"index": index, "delta": {}, "finish_reason": "stop"}
            for index, parts in self._parts.items()
            if not parts["finish_reason"]
        ]
        return [without(_neutral(self._head), ("usage",)) | {"choices": ends}] if ends else []

    def rewrite(self, held: list[Json], outcomes: Sequence[Outcome]) -> list[Json]:
        pairs = list(zip(self._joined_choices(), outcomes, strict=True))
        if any(outcome.replacement is not None for outcome in outcomes):
            held = self._with_abstentions(held, pairs)
        unended = {index_of(choice): (choice, outcome) for choice, outcome in pairs}
        for part in (part for chunk in held for part in _choices(chunk)):
            if part.get("finish_reason") and index_of(part) in unended:
                choice, outcome = unended.pop(index_of(part))
                if outcome.suffix and _has_text(choice):
                    delta = object_in(part, "delta")
                    text = _followed_by(delta.get("content") or "", outcome.suffix)
                    part["delta"] = delta | {"content": text}
                if len(outcomes) > 1:
                    part[KNOWWHEN_FIELD] = outcome.note
        return held

    def _joined_choices(self) -> list[Json]:
        choices = []
        for index, parts in sorted(self._parts.items()):
            message: Json = {name: "".join(parts[name]) for name in TEXTS if parts[name]}
            message |= {name: parts[name] for name in MEDIA if parts[name]}
            if calls := _joined_calls(parts["tool_calls"], parts["function_call"]):
                message["tool_calls"] = calls
            if parts["typed_content"]:
                message["content"] = [*parts["typed_content"], {"text": message.get("content", "")}]
            choice = {
                "index": index,
                "message": message,
                "logprobs": {"content": parts["logprobs"]},
            }
            choices.append(choice | {"finish_reason": next(iter(parts["finish_reason"]), None)})
        return choices

    def _with_abstentions(self, held: list[Json], pairs: list[tuple[Json, Outcome]]) -> list[Json]:
        """Write the stream anew, choice by choice, since the SDK needs them to begin in order."""
        head, chunks = _neutral(self._head), list[Json]()
        for choice, outcome in pairs:
            if outcome.replacement is not None:
                chunks += _as_chunks(head, _abstention(choice, outcome))
                continue
            for chunk in held:
                parts = (part for part in _choices(chunk) if index_of(part) == index_of(choice))
                chunks += (_neutral(chunk) | {"choices": [part]} for part in parts)
        # Some servers send the usage unasked, but a client may not expect a chunk without choices.
        if self._wants_usage and "usage" in head:
            return [*chunks, head | {"choices": []}]
        return [*chunks[:-1], chunks[-1] | only(head, ("usage",))]


def _joined_calls(deltas: list[Any], legacy_deltas: list[Any]) -> list[Json]:
    """Put each call's name and arguments together from their pieces."""
    pieces = [piece for delta in deltas for piece in as_list(delta) if isinstance(piece, dict)]
    calls: dict[object, Json] = {}
    for piece in [*pieces, *({"function": delta} for delta in legacy_deltas)]:
        # Some servers send whole calls, with ids and no index.
        key = index_of(piece) if "index" in piece or "id" not in piece else str(piece["id"])
        call = calls.setdefault(key, {"name": "", "arguments": ""})
        for name, given in object_in(piece, "function").items():
            if name in call and given:
                call[name] += shown(given)
    return [{"function": call} for call in calls.values()]


def read_choice(choice: Json, reply: Json) -> ReplyChoice:
    """Read one choice of a reply. Other APIs give theirs this form, so that all are read alike."""
    message = object_in(choice, "message")
    is_refusal = message.get("refusal") or ending_of(str(choice.get("finish_reason"))) == "filtered"
    completion, content = _completion(choice, reply.get("usage")), message.get("content")
    if content and not isinstance(content, str):  # It comes in typed parts.
        content = completion.text if isinstance(completion, Completion) else str(content)
    return ReplyChoice(completion, bool(is_refusal), content or "", str(reply.get("model") or ""))


def _completion(choice: Json, usage: object) -> Completion | Unscored:
    """Read a choice as `generate` does, or say why it cannot be scored."""
    message = object_in(choice, "message")
    if any(map(message.get, CALLS)):
        calls = read_calls(message.get("tool_calls") or message["function_call"])
        if not calls:
            return Unscored("the reply is a tool call", is_answer=False)
        said = read_completion(as_string(message.get("content")), "stop")
        return replace(said, call_fields=call_fields(calls, choice.get("logprobs")))
    if any(map(message.get, MEDIA)):
        return Unscored("the reply is not text alone")
    try:
        reply = read_response({"usage": usage, "choices": [choice]})
    except Exception as error:
        return Unscored.because_of(error)
    return reply.completions[0] if reply else Unscored("the reply could not be read")


def _abstention(choice: Json, outcome: Outcome) -> Json:
    """Return the choice that stands in place of a withheld or edited one."""
    message = {"role": "assistant", "content": None}
    message["refusal" if outcome.as_refusal else "content"] = outcome.replacement
    ending = choice.get("finish_reason") if outcome.is_edited else "stop"
    return {
        "index": index_of(choice),
        "message": message,
        "logprobs": None,
        "finish_reason": ending,
    }


def _as_chunks(body: Json, choice: Json) -> list[Json]:
    """Stream a choice in two chunks: its message, and its end."""
    head = without(body, ("usage",)) | {"object": "chat.completion.chunk"}
    start = {"index": index_of(choice), "delta": choice["message"], "logprobs": None}
    ending = {"finish_reason": choice["finish_reason"]}
    parts: tuple[Json, Json]
    parts = start | {"finish_reason": None}, start | {"delta": {}, **ending}
    return [head | {"choices": [part]} for part in parts]


def _neutral(body: Json) -> Json:
    """Keep the choices, and the other fields that cannot quote an answer."""
    return only(body, (*NEUTRAL_FIELDS, "choices"))


def _has_text(choice: Json) -> bool:
    content = object_in(choice, "message").get("content")
    return isinstance(content, str | list) and bool(content)


def _followed_by(content: Any, suffix: str) -> object:
    """Add a text to a message's content, which may be a list of typed parts."""
    if isinstance(content, list):
        return [*content, {"type": "text", "text": suffix}]
    return f"{content}{suffix}"


def _choices(body: Json) -> list[Json]:
    return objects_in(body, "choices")
