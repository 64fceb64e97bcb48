"""Grading of answers to multiple-choice questions."""

from collections.abc import Sequence

from knowwhen.errors import InputError
from knowwhen.records.record import Record
from knowwhen.text.choices import chosen_option, options_in, referenced_option


def grade_choice(record: Record) -> bool:
    """Pass an answer that names the same option as a reference, by letter or by wording."""
    right = right_options(record)
    if not right:
        raise InputError(
            f"{record.place}: the reference {record.references[0]!r} names none of the choices. "
            "Give the right option's letter (A is the first) or its text."
        )
    return chosen_option(record.answer, choices_of(record)) in right


def right_options(record: Record) -> set[int]:
    """Return the positions of the options that the references name."""
    options = (referenced_option(reference, choices_of(record)) for reference in record.references)
    return {option for option in options if option is not None}


def choices_of(record: Record) -> Sequence[str]:
    """Return a row's options, from `choices` or else from a list in its question."""
    return record.choices or options_in(record.question)
