"""Separate what a model wrote into thinking and text, and find the text among its tokens."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from knowwhen.models.interface import Completion, Ending, Thought, Token, TopToken

OPENING = re.compile(r"<(?:think|thinking|thought)>|\[THINK\]")
CLOSING = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]")
# A tag that an answer speaks of, in quotes or in mid-sentence.
MENTIONED = re.compile(rf"`(?:{CLOSING.pattern})`|\w (?:{CLOSING.pattern})(?: [a-z]|[.,])")
CLOSING_BYTES = re.compile(CLOSING.pattern.encode())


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
    tagged, text, thought = split_thinking(content)
    if thought == "none" and (thinking.strip() or thought_elsewhere):
        thought = "marked"
    tokens = _place_tokens(pieces, text, tagged.strip() or thinking.strip())
    all_thinking = "\n\n".join(filter(None, (thinking.strip(), tagged.strip())))
    return Completion(text, ending, thought, all_thinking, tokens)


def split_thinking(content: str) -> tuple[str, str, Thought]:
    """Return the thinking in tags, the text after it, and how the thinking was marked."""
    opening, closing = OPENING.search(content), CLOSING.search(content)
    is_unopened = closing and (not opening or opening.start() > closing.start())
    if closing and is_unopened and not MENTIONED.search(content):
        thinking = content[: closing.start()]
        return thinking, content[closing.end() :], "unopened" if thinking.strip() else "none"
    blocks, is_unclosed = [], False
    while opening := OPENING.match(content.lstrip()):
        block, *rest = CLOSING.split(content.lstrip()[opening.end() :], maxsplit=1)
        blocks.append(block)
        content, is_unclosed = "".join(rest), not rest
    thinking = "\n".join(blocks)  # With thinking turned off, some models write an empty block.
    return thinking, content, "marked" if thinking.strip() or is_unclosed else "none"


def _place_tokens(pieces: Sequence[Piece], text: str, thinking: str) -> tuple[Token, ...]:
    """Give tokens their places in the text, for as far as the two agree.

    Servers trim white space, and add tokens for thinking, stop sequences and the end of the turn.
    """
    if not pieces:
        return ()
    character_of_byte = [i for i, char in enumerate(text) for _ in _without_space(char.encode())]
    squeezed = [_without_space(piece.content) for piece in pieces]
    bounds = list(accumulate(map(len, squeezed), initial=0))
    offset, length = _locate_text(
        _without_space(text.encode()), b"".join(squeezed), bounds, thinking
    )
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
    """Return where the text starts in all that was written, and how many of its bytes match."""
    if written == text:
        return 0, len(text)
    thought = _without_space(thinking.encode())
    after = written.find(thought) + len(thought) if thought and thought in written else 0
    if not CLOSING_BYTES.search(text) and (tags := list(CLOSING_BYTES.finditer(written))):
        after = max(after, tags[-1].end())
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
