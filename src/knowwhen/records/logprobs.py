"""Read the tokens in the `logprobs` of an API's reply, in the shapes that servers really send."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from knowwhen.records.completions import TOP_TOKENS, Piece, TopToken
from knowwhen.records.fields import LOGPROB_ROUNDING, parse_text
from knowwhen.records.placeholders import IMPOSSIBLE_LOGPROB

# How some servers show a space or a line break within a token.
SPACE_MARKS = str.maketrans("▁ĠĊ", "  \n")


def read_pieces(logprobs: Any, written: str) -> list[Piece]:
    """Return a choice's tokens. A mark stands for a space unless `written` really has it."""
    entries = as_list(value_at(logprobs, "content")) or _entries_of_text(logprobs)
    marks = {mark: space for mark, space in SPACE_MARKS.items() if chr(mark) not in written}
    return [
        Piece(_bytes(entry, marks), _logprob(value_at(entry, "logprob")), _alternatives(entry))
        for entry in entries
    ]


def _entries_of_text(logprobs: Any) -> list[Any]:
    """Give the parallel lists of a text completion the form that a chat completion has."""
    names = ("tokens", "token_logprobs", "top_logprobs")
    lists = (as_list(value_at(logprobs, name)) for name in names)
    entries = []
    for token, logprob, top in zip_longest(*lists):
        pairs = top.items() if isinstance(top, Mapping) else ()
        listed = [{"token": text, "logprob": value} for text, value in pairs]
        entries.append({"token": token, "logprob": logprob, "top_logprobs": listed})
    return entries


def _alternatives(entry: Any) -> tuple[TopToken, ...]:
    """Return the likeliest tokens but the written one, which a server may list among them."""
    text, logprob = _token_text(entry), value_at(entry, "logprob")
    if _logprob(logprob) is None:
        return ()
    top = [
        TopToken(_token_text(listed), min(max(float(value), IMPOSSIBLE_LOGPROB), 0.0))
        for listed in as_list(value_at(entry, "top_logprobs"))
        if type(value := value_at(listed, "logprob")) in (int, float) and value <= LOGPROB_ROUNDING
    ]
    # Parts of characters all look alike, and llama.cpp blanks a token that may begin a stop text.
    if alike := [token for token in top if token.text == text or token.logprob == logprob]:
        top.remove(min(alike, key=lambda token: (abs(token.logprob - logprob), token.text != text)))
    return tuple(sorted(top, key=lambda token: -token.logprob)[: TOP_TOKENS - 1])


def _token_text(entry: Any) -> str:
    return as_string(value_at(entry, "token")).translate(SPACE_MARKS)


def _bytes(entry: Any, marks: Mapping[int, int]) -> bytes:
    """Return a token's bytes. Those that the server lists win, if they say more than its text."""
    token = as_string(value_at(entry, "token"))
    try:
        exact = bytes(as_list(value_at(entry, "bytes")))
    except (TypeError, ValueError):
        exact = b""
    return exact if exact and exact != token.encode() else token.translate(marks).encode()


def _logprob(value: Any) -> float | None:
    """Return a log-probability, or None for a placeholder."""
    if type(value) not in (int, float) or not IMPOSSIBLE_LOGPROB < value <= LOGPROB_ROUNDING:
        return None
    return min(float(value), 0.0)


def value_at(value: Any, *path: str) -> Any:
    """Follow keys into JSON of any shape. None means that the path is not there."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, and any other value as an empty one."""
    return value if isinstance(value, list) else []


def as_string(value: Any) -> str:
    """Return a text as it is, and any other value as an empty one."""
    return parse_text(value) if isinstance(value, str) else ""
