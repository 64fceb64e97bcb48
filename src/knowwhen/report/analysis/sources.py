"""What a report is asked about: the files, their names, and how each is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from knowwhen.errors import InputError, count, look_up
from knowwhen.records.fields import PARSERS, is_blank
from knowwhen.records.sources import Source
from knowwhen.records.system_files import Entry, Layout, SystemFile, header_of, read_system_file
from knowwhen.report.tasks import DEFAULT_TASK, OTHER_NAMES, TASKS
from knowwhen.report.tasks.task import Task

Given = TypeVar("Given")
Sources = Source | Sequence[Source] | Mapping[str, Source]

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
    data: Sources,
    names: Sequence[str] | None,
    datasets: Sequence[str] | None,
    gold: Source | Sequence[Source] | None,
    train: Source | Sequence[Source] | None,
) -> list[Submission]:
    if isinstance(data, Mapping):
        data, names = list(data.values()), names or list(map(str, data))
    sources = several(data)
    if not sources:
        raise InputError("There is nothing to report on. Give at least one set of outputs.")

    def for_each(flag: str, given: list[Given]) -> Sequence[Given | None]:
        if len(given) not in (0, 1, len(sources)):
            raise InputError(
                f"{flag} is given {len(given)} times for {count(len(sources), 'file')}. Give it "
                "once for all, or once for each file, in their order."
            )
        return given * (len(sources) // len(given)) if given else [None] * len(sources)

    return list(
        map(
            Submission,
            sources,
            for_each("--name", texts(names)),
            for_each("--dataset", texts(datasets)),
            for_each("--gold", several(gold)),
            for_each("--train", several(train)),
        )
    )


def several(given: Source | Sequence[Source] | None) -> list[Source]:
    """Tell a list of sources from a list of rows, which is one source."""
    if given is None:
        return []
    if isinstance(given, list | tuple) and not any(isinstance(row, Mapping) for row in given):
        return list(given)
    return [given]


def texts(given: Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def path_of(source: Source | None) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) else None


def task_name(asked: str | None, first: Submission) -> str:
    """Go by --task, then by the header of a JSON file."""
    for path in (path_of(first.source), path_of(first.gold)):
        if asked is None and path:
            stated = str(header_of(path).get("task_name"))
            asked = stated if stated in TASKS or stated in OTHER_NAMES else None
    name = DEFAULT_TASK if asked is None else OTHER_NAMES.get(asked, asked)
    look_up("task", name, TASKS)
    return name


def read_gold(source: Source, task: Task, in_memory: str) -> SystemFile:
    layout = Layout([*task.inputs, *task.labels], task.token_lines, "Check --task.")
    return _read(source, task, layout if task.has_text_files else None, in_memory)


def read_outputs(submission: Submission, task: Task, in_memory: str) -> SystemFile:
    layout: Layout | None = None
    whole = [*task.inputs, *task.labels, *task.outputs]
    if submission.gold is not None:
        tokens = task.inputs if task.token_lines else ()
        wider = whole if task.has_text_files else []
        layout = Layout([*tokens, *task.outputs], task.token_lines, "Check --task.", wider)
    elif task.has_text_files:
        layout = Layout(whole, task.token_lines, "Or name the gold file with --gold.")
    return _read(submission.source, task, layout, in_memory)


def _read(source: Source, task: Task, layout: Layout | None, in_memory: str) -> SystemFile:
    file = read_system_file(source, layout, in_memory, as_records="answer" in task.outputs)
    parsers = {**IN_EVERY_TASK, **task.parsers}

    def typed(entry: Entry) -> Entry:
        if task.rename:
            entry = Entry(entry.place, task.rename(entry.fields, file.header), entry.first_line)
        # A system that gave no output is wrong there, whether the file says null or nothing.
        nulls = {name: "" for name in task.outputs if is_blank(entry.fields.get(name, 0))}
        return Entry(entry.place, entry.fields | nulls, entry.first_line).parsed(parsers)

    return replace(file, entries=list(map(typed, file.entries)))
