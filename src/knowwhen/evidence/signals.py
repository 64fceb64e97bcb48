"""Signals: the inputs beside question and answer that a row may have or lack."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from knowwhen.generation.confidence import parse_confidence
from knowwhen.generation.token_signals import MARGINS
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record

NAMED_SIGNAL = "signals."
COLUMN = "column."
FEWEST_ROWS_WITH_A_SIGNAL = 10
FROM_TOP_LOGPROBS = frozenset(NAMED_SIGNAL + name for name in MARGINS)
# These go missing together when an API stops giving log-probabilities.
FROM_LOGPROBS = FROM_TOP_LOGPROBS | {"likelihood", "token_logprobs"}


def signals_of(record: Record, features: Collection[str]) -> frozenset[str]:
    """Name the signals that a row has. `features` are the metadata columns in use."""
    has = {
        "reasoning": bool(record.reasoning),
        "context": bool(record.context),
        "choices": bool(record.choices),
        "model": bool(record.model),
        "tools": bool(record.tools),
        "steps": bool(record.steps),
        "response_format": record.schema is not None,
        "likelihood": record.likelihood is not None,
        "token_logprobs": bool(record.token_logprobs),
        "stated_confidence": stated_confidence(record) is not None,
        "samples": bool(record.samples),
        **{NAMED_SIGNAL + name: True for name in record.signals},
        **{COLUMN + name: not is_blank(record.row.get(name)) for name in features},
    }
    return frozenset(name for name, present in has.items() if present)


def without_signals(record: Record, hidden: Collection[str]) -> Record:
    """Return the record as it would be if these signals had not been collected."""
    emptied: dict[str, dict[str, Any]] = {
        "reasoning": {"reasoning": ""},
        "context": {"context": ()},
        "choices": {"choices": ()},
        "model": {"model": ""},
        "tools": {"tools": ()},
        "steps": {"steps": ()},
        "response_format": {"schema": None},
        "token_logprobs": {"token_logprobs": (), "answer_probability": record.likelihood},
        "likelihood": {"token_logprobs": (), "answer_probability": None},
        "stated_confidence": {"stated_confidence": None, "confidence_reply": ""},
        "samples": {"samples": ()},
    }
    changes = {
        key: value for name in emptied if name in hidden for key, value in emptied[name].items()
    }
    signals = {
        name: value for name, value in record.signals.items() if NAMED_SIGNAL + name not in hidden
    }
    row = {name: cell for name, cell in record.row.items() if f"{COLUMN}{name}" not in hidden}
    return replace(record, **changes, signals=signals, row=row)


def stated_confidence(record: Record) -> float | None:
    """Return the confidence that the model stated: the row's figure, or else its reply's."""
    if record.stated_confidence is None and record.confidence_reply:
        on_a_scale = "very high" in record.confidence_request.lower()
        return parse_confidence(record.confidence_reply, answer=record.answer, scale=on_a_scale)
    return record.stated_confidence


def describe(signals: Iterable[str]) -> str:
    """List signals for a message."""
    return ", ".join(name.removeprefix(COLUMN) for name in signals)
