"""Empty and refused answers score low, unless the training labels show that they can be right.

Most logs hold few of them or none, so learners would score them by their question alone.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.text.refusals import is_refusal

ANSWERED, EMPTY, REFUSED = range(3)
NON_ANSWERS = {EMPTY: "an empty answer", REFUSED: "a refusal"}  # As explanations name them.
LOW_CONFIDENCE = 0.01
PRIOR_FAILURES = 2


def answer_kinds(records: Sequence[Record]) -> Ints:
    """Mark each answer as `ANSWERED`, `EMPTY` or `REFUSED`. To act is to answer."""
    return np.array([ANSWERED if r.tool_calls or r.steps else _kind(r.answer) for r in records])


def _kind(answer: str) -> int:
    if not answer.strip(" \t\r\n.…?"):
        return EMPTY
    return REFUSED if is_refusal(answer) else ANSWERED


def ceilings(kinds: Ints, correct: Bools) -> tuple[float, float, float]:
    """Return the highest confidence that the labels support for each kind of answer."""

    def highest(rows: Bools) -> float:
        return max(float(correct[rows].sum() / (rows.sum() + PRIOR_FAILURES)), LOW_CONFIDENCE)

    return 1.0, highest(kinds == EMPTY), highest(kinds == REFUSED)


class NonAnswers(BaseModel, frozen=True):
    """How much of the learners' confidence each kind of non-answer keeps, from 0 to 1."""

    empty: float
    refused: float

    @classmethod
    def fit(cls, kinds: Ints, confidence: Floats, correct: Bools) -> Self:
        def earned(rows: Bools) -> float:
            return min(float(correct[rows].sum() / (confidence[rows].sum() + PRIOR_FAILURES)), 1.0)

        return cls(empty=earned(kinds == EMPTY), refused=earned(kinds == REFUSED))

    def apply(self, kinds: Ints, confidence: Floats) -> Floats:
        kept: Floats = np.array([1.0, self.empty, self.refused])[kinds]
        return kept * confidence + (1 - kept) * np.minimum(confidence, LOW_CONFIDENCE)
