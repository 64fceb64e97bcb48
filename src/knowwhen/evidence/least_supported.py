"""The sentence of an answer that its passages support least."""

from dataclasses import dataclass

from knowwhen.evidence.claims import least_supported_of
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.records.record import Record


@dataclass(frozen=True, slots=True)
class LeastSupported:
    """The sentence of an answer that its passages support least, and the nearest passage."""

    sentence: str
    support: float  # The share of its terms that the passages or the question have.
    passage: int  # The nearest one, counted from 1.
    evidence: str  # The nearest stretch of that passage.


def least_supported(record: Record) -> LeastSupported | None:
    """Find the least supported claim. It rests on the row alone, so every method agrees."""
    parsed = ParsedRecord(record)
    if not record.context or not parsed.supports:
        return None
    weakest, passages = least_supported_of(parsed.supports), parsed.passage_index
    support = round(1 - len(weakest.new) / max(len(weakest.claim.roots), 1), 2)
    sentence, numbers = weakest.claim.sentence.text, parsed.passage_numbers
    if not passages.windows:
        return LeastSupported(sentence, support, numbers[0], "")
    place = weakest.nearest
    if place is None:
        place = passages.nearest(parsed.question_roots) or 0
    return LeastSupported(
        sentence, support, numbers[passages.text_of[place]], passages.windows[place].text
    )
