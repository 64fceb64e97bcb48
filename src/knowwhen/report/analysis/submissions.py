"""What a report is asked about: the files, their names, and how each is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from knowwhen.errors import InputError, count, look_up, setting
from knowwhen.records.fields import PARSERS, is_blank
from knowwhen.records.sources import Source
from knowwhen.records.system_files import (
    FileEntry,
    SystemFile,
    TextLayout,
    header_of,
    read_system_file,
)
from knowwhen.report.tasks.registry import DEFAULT_TASK, OTHER_NAMES, TASKS
from knowwhen.report.tasks.task import Task

PerFile = TypeVar("PerFile")
OutputSources = Source | Sequence[Source] | Mapping[str, Source]

IN_EVERY_TASK = {name: PARSERS[name] for name in ("id", "model", "confidence", "decision")}


@dataclass(frozen=True, slots=True)
class Submission:
    """One system's outputs, and whatever the user said about them."""

    source: Source
    name: str | None
    dataset: str | None
    gold: Source | None
    train: Source | None


def submissions(
    data: OutputSources,
    names: Sequence[str] | None,
    datasets: Sequence[str] | None,
    gold: Source | Sequence[Source] | None,
    train: Source | Sequence[Source] | None,
) -> list[Submission]:
    """Pair each system's outputs with its settings, which are given once or once for each."""
    if isinstance(data, Mapping):
        data, names = list(data.values()), names or list(map(str, data))
    sources = _as_sources(data)
    if not sources:
        raise InputError("There is nothing to report on. Give at least one set of outputs.")

    def per_file(setting_name: str, given: list[PerFile]) -> Sequence[PerFile | None]:
        if len(given) not in (0, 1, len(sources)):
            raise InputError(
                f"{setting_name} is given {len(given)} times for {count(len(sources), 'file')}. "
                "Give it once for all, or once for each file, in their order."
            )
        return given * (len(sources) // len(given)) if given else [None] * len(sources)

    columns = (
        per_file(setting("names", flag="--name"), as_list(names)),
        per_file(setting("datasets", flag="--dataset"), as_list(datasets)),
        per_file(setting("gold"), _as_sources(gold)),
        per_file(setting("train"), _as_sources(train)),
    )
    return list(map(Submission, sources, *columns))


def _as_sources(given: Source | Sequence[Source] | None) -> list[Source]:
    """Return a list of sources. A list of rows is one source."""
    if given is None:
        return []
    if isinstance(given, list | tuple) and not any(isinstance(row, Mapping) for row in given):
        return list(given)
    return [given]


def as_list(given: Sequence[str] | None) -> list[str]:
    """Return a list of names, also where a single one was given."""
    return [given] if isinstance(given, str) else list(given or ())


def path_of(source: Source | None) -> Path | None:
    """Return the path of a source, or None if it is in memory."""
    return Path(source) if isinstance(source, str | os.PathLike) else None


def task_name(asked: str | None, first: Submission) -> str:
    """Return the name of the task: the one asked for, or else the one in a JSON file's header."""
    for path in (path_of(first.source), path_of(first.gold)):
        if asked is None and path:
            stated = str(header_of(path).get("task_name"))
            asked = stated if stated in TASKS or stated in OTHER_NAMES else None
    name = DEFAULT_TASK if asked is None else OTHER_NAMES.get(asked, asked)
    look_up("task", name, TASKS)
    return name


def read_gold(source: Source, task: Task, in_memory: str) -> SystemFile:
    """Read a file of inputs and labels. `in_memory` is its name if it has no path."""
    layout = TextLayout([*task.inputs, *task.labels], task.token_lines, f"Check {setting('task')}.")
    return _read(source, task, layout if task.has_text_files else None, in_memory)


def read_outputs(submission: Submission, task: Task, in_memory: str) -> SystemFile:
    """Read a system's outputs. Without a gold file, they hold the inputs and labels too."""
    layout: TextLayout | None = None
    whole = [*task.inputs, *task.labels, *task.outputs]
    if submission.gold is not None:
        columns = [*task.inputs, *task.outputs] if task.token_lines else [*task.outputs]
        wider = whole if task.has_text_files else []
        layout = TextLayout(columns, task.token_lines, f"Check {setting('task')}.", wider)
    elif task.has_text_files:
        layout = TextLayout(
            whole, task.token_lines, f"Or name the gold file with {setting('gold')}."
        )
    return _read(submission.source, task, layout, in_memory)


def _read(source: Source, task: Task, layout: TextLayout | None, in_memory: str) -> SystemFile:
    file = read_system_file(source, layout, in_memory, as_records="answer" in task.outputs)
    parsers = {**IN_EVERY_TASK, **task.parsers}

    def parsed(entry: FileEntry) -> FileEntry:
        if task.rename:
            entry = FileEntry(entry.place, task.rename(entry.fields, file.header), entry.first_line)
        # A system that gave no output is wrong there, whether the file says null or nothing.
        missing = {name: "" for name in task.outputs if is_blank(entry.fields.get(name, 0))}
        return FileEntry(entry.place, entry.fields | missing, entry.first_line).parsed(parsers)

    return replace(file, entries=list(map(parsed, file.entries)))
