"""What was asked and what came back, from the bodies of model APIs and from traced functions."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from knowwhen.records.actions import read_schema, read_tools
from knowwhen.records.completions import answer_status, ending_of
from knowwhen.records.fields import PASSAGE_KEYS, is_blank
from knowwhen.records.importers.messages import as_text, from_messages, is_messages
from knowwhen.records.importers.replies import reply_fields
from knowwhen.records.names import FIELD_OF, PERHAPS_CORRECT, key_of
from knowwhen.records.record import LABEL_FIELDS, Row

QUESTION_KEYS = ("question", "query", "user_input", "input", "problem", "prompt", "prompts")
CONTEXT_KEYS = ("context", "contexts", "retrieved_contexts", "documents", "passage")
ANSWER_KEYS = ("answer", "output", "response", "result", "completion", "content", "text")
LABEL_PREFIXES = ("expected", "gold", "groundtruth", "reference", "solution")
RESPONSE_KINDS = ("chat.completion", "text_completion", "response")


def decoded(value: Any) -> Any:
    """Undo JSON inside a string, which exports nest. Numbers stay text, so 1.10 is not 1.1."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def first_of(holder: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the first value under these keys that is not blank, or else None."""
    values = (holder.get(key) for key in keys)
    return next((value for value in values if not is_blank(value) and value not in ([], {})), None)


def is_label(name: str) -> bool:
    """Tell the names under which a right answer or a grade is usually kept."""
    key = key_of(name)
    return (
        key.startswith(LABEL_PREFIXES)
        or key in PERHAPS_CORRECT
        or FIELD_OF.get(key, key) in LABEL_FIELDS
    )


def unlabelled_text(given: object, *, is_input: bool = False) -> str:
    """Write a value of unknown shape as JSON, less its labels. In an input, an answer is one."""

    def pruned(value: object) -> object:
        if isinstance(value, dict):
            kept = (k for k in value if not (is_label(k) or (is_input and key_of(k) == "answer")))
            return {name: pruned(value[name]) for name in kept}
        return list(map(pruned, value)) if isinstance(value, list) else value

    value = decoded(given)
    return as_text(given if pruned(value) == value else pruned(value))


def passages(value: object) -> list[str]:
    """Return the texts of retrieved documents."""
    if isinstance(value, dict) and (inner := first_of(value, [*CONTEXT_KEYS, "output"])):
        value = inner
    items = [] if is_blank(value) else value if isinstance(value, list) else [value]
    return [_passage(item) for item in items]


def _passage(item: object) -> str:
    if not isinstance(item, dict):
        return as_text(item)
    document = item["kwargs"] if isinstance(item.get("kwargs"), dict) else item
    texts = [document[key] for key in (*PASSAGE_KEYS, "pageContent") if document.get(key)]
    return "\n".join(map(as_text, texts or [item]))


def asked(given: object) -> Row:
    """Return the `question` and `context` of a request, or nothing if its shape is unknown."""
    value = decoded(given)
    if is_messages(value):
        return _chat_so_far(value)
    if isinstance(value, list):  # A batch of one prompt, or a function's lone argument.
        return _asked_inside(value[0]) if len(value) == 1 else {}
    if not isinstance(value, dict):
        return {} if is_blank(value) else {"question": as_text(value)}
    if is_messages([value]):
        return _chat_so_far([value])
    inner = first_of(value, ["messages", "contents", *QUESTION_KEYS, "kwargs", "args"])
    others = [each for name, each in value.items() if not is_label(name) and name != "answer"]
    row = _asked_inside(others[0] if len(others) == 1 else inner)
    if not row:
        return {}
    system = {"role": "system", "content": first_of(value, ["system", "instructions"])}
    context = from_messages([system]).get("context", []) + row.get("context", [])
    context = together(context, passages(first_of(value, CONTEXT_KEYS)))
    return row | offered(value) | {"context": context}


def offered(request: Mapping[str, Any]) -> Row:
    """Return the `tools` and the `response_format` of a request, if it has any."""
    tools, form = first_of(request, ["tools", "functions"]), request.get("response_format")
    return ({"tools": tools} if read_tools(tools) else {}) | (
        {"response_format": form} if read_schema(form) else {}
    )


def _asked_inside(value: object) -> Row:
    return {"question": value} if isinstance(value, str) else asked(value)


def _chat_so_far(messages: list[Any]) -> Row:
    """Return the question and context of a chat that has not been answered yet."""
    row = from_messages(messages)
    # A last assistant turn in a request is the start of the reply, written by the caller.
    prefill = [{"role": "assistant", "content": row["answer"]}] if row.get("answer") else []
    kept = {name: row[name] for name in ("question", "steps") if name in row}
    return kept | {"context": row.get("context", []) + prefill}


def together(turns: list[Any], texts: list[str]) -> list[Any]:
    """Add passages to a context, which is either all turns or all texts."""
    if turns and isinstance(turns[0], dict):
        return turns + [{"role": "context", "content": text} for text in texts]
    return turns + texts


def is_response(value: object) -> bool:
    """Tell the body that a chat, completions or Responses endpoint returns."""
    if not isinstance(value, dict):
        return False
    if value.get("object") in RESPONSE_KINDS:
        return isinstance(value.get("choices", value.get("output")), list)
    choices = value.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    return isinstance(first, dict) and isinstance(first.get("message"), dict)


def from_response(body: Row) -> Row:
    """Return a response's fields."""
    if "choices" in body:
        replies = [_from_choice(choice) for choice in body["choices"]]
    else:
        replies = [_from_items(body["output"])]
    return _first_with_samples(replies) | {"model": body.get("model")}


def _first_with_samples(replies: list[Row]) -> Row:
    others = [_said(reply) for reply in replies[1:] if "answer" in reply]
    return (replies[0] if replies else {}) | {"samples": others}


def _from_choice(choice: Row) -> Row:
    finish_reason = first_of(choice, ["finish_reason", "stop_reason"])
    ending, logprobs = ending_of(str(finish_reason)), choice.get("logprobs")
    if "message" in choice:
        message = {"content": None, **choice["message"], "role": "assistant"}
        reply = from_messages([message], logprobs)
        ending = "refused" if message.get("refusal") else ending
    elif ending == "filtered" and "text" not in choice:
        reply = {"answer": ""}
    else:
        reply = reply_fields(choice["text"] or "", logprobs=logprobs)
    status = answer_status(ending, _said(reply)) if "answer" in reply else None
    return reply | {"answer_status": status, "finish_reason": finish_reason}


def _said(reply: Row) -> str:
    return as_text(reply.get("tool_calls") or reply["answer"])


def _from_items(items: list[Row]) -> Row:
    """Return the fields of the output items of the Responses API."""
    is_answered = "answer" in from_messages(items) and "role" in items[-1]
    parts = items[-1]["content"] if is_answered else []
    tokens = [token for part in parts for token in part.get("logprobs") or []]
    reply = from_messages(items, {"content": tokens})
    return {name: value for name, value in reply.items() if name not in ("question", "context")}


def answered(given: object) -> Row:
    """Return the fields of what a traced call gave back. An unknown shape becomes JSON."""
    value = decoded(given)
    if is_blank(value) or value in ([], {}):
        return {}
    if is_response(value):
        return from_response(value)
    if is_messages(value) or is_messages([value]):
        return _from_chat(value if is_messages(value) else [value])
    if not isinstance(value, dict):
        return reply_fields(value) if isinstance(value, str) else {"answer": unlabelled_text(given)}
    if value.get("generations"):
        return _first_with_samples([_from_generation(each) for each in _flat(value["generations"])])
    inner = first_of(value, ["answer", "messages", *ANSWER_KEYS])
    if inner is None:  # Where all of those are null, the call gave nothing.
        is_empty = all(is_blank(each) for each in value.values())
        return {} if is_empty else {"answer": unlabelled_text(given)}
    row = reply_fields(inner) if isinstance(inner, str) else answered(inner)
    context = passages(first_of(value, [*CONTEXT_KEYS, "source_documents"]))
    return row | ({"context": context} if context else {})


def _flat(generations: list[Any]) -> list[Row]:
    """Return the generations of a run's one prompt. LangChain may list them by prompt."""
    return generations[0] if isinstance(generations[0], list) else generations


def _from_generation(generation: Row) -> Row:
    message = generation.get("message")
    logprobs = (generation.get("generation_info") or {}).get("logprobs")
    if is_messages([message]):
        return _from_chat([message], logprobs)
    return reply_fields(generation["text"], logprobs=logprobs)


def _from_chat(messages: list[Any], logprobs: Row | None = None) -> Row:
    """Return a chat's fields, with what LangChain keeps beside its last message."""
    if not isinstance(last := messages[-1], dict):
        return from_messages(messages, logprobs)
    extras = last.get("kwargs", last).get("response_metadata") or {}
    reply = from_messages(messages, logprobs or extras.get("logprobs"))
    return reply | {"model": extras.get("model_name")}
