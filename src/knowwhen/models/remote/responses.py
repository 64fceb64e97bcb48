"""Read the body of a chat or text completion, in the shapes that servers really send."""

from collections.abc import Mapping
from typing import Any

from knowwhen.models.interface import Reply
from knowwhen.records.completions import Completion, ending_of, read_completion
from knowwhen.records.logprobs import as_list, as_string, read_pieces, value_at

BROKEN_ENDINGS = frozenset({"error", "abort", "insufficient_system_resource"})

# The names that other APIs have for `prompt_tokens` and `completion_tokens`.
TOKENS_READ = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
TOKENS_WRITTEN = ("output_tokens",)


def read_response(body: Any) -> Reply | None:
    """Return the reply in a decoded body, or None if it holds no completion."""
    usage = value_at(body, "usage")
    prompt_tokens, completion_tokens = tokens_used(usage)
    told = _count(value_at(usage, "completion_tokens_details", "reasoning_tokens"))
    hid_thinking = told > 0 or 0 < _count(value_at(usage, "completion_tokens")) < completion_tokens
    choices = as_list(value_at(body, "choices"))
    completions = [_read_choice(choice, hid_thinking) for choice in choices]
    if not any(completions):
        return None
    return Reply(
        tuple(filter(None, completions)),
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        served_model=as_string(value_at(body, "model")),
    )


def tokens_used(usage: Any) -> tuple[int, int]:
    """Return the tokens that a call read and wrote, or zeros. Gemini's total alone has thinking."""
    read, written, total = (
        sum(_count(value_at(usage, name)) for name in names)
        for names in (TOKENS_READ, TOKENS_WRITTEN, ["total_tokens"])
    )
    read = _count(value_at(usage, "prompt_tokens")) or read
    written = _count(value_at(usage, "completion_tokens")) or written
    return read, max(written, total - read if read else 0)


def _read_choice(choice: Any, hid_thinking: bool) -> Completion | None:
    """Return the completion in one of a reply's choices, or None if the choice is broken."""
    finish, message = as_string(value_at(choice, "finish_reason")), value_at(choice, "message")
    ending = ending_of(finish)
    content = value_at(message, "content") if message is not None else value_at(choice, "text")
    is_completion = isinstance(message, Mapping) or isinstance(content, str) or ending == "filtered"
    if finish in BROKEN_ENDINGS or not is_completion or not isinstance(content, str | list | None):
        return None
    if refusal := as_string(value_at(message, "refusal")) or _parts(content, "refusal"):
        return Completion(refusal, "refused")
    text = as_string(content) or _parts(content, "text")
    thinking = (
        as_string(value_at(message, "reasoning_content"))
        or as_string(value_at(message, "reasoning"))
        or _parts(content, "thinking")
    )
    # Tokens that ran out with nothing to show went on thinking that the endpoint hides.
    hidden = hid_thinking or (ending == "length" and not text)
    pieces = read_pieces(value_at(choice, "logprobs"), text + thinking)
    return read_completion(text, ending, pieces, thinking=thinking, thought_elsewhere=hidden)


def _parts(content: Any, kind: str) -> str:
    """Join one kind of part, where the content is a list of typed parts."""
    values = (value_at(part, kind) for part in as_list(content))
    return "".join(as_string(value) or _parts(value, "text") for value in values)


def _count(value: Any) -> int:
    return value if type(value) is int and value > 0 else 0
