"""Separate a model's thinking from its answer, whatever marks it."""

import re
from dataclasses import dataclass
from typing import Literal

_THINK = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?)"
_NAME = rf"(?:{_THINK}|reasoning|scratch_?pad|inner_monologue|thought_process)"
_OPENING = (
    rf"<\|?{_NAME}\|?>|\[{_NAME}\]|◁{_NAME}▷|<\|(?:begin_of|start)_{_NAME}\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
_CLOSING = (
    rf"<\|?/{_NAME}\|?>|\[/{_NAME}\]|◁/{_NAME}▷|<\|(?:end_of|end)_{_NAME}\|>"
    r"|(?:<\|end\|>\s{0,9})?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<channel\|>"
)
OPENING, CLOSING = re.compile(_OPENING, re.I), re.compile(_CLOSING, re.I)
# These marks are ordinary text too, so they count only as a pair, with an answer after them.
PAIRED_MARKS = re.compile(
    r"""(?sx)\s*(?:
        <(?P<tag>analysis|reflection|reason)>(?P<tagged>.*?)</(?P=tag)>
      | <details\ type="reasoning"[^>]*>(?P<folded>.*?)</details>
      | ```think(?:ing)?\n(?P<fenced>.*?)\n```
      | Thinking\.\.\.\n(?P<spoken>.*?)\.\.\.done\ thinking\.
      | Here\ is\ my\ thought\ process:(?P<announced>.*?)Here\ is\ my\ response:
      | Thinking:\ (?P<signed>.*?)\nSignature:\ \S*
      | Thinking:\ (?P<prefixed>.*)\n\n
    )(?=\s*\S)"""
)
# Some models put marks around the answer as well.
ANSWER_OPENING = re.compile(
    r"\s*(?:<(?:answer|response|output)>|<\|(?:begin_of_solution|START_RESPONSE)\|>)?\s*"
)
ANSWER_CLOSING = re.compile(
    r"(?:</(?:answer|response|output)>|<\|(?:end_of_solution|END_RESPONSE|return|end)\|>)\Z"
)
# A closing tag that an answer speaks of, in quotes or in mid-sentence.
MENTIONED = re.compile(rf"`(?:{_CLOSING})`|\w (?:{_CLOSING})(?: (?-i:[a-z])|[.,])", re.I)
LATE_OPENING = re.compile(rf"(?:(?<=\n)|(?<=[>.!?])|(?<=[.!?] ))(?:{_OPENING})", re.I)
SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class SplitReply:
    """A reply taken apart into thinking and answer.

    Attributes:
        thinking: What the model thought, without its marks.
        answer: The rest, which is `reply[start:end]`. It is empty if the thinking never ended.
        start: Where the answer starts in the reply, in code points.
        end: Where it ends. The tokens that overlap this span are the answer's.
        marking: "none" if there was no thinking, "marked" if the reply opened it, and "unopened"
            if the reply only closed it, as when a chat template writes the opening tag.
    """

    thinking: str
    answer: str
    start: int
    end: int
    marking: Literal["none", "marked", "unopened"]


def split_thinking(reply: str) -> SplitReply:
    """Find the thinking and the answer in a reply. A reply with no marks is all answer."""
    opening, closing = OPENING.search(reply), CLOSING.search(reply)
    blocks, start, end = [], 0, len(reply)
    is_unopened = is_unclosed = False
    is_closed_first = closing and not (opening and opening.start() < closing.start())
    if closing and is_closed_first and not MENTIONED.search(reply):
        blocks, start, is_unopened = [reply[: closing.start()]], closing.end(), True
    elif paired := PAIRED_MARKS.match(reply):
        blocks, start = [paired[paired.lastgroup or 0]], paired.end()
    while opening := OPENING.match(reply, _after_space(reply, start)):
        closing = CLOSING.search(reply, opening.end())
        blocks.append(reply[opening.end() : closing.start() if closing else end])
        start, is_unclosed = closing.end() if closing else end, not closing
    if not blocks and (late := _late_block(reply)):
        opening, closing = late
        blocks = [reply[opening.end() : closing.start()]]
        start, end = (
            (closing.end(), end) if reply[closing.end() :].strip() else (0, opening.start())
        )
    if not blocks:
        return SplitReply("", reply, 0, end, "none")
    start, end = _unwrapped(reply, start, end)
    # With thinking turned off, some models still write an empty block.
    thinking = "\n".join(filter(None, map(str.strip, blocks)))
    if not thinking and not is_unclosed:
        return SplitReply("", reply[start:end], start, end, "none")
    return SplitReply(
        thinking, reply[start:end], start, end, "unopened" if is_unopened else "marked"
    )


def _after_space(text: str, position: int) -> int:
    space = SPACE.match(text, position)
    return space.end() if space else position


def _late_block(reply: str) -> tuple[re.Match[str], re.Match[str]] | None:
    """Return the marks of thinking that follows a first sentence, or follows the answer."""
    opening = LATE_OPENING.search(reply)
    closing = opening and CLOSING.search(reply, opening.end())
    if not opening or not closing or "```" in reply[: opening.start()]:
        return None
    # Between two texts, a block of reasons more likely explains the first than leads to the second.
    if reply[closing.end() :].strip() and "think" not in opening[0].lower():
        return None
    return opening, closing


def _unwrapped(reply: str, start: int, end: int) -> tuple[int, int]:
    """Narrow the answer's span, to leave out white space and any marks around it."""
    opening = ANSWER_OPENING.match(reply, start, end)
    start = opening.end() if opening else start
    return start, start + len(ANSWER_CLOSING.sub("", reply[start:end].rstrip()).rstrip())
