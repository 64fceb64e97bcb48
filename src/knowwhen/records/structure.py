"""The fields of a structured answer: the arguments of its calls, or the values of its JSON."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from knowwhen.records.actions import ToolCall, decoded_json

FENCED = re.compile(r"(?s)\s*```\w*\s*(.*?)\s*(?:```\s*)?")
PLAIN_KEY = re.compile(r"[^\W\d]\w*")
LOOKS_LIKE_JSON = re.compile(r'\{\s*["}]|\[\s*\{')

Steps = tuple[str | int, ...]  # Keys and positions that lead into a value.


@dataclass(frozen=True, slots=True)
class Field:
    """One value of a structured answer. A list of plain values counts as one."""

    call: int | None  # The call that it belongs to, or None in JSON.
    steps: Steps | None  # None: it is the call's name.
    value: Any

    @property
    def key(self) -> str:
        return next((step for step in reversed(self.steps or ()) if isinstance(step, str)), "")

    @property
    def path(self) -> str:
        if self.steps is None:
            return f"tool_calls[{self.call}].name"
        start = "answer" if self.call is None else f"tool_calls[{self.call}].arguments"
        return start + "".join(
            f".{step}" if PLAIN_KEY.fullmatch(str(step)) else f"[{step!r}]" for step in self.steps
        )


def unfenced(text: str) -> str:
    """Return a text without the marks of a block of code around it."""
    fenced = FENCED.fullmatch(text) if text.lstrip().startswith("```") else None
    return fenced[1] if fenced else text.strip()


def json_in(answer: str) -> Any:
    """Return the JSON that an answer consists of, its text if that is broken, or else None."""
    text = unfenced(answer)
    return decoded_json(text) if LOOKS_LIKE_JSON.match(text) else None


def fields_of(calls: Sequence[ToolCall], answer: str) -> list[Field]:
    """List the name and arguments of each call or, without calls, the values of a JSON answer."""
    fields = []
    for number, call in enumerate(calls):
        fields.append(Field(number, None, call.name))
        if call.arguments != {}:
            fields += (Field(number, *leaf) for leaf in _leaves(call.arguments, ()))
    if not calls and (value := json_in(answer)) is not None:
        fields += (Field(None, *leaf) for leaf in _leaves(value, ()))
    return fields


def _leaves(value: Any, steps: Steps) -> Iterator[tuple[Steps, Any]]:
    if isinstance(value, Mapping) and value:
        for key, inner in value.items():
            yield from _leaves(inner, (*steps, str(key)))
    elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        for position, inner in enumerate(value):
            yield from _leaves(inner, (*steps, position))
    else:
        yield steps, value


def value_at(value: Any, steps: Steps, missing: object = None) -> Any:
    """Follow steps into a value."""
    for step in steps:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if not (in_list or (isinstance(value, Mapping) and step in value)):
            return missing
        value = value[step]
    return value
