"""Sort files into datasets, name them, and line up the examples of each."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from knowwhen.analysis.systems.alignment import align, check_training, content_keys, hints_of
from knowwhen.analysis.systems.columns import MISSING, as_name, column_values
from knowwhen.analysis.systems.sources import Submission, path_of, read_gold, read_outputs
from knowwhen.analysis.tasks.task import Task
from knowwhen.errors import InputError, count, warn
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS
from knowwhen.records.sources import Source
from knowwhen.records.system_files import Entry, SystemFile

DATASET_KEYS = ("dataset_name", "sub_dataset_name", "split")
LANGUAGE_KEYS = ("language", "source_language", "target_language")
# A gold file may be another system's log. What that system did must not carry over.
OWN_FIELDS = SCORE_FIELDS | SIGNAL_FIELDS | {"correct", "grader", "model", "reasoning"}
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
    train: list[Entry] | None
    skipped: int

    def only(self, rows: Sequence[int]) -> "LinedUp":
        members = [replace(own, entries=[own.entries[n] for n in rows]) for own in self.members]
        return replace(self, gold=[self.gold[n] for n in rows], members=members)


@dataclass(frozen=True, slots=True)
class _Opened:
    number: int
    asked: Submission
    file: SystemFile


def load_datasets(
    asked: Sequence[Submission], task: Task, *, split_by: str | None, skip: bool
) -> list[LinedUp]:
    files = [
        _Opened(number, own, read_outputs(own, task, own.name or _unnamed(number, len(asked))))
        for number, own in enumerate(asked)
    ]
    groups = _grouped(files, task)
    names = _distinct([_dataset_names(group, number) for number, group in enumerate(groups)])
    datasets = [
        _graded(_lined_up(name, group, task, skip, in_a_grid=len(groups) > 1), task)
        for name, group in zip(names, groups, strict=True)
    ]
    if split_by is None:
        return datasets
    return [part for whole in datasets for part in _split(whole, split_by, len(datasets) > 1)]


def _unnamed(number: int, total: int) -> str:
    return "The data" if total == 1 else f"System {number + 1}"


def _identity(source: Source | None) -> Hashable:
    return path.resolve() if (path := path_of(source)) else id(source)


def _stated_dataset(file: SystemFile) -> str:
    parts = (file.header.get(key) for key in (*DATASET_KEYS, *LANGUAGE_KEYS))
    return "-".join(dict.fromkeys(str(part) for part in parts if part))


def _grouped(files: list[_Opened], task: Task) -> list[list[_Opened]]:
    groups: list[list[_Opened]] = []
    for file in files:
        home = next((group for group in groups if _same_dataset(group[0], file, task)), None)
        if home is None:
            groups.append([file])
        else:
            home.append(file)
    return groups


def _same_dataset(one: _Opened, other: _Opened, task: Task) -> bool:
    """Go by --dataset, then --gold, then the headers, then by whether most inputs are shared."""
    if one.asked.dataset is not None:
        return one.asked.dataset == other.asked.dataset
    if one.asked.gold is not None:
        return _identity(one.asked.gold) == _identity(other.asked.gold)
    stated = _stated_dataset(one.file), _stated_dataset(other.file)
    if all(stated):
        return stated[0] == stated[1]
    inputs = [{entry.fields.get(task.inputs[0]) for entry in o.file.entries} for o in (one, other)]
    if not all(map(any, inputs)):
        return True
    is_template = 2 * len(inputs[0]) < len(one.file.entries)
    names = [*task.inputs, *hints_of(task) * is_template]
    first, second = (set(content_keys(own.file, names)) for own in (one, other))
    return 2 * len(first & second) >= min(len(first), len(second))


def _names_of_a_file(source: Source | None) -> list[str]:
    path = path_of(source)
    return [path.name, str(Path(path.parent.name, path.name)), str(path)] if path else []


def _dataset_names(group: list[_Opened], number: int) -> list[str]:
    first = group[0]
    names = [first.asked.dataset, _stated_dataset(first.file), *_names_of_a_file(first.asked.gold)]
    path = path_of(first.asked.source)
    return [*filter(None, names), *_names_of_a_file(path), f"Dataset {number + 1}"]


def _system_names(own: _Opened, in_a_grid: bool) -> list[str]:
    """Files of one system differ from dataset to dataset, so a grid prefers what they state."""
    if own.asked.name is not None:
        return [own.asked.name]
    models = {entry.fields.get("model") for entry in own.file.entries}
    stated = own.file.header.get("system_name") or (models.pop() if len(models) == 1 else None)
    names = _names_of_a_file(own.asked.source) or [own.file.name]
    return [str(stated), *names] if stated and in_a_grid else names


def _distinct(choices: list[list[str]]) -> list[str]:
    """Take the first of each one's names, or a later one until no two are alike."""
    for depth in range(max(map(len, choices))):
        names = [own[min(depth, len(own) - 1)] for own in choices]
        if len(set(names)) == len(names):
            return names
    return [f"{own[0]} ({number})" for number, own in enumerate(choices, start=1)]


def _lined_up(name: str, group: list[_Opened], task: Task, skip: bool, in_a_grid: bool) -> LinedUp:
    asked = group[0].asked
    if len({(_identity(own.asked.gold), _identity(own.asked.train)) for own in group}) > 1:
        raise InputError(
            f"The files of {name} have different gold or training files. Give them the same, or "
            "tell them apart with --dataset."
        )
    base = group[0].file if asked.gold is None else read_gold(asked.gold, task, "The gold data")
    maps = [align(base, own.file, task, skip) for own in group]
    rows = sorted(set(maps[0]).intersection(*maps))
    skipped = max(len(f.entries) - f.blank_tail for f in (base, *(o.file for o in group))) - len(
        rows
    )
    if not rows:
        raise InputError(f"No {task.example} of {base.name} is in every file. Check the files.")
    if skipped > 0:
        warn(f"{name}: left out {count(skipped, task.example)} on which the files do not line up.")

    def joined(entries: Iterable[tuple[Entry, Entry]]) -> Iterator[Entry]:
        for gold, output in entries:
            given = {key: value for key, value in gold.fields.items() if not _is_own(key, task)}
            labels = {"references": given["references"]} if "references" in given else {}
            yield Entry(output.place, given | output.fields | labels, output.first_line)

    members = []
    names = _distinct([_system_names(own, in_a_grid) for own in group])
    for own, system, places in zip(group, names, maps, strict=True):
        entries = [own.file.entries[places[row]] for row in rows]
        if asked.gold is not None:
            entries = list(joined(zip((base.entries[row] for row in rows), entries, strict=True)))
        members.append(Member(own.number, system, own.file.name, entries))
    gold = [base.entries[row] for row in rows]
    return LinedUp(name, gold, members, _training(asked.train, task), max(skipped, 0))


def _training(source: Source | None, task: Task) -> list[Entry] | None:
    if source is None:
        return None
    file = read_gold(source, task, "The training data")
    check_training(file, task)
    return file.entries


def _is_own(field: str, task: Task) -> bool:
    return field in OWN_FIELDS or field in task.outputs or field.startswith("predict")


def _graded(dataset: LinedUp, task: Task) -> LinedUp:
    """Keep the examples that have a grade for every system, so that all figures compare."""
    if task.grade is None:
        return dataset
    graded = [task.grade(member.entries, member.source) for member in dataset.members]
    rows = [number for number, row in enumerate(zip(*graded, strict=True)) if None not in row]
    if not rows:
        raise InputError(f"{dataset.name}: no row has a grade in every file. Grade the files.")
    members = [
        replace(member, entries=[entry for row in rows if (entry := entries[row])])
        for member, entries in zip(dataset.members, graded, strict=True)
    ]
    return replace(dataset, gold=[dataset.gold[row] for row in rows], members=members)


def _split(dataset: LinedUp, column: str, is_one_of_several: bool) -> list[LinedUp]:
    first = dataset.members[0]
    rows = defaultdict(list)
    for row, value in enumerate(column_values(first.entries, column, "--split-by", first.source)):
        rows[as_name(value) or MISSING].append(row)
    if len(rows) > MOST_PARTS:
        raise InputError(
            f"{first.source}: {column!r} has {len(rows):,} values, and --split-by takes at most "
            f"{MOST_PARTS}. Use --by to make buckets of it."
        )
    prefix = f"{dataset.name}: " * is_one_of_several
    return [
        replace(dataset.only(own), name=prefix + value, skipped=dataset.skipped * (number == 0))
        for number, (value, own) in enumerate(sorted(rows.items()))
    ]
