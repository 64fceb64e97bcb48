"""The sentence of an answer that its passages support least."""

from dataclasses import dataclass

from knowwhen.evidence.reading import LONGEST_TEXT, Reading
from knowwhen.evidence.statements import statements
from knowwhen.records.fields import is_blank, parse_passages
from knowwhen.records.record import Record
from knowwhen.text.words import without_middle


@dataclass(frozen=True, slots=True)
class LeastSupported:
    sentence: str
    support: float  # The share of its terms that the passages or the question have.
    passage: int  # The nearest one, counted from 1.
    evidence: str  # The nearest stretch of that passage.


def least_supported(record: Record) -> LeastSupported | None:
    """It rests on the row alone, so every method names the same sentence."""
    if not record.context or not record.answer.strip():
        return None
    reading = Reading(record)
    passages, asked = reading.passages, reading.question_terms
    is_a_pick = reading.answer != reading.reply  # An option's letter stands for the option.
    said = reading.answer if is_a_pick else without_middle(record.answer, LONGEST_TEXT, "\n")
    weakest = statements(said, passages, asked)[0]
    (nearest,) = passages.nearest(weakest.terms, asked)
    support = 1 - len(weakest.new) / max(len(weakest.terms), 1)
    numbers = [number for number, text in enumerate(passages_given(record), start=1) if text]
    sentence = record.answer.strip() if is_a_pick else weakest.text
    return LeastSupported(sentence, round(support, 2), numbers[nearest.passage], nearest.text)


def passages_given(record: Record) -> tuple[str, ...]:
    """Unlike `record.context`, these keep the empty ones, which the user counts too."""
    cell = record.row.get("context")
    given = () if is_blank(cell) else parse_passages(cell)
    return given if tuple(filter(None, given)) == record.context else record.context
