"""What a model wrote: its thinking, its text, and where that text lies among its tokens.

Replies are read by this code whether they come to `generate`, through the proxy or in a log, so
that a calibrator is fitted on the evidence that it is served.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from rapidfuzz.distance import Prefix

from knowwhen.text.sentences import split_sentences
from knowwhen.text.thinking import split_thinking

Ending = Literal["stop", "length", "refused", "filtered"]
WITHHELD = ("refused", "filtered")  # A record's `answer_status` has these words too.
# "unopened": the prompt held the opening tag, so only the closing one shows that the model thought.
Thought = Literal["none", "marked", "unopened"]
# The most that OpenAI's text completions give. The signals that are read from them depend on it.
TOP_TOKENS = 5
SHORTEST_WITH_OFFSETS = 40  # In a shorter answer, tokens can be placed by their share of it.
ENDINGS: dict[str, Ending] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "filtered",
}


class TopToken(NamedTuple):
    """One of the likeliest tokens at a position, with its log-probability."""

    text: str
    logprob: float


class Token(NamedTuple):
    """A token's place in a completion's text. One that is only white space has no width."""

    start: int
    end: int
    logprob: float | None  # None: the endpoint sent a placeholder.
    alternatives: tuple[TopToken, ...] = ()  # The likeliest first, without this token itself.


@dataclass(frozen=True, slots=True)
class Completion:
    """One text that a model wrote, with why it ended and what is known of its tokens."""

    text: str  # Without the thinking.
    ending: Ending = "stop"
    thought: Thought = "none"
    thinking: str = ""  # Empty too when the endpoint hides it.
    tokens: tuple[Token, ...] = ()
    call_fields: Mapping[str, Any] = field(default_factory=dict)  # A record's, if it calls tools.

    @property
    def is_withheld(self) -> bool:
        """Whether the model refused, or a content filter stopped it."""
        return self.ending in WITHHELD

    def tokens_of(self, start: int, end: int) -> tuple[Token, ...]:
        """Return the tokens of `text[start:end]`, or none unless each has its log-probability."""
        inside = tuple(token for token in self.tokens if token.start < end and token.end > start)
        covered = start < end and bool(inside) and inside[-1].end >= end
        return inside if covered and all(token.logprob is not None for token in inside) else ()

    def all_tokens(self) -> tuple[Token, ...]:
        """Return the tokens of all the text, less the white space around it."""
        return self.tokens_of(len(self.text) - len(self.text.lstrip()), len(self.text.rstrip()))


class Piece(NamedTuple):
    """A token as it was sent. It may hold part of a character, or nothing."""

    content: bytes
    logprob: float | None
    alternatives: tuple[TopToken, ...] = ()


def read_completion(
    content: str,
    ending: Ending,
    pieces: Sequence[Piece] = (),
    *,
    thinking: str = "",
    thought_elsewhere: bool = False,
) -> Completion:
    """Build a completion from what a model wrote, setting its thinking apart.

    `thinking` is what came in a field of its own. The `pieces` may or may not cover it.
    `thought_elsewhere` says that the model thought, though none of that was sent.
    """
    split = split_thinking(content)
    thought, thinking = split.marking, thinking.strip()
    if thought == "none" and (thinking or thought_elsewhere):
        thought = "marked"
    tokens = _place_tokens(pieces, split.answer, split.thinking or thinking)
    all_thinking = "\n\n".join(filter(None, (thinking, split.thinking)))
    return Completion(split.answer, ending, thought, all_thinking, tokens)


def offset_fields(
    completion: Completion, answer: str, tokens: Sequence[Token]
) -> dict[str, list[int]]:
    """Return a record's `token_offsets`, which only JSON and several sentences need."""
    if not tokens or len(answer) < SHORTEST_WITH_OFFSETS:
        return {}
    if not answer.startswith(("{", "[", "```")) and len(split_sentences(answer)) < 2:
        return {}
    start = completion.text.find(answer, max(tokens[0].start - len(answer), 0))
    return {"token_offsets": [max(token.start - start, 0) for token in tokens]}


def ending_of(finish_reason: str) -> Ending:
    """Return the ending that an API's word stands for. A filter may add its cause after a colon."""
    return ENDINGS.get(finish_reason.partition(":")[0], "stop")


def answer_status(ending: Ending, answer: str) -> str | None:
    """Return a record's `answer_status`, which a whole answer lacks."""
    if ending in WITHHELD:
        return ending
    if not answer.strip():
        return "empty"
    return "truncated" if ending == "length" else None


def _place_tokens(pieces: Sequence[Piece], text: str, thinking: str) -> tuple[Token, ...]:
    """Give tokens their places in the text, for as far as the two agree.

    Servers trim white space, and add tokens for thinking, stop sequences and the end of the turn.
    """
    if not pieces:
        return ()
    character_of_byte = [i for i, char in enumerate(text) for _ in _without_space(char.encode())]
    squeezed = [_without_space(piece.content) for piece in pieces]
    bounds = list(accumulate(map(len, squeezed), initial=0))
    written = b"".join(piece.content for piece in pieces)
    offset, length = _locate_text(_without_space(text.encode()), written, bounds, thinking)
    tokens = []
    for piece, start, end in zip(pieces, bounds, bounds[1:], strict=False):
        start, end = start - offset, end - offset
        if start >= length or end < 0 or (end == 0 and start < 0):
            continue
        first = character_of_byte[max(start, 0)]
        if end > start:
            last = character_of_byte[min(end, length) - 1] + 1
        else:  # An empty token before a character of several bytes is a held-back part of it.
            last = first + (not piece.content and not text[first].isascii())
        tokens.append(Token(first, last, piece.logprob, piece.alternatives))
    return tuple(tokens)


def _locate_text(text: bytes, written: bytes, bounds: list[int], thinking: str) -> tuple[int, int]:
    """Return where the text starts in all that was written, and how many of its bytes match.

    Both are counted without white space, as `text` and the tokens' `bounds` are.
    """
    # The tokens may spell out marks of thinking that the server took from the content.
    spelt, written = written.decode(errors="surrogateescape"), _without_space(written)
    if written == text:
        return 0, len(text)
    split = split_thinking(spelt)
    before, answer = (
        _without_space(part.encode(errors="surrogateescape"))
        for part in (spelt[: split.start], split.answer)
    )
    if answer == text:
        return len(before), len(text)
    thought = _without_space(thinking.encode())
    after = written.find(thought) + len(thought) if thought and thought in written else 0
    after = max(after, len(before))
    starts = [after, *(bound for bound in bounds if bound > after)]
    if not after and (thought or not written.startswith(text[:1])):
        starts.reverse()  # What precedes the text is unknown, and may well mention it.

    def matched(start: int) -> int:
        if not written.startswith(text[:1], start):
            return 0
        return Prefix.similarity(text, written[start : start + len(text)])

    best = max(starts, key=matched)
    return best, matched(best)


def _without_space(content: bytes) -> bytes:
    """Remove all white space."""
    return b"".join(content.split())
