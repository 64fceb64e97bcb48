"""A row's samples as a cascade meets them: one at a time, in order."""

from collections.abc import Sequence
from dataclasses import replace

from knowwhen.evidence.catalogue import CUE_SETS
from knowwhen.evidence.reading import Cues, Reading
from knowwhen.methods.non_answers import ANSWERED, answer_kinds
from knowwhen.records.fields import is_blank, parse_texts
from knowwhen.records.record import Record


def draws_of(record: Record) -> tuple[str, ...]:
    """Unlike `record.samples`, these keep the empty ones, each of which took a call."""
    cell = record.row.get("samples")
    return record.samples if is_blank(cell) else parse_texts(cell)


def with_draws(record: Record, draws: Sequence[str]) -> Record:
    row = {**record.row, "samples": list(draws)}
    return replace(record, samples=tuple(text for text in draws if not is_blank(text)), row=row)


def without_draws(record: Record) -> Record:
    return replace(record, samples=()) if record.samples else record


def is_an_answer(record: Record) -> bool:
    """`generate` draws no samples for the others, and they keep the method's low confidence."""
    is_withheld = record.row.get("answer_status") in ("refused", "filtered")
    return not is_withheld and answer_kinds([record])[0] == ANSWERED


def cues_after(record: Record, draws: Sequence[str]) -> Cues:
    seen = with_draws(record, draws)
    if not seen.samples:
        return {}
    reading = Reading(seen)
    return {
        f"{cue_set}.{name}": value
        for cue_set, (topic, measure) in CUE_SETS.items()
        if topic.needs == "samples"
        for name, value in measure(reading).items()
    }
