"""Cues that a row gives ready-made: its model, its `signals`, and columns that the user names."""

import math
import reprlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

from pydantic import TypeAdapter

from knowwhen.errors import InputError
from knowwhen.evidence.cues import FAIR, STRONG, CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL
from knowwhen.evidence.source import EvidenceSource, SavedSource, SourceSettings
from knowwhen.evidence.sources.likelihood import probability_cues
from knowwhen.generation.token_signals import P_TRUE
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.fields import is_blank, parse_number

FEWEST_ROWS_IN_A_CATEGORY = 5
MOST_CATEGORIES = 50
LARGEST_VALUE = 1e30

# The categories of a signal, or None when it is a number.
Categories = tuple[str, ...] | None

DIRECTIONS = {
    "signals.p_true": {"value": STRONG, "certainty": STRONG},
    "signals.margin_min": {"value": FAIR},
    "signals.margin_mean": {"value": FAIR},
    "signals.entropy_mean": {"value": -FAIR},
}


def _topic(signal: str) -> Topic:
    if signal == "model":
        return Topic("which model answered", signal)
    if signal.startswith(COLUMN):
        return Topic(f"the column {signal.removeprefix(COLUMN)}", signal, direct=True)
    return Topic(f"the signal {signal.removeprefix(NAMED_SIGNAL)}", signal, direct=True)


def _find_categories(signal: str, rows: Sequence[ParsedRecord]) -> Categories:
    """Return a signal's common values, or None if all of its values are numbers."""
    values = [value for parsed in rows if not is_blank(value := parsed.metadata(signal))]
    if signal != "model" and all(_number(value) is not None for value in values):
        return None
    common = Counter(map(_category, values)).most_common(MOST_CATEGORIES)
    return tuple(sorted(name for name, count in common if count >= FEWEST_ROWS_IN_A_CATEGORY))


def _cues(signal: str, categories: Categories, parsed: ParsedRecord) -> Cues:
    """Return a flag for each category, or else the number itself."""
    value = parsed.metadata(signal)
    if categories is not None:
        return {name: name == _category(value) for name in categories}
    if (number := _number(value)) is None:
        raise InputError(
            f"{parsed.place}: {signal.removeprefix(COLUMN)!r} is {reprlib.repr(value)}, but the "
            "calibrator was fitted on numbers there. Give a number, or leave it blank."
        )
    if signal == NAMED_SIGNAL + P_TRUE and 0 <= number <= 1:
        return probability_cues(number)
    return {"value": max(-LARGEST_VALUE, min(number, LARGEST_VALUE))}


def _number(value: object) -> float | None:
    # A flag reads the same from JSON as from a table, where it is text.
    flag = {"true": 1.0, "false": 0.0}.get(str(value).lower())
    try:
        number = parse_number(value) if flag is None else flag
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _category(value: object) -> str:
    return str(value).strip()


def _cue_set(signal: str, categories: Categories = None) -> CueSet:
    return CueSet(_topic(signal), partial(_cues, signal, categories), DIRECTIONS.get(signal, {}))


class MetadataSource(EvidenceSource):
    """Ready-made values. Each signal that the training rows have is a cue set of its own."""

    name = "metadata"
    cue_sets: Mapping[str, CueSet] = {signal: _cue_set(signal) for signal in DIRECTIONS}

    def __init__(self, categories: Mapping[str, Categories]) -> None:
        self.categories = categories
        self.cue_sets = {signal: _cue_set(signal, categories[signal]) for signal in categories}

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self:
        signals = sorted({signal for parsed in training for signal in parsed.signals})
        ready_made = [s for s in signals if s == "model" or s.startswith((NAMED_SIGNAL, COLUMN))]
        return cls({signal: _find_categories(signal, training) for signal in ready_made})

    def save(self) -> SavedSource:
        return SavedSource(self.categories)

    @classmethod
    def load(cls, saved: SavedSource, encoder: Encoder | None) -> Self:
        return cls(TypeAdapter(dict[str, Categories]).validate_python(saved.state))
