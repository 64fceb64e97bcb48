"""A logged reply as a record's fields, with its thinking set apart as `generate` sets it."""

from collections.abc import Sequence

from knowwhen.records.actions import ToolCall
from knowwhen.records.completions import offset_fields, read_completion
from knowwhen.records.logprobs import read_pieces
from knowwhen.records.record import Row


def reply_fields(content: str, thinking: str = "", logprobs: Row | None = None) -> Row:
    """Return a reply's `answer`, and its `reasoning` and `token_logprobs` if it has them.

    `thinking` is what came in a field of its own, and `logprobs` is as the API sends it.
    """
    pieces = read_pieces(logprobs, content + thinking)
    completion = read_completion(content, "stop", pieces, thinking=thinking)
    is_all_answer = completion.thought == "none" and completion.text == content
    row: Row = {"answer": content if is_all_answer else completion.text.strip()}
    if completion.thinking:
        row["reasoning"] = completion.thinking
    placed = [token.logprob for token in completion.all_tokens()]
    # Numbers that cannot be matched to the text may well be those of the thinking.
    if numbers := placed or (_as_logged(logprobs) if is_all_answer else []):
        row["token_logprobs"] = numbers
        row |= offset_fields(completion, row["answer"], completion.all_tokens())
    return row


def call_fields(calls: Sequence[ToolCall], logprobs: Row | None = None) -> Row:
    """Return a reply's `tool_calls`, and the log-probabilities of all that it wrote, if known."""
    row: Row = {"tool_calls": [call.as_fields() for call in calls]}
    numbers = [piece.logprob for piece in read_pieces(logprobs, "")]
    return row | {"token_logprobs": numbers} if numbers and None not in numbers else row


def answer_of(content: str) -> str:
    """Return a reply without its thinking."""
    return str(reply_fields(content)["answer"])


def _as_logged(logprobs: Row | None) -> list[float]:
    given = logprobs or {}
    return given.get("token_logprobs") or [token["logprob"] for token in given.get("content") or []]
