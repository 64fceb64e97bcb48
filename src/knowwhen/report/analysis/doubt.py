"""Answers without labels: in place of which are wrong, a report shows which are doubtful."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from knowwhen.errors import InputError
from knowwhen.records.record import Record
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.metrics import Metric, mean_of, with_ones
from knowwhen.report.tasks.question_answering import MULTIPLE_CHOICE, OPEN_QA
from knowwhen.report.tasks.task import Measurement, Task, TaskData
from knowwhen.stats.arrays import Floats

DOUBTFUL_SHARE = 0.25
DOUBTFUL = Metric("doubtful", "Doubtful", "share in the lowest quarter", "share", better="lower")
MEAN_CONFIDENCE = Metric("confidence", "Confidence", "the mean of what it says", better=None)
MEAN_SCORE = Metric("score", "Score", "the mean; it is no probability", digits=3, better=None)
ANSWERED = Metric("coverage", "Coverage", "share of rows answered", "share", better=None)
GUARANTEED = Metric(
    "guaranteed", "Guaranteed", "share of rows that the guarantee covers", "share", better=None
)


def lacks_labels(entries: Sequence[FileEntry], task: Task) -> bool:
    """Tell whether these are answers of which not one has a label or anything to grade it by."""
    if task is not OPEN_QA and task is not MULTIPLE_CHOICE:
        return False
    return any("answer" in entry.fields for entry in entries) and not any(
        entry.fields.keys() & {"correct", "wrong_spans", "answers.option_index"}
        or any(entry.fields.get("references", ()))
        for entry in entries
    )


def nothing_to_show(source: str, path: str | None) -> InputError:
    """Return the error for answers with neither labels nor confidences."""
    file = shlex.quote(path or "answers.jsonl")
    return InputError(
        f"{source}: no row has a 'correct' label, 'references' or a 'confidence', so there is "
        "nothing to report yet. To see the most doubtful answers, which takes no labels, run:\n"
        f"  knowwhen fit {file} --no-labels -o calibrator\n"
        f"  knowwhen score calibrator {file} -o scored.jsonl\n"
        "  knowwhen report scored.jsonl -o report.html\n"
        "If a column holds labels, give --map correct=COLUMN or --map references=COLUMN. To make "
        "some, use `knowwhen label`."
    )


def measuring_doubt(task: Task) -> Task:
    """Return the task with the same features and examples, but with no metric that needs labels."""
    return replace(task, measure=partial(_measure, of_task=task.measure), grade=None)


def _measure(data: TaskData, of_task: Callable[[TaskData], Measurement]) -> Measurement:
    (entries,) = data.outputs
    records = [Record(row=entry.fields) for entry in entries]
    confidence = _confidences(entries)
    # The cutoff is that of the whole file, so that the parts of a split one can be compared.
    cutoff = _cutoff(_confidences(data.whole_gold) if _has_confidence(data) else confidence)
    is_calibrated = all(record.calibrated for record in records)
    columns = {
        DOUBTFUL: confidence < cutoff,
        MEAN_CONFIDENCE if is_calibrated else MEAN_SCORE: confidence,
    }
    if all("decision" in entry.fields for entry in entries):
        columns[ANSWERED] = np.array([entry["decision"] == "answer" for entry in entries])
    if any(record.guaranteed is not None for record in records):
        columns[GUARANTEED] = np.array([bool(record.guaranteed) for record in records])
    measured = of_task(data)
    outcome = replace(
        measured.outcomes[0], counts=with_ones(*columns.values()), right=None, confusion=None
    )
    formulas = {metric: mean_of(column) for column, metric in enumerate(columns, start=1)}
    return replace(measured, formulas=formulas, outcomes=[outcome])


def _has_confidence(data: TaskData) -> bool:
    """Tell whether `whole_gold` is the scored file itself, and no separate file of questions."""
    return data.gold[0].place == data.outputs[0][0].place and "confidence" in data.gold[0].fields


def _confidences(entries: Sequence[FileEntry]) -> Floats:
    return np.array([entry["confidence"] for entry in entries if "confidence" in entry.fields])


def _cutoff(confidence: Floats) -> float:
    """Return the score below which lies a quarter of the answers, as nearly as ties allow."""
    values, ties = np.unique(confidence, return_counts=True)
    if len(values) == 1:
        return float(values[0])
    shares_below = np.cumsum(ties)[:-1] / len(confidence)
    return float(values[1 + np.abs(shares_below - DOUBTFUL_SHARE).argmin()])
