"""Grading of answers that are numbers."""

import math
import re

from knowwhen.errors import InputError
from knowwhen.records.record import Record
from knowwhen.text.conclusions import conclusion
from knowwhen.text.numbers import numbers
from knowwhen.text.words import sentences

# Numbers that answer nothing: list markers, what is denied, and "one" as a pronoun.
NOT_AN_ANSWER = re.compile(
    r"(?im)^ *\d{1,2}[.)] +(?=\S)|\bnot \$?\d[\d,.]*|\b(?:another|this|that|which|no|any) one\b"
)
RESULT_FOLLOWS = re.compile(r"=|\bwhich is\b|\bequals\b")
PERCENT = re.compile(r"%|\bper ?cent\b")
ROUNDING = 0.011  # The most that rounding may move a figure, relative to its size.


def grade_number(record: Record) -> bool:
    """Pass an answer whose final number equals a reference's."""
    if not any(map(numbers, record.references)):
        raise InputError(
            f"{record.place}: no reference holds a number. Correct the references, or use the "
            "auto grader."
        )
    return matches_a_reference(stated_numbers(record, final_only=True), record)


def stated_numbers(record: Record, *, final_only: bool) -> list[float]:
    """Return the number marked as the answer, or else those that are not echoes of the question."""
    answer = NOT_AN_ANSWER.sub(" ", record.answer)
    if marked := numbers(RESULT_FOLLOWS.split(conclusion(answer) or "")[-1]):
        return marked[:1]
    if final_only or "=" in answer:
        answer = next((line for line in reversed(sentences(answer)) if numbers(line)), "")
    if "=" in answer and (result := numbers(answer.rsplit("=", 1)[1])):
        return [result[0], *_not_asked(result[1:], record)][-1:]
    stated = numbers(answer)
    new_numbers = _not_asked(stated, record) or stated[-1:]
    return new_numbers[-1:] if final_only else new_numbers


def matches_a_reference(values: list[float], record: Record) -> bool:
    """Tell whether one of the values equals the last number of a reference."""
    in_percent = bool(PERCENT.search(record.answer))
    for reference in record.references:
        # 50% may be written 50 or 0.5.
        scale = 100.0 ** (in_percent - bool(PERCENT.search(reference)))
        wanted = {figure * factor for figure in numbers(reference)[-1:] for factor in (1, scale)}
        if any(_is_same_or_rounded(value, figure) for value in set(values) for figure in wanted):
            return True
    return False


def _not_asked(values: list[float], record: Record) -> list[float]:
    """Return the values without the question's numbers, each taken out once: 49 / 7 may be 7."""
    remaining = list(values)
    for asked in numbers(record.question):
        if asked in remaining:
            remaining.remove(asked)
    return remaining


def _is_same_or_rounded(one: float, other: float) -> bool:
    """Tell whether two figures are equal, or one is the other rounded to two or more decimals."""
    if math.isclose(one, other, rel_tol=1e-12):
        return True
    return math.isclose(one, other, rel_tol=ROUNDING) and any(
        round(one, places) == other or round(other, places) == one for places in range(2, 10)
    )
