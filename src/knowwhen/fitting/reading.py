"""Read a log of graded answers as a dataset, and refuse one that is too small to fit on."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.grading.labels import JUDGE, labelled
from knowwhen.methods.dataset import Dataset
from knowwhen.records.grouping import group_numbers
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import SCORE_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.splits import FEWEST_VALIDATION_GROUPS, FOLDS

FEWEST_ROWS = 30
FEWEST_GROUPS = 2 * FOLDS
# Judging a stack leaves out two folds at a time, and what remains needs both outcomes.
FEWEST_OF_EACH_OUTCOME = 3


def read_graded(
    data: Source, columns: Sequence[str | None], name: str, *, with_open_audits: bool = False
) -> list[Record]:
    """Return the rows that have a label or references. They must have the `columns` too.

    `with_open_audits` also keeps the rows that were drawn for audit and never labelled. Which
    audits get done depends on the answers, so a guarantee must not simply leave the rest out.
    """
    wanted = ["question", "answer", *filter(None, columns)]
    audits: list[Record] = []

    def each_record() -> Iterator[Record]:
        for record in read_records(data, columns=wanted, unread=SCORE_FIELDS):
            if with_open_audits and record.audit:
                audits.append(record)
            is_judged = record.correct is None and record.judge_correct is not None
            yield record.with_label(bool(record.judge_correct), JUDGE) if is_judged else record

    graded = labelled(each_record(), name)
    done = {record.place for record in graded}
    graded += [record for record in audits if record.place not in done]
    return list(without_placeholders(graded, look_ahead=sys.maxsize))


def read_dataset(
    data: Source,
    columns: Sequence[str | None],
    group_by: str | None,
    *,
    with_open_audits: bool = False,
) -> Dataset:
    """Read the graded rows, and put the repeats of a question in one group."""
    name = source_name(data)
    records = read_graded(data, [*columns, group_by], name, with_open_audits=with_open_audits)
    dataset = Dataset.of(name, records, group_numbers(records, group_by))
    _check_size(dataset.take(dataset.labelled))
    return dataset


def with_validation(
    dataset: Dataset, validation: Source, columns: Sequence[str | None], group_by: str | None
) -> Dataset:
    """Add the user's validation rows, and drop the training rows that would give them away."""
    name = source_name(validation, "The validation data")
    records = [*dataset.records, *read_graded(validation, [*columns, group_by], name)]
    joined = Dataset.of(dataset.name, records, group_numbers(records, group_by))
    added = np.arange(len(joined)) >= len(dataset)
    if (distinct := joined.count_groups(added)) < FEWEST_VALIDATION_GROUPS:
        raise InputError(
            f"{name} has {count(distinct, 'distinct question')} or groups, too few to validate on. "
            f"Give a few hundred, or leave out {setting('validation')}."
        )
    shared = ~added & np.isin(joined.groups, joined.groups[added])
    if (~added & ~shared).sum() < FEWEST_ROWS:
        raise InputError(
            f"{name} repeats the questions of {dataset.name}, which leaves too few to train on. "
            f"Give {setting('validation')} other questions, or leave it out."
        )
    if shared.any():
        warn(
            f"{records[int(shared.argmax())].place}: this question or its group is among the "
            f"validation rows too. Such rows are not trained on: {int(shared.sum()):,}."
        )
    _check_size(joined.take(~added & ~shared))
    return replace(joined, from_validation=added).take(~shared)


def check_outcomes(training: Dataset, has_reserve: bool) -> None:
    """Refuse training rows that have too few right answers, or too few wrong ones."""
    for outcome, rows in (("right", training.correct), ("wrong", ~training.correct)):
        found = training.count_groups(rows & ~training.from_validation)
        if found < FEWEST_OF_EACH_OUTCOME:
            where = f" outside the rows reserved for {setting('max_risk')}" if has_reserve else ""
            raise InputError(
                f"{training.name} has {count(found, 'question')} with a {outcome} answer{where}, "
                f"too few to learn from. Add rows until there are at least "
                f"{FEWEST_OF_EACH_OUTCOME}."
            )


def _check_size(dataset: Dataset) -> None:
    name, correct = dataset.name, dataset.correct
    if len(dataset) < FEWEST_ROWS:
        raise InputError(
            f"{name} has {count(len(dataset), 'graded row')}, too few to fit on. Give at least "
            f"{FEWEST_ROWS}; a few hundred work much better."
        )
    if correct.all() or not correct.any():
        raise InputError(
            f"{name}: all {len(dataset):,} answers are {'right' if correct[0] else 'wrong'}, so "
            "labels of one class leave nothing to tell apart. Check the labels, or add both kinds."
        )
    if (distinct := dataset.count_groups()) < FEWEST_GROUPS:
        raise InputError(
            f"{name} has only {count(distinct, 'distinct question')} or groups, too few to hold "
            f"any out. Give at least {FEWEST_GROUPS}. What tells rows apart belongs in their "
            "'question' or 'context'."
        )
