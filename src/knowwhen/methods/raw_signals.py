"""Signals that are confidences already, with no calibrator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.signals import stated_confidence
from knowwhen.evidence.sources.agreement import agreement
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats


@dataclass(frozen=True, slots=True)
class RawSignal:
    """A number from 0 to 1 that a row may have, and that can serve as a confidence as it is."""

    title: str
    name: str  # As `signals_of` has it.
    source: str  # What a row needs, for messages.
    read: Callable[[Record], float | None]

    def values(self, records: Sequence[Record]) -> Floats:
        """Return each row's value, with NaN for the rows that lack it."""
        return np.array([self.read(record) for record in records], dtype=np.float64)

    def rows_with(self, records: Sequence[Record]) -> int:
        return sum(self.read(record) is not None for record in records)


LIKELIHOOD = RawSignal(
    "likelihood",
    "likelihood",
    "'token_logprobs' or 'answer_probability'",
    lambda record: record.likelihood,
)
STATED = RawSignal(
    "stated confidence",
    "stated_confidence",
    "'stated_confidence' or a 'confidence_reply' that gives one",
    stated_confidence,
)
AGREEMENT = RawSignal(
    "agreement with samples",
    "samples",
    "'samples'",
    lambda record: agreement(ParsedRecord(record)) if record.samples else None,
)
RAW_SIGNALS = (LIKELIHOOD, STATED, AGREEMENT)


def success_rate(records: Sequence[Record]) -> float:
    """Return the share of requests for a confidence that got one.

    A log that keeps no requests or replies is taken to have asked on every row.
    """
    asked = records
    if any(record.confidence_request or record.confidence_reply for record in records):
        asked = [record for record in records if was_asked_how_sure(record)]
    return STATED.rows_with(asked) / len(asked)


def was_asked_how_sure(record: Record) -> bool:
    was_asked = record.has_confidence_reply or bool(record.confidence_request)
    return was_asked or record.stated_confidence is not None
