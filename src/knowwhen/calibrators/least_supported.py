"""The sentence of an answer that its passages support least."""

from dataclasses import dataclass

from knowwhen.calibrators.features.statements import read_passages, statements
from knowwhen.records.record import Record
from knowwhen.text.terms import terms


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
    passages, asked = read_passages(record.context), frozenset(terms(record.question))
    weakest = statements(record.answer, passages, asked)[0]
    (nearest,) = passages.nearest(weakest.terms, asked)
    support = 1 - len(weakest.new) / max(len(weakest.terms), 1)
    return LeastSupported(weakest.text, round(support, 2), nearest.passage + 1, nearest.text)
