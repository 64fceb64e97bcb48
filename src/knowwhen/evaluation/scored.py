"""Answers that have both a confidence and a label."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import InputError, count, tell, warn
from knowwhen.grading.labels import labelled
from knowwhen.methods.dataset import Dataset
from knowwhen.records.grouping import group_numbers
from knowwhen.records.record import SIGNAL_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True)
class ScoredAnswers:
    """Each answer's confidence, label, group for resampling, and decision if it has one."""

    confidence: Floats
    correct: Bools
    groups: Ints
    decisions: Sequence[str | None]


def read_scored(data: Source, group_by: str | None = None) -> ScoredAnswers:
    """Read the rows that have a confidence, and grade those that have only references."""
    name = source_name(data)
    columns = ["confidence", *([group_by] if group_by else [])]
    records = read_records(data, columns=columns, unread=SIGNAL_FIELDS)
    graded = labelled(_with_confidence(_audited(records, name), name), name)
    dataset = dataset_for_intervals(name, graded, group_by)
    confidence = np.array([record.confidence for record in graded], dtype=np.float64)
    decisions = [record.decision for record in graded]
    return ScoredAnswers(confidence, dataset.correct, dataset.groups, decisions)


def dataset_for_intervals(name: str, records: Sequence[Record], group_by: str | None) -> Dataset:
    """Make a dataset to measure on, whose groups are the rows that are resampled together.

    One group alone would give no interval, so in that case each row is a group.
    """
    groups = group_numbers(records, group_by)
    if len(records) > 1 and not groups.any():
        warn(f"{name}: all rows share one question or group. Intervals treat them as independent.")
        groups = np.arange(len(records))
    return Dataset.of(name, records, groups)


def _audited(records: Iterable[Record], source: str) -> Iterator[Record]:
    """Yield the records, without those of a service's log that were not drawn for an audit."""
    kept = others = 0
    for record in records:
        if record.is_volunteered:
            others += 1
        else:
            kept += 1
            yield record
    if others and not kept:
        raise InputError(f"{source} has no row marked 'audit' yet. Wait, or raise --audit-share.")
    if others:
        tell(f"{source}: only its {count(kept, 'row')} marked 'audit' count, as a fair sample.")


def _with_confidence(records: Iterable[Record], source: str) -> Iterator[Record]:
    """Yield the records that have a confidence, and warn of the others at the end."""
    kept, blank, first_blank = 0, 0, ""
    has_answers = to_grade = False
    for record in records:
        if record.confidence is None:
            blank, first_blank = blank + 1, first_blank or record.place
        else:
            kept, has_answers = kept + 1, has_answers or record.has_answer
            to_grade = to_grade or (record.correct is None and bool(record.references))
            yield record
    if not kept:
        raise InputError(f"{source}: every 'confidence' is blank. Fill it with `knowwhen score`.")
    if to_grade and not has_answers:
        raise InputError(
            f"{source} has no 'answer' column to grade by its references. Add it, or add 'correct'."
        )
    if blank:
        warn(
            f"{first_blank}: there is no 'confidence'. Such rows are left out: {blank:,} of "
            f"{count(kept + blank, 'row')}."
        )
