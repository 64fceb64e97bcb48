"""The record: one answer to one question."""

import math
import reprlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from knowwhen.errors import InputError
from knowwhen.records.fields import PARSERS, DoubtError, is_blank

Row = dict[str, Any]
Decision = Literal["answer", "abstain"]

LABEL_FIELDS = frozenset({"correct", "references"})
SIGNAL_FIELDS = frozenset(
    {"token_logprobs", "answer_probability", "signals", "samples"}
    | {"stated_confidence", "confidence_request", "confidence_reply"}
)
SCORE_FIELDS = frozenset(
    {"confidence", "decision", "confidence_drivers", "least_supported", "samples_used", "in_doubt"}
)


def field_error(place: str, name: str, value: object, problem: ValueError) -> InputError:
    kind = DoubtError if isinstance(problem, DoubtError) else InputError
    return kind(f"{place}: {name!r} is {reprlib.repr(value)}, {problem}")


def mean_probability(logprobs: Sequence[float]) -> float:
    """Return the geometric mean of the probabilities."""
    return math.exp(sum(logprobs) / len(logprobs))


@dataclass(frozen=True, slots=True)
class Record:
    """The typed fields of a row. None or an empty value means that the row lacks the field."""

    question: str = ""
    answer: str = ""
    id: str = ""
    context: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    reasoning: str = ""
    references: tuple[str, ...] = ()
    correct: bool | None = None
    model: str = ""
    token_logprobs: tuple[float, ...] = ()
    answer_probability: float | None = None
    stated_confidence: float | None = None
    confidence_request: str = ""
    confidence_reply: str = ""
    signals: Mapping[str, float] = field(default_factory=dict)
    samples: tuple[str, ...] = ()
    generation_settings: Mapping[str, Any] = field(default_factory=dict)
    confidence: float | None = None
    decision: Decision | None = None
    # The row as it was given, so that output carries every field through unchanged.
    row: Mapping[str, Any] = field(default_factory=dict, repr=False)
    place: str = field(default="record", compare=False)  # File and row, for messages.

    @classmethod
    def from_row(
        cls, row: Mapping[str, Any], place: str = "record", unread: Collection[str] = ()
    ) -> Self:
        """Check and type a row. The `unread` fields are carried along but never looked at."""
        values = {}
        for name, value in row.items():
            if name not in PARSERS or name in unread or is_blank(value):
                continue
            try:
                values[name] = PARSERS[name](value)
            except ValueError as problem:
                raise field_error(place, name, value, problem) from None
        # Choices keep their blanks, since letters count positions.
        for name in values.keys() & {"context", "references", "samples"}:
            values[name] = tuple(text for text in values[name] if text)
        return cls(**values, row=row, place=place)

    @property
    def likelihood(self) -> float | None:
        """The answer's probability, or else the geometric mean of its tokens' probabilities."""
        if self.answer_probability is None and self.token_logprobs:
            return mean_probability(self.token_logprobs)
        return self.answer_probability

    def with_label(self, correct: bool, grader: str) -> Self:
        return replace(
            self, correct=correct, row={**self.row, "correct": correct, "grader": grader}
        )
