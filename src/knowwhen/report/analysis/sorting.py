"""Which files belong to one dataset, and what datasets and systems are called."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from knowwhen.records.formats.text import STANDARD_INPUT, name_of
from knowwhen.records.sources import Source
from knowwhen.records.system_files import SystemFile
from knowwhen.report.analysis.alignment import hints_of
from knowwhen.report.analysis.sources import Submission, path_of
from knowwhen.report.tasks.task import Task
from knowwhen.text.words import words

DATASET_KEYS = ("dataset_name", "sub_dataset_name", "split")
LANGUAGE_KEYS = ("language", "source_language", "target_language")


@dataclass(frozen=True, slots=True)
class Opened:
    number: int
    asked: Submission
    file: SystemFile


def identity(source: Source | None) -> Hashable:
    return path.resolve() if (path := path_of(source)) else id(source)


def _stated_dataset(file: SystemFile) -> str:
    parts = (file.header.get(key) for key in (*DATASET_KEYS, *LANGUAGE_KEYS))
    return "-".join(dict.fromkeys(str(part) for part in parts if part))


def by_dataset(files: list[Opened], task: Task) -> list[list[Opened]]:
    groups: list[list[Opened]] = []
    for file in files:
        home = next((group for group in groups if _same_dataset(group[0], file, task)), None)
        if home is None:
            groups.append([file])
        else:
            home.append(file)
    return groups


def _same_dataset(one: Opened, other: Opened, task: Task) -> bool:
    """Go by --dataset, then --gold, then the headers, then by whether most inputs are shared."""
    if one.asked.dataset is not None:
        return one.asked.dataset == other.asked.dataset
    if one.asked.gold is not None:
        return identity(one.asked.gold) == identity(other.asked.gold)
    stated = _stated_dataset(one.file), _stated_dataset(other.file)
    if all(stated):
        return stated[0] == stated[1]
    inputs = [{entry.fields.get(task.inputs[0]) for entry in o.file.entries} for o in (one, other)]
    if not all(map(any, inputs)):
        return True
    ids = [[entry.fields.get("id") for entry in own.file.entries] for own in (one, other)]
    if any(ids[0]) and ids[0] == ids[1]:
        return True  # If the inputs differ even so, the user has to say which is meant.
    is_template = 2 * len(inputs[0]) < len(one.file.entries)
    names = [*task.inputs, *hints_of(task) * is_template]
    first, second = (_inputs(own.file, names) for own in (one, other))
    return 2 * len(first & second) >= min(len(first), len(second))


def _inputs(file: SystemFile, names: list[str]) -> set[str]:
    """Texts that differ only in case or punctuation were meant to be the same."""
    texts = (str([entry.fields.get(name) for name in names]) for entry in file.entries)
    return {" ".join(words(text)) for text in texts}


def _names_of_a_file(source: Source | None) -> list[str]:
    if (path := path_of(source)) is None:
        return []
    if str(path) == STANDARD_INPUT:
        return [name_of(path)]
    path = path.resolve() if path.name in ("", "..") else path
    return [path.name, str(Path(path.parent.name, path.name)), str(path)]


def dataset_names(group: list[Opened], number: int) -> list[str]:
    first = group[0]
    names = [first.asked.dataset, _stated_dataset(first.file), *_names_of_a_file(first.asked.gold)]
    path = path_of(first.asked.source)
    return [*filter(None, names), *_names_of_a_file(path), f"Dataset {number + 1}"]


def system_names(own: Opened, in_a_grid: bool) -> list[str]:
    """Files of one system differ from dataset to dataset, so a grid prefers what they state."""
    if own.asked.name is not None:
        return [own.asked.name]
    models = {entry.fields.get("model") for entry in own.file.entries}
    stated = own.file.header.get("system_name") or (models.pop() if len(models) == 1 else None)
    names = _names_of_a_file(own.asked.source) or [own.file.name]
    return [str(stated), *names] if stated and in_a_grid else names


def distinct(choices: list[list[str]]) -> list[str]:
    """Take the first of each one's names, or a later one until no two are alike."""
    for depth in range(max(map(len, choices))):
        names = [own[min(depth, len(own) - 1)] for own in choices]
        if len(set(names)) == len(names):
            return names
    return [f"{own[0]} ({number})" for number, own in enumerate(choices, start=1)]
