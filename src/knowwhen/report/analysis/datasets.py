"""Datasets: the gold examples, and each system's outputs lined up with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from knowwhen.errors import InputError, count, warn
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS
from knowwhen.records.sources import Source
from knowwhen.records.system_files import Entry
from knowwhen.report.analysis.alignment import align, check_training
from knowwhen.report.analysis.columns import MISSING, as_name, column_values
from knowwhen.report.analysis.sorting import (
    Opened,
    by_dataset,
    dataset_names,
    distinct,
    identity,
    system_names,
)
from knowwhen.report.analysis.sources import Submission, read_gold, read_outputs
from knowwhen.report.tasks.task import Task

# A gold file may be another system's log. What that system did must not carry over.
OWN_FIELDS = SCORE_FIELDS | SIGNAL_FIELDS | {"correct", "grader", "model", "reasoning"}
OWN_FIELDS |= {"predictions", "predicted_answers.option_index"}
MOST_PARTS = 50


@dataclass(frozen=True, slots=True)
class Member:
    """A system's outputs on one dataset."""

    number: int  # Its place among the files.
    name: str
    source: str
    entries: list[Entry]


@dataclass(frozen=True, slots=True)
class LinedUp:
    name: str
    gold: list[Entry]
    members: list[Member]
    whole_gold: list[Entry]  # Before any was left out, or split off.
    left_out: list[Entry]
    train: list[Entry] | None


def load_datasets(asked: Sequence[Submission], task: Task, *, skip: bool) -> list[LinedUp]:
    def opened(number: int, own: Submission) -> Opened:
        unnamed = "The data" if len(asked) == 1 else f"System {number + 1}"
        return Opened(number, own, read_outputs(own, task, own.name or unnamed))

    groups = by_dataset([opened(number, own) for number, own in enumerate(asked)], task)
    names = distinct([dataset_names(group, number) for number, group in enumerate(groups)])
    return [
        _graded(_lined_up(name, group, task, skip, in_a_grid=len(groups) > 1), task)
        for name, group in zip(names, groups, strict=True)
    ]


def _lined_up(name: str, group: list[Opened], task: Task, skip: bool, in_a_grid: bool) -> LinedUp:
    asked = group[0].asked
    if len({(identity(own.asked.gold), identity(own.asked.train)) for own in group}) > 1:
        raise InputError(
            f"The files of {name} have different gold or training files. Give them the same, or "
            "tell them apart with --dataset."
        )
    base = group[0].file if asked.gold is None else read_gold(asked.gold, task, "The gold data")
    maps = [align(base, own.file, task, skip, is_gold=asked.gold is not None) for own in group]
    rows = sorted(set(maps[0]).intersection(*maps))
    if not rows:
        raise InputError(f"No {task.example} of {base.name} is in every file. Check the files.")
    kept = [rows, *([places[row] for row in rows] for places in maps)]
    files = [base, *(own.file for own in group)]
    left_out = max((file.other_than(own) for file, own in zip(files, kept, strict=True)), key=len)
    if left_out:
        lost = count(len(left_out), task.example)
        warn(f"{name}: left out {lost} on which the files do not line up.")

    gold, members = base.only(rows).entries, []
    names = distinct([system_names(own, in_a_grid) for own in group])
    for own, system, own_rows in zip(group, names, kept[1:], strict=True):
        entries = own.file.only(own_rows).entries
        if asked.gold is not None:
            entries = [_joined(*pair, task) for pair in zip(gold, entries, strict=True)]
        members.append(Member(own.number, system, own.file.name, entries))
    return LinedUp(name, gold, members, base.entries, left_out, _training(asked.train, task))


def _joined(gold: Entry, output: Entry, task: Task) -> Entry:
    given = {
        name: value
        for name, value in gold.fields.items()
        if name not in OWN_FIELDS and name not in task.outputs
    }
    labels = {"references": given["references"]} if "references" in given else {}
    return Entry(output.place, given | output.fields | labels, output.first_line)


def _training(source: Source | None, task: Task) -> list[Entry] | None:
    if source is None:
        return None
    file = read_gold(source, task, "The training data")
    check_training(file, task)
    return file.entries


def _only(dataset: LinedUp, rows: Sequence[int]) -> LinedUp:
    members = [replace(own, entries=[own.entries[n] for n in rows]) for own in dataset.members]
    return replace(dataset, gold=[dataset.gold[n] for n in rows], members=members)


def _graded(dataset: LinedUp, task: Task) -> LinedUp:
    """Keep the examples that have a grade for every system, so that all figures compare."""
    if task.grade is None:
        return dataset
    members = [replace(own, entries=task.grade(own.entries, own.source)) for own in dataset.members]
    examples = zip(*(member.entries for member in members), strict=True)
    has_grades = [all("correct" in entry.fields for entry in own) for own in examples]
    if not any(has_grades):
        raise InputError(f"{dataset.name}: no row has a grade in every file. Grade the files.")
    ungraded = [own for own, has in zip(members[0].entries, has_grades, strict=True) if not has]
    graded = replace(dataset, members=members, left_out=[*dataset.left_out, *ungraded])
    return _only(graded, [row for row, has in enumerate(has_grades) if has])


def split(dataset: LinedUp, column: str, is_one_of_several: bool) -> list[LinedUp]:
    """Make a dataset of each value of a column."""

    def by_value(entries: list[Entry]) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, value in enumerate(column_values(entries, column)):
            rows[as_name(value) or MISSING].append(row)
        return rows

    parts, lost = by_value(dataset.members[0].entries), by_value(dataset.left_out)
    if len(parts) > MOST_PARTS:
        raise InputError(
            f"{dataset.members[0].source}: {column!r} has {len(parts):,} values, and --split-by "
            f"takes at most {MOST_PARTS}. Use --by to make buckets of it."
        )
    return [
        replace(
            _only(dataset, rows),
            name=f"{dataset.name}: {value}" if is_one_of_several else value,
            left_out=[dataset.left_out[row] for row in lost[value]],
        )
        for value, rows in sorted(parts.items())
    ]
