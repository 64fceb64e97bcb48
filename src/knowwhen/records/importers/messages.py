"""A chat as a question, its context and its answer."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from knowwhen.records.actions import ToolCall, decoded_json, read_calls
from knowwhen.records.importers.replies import answer_of, call_fields, reply_fields
from knowwhen.records.record import Row

ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "gpt", "model", "bot", "function_call"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "observation", "ipython"], "tool"),
}
THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
RESULTS = ("tool_result", "tool-result", "function_call_output")
TEXTS = (None, "text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of a chat, in a form that is the same for every provider."""

    role: str
    text: str = ""
    reasoning: str = ""
    calls_a_tool: bool = False
    calls: tuple[ToolCall, ...] = ()
    is_error: bool = False

    def as_step(self) -> Row:
        step: Row = {"role": self.role, "content": self.text}
        if self.calls:
            step["tool_calls"] = [call.as_fields() for call in self.calls]
        return step | {"is_error": True} if self.is_error else step


def is_messages(value: object) -> bool:
    """Tell a list of chat messages, in any of the usual shapes, from other values."""
    if not isinstance(value, list | tuple):
        return False
    messages = [_plain(item) for item in value]
    return all(messages) and any(message["role"] in ROLES.values() for message in messages)


def from_messages(messages: object, logprobs: Row | None = None) -> Row:
    """Return `question`, `context`, `answer` and `reasoning`, less those that the chat lacks.

    A last message that calls tools gives `tool_calls`, and any calls since the question give
    `steps`. `logprobs` are those of the last message, as the API sends them.
    """
    turns = list(_turns(messages))
    row: Row = {}
    if turns and turns[-1].role == "assistant" and not turns[-1].calls_a_tool:
        last = turns.pop()
        row = reply_fields(last.text, last.reasoning, logprobs)
    elif turns and turns[-1].role == "assistant" and turns[-1].calls:
        calling = [turns.pop()]
        while turns and turns[-1].calls:  # The Responses API gives each call an item of its own.
            calling.insert(0, turns.pop())
        row = reply_fields(_joined([turn.text for turn in calling]), calling[0].reasoning)
        row |= call_fields([call for turn in calling for call in turn.calls], logprobs)
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if asked and any(turn.calls for turn in turns[asked[-1] :]):
        row["steps"] = [turn.as_step() for turn in turns[asked[-1] + 1 :]]
    question = {"question": turns.pop(asked[-1]).text} if asked else {}
    said = ((t.role, answer_of(t.text) if t.role == "assistant" else t.text) for t in turns)
    context = [{"role": role, "content": text} for role, text in said if text]
    return question | ({"context": context} if context else {}) | row


def _turns(messages: object) -> Iterator[Turn]:
    """Yield a chat's turns. A tool's result is a turn of its own."""
    earlier_thought = ""
    for item in messages if isinstance(messages, list | tuple) else []:
        message = _plain(item)
        if not message:
            continue
        role, parts = message["role"], _parts(message)
        if role == "reasoning":  # The Responses API sends it ahead of the message it led to.
            earlier_thought = _joined([earlier_thought, _thought(message)])
            continue
        # Anthropic sends the results of tools in the user's name.
        results = [part for part in parts if part.get("type") in RESULTS]
        yield from (
            Turn("tool", _result(part), is_error=part.get("is_error") is True) for part in results
        )
        text = _text(parts) or _string(message.get("refusal"))
        if text or not results:
            thoughts = [_thought(part) for part in parts if _is_thought(part)]
            reasoning = _joined([earlier_thought, _stated_thought(message), *thoughts])
            yield Turn(
                role,
                text,
                reasoning,
                _calls_a_tool(message, parts),
                _calls(message, parts),
                message.get("status") == "error",
            )
        earlier_thought = ""


def _plain(item: object) -> dict[str, Any]:
    """Return a message with a `role` and a `content`, or nothing if the item is no message."""
    if isinstance(item, list | tuple) and len(item) == 2 and _string(item[0]) in ROLES:
        return {"role": ROLES[item[0]], "content": item[1]}
    if not isinstance(item, Mapping):
        return {}
    kind = _string(item.get("type"))
    if kind == "constructor" and isinstance(item.get("kwargs"), Mapping):
        classes = item.get("id")
        name = _string(classes[-1]) if isinstance(classes, list) and classes else ""
        return _with_role(item["kwargs"], name) if "Message" in name else {}
    if "role" in item or "from" in item:
        return _with_role(item, _string(item.get("role") or item.get("from")))
    if kind == "reasoning":
        return {**item, "role": "reasoning"}
    if kind.endswith("_call_output"):
        return {"role": "tool", "content": _result(item)}
    if kind.endswith("_call"):
        return {"role": "assistant", "tool_calls": [item]}
    inner = item["data"] if isinstance(item.get("data"), Mapping) else item
    message = _with_role(inner, kind)
    return message if message.get("role") in ROLES.values() else {}


def _with_role(message: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return a message under the role that a name or class stands for, if it has content."""
    name = name.lower().removesuffix("chunk").removesuffix("message")
    name = _string(message.get("role")) if name == "chat" else name
    keys = [key for key in ("content", "value", "parts", "text") if key in message]
    if not name or not (keys or "tool_calls" in message or "function_call" in message):
        return {}
    content = next((message[key] for key in keys if message[key] is not None), None)
    if name == "function_call":  # ShareGPT gives a call a turn of its own.
        return {"role": "assistant", "tool_calls": [content]}
    return {**message, "role": ROLES.get(name, name), "content": content}


def _parts(message: Mapping[str, Any], key: str = "content") -> list[Mapping[str, Any]]:
    """Return a message's content as a list of parts, even if it is plain text."""
    content = message.get(key)
    if content is None:
        return []
    items = content if isinstance(content, list | tuple) else [content]
    items = ["" if item is None else item for item in items]
    return [item if _is_part(item) else {"text": as_text(item)} for item in items]


def _is_part(item: object) -> bool:
    keys = ("type", "text", "functionCall", "inlineData", "inline_data")
    return isinstance(item, Mapping) and any(key in item for key in keys)


def _text(parts: list[Mapping[str, Any]]) -> str:
    texts = (part for part in parts if part.get("type") in TEXTS and not _is_thought(part))
    return _joined(
        [_string(part.get("text") or part.get("refusal") or part.get("content")) for part in texts]
    )


def _is_thought(part: Mapping[str, Any]) -> bool:
    return part.get("type") in THOUGHTS or part.get("thought") is True


def _thought(part: Mapping[str, Any]) -> str:
    # Redacted reasoning is ciphertext, of which only a summary can be read.
    keys = ["summary"] if part.get("redacted") else ["thinking", "reasoning", "text", "content"]
    return next(filter(None, (_text(_parts(part, key)) for key in [*keys, "summary"])), "")


def _stated_thought(message: Mapping[str, Any]) -> str:
    """Return the reasoning that a message holds beside its content."""
    extra = message.get("additional_kwargs")
    holders = [message, extra] if isinstance(extra, Mapping) else [message]
    found = (
        _string(each.get(key)) for each in holders for key in ("reasoning_content", "reasoning")
    )
    return next(filter(None, found), "")


def _result(part: Mapping[str, Any]) -> str:
    return _text(_parts(part)) or _text(_parts(part, "output")) or _text(_parts(part, "result"))


def _calls_a_tool(message: Mapping[str, Any], parts: list[Mapping[str, Any]]) -> bool:
    if message.get("tool_calls") or message.get("function_call"):
        return True
    # Text after a call means that the provider ran the tool itself and the model went on.
    return bool(parts) and (parts[-1].get("type") in CALLS or "functionCall" in parts[-1])


def _calls(message: Mapping[str, Any], parts: list[Mapping[str, Any]]) -> tuple[ToolCall, ...]:
    listed = message.get("tool_calls") or message.get("function_call")
    inline = [part for part in parts if part.get("type") in CALLS or "functionCall" in part]
    listed = list(map(decoded_json, listed)) if isinstance(listed, list) else listed
    return read_calls(listed or inline)


def _joined(texts: list[str]) -> str:
    return "\n".join(filter(None, texts))


def _string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_text(value: object) -> str:
    """Return a text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
