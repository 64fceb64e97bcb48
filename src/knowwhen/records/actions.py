"""What an agent does: the tools that it is offered, the calls that it makes, and its steps.

Any provider's form is read. A column of one of these names that holds something else is the user's
own, and is left alone. Faulty arguments and schemas are evidence, and no errors.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from knowwhen.records.fields import as_json, parse_text, unpack
from knowwhen.records.limits import is_too_deep

ACTION_FIELDS = frozenset({"tools", "tool_calls", "steps", "response_format"})
MOST_ITEMS = 2000  # Of a row's tools, its calls or its steps.
SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
ARGUMENT_KEYS = ("arguments", "args", "input")


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that the model was offered."""

    name: str
    description: str
    schema: object


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call of a tool."""

    name: str
    arguments: Any  # An object, unless the model wrote something else.

    def __str__(self) -> str:
        if not isinstance(self.arguments, Mapping):
            return f"{self.name}({shown(self.arguments)})"
        listed = ", ".join(
            f"{key}={shown(value, quoted=True)}" for key, value in self.arguments.items()
        )
        return f"{self.name}({listed})"

    def as_fields(self) -> dict[str, Any]:
        return {"name": self.name, "arguments": self.arguments}


@dataclass(frozen=True, slots=True)
class Step:
    """A message of a run: the agent's, or a tool's result."""

    role: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    is_error: bool = False  # The log says so. Most only give the error's text.

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text.strip(), *map(str, self.calls)]))


def shown(value: object, *, quoted: bool = False) -> str:
    """Write a value of any type as text."""
    is_plain = isinstance(value, str) and not quoted
    return parse_text(value if is_plain else json.dumps(value, ensure_ascii=False, default=str))


def read_tools(cell: object) -> tuple[Tool, ...]:
    described = map(_function, _objects(cell))
    return tuple(
        Tool(shown(tool["name"]), shown(tool.get("description") or ""), _first(tool, SCHEMA_KEYS))
        for tool in described
        if isinstance(tool.get("name"), str)
    )


def read_calls(cell: object) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(shown(call["name"]), decoded_json(_first(call, ARGUMENT_KEYS) or {}))
        for call in map(_function, _objects(cell))
        if isinstance(call.get("name"), str)
    )


def read_steps(cell: object) -> tuple[Step, ...]:
    """Read messages in OpenAI's form, which is the one that the importers write."""
    return tuple(
        Step(
            shown(message["role"]),
            _content(message.get("content")),
            read_calls(message.get("tool_calls")),
            message.get("is_error") is True or message.get("status") == "error",
        )
        for message in _objects(cell)
        if "role" in message
    )


def read_schema(cell: object) -> object:
    """Return the JSON Schema in a `response_format`, which may also be the bare schema."""
    given = unpack(cell, "{")
    if not isinstance(given, Mapping) or given.get("type") in ("text", "json_object"):
        return None
    inner = given.get("json_schema", given)
    return inner.get("schema", inner) if isinstance(inner, Mapping) else None


def decoded_json(value: object) -> Any:
    """Return the JSON that a text holds, or else the value as it is."""
    if not isinstance(value, str):
        return value
    try:
        found = json.loads(value)
    except (ValueError, RecursionError):
        return value
    return value if is_too_deep(found) else found


def calls_in(text: str) -> tuple[ToolCall, ...] | None:
    """Return the calls that a sample or a reference lists as JSON, if it is such a list."""
    value = decoded_json(text) if text.lstrip().startswith(("[", "{")) else None
    items = [value] if isinstance(value, Mapping) else value
    return read_calls(items) if isinstance(items, list) and all(map(is_call, items)) else None


def is_call(item: object) -> bool:
    call = _function(item) if isinstance(item, Mapping) else {}
    return isinstance(call.get("name"), str) and not call.keys().isdisjoint(ARGUMENT_KEYS)


def calls_as_text(calls: Sequence[ToolCall]) -> str:
    """Write calls as a sample or a reference holds them."""
    return as_json([call.as_fields() for call in calls])


def _objects(cell: object) -> Iterator[Mapping[str, Any]]:
    items = unpack(cell, ("[", "{"))
    items = items if isinstance(items, list | tuple) else [items]
    return (item for item in items if isinstance(item, Mapping))


def _function(item: Mapping[str, Any]) -> Mapping[str, Any]:
    inner = _first(item, ("function", "functionCall"))
    return inner if isinstance(inner, Mapping) else item


def _first(item: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def _content(content: object) -> str:
    if isinstance(content, list) and all(isinstance(p, Mapping) and "text" in p for p in content):
        return "\n".join(shown(part["text"]) for part in content) if content else "[]"
    return "" if content is None else shown(content)
