"""The default grader, which picks the rule that suits each row."""

import re

from knowwhen.grading.rules.choice import choices_of, grade_choice, right_options
from knowwhen.grading.rules.number import matches_a_reference, stated_numbers
from knowwhen.grading.rules.phrase import grade_phrase
from knowwhen.records.record import Record
from knowwhen.text.conclusions import conclusion
from knowwhen.text.numbers import numbers, sole_number
from knowwhen.text.refusals import is_refusal
from knowwhen.text.terms import terms
from knowwhen.text.words import fold, words

POLARITY = {"yes": True, "true": True, "no": False, "false": False}
# Within a sentence, "no" is a verdict only when no noun follows it.
POLAR_WORD = re.compile(r"(?P<denied>(?:\bnot|n't) )?\b(?P<word>yes|true|false|no(?! +\w)|^no)\b")
FIGURE_WITH_A_UNIT = re.compile(r"(\S*\d\S*)(?: [^\W\d]+){1,2}")


def grade_auto(record: Record) -> bool:
    """Grade as multiple choice, yes or no, a number or a phrase, as the references suggest."""
    if _is_multiple_choice(record):
        return grade_choice(record)
    if is_refusal(record.answer):
        # Declining is right only where a reference declines too, or is the very same words.
        said = words(record.answer)
        return any(is_refusal(text) or words(text) == said for text in record.references)
    if all(" ".join(words(reference)) in POLARITY for reference in record.references):
        return _polarity(record.answer) in map(_polarity, record.references)
    calculation = _is_calculation(record.question)
    if all(_is_figure(reference, with_unit=calculation) for reference in record.references):
        return _grade_figure(record, calculation)
    return grade_phrase(record)


def _is_multiple_choice(record: Record) -> bool:
    """Tell whether the row has options, and its references name one.

    An option's index counts too, so that it gets an error: it may start from 0 or from 1.
    """
    if not choices_of(record):
        return False
    is_index = bool(record.choices) and all(text.strip().isdigit() for text in record.references)
    return is_index or bool(right_options(record))


def _polarity(text: str) -> bool | None:
    """Return True for a text that says yes, False for no, and None for neither."""
    found = POLAR_WORD.search(fold(conclusion(text) or text).strip())
    return POLARITY[found["word"]] != bool(found["denied"]) if found else None


def _is_calculation(question: str) -> bool:
    """Tell whether a question gives numbers to work with, and does not ask for a date."""
    return len(numbers(question)) >= 2 and not {"when", "year"} & set(words(question)[:3])


def _is_figure(reference: str, *, with_unit: bool) -> bool:
    if with_unit and (match := FIGURE_WITH_A_UNIT.fullmatch(reference.strip())):
        reference = match[1]
    return sole_number(reference) is not None


def _grade_figure(record: Record, calculation: bool) -> bool:
    """Grade a number. A calculation must end on it; a recalled figure may stand among others."""
    if not numbers(record.answer):  # Perhaps an ordinal: "the third".
        return any(set(terms(text)) <= set(terms(record.answer)) for text in record.references)
    return matches_a_reference(stated_numbers(record, final_only=calculation), record)
