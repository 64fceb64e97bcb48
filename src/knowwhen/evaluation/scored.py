"""Answers that have both a confidence and a label."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from knowwhen.errors import InputError, count, tell, warn
from knowwhen.grading.labels import labelled
from knowwhen.methods.dataset import Dataset
from knowwhen.records.columns import listed
from knowwhen.records.grouping import group_numbers
from knowwhen.records.record import BY_SCORE, LABEL_SAMPLE, SIGNAL_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True)
class ScoredAnswers:
    """Each answer's confidence, label and group for resampling, with what scoring said of it."""

    confidence: Floats
    correct: Bools
    groups: Ints
    decided: Bools  # The row has a decision.
    answered: Bools
    guaranteed: Bools | None  # None: no row says whether it is.
    seen: Bools  # The calibrator was fitted on the row's question.
    chosen_by_score: Bools
    calibrated: bool  # False: the confidences only rank.
    promised_risk: float | None  # The loosest that any row names.

    @classmethod
    def of(cls, records: Sequence[Record], correct: Bools, groups: Ints) -> Self:
        """Gather the fields of records that all have a confidence."""

        def flags(values: Iterable[object]) -> Bools:
            return np.fromiter(map(bool, values), dtype=bool, count=len(records))

        guaranteed = [record.guaranteed for record in records]
        promises = [record.promised_risk for record in records]
        return cls(
            confidence=np.array([record.confidence for record in records], dtype=np.float64),
            correct=correct,
            groups=groups,
            decided=flags(record.decision for record in records),
            answered=flags(record.decision == "answer" for record in records),
            guaranteed=None if set(guaranteed) == {None} else flags(guaranteed),
            seen=flags(record.seen_in_training for record in records),
            chosen_by_score=flags(record.row.get(LABEL_SAMPLE) == BY_SCORE for record in records),
            calibrated=all(record.calibrated for record in records),
            promised_risk=max(filter(None, promises), default=None),
        )

    def take(self, rows: Bools) -> Self:
        """Return some of the answers."""
        columns: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, cells in columns.items():
            if isinstance(cells, np.ndarray):
                columns[name] = cells[rows]
        return type(self)(**columns)

    def to_measure(self) -> Self:
        """Return the answers that were not seen in training, or all if every one was."""
        return self if self.seen.all() else self.take(~self.seen)


def read_audited(data: Source, columns: Sequence[str], group_by: str | None) -> list[Record]:
    """Read the rows that count: of a service's log, only those that were drawn for an audit."""
    required = [*columns, group_by] if group_by else columns
    records = read_records(data, columns=required, unread=SIGNAL_FIELDS)
    return list(_audited(records, source_name(data)))


def graded_with_confidence(records: Sequence[Record], source: str) -> list[Record]:
    """Keep the rows that have a confidence and a label. Those with only references are graded."""
    if not any("confidence" in record.row for record in records):
        raise InputError(
            f"{source} has no 'confidence' column. Its columns are: "
            f"{listed([dict(records[0].row)])}. Add it with `knowwhen score`."
        )
    return labelled(_with_confidence(records, source), source)


def scored_answers(graded: Sequence[Record], source: str, group_by: str | None) -> ScoredAnswers:
    """Gather graded records, and group them for resampling."""
    dataset = dataset_for_intervals(source, graded, group_by)
    return ScoredAnswers.of(graded, dataset.correct, dataset.groups)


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
