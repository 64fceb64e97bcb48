"""Separate what a model wrote into thinking and text, and find the text among its tokens."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from knowwhen.models.interface import Completion, Ending, Rival, Thought, Token

OPENING = re.compile(r"<(?:think|thinking|thought)>|\[THINK\]")
CLOSING = re.compile(r"</(?:think|thinking|thought)>|\[/THINK\]")
# A tag that an answer speaks of, in quotes or in mid-sentence.
MENTIONED = re.compile(rf"`(?:{CLOSING.pattern})`|\w (?:{CLOSING.pattern})(?: [a-z]|[.,])")
CLOSING_BYTES = re.compile(CLOSING.pattern.encode())


class Piece(NamedTuple):
    """A token as it was sent. It may hold part of a character, or nothing."""

    content: bytes
    logprob: float | None
    rivals: tuple[Rival, ...] = ()


def read_completion(
    content: str,
    ending: Ending,
    pieces: Sequence[Piece] = (),
    *,
    thinking: str = "",
    thought_elsewhere: bool = False,
) -> Completion:
    """`thinking` is what came in a field of its own. The `pieces` may or may not cover it."""
    tagged, text, thought = split_thinking(content)
    if thought == "none" and (thinking.strip() or thought_elsewhere):
        thought = "marked"
    parts = (thinking.strip(), tagged.strip())
    tokens = _place(pieces, text, parts[1] or parts[0])
    return Completion(text, ending, thought, "\n\n".join(filter(None, parts)), tokens)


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


def _place(pieces: Sequence[Piece], text: str, thinking: str) -> tuple[Token, ...]:
    """Give tokens their places in the text, for as far as the two agree.

    Servers trim white space, and add tokens for thinking, stop sequences and the end of the turn.
    """
    if not pieces:
        return ()
    owners = [i for i, character in enumerate(text) for _ in _squeeze(character.encode())]
    squeezed = [_squeeze(piece.content) for piece in pieces]
    bounds = list(accumulate(map(len, squeezed), initial=0))
    offset, length = _find(_squeeze(text.encode()), b"".join(squeezed), bounds, thinking)
    tokens = []
    for piece, start, end in zip(pieces, bounds, bounds[1:], strict=False):
        start, end = start - offset, end - offset
        if start >= length or end < 0 or (end == 0 and start < 0):
            continue
        first = owners[max(start, 0)]
        if end > start:
            last = owners[min(end, length) - 1] + 1
        else:  # An empty token before a character of several bytes is a held-back part of it.
            last = first + (not piece.content and not text[first].isascii())
        tokens.append(Token(first, last, piece.logprob, piece.rivals))
    return tuple(tokens)


def _find(text: bytes, written: bytes, bounds: list[int], thinking: str) -> tuple[int, int]:
    """Return where the text starts in all that was written, and how many of its bytes match."""
    if written == text:
        return 0, len(text)
    thought = _squeeze(thinking.encode())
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


def _squeeze(content: bytes) -> bytes:
    return b"".join(content.split())
