"""The tokens of a chat's calls, and the stronger model's answer, as the log keeps them."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

from knowwhen.chat.apis.interface import ChatApi, Json
from knowwhen.models.remote.responses import tokens_used
from knowwhen.records.actions import calls_as_text, read_calls
from knowwhen.records.completions import Completion
from knowwhen.records.record import Row

ACTION, USAGE = "action", "usage"  # Fields of a logged chat.

Purpose = Literal["answer", "signal", "fallback"]


@dataclass(frozen=True, slots=True)
class Usage:
    """What one call took. A count is None where the reply does not give it."""

    call: Purpose
    model: str
    input_tokens: int | None
    output_tokens: int | None

    @classmethod
    def of(cls, call: Purpose, request: Json, reply: Json) -> Self:
        read, written = tokens_used(reply.get("usage"))
        return cls(call, str(request.get("model") or ""), read or None, written or None)

    def as_fields(self) -> Row:
        return asdict(self)


def fallback_answer(api: ChatApi, reply: Json) -> str | None:
    """Return the stronger model's text or calls, if its reply can be read."""
    completion = next((choice.completion for choice in api.read_reply(reply)), None)
    if not isinstance(completion, Completion):
        return None
    calls = read_calls(completion.call_fields.get("tool_calls"))
    return calls_as_text(calls) if calls else completion.text.strip()
