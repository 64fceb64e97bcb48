"""Read the body of a chat or text completion, in the shapes that servers really send."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from knowwhen.models.completions import Piece, read_completion
from knowwhen.models.interface import TOP_TOKENS, Completion, Ending, Reply, TopToken
from knowwhen.records.fields import LOGPROB_ROUNDING, parse_text
from knowwhen.records.placeholders import IMPOSSIBLE_LOGPROB

ENDINGS: dict[str, Ending] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "filtered",
}
BROKEN_ENDINGS = frozenset({"error", "abort", "insufficient_system_resource"})
# How some servers show a space or a line break within a token.
SPACE_MARKS = str.maketrans("▁ĠĊ", "  \n")


def read_response(body: Any) -> Reply | None:
    """Return the reply in a decoded body, or None if it holds no completion."""
    usage = _at(body, "usage")
    hid_thinking = _count(_at(usage, "completion_tokens_details", "reasoning_tokens")) > 0
    completions = [_read_choice(choice, hid_thinking) for choice in _list(_at(body, "choices"))]
    if not any(completions):
        return None
    return Reply(
        tuple(filter(None, completions)),
        prompt_tokens=_count(_at(usage, "prompt_tokens")),
        completion_tokens=_count(_at(usage, "completion_tokens")),
        served_model=_text(_at(body, "model")),
    )


def _read_choice(choice: Any, hid_thinking: bool) -> Completion | None:
    """Return the completion in one of a reply's choices, or None if the choice is broken."""
    finish, message = _text(_at(choice, "finish_reason")), _at(choice, "message")
    ending = ENDINGS.get(finish, "stop")
    content = _at(message, "content") if message is not None else _at(choice, "text")
    is_completion = isinstance(message, Mapping) or isinstance(content, str) or ending == "filtered"
    if finish in BROKEN_ENDINGS or not is_completion or not isinstance(content, str | list | None):
        return None
    if refusal := _text(_at(message, "refusal")) or _parts(content, "refusal"):
        return Completion(refusal, "refused")
    text = _text(content) or _parts(content, "text")
    thinking = (
        _text(_at(message, "reasoning_content"))
        or _text(_at(message, "reasoning"))
        or _parts(content, "thinking")
    )
    # Tokens that ran out with nothing to show went on thinking that the endpoint hides.
    hidden = hid_thinking or (ending == "length" and not text)
    pieces = _pieces(_at(choice, "logprobs"), text + thinking)
    return read_completion(text, ending, pieces, thinking=thinking, thought_elsewhere=hidden)


def _parts(content: Any, kind: str) -> str:
    """Join one kind of part, where the content is a list of typed parts."""
    values = (_at(part, kind) for part in _list(content))
    return "".join(_text(value) or _parts(value, "text") for value in values)


def _pieces(logprobs: Any, written: str) -> list[Piece]:
    """Return a choice's tokens. A mark stands for a space unless `written` really has it."""
    entries = _list(_at(logprobs, "content")) or _entries_of_text(logprobs)
    marks = {mark: space for mark, space in SPACE_MARKS.items() if chr(mark) not in written}
    return [
        Piece(_bytes(entry, marks), _logprob(_at(entry, "logprob")), _alternatives(entry))
        for entry in entries
    ]


def _entries_of_text(logprobs: Any) -> list[Any]:
    """Give the parallel lists of a text completion the form that a chat completion has."""
    lists = (_list(_at(logprobs, name)) for name in ("tokens", "token_logprobs", "top_logprobs"))
    entries = []
    for token, logprob, top in zip_longest(*lists):
        pairs = top.items() if isinstance(top, Mapping) else ()
        listed = [{"token": text, "logprob": value} for text, value in pairs]
        entries.append({"token": token, "logprob": logprob, "top_logprobs": listed})
    return entries


def _alternatives(entry: Any) -> tuple[TopToken, ...]:
    """Return the likeliest tokens but the written one, which a server may list among them."""
    text, logprob = _token_text(entry), _at(entry, "logprob")
    if _logprob(logprob) is None:
        return ()
    top = [
        TopToken(_token_text(listed), min(max(float(value), IMPOSSIBLE_LOGPROB), 0.0))
        for listed in _list(_at(entry, "top_logprobs"))
        if type(value := _at(listed, "logprob")) in (int, float) and value <= LOGPROB_ROUNDING
    ]
    # Parts of characters all look alike, and llama.cpp blanks a token that may begin a stop text.
    if alike := [token for token in top if token.text == text or token.logprob == logprob]:
        top.remove(min(alike, key=lambda token: (abs(token.logprob - logprob), token.text != text)))
    return tuple(sorted(top, key=lambda token: -token.logprob)[: TOP_TOKENS - 1])


def _token_text(entry: Any) -> str:
    return _text(_at(entry, "token")).translate(SPACE_MARKS)


def _bytes(entry: Any, marks: Mapping[int, int]) -> bytes:
    """Return a token's bytes. Those that the server lists win, if they say more than its text."""
    token = _text(_at(entry, "token"))
    try:
        exact = bytes(_list(_at(entry, "bytes")))
    except (TypeError, ValueError):
        exact = b""
    return exact if exact and exact != token.encode() else token.translate(marks).encode()


def _logprob(value: Any) -> float | None:
    """Return a log-probability, or None for a placeholder."""
    if type(value) not in (int, float) or not IMPOSSIBLE_LOGPROB < value <= LOGPROB_ROUNDING:
        return None
    return min(float(value), 0.0)


def _at(value: Any, *path: str) -> Any:
    """Follow keys into JSON of any shape. None means that the path is not there."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return parse_text(value) if isinstance(value, str) else ""


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0
