"""Find the answer in a completion, apart from any reasoning and from what the model runs on to."""

import re
from dataclasses import dataclass

from knowwhen.generation.conclusions import LABEL, find_conclusion
from knowwhen.models.interface import Completion, Token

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
    if completion.is_withheld:
        return Answer(completion.text.strip())
    if cot:
        return reasoned_answer(completion, stop)
    return plain_answer(completion, stop, lettered=lettered)


def whole_answer(completion: Completion) -> Answer:
    text = completion.text
    tokens = completion.tokens_of(_skip_space(text, 0), len(text.rstrip()))
    return Answer(text.strip(), "", tokens, completion.ending == "length")


def plain_answer(completion: Completion, stop: tuple[str, ...], *, lettered: bool) -> Answer:
    """With no `stop`, an answer ends where another question or answer opens.

    `lettered` says that the question has options, so that "A:" may be the answer.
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
    end = _end(text, start + bool(repeats_the_question), stop, (NEXT_QUESTION,))
    cut_off = completion.ending == "length" and end == len(text)
    found = find_conclusion(text[:end], cut_off=cut_off)
    answer = _answer(completion, *found) if found else Answer("")
    # Half an answer is worth the further call that asks for all of it.
    return answer if answer.text and not answer.truncated else Answer("", text[:end].strip())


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
    return Answer(text[start:end], steps, completion.tokens_of(start, end), truncated)


def _skip_space(text: str, position: int) -> int:
    return len(text) - len(text[position:].lstrip())
