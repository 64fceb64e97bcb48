"""The datasets of a report: which files belong to each, and their rows lined up."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.evaluation.scored import dataset_for_intervals
from knowwhen.records.details import DETAIL_FIELDS
from knowwhen.records.formats.text import STANDARD_INPUT, name_of
from knowwhen.records.record import LABEL_SAMPLE, SCORE_FIELDS, SIGNAL_FIELDS, Record, Row
from knowwhen.records.sources import Source
from knowwhen.records.system_files import FileEntry, SystemFile
from knowwhen.report.analysis.alignment import align, check_training
from knowwhen.report.analysis.columns import MISSING, as_name, column_values
from knowwhen.report.analysis.doubt import lacks_labels, nothing_to_show
from knowwhen.report.analysis.submissions import Submission, path_of, read_gold, read_outputs
from knowwhen.report.tasks.task import Task
from knowwhen.stats.arrays import Ints
from knowwhen.text.words import words

# A gold file may be another system's log. What that system did must not carry over.
FIELDS_OF_A_SYSTEM = SCORE_FIELDS | SIGNAL_FIELDS | {"correct", "grader", "model", "reasoning"}
FIELDS_OF_A_SYSTEM |= {
    "predictions",
    "predicted_answers.option_index",
    "judge_correct",
    "wrong_spans",
    "tool_calls",
    "steps",
    *DETAIL_FIELDS,
    LABEL_SAMPLE,
}
QUESTION_FIELDS = {"question", "context", "choices"}
MOST_PARTS = 50

DATASET_KEYS = ("dataset_name", "sub_dataset_name", "split")
LANGUAGE_KEYS = ("language", "source_language", "target_language")


@dataclass(frozen=True, slots=True)
class OutputFile:
    """A system's file as it was read, before it is lined up with others."""

    number: int  # Its place among the files.
    submission: Submission
    file: SystemFile


@dataclass(frozen=True, slots=True)
class AlignedSystem:
    """A system's outputs on one dataset, in the order of the gold examples."""

    number: int  # Its place among the files.
    name: str
    source: str
    entries: list[FileEntry]
    before_grading: list[FileEntry]  # With the rows that have no grade, which a judge's may be.


@dataclass(frozen=True, slots=True)
class AlignedDataset:
    """A dataset's gold examples, with every system's output for each."""

    name: str
    gold: list[FileEntry]
    systems: list[AlignedSystem]
    whole_gold: list[FileEntry]  # Before any was left out, or split off.
    left_out: list[FileEntry]
    train: list[FileEntry] | None
    has_labels: bool = True


def load_datasets(asked: Sequence[Submission], task: Task, *, skip: bool) -> list[AlignedDataset]:
    """Read the files, sort them into datasets, and line up and grade each dataset's rows."""
    outputs = []
    for number, submission in enumerate(asked):
        unnamed = "The data" if len(asked) == 1 else f"System {number + 1}"
        file = read_outputs(submission, task, submission.name or unnamed)
        outputs.append(OutputFile(number, submission, file))
    groups = _by_dataset(outputs, task)
    names = _distinct([_dataset_names(group, number) for number, group in enumerate(groups)])
    loaded = [
        _lined_up(name, group, task, skip, in_a_grid=len(groups) > 1)
        for name, group in zip(names, groups, strict=True)
    ]
    if all(lacks_labels(system.entries, task) for data in loaded for system in data.systems):
        return [_with_confidence(loaded[0], asked)]
    return [_graded(dataset, task) for dataset in loaded]


def _lined_up(
    name: str, group: list[OutputFile], task: Task, skip: bool, in_a_grid: bool
) -> AlignedDataset:
    """Line up a dataset's files with its gold file, or with the first of them if it has none."""
    asked = [output.submission for output in group]
    if len({(_identity(given.gold), _identity(given.train)) for given in asked}) > 1:
        raise InputError(
            f"The files of {name} have different gold or training files. Give them the same, or "
            f"tell them apart with {setting('datasets', flag='--dataset')}."
        )
    gold_source, files = asked[0].gold, [output.file for output in group]
    base = files[0] if gold_source is None else read_gold(gold_source, task, "The gold data")
    matches = [align(base, file, task, skip, is_gold=gold_source is not None) for file in files]
    rows = sorted(set(matches[0]).intersection(*matches))
    if not rows:
        raise InputError(f"No {task.example} of {base.name} is in every file. Check the files.")
    rows_by_file = [[match[row] for row in rows] for match in matches]
    left_out = max(base.other_than(rows), *map(SystemFile.other_than, files, rows_by_file), key=len)
    if left_out:
        lost = count(len(left_out), task.example)
        warn(f"{name}: left out {lost} on which the files do not line up.")

    gold, systems = base.only(rows).entries, []
    names = _distinct([_system_names(output, in_a_grid) for output in group])
    for output, system_name, kept in zip(group, names, rows_by_file, strict=True):
        entries = output.file.only(kept).entries
        if gold_source is not None:
            entries = [_joined(*pair, task) for pair in zip(gold, entries, strict=True)]
        source = output.file.name
        systems.append(AlignedSystem(output.number, system_name, source, entries, entries))
    train = _training(asked[0].train, task)
    return AlignedDataset(name, gold, systems, base.entries, left_out, train)


def _joined(gold: FileEntry, output: FileEntry, task: Task) -> FileEntry:
    """Return an output with its gold example's fields. The gold references overrule its own."""
    given = {
        name: value
        for name, value in gold.fields.items()
        if name not in FIELDS_OF_A_SYSTEM and name not in task.outputs
    }
    labels = {"references": given["references"]} if "references" in given else {}
    return FileEntry(output.place, given | output.fields | labels, output.first_line)


def _training(source: Source | None, task: Task) -> list[FileEntry] | None:
    if source is None:
        return None
    file = read_gold(source, task, "The training data")
    check_training(file, task)
    return file.entries


def _only(dataset: AlignedDataset, rows: Sequence[int]) -> AlignedDataset:
    def chosen(entries: list[FileEntry]) -> list[FileEntry]:
        return [entries[row] for row in rows]

    systems = [replace(system, entries=chosen(system.entries)) for system in dataset.systems]
    return replace(dataset, gold=chosen(dataset.gold), systems=systems)


def _graded(dataset: AlignedDataset, task: Task) -> AlignedDataset:
    """Keep the examples that have a grade for every system, so that all figures compare."""
    if task.grade is None:
        return dataset
    by_system = [task.grade(system.entries, system.source) for system in dataset.systems]
    graded, left_out = [], list(dataset.left_out)
    for row, entries in enumerate(zip(*by_system, strict=True)):
        if all("correct" in entry.fields for entry in entries):
            graded.append(row)
        else:
            left_out.append(entries[0])
    if not graded:
        raise InputError(f"{dataset.name}: no row has a grade in every file. Grade the files.")
    pairs = zip(dataset.systems, by_system, strict=True)
    systems = [replace(system, entries=entries) for system, entries in pairs]
    return _only(replace(dataset, systems=systems, left_out=left_out), graded)


def _with_confidence(dataset: AlignedDataset, asked: Sequence[Submission]) -> AlignedDataset:
    """Keep those answers of a file without labels that have a confidence."""
    system = dataset.systems[0]
    scored = [row for row, entry in enumerate(system.entries) if "confidence" in entry.fields]
    if not scored:
        path = path_of(asked[0].source)
        raise nothing_to_show(system.source, str(path) if path else None)
    if len(asked) > 1:
        raise InputError(
            "No file has a 'correct' label or 'references', so nothing can show which is better. "
            "Report on one file at a time, or label some answers with `knowwhen label`."
        )
    left_out = [entry for entry in system.entries if "confidence" not in entry.fields]
    return _only(replace(dataset, left_out=dataset.left_out + left_out, has_labels=False), scored)


def split_dataset(
    dataset: AlignedDataset, column: str, is_one_of_several: bool
) -> list[AlignedDataset]:
    """Make a dataset of each value of a column."""

    def by_value(entries: list[FileEntry]) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, value in enumerate(column_values(entries, column)):
            rows[as_name(value) or MISSING].append(row)
        return rows

    parts, lost = by_value(dataset.systems[0].entries), by_value(dataset.left_out)
    if len(parts) > MOST_PARTS:
        raise InputError(
            f"{dataset.systems[0].source}: {column!r} has {len(parts):,} values, and "
            f"{setting('split_by')} takes at most {MOST_PARTS}. Use {setting('by')} to make "
            "buckets of it."
        )
    ungraded = [by_value(system.before_grading) for system in dataset.systems]

    def part(value: str, rows: list[int]) -> AlignedDataset:
        systems = [
            replace(system, before_grading=[system.before_grading[row] for row in rows_of[value]])
            for system, rows_of in zip(dataset.systems, ungraded, strict=True)
        ]
        return _only(replace(dataset, systems=systems), rows)

    return [
        replace(
            part(value, rows),
            name=f"{dataset.name}: {value}" if is_one_of_several else value,
            left_out=[dataset.left_out[row] for row in lost[value]],
        )
        for value, rows in sorted(parts.items())
    ]


def _identity(source: Source | None) -> Hashable:
    """Return a value that is equal for two mentions of one file."""
    return path.resolve() if (path := path_of(source)) else id(source)


def _stated_dataset(file: SystemFile) -> str:
    """Return the name of the dataset in a file's header, or nothing."""
    parts = (file.header.get(key) for key in (*DATASET_KEYS, *LANGUAGE_KEYS))
    return "-".join(dict.fromkeys(str(part) for part in parts if part))


def _by_dataset(outputs: list[OutputFile], task: Task) -> list[list[OutputFile]]:
    groups: list[list[OutputFile]] = []
    for output in outputs:
        if found := next((group for group in groups if _same_dataset(group[0], output, task)), []):
            found.append(output)
        else:
            groups.append([output])
    return groups


def _same_dataset(one: OutputFile, other: OutputFile, task: Task) -> bool:
    """Tell whether two files are outputs on one dataset.

    The names that the user gave decide, then the gold files, then the files' headers, and last
    whether they share most of their inputs.
    """
    if one.submission.dataset is not None:
        return one.submission.dataset == other.submission.dataset
    if one.submission.gold is not None:
        return _identity(one.submission.gold) == _identity(other.submission.gold)
    files = one.file, other.file
    stated = [_stated_dataset(file) for file in files]
    if all(stated):
        return stated[0] == stated[1]
    inputs = [{entry.fields.get(task.inputs[0]) for entry in file.entries} for file in files]
    if not all(map(any, inputs)):
        return True
    ids = [[entry.fields.get("id") for entry in file.entries] for file in files]
    if any(ids[0]) and ids[0] == ids[1]:
        return True  # If the inputs differ even so, the user has to say which is meant.
    is_template = 2 * len(inputs[0]) < len(one.file.entries)
    names = [*task.inputs, *task.tie_breakers] if is_template else list(task.inputs)
    first, second = (_inputs(file, names) for file in files)
    return 2 * len(first & second) >= min(len(first), len(second))


def _inputs(file: SystemFile, names: list[str]) -> set[str]:
    """Return the distinct inputs of a file, ignoring case and punctuation."""
    texts = (str([entry.fields.get(name) for name in names]) for entry in file.entries)
    return {" ".join(words(text)) for text in texts}


def _names_of_a_file(source: Source | None) -> list[str]:
    """Return ever longer names for a file, from its last part to its whole path."""
    if (path := path_of(source)) is None:
        return []
    if str(path) == STANDARD_INPUT:
        return [name_of(path)]
    path = path.resolve() if path.name in ("", "..") else path
    return [path.name, str(Path(path.parent.name, path.name)), str(path)]


def _dataset_names(group: list[OutputFile], number: int) -> list[str]:
    """Return what a dataset could be called, the best name first."""
    asked = group[0].submission
    given = filter(None, [asked.dataset, _stated_dataset(group[0].file)])
    of_files = _names_of_a_file(asked.gold) + _names_of_a_file(asked.source)
    return [*given, *of_files, f"Dataset {number + 1}"]


def _system_names(output: OutputFile, in_a_grid: bool) -> list[str]:
    """Return what a system could be called, the best name first.

    One system has a different file on each dataset, so a grid prefers the name that they state.
    """
    if output.submission.name is not None:
        return [output.submission.name]
    models = {entry.fields.get("model") for entry in output.file.entries}
    stated = output.file.header.get("system_name") or (models.pop() if len(models) == 1 else None)
    names = _names_of_a_file(output.submission.source) or [output.file.name]
    return [str(stated), *names] if stated and in_a_grid else names


def _distinct(choices: list[list[str]]) -> list[str]:
    """Choose one name from each list: the first, or a later one until no two are alike."""
    for depth in range(max(map(len, choices))):
        names = [options[min(depth, len(options) - 1)] for options in choices]
        if len(set(names)) == len(names):
            return names
    return [f"{options[0]} ({number})" for number, options in enumerate(choices, start=1)]


def example_groups(system: AlignedSystem, task: Task, group_by: str | None) -> Ints:
    """Number the groups of examples that are resampled together.

    Repeats of an input are one group, and so are rows that share a value of `group_by`.
    """
    numbers: dict[Hashable, int] = {}

    def as_a_question(entry: FileEntry) -> Row:
        if "question" in task.inputs:
            return {name: entry.fields[name] for name in entry.fields.keys() & QUESTION_FIELDS}
        given = tuple(entry.fields.get(name) for name in task.inputs)
        return {"question": str(numbers.setdefault(given, len(numbers))) if any(given) else ""}

    values = column_values(system.entries, group_by or "")
    records = [
        Record(**as_a_question(entry), row={group_by: as_name(value)} if group_by else {})
        for entry, value in zip(system.entries, values, strict=True)
    ]
    return dataset_for_intervals(system.source, records, group_by).groups
