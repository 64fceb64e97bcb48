"""Find the answer in a completion, apart from any reasoning and from what the model runs on to."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from knowwhen.records.completions import Completion, Token

# The marks of a final answer in a chain of thought.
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

# A server would cut "Answer: Paris" to nothing, so it is given only the marks of a new question.
SERVER_STOPS = ("\nQuestion:", "\nQ:")
NEXT_QUESTION = re.compile(r"(?<!\S)(?:Question|Q):")
NEXT_ANSWER = re.compile(r"(?:\n|(?<=[.!?]) )[ \t]*(?:Answer|A):")
_QUESTION = r"Question:[^\n]*(?:\n[A-Z]\. [^\n]*)*"
# What may come before an answer: the question again, or an announcement, and then a label.
PREAMBLE = re.compile(rf"(?:(?:{_QUESTION}|[^\n]*:\n)\s*)?[*_#]* ?{LABEL}")
SHORT_LABEL = re.compile(r"A:")
WRAPPERS = ("**", "`")


@dataclass(frozen=True, slots=True)
class Answer:
    """The part of a completion that answers the question."""

    text: str
    steps: str = ""  # The chain of thought that was asked for, as opposed to a model's thinking.
    tokens: tuple[Token, ...] = ()  # Empty unless the log-probability of each is known.
    truncated: bool = False

    @property
    def logprobs(self) -> list[float]:
        return [token.logprob for token in self.tokens if token.logprob is not None]


def answer_in(
    completion: Completion, stop: tuple[str, ...], *, cot: bool, lettered: bool
) -> Answer:
    """Return a completion's answer. With `cot`, it is what the reasoning concludes."""
    if completion.is_withheld:
        return Answer(completion.text.strip())
    if cot:
        return reasoned_answer(completion, stop)
    return plain_answer(completion, stop, lettered=lettered)


def whole_answer(completion: Completion) -> Answer:
    """Take all of a completion as its answer."""
    is_truncated = completion.ending == "length"
    return Answer(completion.text.strip(), "", completion.all_tokens(), is_truncated)


def plain_answer(completion: Completion, stop: tuple[str, ...], *, lettered: bool) -> Answer:
    """Return the answer in a completion that was not asked to reason.

    With no `stop`, it ends where another question or answer opens. `lettered` says that the
    question has options, so that "A:" may be the answer.
    """
    text = completion.text
    start = _skip_space(text, 0)
    label = PREAMBLE.match(text, start) or (None if lettered else SHORT_LABEL.match(text, start))
    start = _skip_space(text, label.end()) if label else start
    end = _end(text, start, stop, (NEXT_QUESTION, NEXT_ANSWER))
    return _answer(completion, start, end, "")


def reasoned_answer(completion: Completion, stop: tuple[str, ...]) -> Answer:
    """Split a chain of thought from its final answer, which is empty if none is marked."""
    text = completion.text
    start = _skip_space(text, 0)
    repeats_the_question = NEXT_QUESTION.match(text, start)
    end = _end(text, start + 1 if repeats_the_question else start, stop, (NEXT_QUESTION,))
    cut_off = completion.ending == "length" and end == len(text)
    found = _find_conclusion(text[:end], cut_off=cut_off)
    answer = _answer(completion, *found) if found else Answer("")
    # Half an answer is worth the further call that asks for all of it.
    return answer if answer.text and not answer.truncated else Answer("", text[:end].strip())


def _end(text: str, start: int, stop: tuple[str, ...], marks: tuple[re.Pattern[str], ...]) -> int:
    """Return where the first stop sequence begins or, if none is given, the first mark."""
    patterns = [re.compile(re.escape(sequence)) for sequence in stop] or marks
    found = (pattern.search(text, start) for pattern in patterns)
    return min((match.start() for match in found if match), default=len(text))


def _answer(completion: Completion, start: int, end: int, steps: str) -> Answer:
    """Return a span of a completion as an answer, without white space, bold or code marks."""
    text = completion.text
    truncated = completion.ending == "length" and end == len(text)
    start, end = _skip_space(text, start), len(text[:end].rstrip())
    for wrapper in WRAPPERS:
        inner = text[start:end].removesuffix(".").removesuffix(wrapper)
        is_wrapped = text[start:end].removesuffix(".").endswith(wrapper)
        # The opening half may have come before a label, as in "**Answer: Paris**".
        if is_wrapped and wrapper not in inner.removeprefix(wrapper):
            end = start + len(inner)
            start = end - len(inner.removeprefix(wrapper))
    start, end = _skip_space(text, start), len(text[:end].rstrip())
    return Answer(text[start:end], steps, completion.tokens_of(start, end), truncated)


def _skip_space(text: str, position: int) -> int:
    return len(text) - len(text[position:].lstrip())


class _Conclusion(NamedTuple):
    """The span of a final answer, and the reasoning that goes with it."""

    start: int
    end: int
    steps: str


def _find_conclusion(text: str, *, cut_off: bool) -> _Conclusion | None:
    """Find the final answer in a chain of thought.

    In reasoning that was cut off, only the label that was asked for can be trusted.
    """
    labels = list(FINAL_LABEL.finditer(text))
    if labels and not _heads_the_reasoning(labels[-1]):
        return _labelled(labels[-1])
    if cut_off:
        return None
    if marks := list(OTHER_MARK.finditer(text)):
        span = _span_after(text, marks[-1].end())
        if span and (ending := END_OF_SENTENCE.search(text, *span)):
            span = span[0], ending.start()
        return _Conclusion(*span, text.strip()) if span else None
    return _Conclusion(0, len(text), "") if _is_short(text.strip()) else None


def _labelled(label: re.Match[str]) -> _Conclusion | None:
    """Return the answer after an "Answer:" label. Its reasons may precede it or follow it."""
    text = label.string
    if (span := _span_after(text, label.end())) is None:
        return None
    start, end = span
    # In "**Answer: B** (Paris)", the answer ends with the bold that its label opened.
    if label[0].count("**") == 1 and "**" in text[start:end]:
        end = text.index("**", start)
    steps = text[: label.start()].strip() or text[end:].partition("\n")[2].strip()
    return _Conclusion(start, end, steps)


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
