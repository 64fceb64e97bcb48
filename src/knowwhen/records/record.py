"""The record: one answer to one question."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, Self

from knowwhen.errors import InputError
from knowwhen.records.actions import (
    ACTION_FIELDS,
    MOST_ITEMS,
    Step,
    Tool,
    ToolCall,
    read_calls,
    read_schema,
    read_steps,
    read_tools,
)
from knowwhen.records.fields import (
    PARSERS,
    Span,
    field_error,
    is_blank,
    parse_answers,
    parse_label,
    parse_passages,
    parse_probability,
    unpack,
)
from knowwhen.records.limits import DEEPEST_NESTING, is_too_deep
from knowwhen.records.names import key_of
from knowwhen.records.passages import LookUp

Row = dict[str, Any]
PlacedRows = Iterator[tuple[str, Row]]  # Each row comes after its place, such as "a.csv, row 2".
RowsToWrite = Iterable[Mapping[str, Any]]
Decision = Literal["answer", "abstain"]

# A stronger model's answer to the same question, and whether it is right.
FALLBACK_MODEL, FALLBACK_ANSWER = "fallback_model", "fallback_answer"
FALLBACK_CORRECT = "fallback_correct"
LABEL_FIELDS = frozenset(
    {"correct", "references", "judge_correct", "wrong_spans", FALLBACK_CORRECT}
)
SIGNAL_FIELDS = frozenset(
    {"token_logprobs", "token_offsets", "answer_probability", "signals", "samples"}
    | {"stated_confidence", "confidence_request", "confidence_reply"}
)
IN_DOCUMENTS = "in_documents"
SCORE_FIELDS = frozenset(
    {"confidence", "decision", "confidence_drivers", "least_supported", "samples_used", "in_doubt"}
    | {"guaranteed", "not_guaranteed_because", "seen_in_training", "calibrated", IN_DOCUMENTS}
    | {"promised_risk"}
)
# What the rules write beside a label. It is about that label, so it goes when the label does.
DOUBTFUL = "grade_doubtful"
RULING_FIELDS = frozenset({DOUBTFUL, "graded_answer", "grade_explanation"})
# What goes with a person's label. The last says how the row was chosen, if not at random.
LABELLER, LABEL_NOTE, LABEL_SAMPLE = "labeller", "label_note", "label_sample"
BY_SCORE = "by_score"  # As `certify` chooses.
AUDIT, CALIBRATOR = "audit", "calibrator"  # The columns that a service adds to its log.


def mean_probability(logprobs: Sequence[float]) -> float:
    """Return the geometric mean of the probabilities."""
    return math.exp(sum(logprobs) / len(logprobs))


@dataclass(frozen=True, slots=True)
class Record:
    """One answer to one question: the typed fields of a row.

    None or an empty value means that the row lacks the field. The properties read columns that
    commands write. They refuse no value, so a user's column of the same name stays theirs.
    """

    question: str = ""
    answer: str = ""
    id: str = ""
    context: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    reasoning: str = ""
    references: tuple[str, ...] = ()
    correct: bool | None = None
    wrong_spans: tuple[Span, ...] | None = None  # None: nobody marked it. Empty: none is wrong.
    model: str = ""
    token_logprobs: tuple[float, ...] = ()
    token_offsets: tuple[int, ...] = ()  # Where each of those tokens starts in the answer.
    answer_probability: float | None = None
    stated_confidence: float | None = None
    confidence_request: str = ""
    confidence_reply: str = ""
    signals: Mapping[str, float] = field(default_factory=dict)
    samples: tuple[str, ...] = ()
    generation_settings: Mapping[str, Any] = field(default_factory=dict)
    confidence: float | None = None
    decision: Decision | None = None
    tools: tuple[Tool, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    steps: tuple[Step, ...] = ()  # An agent's messages after the question.
    schema: object = None  # That of the row's `response_format`.
    looked_up: LookUp | None = field(default=None, repr=False)  # Scoring adds it; no row holds it.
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
        if (spans := values.get("wrong_spans")) is not None:
            if "answer" in values:
                _check_inside(spans, values["answer"], place)
            if "correct" not in unread:
                values.setdefault("correct", not spans)
        return cls(**values, **action_fields(row, place), row=row, place=place)

    @property
    def likelihood(self) -> float | None:
        """The answer's probability, or else the geometric mean of its tokens' probabilities."""
        if self.answer_probability is None and self.token_logprobs:
            return mean_probability(self.token_logprobs)
        return self.answer_probability

    @property
    def has_answer(self) -> bool:
        """Whether the row has an `answer` field at all, even an empty one, or acts instead."""
        return "answer" in self.row or bool(self.tool_calls or self.steps)

    @property
    def answer_with_calls(self) -> str:
        """The answer's text, and then each of its calls on a line."""
        return (
            str(Step("assistant", self.answer, self.tool_calls)) if self.tool_calls else self.answer
        )

    @property
    def has_confidence_reply(self) -> bool:
        """Whether the model replied to a request for its confidence, even with empty text."""
        return self.row.get("confidence_reply") is not None

    @property
    def all_samples(self) -> tuple[str, ...]:
        """The samples with the empty ones kept, since each of those took a call too."""
        cell = self.row.get("samples")
        return self.samples if is_blank(cell) else parse_answers(cell)

    @property
    def all_passages(self) -> tuple[str, ...]:
        """The passages with the empty ones kept, so that they are numbered as the user counts."""
        cell = self.row.get("context")
        given = () if is_blank(cell) else parse_passages(cell)
        return given if tuple(filter(None, given)) == self.context else self.context

    @property
    def passage_roles(self) -> tuple[str, ...]:
        """Who said each of `all_passages`, where the context is a chat. A passage has no role."""
        items, number = unpack(self.row.get("context"), "["), len(self.all_passages)
        if not isinstance(items, list) or len(items) != number:
            return ("",) * number
        roles = (item.get("role") if isinstance(item, Mapping) else None for item in items)
        return tuple(str(role or "") for role in roles)

    @property
    def answer_status(self) -> str:
        """Why `generate` got no whole answer, such as 'refused' or 'truncated'."""
        return self._text("answer_status")

    @property
    def grader(self) -> str:
        """The name of the rule or judge that graded the answer."""
        return self._text("grader")

    @property
    def in_doubt(self) -> bool:
        """Whether a cascade wanted another sample when the row was scored."""
        return bool(_as_flag(self._cell("in_doubt")))

    @property
    def guaranteed(self) -> bool | None:
        """Whether the guarantee covered the row when it was scored, if that is said."""
        return _as_flag(self._cell("guaranteed"))

    @property
    def promised_risk(self) -> float | None:
        """The `max_risk` of the guarantee that covered the row, if that is said."""
        try:
            risk = parse_probability(self._cell("promised_risk"))
        except ValueError:
            return None
        return risk or None

    @property
    def seen_in_training(self) -> bool:
        """Whether the calibrator that scored the row was fitted on its question."""
        return bool(_as_flag(self._cell("seen_in_training")))

    @property
    def calibrated(self) -> bool:
        """Whether the row's `confidence` is a probability, and not merely a rank."""
        return _as_flag(self._cell("calibrated")) is not False

    @property
    def given_label(self) -> bool | None:
        """What the row's `correct` says, even where the record was read without its labels."""
        return _as_flag(self.row.get("correct")) if self.correct is None else self.correct

    @property
    def judge_correct(self) -> bool | None:
        """A judge's verdict, which a person's may stand beside in `correct`. This is a label."""
        verdict = _as_flag(self._cell("judge_correct"))
        return self.given_label if verdict is None and self.grader == "judge" else verdict

    @property
    def fallback_correct(self) -> bool | None:
        """Whether a stronger model's answer is right. This is a label."""
        cell = self._cell(FALLBACK_CORRECT)
        try:
            return None if is_blank(cell) else parse_label(cell)
        except ValueError as problem:
            raise field_error(self.place, FALLBACK_CORRECT, cell, problem) from None

    @property
    def served_by(self) -> object:
        """The id of the calibrator that scored the row, if it is from a service's log."""
        return self._cell(CALIBRATOR)

    @property
    def audit(self) -> bool | None:
        """Whether a service drew the row for audit.

        It is None if the row is not from a service's log, or its `audit` column holds no such mark.
        """
        return None if self.served_by is None else _as_flag(self._cell(AUDIT))

    @property
    def is_volunteered(self) -> bool:
        """Whether a service logged the row without drawing it, so its label is no fair sample."""
        return self.audit is False

    def is_marked_wrong(self, start: int, end: int) -> bool:
        """Tell whether a stretch of the answer overlaps one of its `wrong_spans`."""
        return any(first < end and last > start for first, last in self.wrong_spans or ())

    def with_label(self, correct: bool, grader: str) -> Self:
        """Return a copy that is graded."""
        return replace(
            self, correct=correct, row={**self.row, "correct": correct, "grader": grader}
        )

    def with_samples(self, samples: Sequence[str]) -> Self:
        """Return a copy that has these samples. Empty ones show only in `all_samples`."""
        filled = tuple(text for text in samples if not is_blank(text))
        return replace(self, samples=filled, row={**self.row, "samples": list(samples)})

    def _text(self, column: str) -> str:
        cell = self._cell(column)
        return cell if isinstance(cell, str) else ""

    def _cell(self, column: str) -> object:
        # A file may come back from a spreadsheet or a database with its headers restyled.
        if column in self.row:
            return self.row[column]
        header = _headers_by_key(tuple(self.row)).get(key_of(column))
        return None if header is None else self.row[header]


@lru_cache(64)
def _headers_by_key(headers: tuple[str, ...]) -> dict[str, str]:
    return {key_of(header): header for header in headers}


def action_fields(row: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Return a row's tools, calls, steps and schema, as a record holds them."""
    if ACTION_FIELDS.isdisjoint(row):
        return {}
    if is_too_deep([row.get(name) for name in ACTION_FIELDS]):
        raise InputError(
            f"{place}: its tools or calls nest over {DEEPEST_NESTING} levels. Flatten them."
        )
    readers = {"tools": read_tools, "tool_calls": read_calls, "steps": read_steps}
    found: dict[str, Any] = {name: read(row.get(name)) for name, read in readers.items()}
    for name, items in found.items():
        if len(items) > MOST_ITEMS:
            raise InputError(
                f"{place}: {name!r} has {len(items):,} items, and the limit is {MOST_ITEMS:,}. "
                "Split the row, or keep only the last ones."
            )
    return found | {"schema": read_schema(row.get("response_format"))}


def _check_inside(spans: Sequence[Span], answer: str, place: str) -> None:
    if any(end > len(answer) for _, end in spans):
        problem = ValueError(
            f"which goes past the end of the answer, at {len(answer):,}. Count characters (code "
            "points) from 0, and not bytes, and mark the answer as it stands in this row."
        )
        raise field_error(place, "wrong_spans", list(map(list, spans)), problem)


def _as_flag(cell: object) -> bool | None:
    try:
        return None if is_blank(cell) else parse_label(cell)
    except ValueError:
        return None
