"""A log of graded answers, read and checked for fitting."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from knowwhen.errors import InputError, count, warn
from knowwhen.grading import labelled
from knowwhen.records.grouping import group_numbers
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import SCORE_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Bools, Ints
from knowwhen.stats.splits import FEWEST_VALIDATION_GROUPS, FOLDS

FEWEST_ROWS = 30
FEWEST_GROUPS = 2 * FOLDS
# Judging a stack leaves out two folds at a time, and what remains needs both outcomes.
FEWEST_OF_EACH_OUTCOME = 3


@dataclass(frozen=True, slots=True)
class Log:
    name: str
    records: list[Record]
    correct: Bools
    groups: Ints
    from_validation: Bools  # The rows of the user's own validation split.

    def take(self, wanted: Bools) -> Self:
        arrays = self.correct[wanted], self.groups[wanted], self.from_validation[wanted]
        return type(self)(self.name, list(compress(self.records, wanted)), *arrays)


def read_graded(data: Source, columns: Sequence[str | None], name: str) -> list[Record]:
    """Return the rows that have a label or references. They must have the `columns` too."""
    wanted = ["question", "answer", *filter(None, columns)]
    graded = labelled(read_records(data, columns=wanted, unread=SCORE_FIELDS), name)
    return list(without_placeholders(graded, look_ahead=sys.maxsize))


def labels_of(records: Sequence[Record]) -> Bools:
    return np.array([record.correct for record in records], dtype=bool)


def read_log(data: Source, features: Sequence[str], group_by: str | None) -> Log:
    name = source_name(data)
    records = read_graded(data, [*features, group_by], name)
    groups = group_numbers(records, group_by)
    log = Log(name, records, labels_of(records), groups, np.zeros(len(records), dtype=bool))
    _check_size(log)
    return log


def with_validation(
    log: Log, validation: Source, features: Sequence[str], group_by: str | None
) -> Log:
    """Add the user's validation rows, and drop the training rows that would give them away."""
    name = source_name(validation, "The validation data")
    records = [*log.records, *read_graded(validation, [*features, group_by], name)]
    added, groups = np.arange(len(records)) >= len(log.records), group_numbers(records, group_by)
    if (distinct := len(np.unique(groups[added]))) < FEWEST_VALIDATION_GROUPS:
        raise InputError(
            f"{name} has {count(distinct, 'distinct question')} or groups, too few to validate on. "
            "Give a few hundred, or leave out --validation."
        )
    shared = ~added & np.isin(groups, groups[added])
    if (~added & ~shared).sum() < FEWEST_ROWS:
        raise InputError(
            f"{name} repeats the questions of {log.name}, which leaves too few to train on. Give "
            "--validation other questions, or leave it out."
        )
    if shared.any():
        warn(
            f"{records[int(shared.argmax())].place}: this question or its group is among the "
            f"validation rows too. Such rows are not trained on: {int(shared.sum()):,}."
        )
    joined = Log(log.name, records, labels_of(records), groups, added).take(~shared)
    _check_size(joined.take(~joined.from_validation))
    return joined


def check_outcomes(log: Log, has_reserve: bool) -> None:
    for outcome, rows in (("right", log.correct), ("wrong", ~log.correct)):
        if (found := len(np.unique(log.groups[rows]))) < FEWEST_OF_EACH_OUTCOME:
            where = " outside the rows reserved for --max-risk" if has_reserve else ""
            raise InputError(
                f"{log.name} has {count(found, 'question')} with a {outcome} answer{where}, too "
                f"few to learn from. Add rows until there are at least {FEWEST_OF_EACH_OUTCOME}."
            )


def _check_size(log: Log) -> None:
    source, correct = log.name, log.correct
    if len(correct) < FEWEST_ROWS:
        raise InputError(
            f"{source} has {count(len(correct), 'graded row')}, too few to fit on. Give at least "
            f"{FEWEST_ROWS}; a few hundred work much better."
        )
    if correct.all() or not correct.any():
        raise InputError(
            f"{source}: all {len(correct):,} answers are {'right' if correct[0] else 'wrong'}, so "
            "labels of one class leave nothing to tell apart. Check the labels, or add both kinds."
        )
    if (distinct := len(np.unique(log.groups))) < FEWEST_GROUPS:
        raise InputError(
            f"{source} has only {count(distinct, 'distinct question')} or groups, too few to hold "
            f"any out. Give at least {FEWEST_GROUPS}. What tells rows apart belongs in their "
            "'question' or 'context'."
        )
