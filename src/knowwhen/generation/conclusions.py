"""Find the final answer in a chain of thought."""

import re
from typing import NamedTuple

LABEL = r"(?i:(?:final )?answer)[*_]*:[*_]*"
FINAL_LABEL = re.compile(rf"(?m)(?:^[*_#> \t]*|(?<=[.!?]) [*_]*|(?i:\bfinal )){LABEL}")
# Stricter than the graders' marks, which see only answers: reasoning is full of look-alikes.
OTHER_MARK = re.compile(
    r"(?m)(?i:\b(?:answer|correct option|correct choice) (?:is|would be)\b(?! not\b|n't)):?"
    r"|<answer>|(?=\\boxed\{)|^(?:A:|####)(?=[^\n]*\s*\Z)"
)
BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}")
LINE = re.compile(r"\S[^\n]*")
LEADS_IN = re.compile(r"(?:[\\\[\]()$*:]+|```\w*|.*:\**)\s*")
END_OF_SENTENCE = re.compile(
    r"</answer>|(?:(?<=\b[a-z]{2}[.!?])|(?<=[a-z]{4}[.!?])|(?<=[\d)][.!?])) +(?=[A-Z])"
)
ANNOUNCES_STEPS = re.compile(r"(?i)\n|:$|\bstep|\bthink|\blet's")
LONGEST_BARE_ANSWER = 5  # In words.


class Conclusion(NamedTuple):
    start: int
    end: int
    steps: str


def find_conclusion(text: str, *, cut_off: bool) -> Conclusion | None:
    """In reasoning that was cut off, only the label that was asked for can be trusted."""
    labels = list(FINAL_LABEL.finditer(text))
    if labels and not _heads_the_reasoning(labels[-1]):
        return _labelled(labels[-1])
    if cut_off:
        return None
    if marks := list(OTHER_MARK.finditer(text)):
        span = _span_after(text, marks[-1].end())
        if span and (ending := END_OF_SENTENCE.search(text, *span)):
            span = span[0], ending.start()
        return Conclusion(*span, text.strip()) if span else None
    return Conclusion(0, len(text), "") if _is_short(text.strip()) else None


def _labelled(label: re.Match[str]) -> Conclusion | None:
    text = label.string
    if (span := _span_after(text, label.end())) is None:
        return None
    start, end = span
    # In "**Answer: B** (Paris)", the answer ends with the bold that its label opened.
    if label[0].count("**") == 1 and "**" in text[start:end]:
        end = text.index("**", start)
    steps = text[: label.start()].strip() or text[end:].partition("\n")[2].strip()
    return Conclusion(start, end, steps)


def _span_after(text: str, position: int) -> tuple[int, int] | None:
    """Return the first line that says something, or what it has in a box."""
    line = next((m for m in LINE.finditer(text, position) if not LEADS_IN.fullmatch(m[0])), None)
    if line is None:
        return None
    boxed = BOXED.search(text, *line.span())
    return boxed.span(1) if boxed else line.span()


def _heads_the_reasoning(label: re.Match[str]) -> bool:
    """Tell "Answer: Let's think step by step" from an answer that its reasons follow."""
    first, _, rest = label.string[label.end() :].strip().partition("\n")
    opens_the_reply = not label.string[: label.start()].strip()
    is_answer = _is_short(first) or (LEADS_IN.fullmatch(first) and _is_short(rest.strip()))
    return opens_the_reply and bool(rest) and not is_answer


def _is_short(text: str) -> bool:
    """Tell an answer by itself from reasoning, or from the words that announce some."""
    return len(text.split()) <= LONGEST_BARE_ANSWER and not ANNOUNCES_STEPS.search(text)
