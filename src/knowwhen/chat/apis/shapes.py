"""Small readers and edits of requests and replies, whose JSON may have any shape."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from knowwhen.chat.apis.interface import Json
from knowwhen.errors import InputError
from knowwhen.records.logprobs import as_list

# A client's narrower sampling would make samples agree, and so make the answer look surer.
NARROWING = ("top_p", "top_k", "min_p", "typical_p")


def object_in(holder: Json, name: str) -> Json:
    """Return the JSON object in a field, or an empty one if the field holds anything else."""
    value = holder.get(name)
    return value if isinstance(value, dict) else {}


def objects_in(holder: Json, name: str) -> list[Json]:
    return [item for item in as_list(holder.get(name)) if isinstance(item, dict)]


def texts_in(parts: Iterable[Json], kind: str, field: str = "text") -> str:
    """Join the texts of the parts of one type."""
    texts = (part.get(field) for part in parts if part.get("type") == kind)
    return "".join(text for text in texts if isinstance(text, str))


def index_of(holder: Json) -> int:
    index = holder.get("index")
    return index if isinstance(index, int) else 0


def messages_in(request: Json) -> list[Any]:
    messages = request.get("messages")
    if not isinstance(messages, list) or not all(isinstance(m, Mapping) for m in messages):
        raise InputError("'messages' is not a list of messages. Give one with a user's turn.")
    return messages


def only(body: Json, names: Collection[str]) -> Json:
    return {name: value for name, value in body.items() if name in names}


def without(body: Json, names: Collection[str]) -> Json:
    return {name: value for name, value in body.items() if name not in names}


def resampled(request: Json, temperature: float | None, params: Mapping[str, Any]) -> Json:
    """Put `generate`'s sampling in place of the client's. Some endpoints take no temperature."""
    request = without(request, ("temperature", *NARROWING)) | only(dict(params), NARROWING)
    return request if temperature is None else request | {"temperature": temperature}
