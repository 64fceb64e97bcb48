"""Find the answer in a completion, apart from any reasoning and from what the model runs on to."""

import re
from dataclasses import dataclass

from knowwhen.models.interface import Completion
from knowwhen.text.conclusions import MARK

# A server would cut "Answer: Paris" to nothing, so it is given only the marks of a new question.
SERVER_STOPS = ("\nQuestion:", "\nQ:")
NEXT_QUESTION = re.compile(r"(?<!\S)(?:Question|Q):")
NEXT_ANSWER = re.compile(r"(?:\n|(?<=[.!?]) )[ \t]*(?:Answer|A):")
_LABEL = r"(?i:(?:final )?answer)[*_]*:[*_]*"
# What may come before an answer: the question again, or an announcement, and then a label.
PREAMBLE = re.compile(rf"(?:(?:Question:[^\n]*|[^\n]*:\n)\s*)?[*_#]* ?{_LABEL}")
SHORT_LABEL = re.compile(r"A:")
FINAL_LABEL = re.compile(rf"(?m)(?:^[*_#> \t]*|(?<=[.!?]) [*_]*|(?i:\bfinal )){_LABEL}")
BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}")
END_OF_CONCLUSION = re.compile(r"\n|</answer>|(?:(?<=[a-z]{3}[.!?])|(?<=[\d)][.!?])) +(?=[A-Z])")
ANNOUNCES_STEPS = re.compile(r"(?i)\n|:$|\bstep|\bthink|\blet's")
LONGEST_BARE_ANSWER = 5  # In words.
WRAPPERS = ("**", "`")


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    steps: str = ""  # The chain of thought that was asked for, as opposed to a model's thinking.
    logprobs: list[float] | None = None
    truncated: bool = False


def plain_answer(completion: Completion, stop: tuple[str, ...], *, lettered: bool) -> Answer:
    """With no `stop`, an answer ends where another question or answer opens.

    `lettered` says that the question has options, so that "A:" may be the answer.
    """
    text = completion.text
    start = len(text) - len(text.lstrip())
    label = PREAMBLE.match(text, start) or (None if lettered else SHORT_LABEL.match(text, start))
    start = _skip_space(text, label.end()) if label else start
    end = _end(text, start, stop, (NEXT_QUESTION, NEXT_ANSWER))
    return _answer(completion, start, end, "")


def reasoned_answer(completion: Completion, stop: tuple[str, ...]) -> Answer:
    """Split a chain of thought from its final answer, which is empty if none is marked."""
    text = completion.text
    start = _skip_space(text, 0)
    repeats_the_question = NEXT_QUESTION.match(text, start)
    end = _end(text, start + bool(repeats_the_question), stop, (NEXT_QUESTION,))
    marks = list(FINAL_LABEL.finditer(text, 0, end))
    # A label that opens a long reply heads the reasoning, as in "Answer: Let's think".
    if marks and marks[-1].start() <= start and "\n" in text[marks[-1].end() : end].strip():
        after = marks[-1].end()
        is_answer = _is_short(text[after:end].strip().partition("\n")[0])
        marks = marks if is_answer else list(MARK.finditer(text, after, end))
    else:
        marks = marks or list(MARK.finditer(text, 0, end))
    if not marks:
        bare = _answer(completion, start, end, "")
        skipped_reasoning = _is_short(bare.text) and not bare.truncated
        return bare if skipped_reasoning else Answer("", text[:end].strip())
    mark = marks[-1]
    first = mark.end() + len(text[mark.end() : end]) - len(text[mark.end() : end].lstrip(": \t\n"))
    line_end = END_OF_CONCLUSION.search(text, first, end)
    last = line_end.start() if line_end else end
    if boxed := BOXED.search(text, mark.start(), last):
        first, last = boxed.span(1)
    is_label = mark.re is FINAL_LABEL
    steps = f"{text[: mark.start()].rstrip()}{text[last:end]}" if is_label else text[:end]
    answer = _answer(completion, first, last, steps.strip())
    # Half an answer is worth the further call that asks for all of it.
    return Answer("", text[:end].strip()) if answer.truncated or not answer.text else answer


def _is_short(text: str) -> bool:
    """Tell an answer by itself from reasoning, or from the words that announce some."""
    return len(text.split()) <= LONGEST_BARE_ANSWER and not ANNOUNCES_STEPS.search(text)


def _end(text: str, start: int, stop: tuple[str, ...], marks: tuple[re.Pattern[str], ...]) -> int:
    patterns = [re.compile(re.escape(sequence)) for sequence in stop] or marks
    found = (pattern.search(text, start) for pattern in patterns)
    return min((match.start() for match in found if match), default=len(text))


def _answer(completion: Completion, start: int, end: int, steps: str) -> Answer:
    text = completion.text
    truncated = completion.ending == "length" and end == len(text)
    start, end = _skip_space(text, start), len(text[:end].rstrip())
    for wrapper in WRAPPERS:
        inner = text[start:end].removesuffix(".").removesuffix(wrapper)
        is_wrapped = text[start:end].removesuffix(".").endswith(wrapper)
        # The opening half may have come before a label, as in "**Answer: Paris**".
        if is_wrapped and wrapper not in inner.removeprefix(wrapper):
            start, end = start + len(wrapper) * inner.startswith(wrapper), start + len(inner)
    start, end = _skip_space(text, start), len(text[:end].rstrip())
    logprobs = completion.logprobs(start, end) if start < end else None
    return Answer(text[start:end], steps, logprobs, truncated)


def _skip_space(text: str, position: int) -> int:
    return len(text) - len(text[position:].lstrip())
