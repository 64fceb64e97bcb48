"""The sentence of an answer that its passages support least."""

from dataclasses import dataclass

from knowwhen.evidence.parsed import LONGEST_TEXT, ParsedRecord
from knowwhen.evidence.statements import statements
from knowwhen.records.record import Record
from knowwhen.text.words import without_middle


@dataclass(frozen=True, slots=True)
class LeastSupported:
    """The sentence of an answer that its passages support least, and the nearest passage."""

    sentence: str
    support: float  # The share of its terms that the passages or the question have.
    passage: int  # The nearest one, counted from 1.
    evidence: str  # The nearest stretch of that passage.


def least_supported(record: Record) -> LeastSupported | None:
    """Find the least supported sentence. It rests on the row alone, so every method agrees."""
    if not record.context or not record.answer.strip():
        return None
    parsed = ParsedRecord(record)
    passages, asked = parsed.passages, parsed.question_terms
    is_a_pick = parsed.answer != parsed.reply  # An option's letter stands for the option.
    said = parsed.answer if is_a_pick else without_middle(record.answer, LONGEST_TEXT, "\n")
    weakest = statements(said, passages, asked)[0]
    (nearest,) = passages.nearest(weakest.terms, asked)
    support = 1 - len(weakest.new) / max(len(weakest.terms), 1)
    numbers = [number for number, text in enumerate(record.all_passages, start=1) if text]
    sentence = record.answer.strip() if is_a_pick else weakest.text
    return LeastSupported(sentence, round(support, 2), numbers[nearest.passage], nearest.text)
