"""Questions and answers as records, whichever format they came in, and their grades."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from knowwhen.errors import InputError, count
from knowwhen.grading import labelled
from knowwhen.grading.choice import right_options
from knowwhen.records.fields import PARSERS, is_blank, parse_number, parse_text
from knowwhen.records.record import SIGNAL_FIELDS, Record, Row
from knowwhen.records.system_files import Entry, Parser
from knowwhen.report.tasks.overlap import squad_tokens
from knowwhen.text.choices import chosen_option

RECORD_FIELDS = PARSERS.keys() - SIGNAL_FIELDS - {"generation_settings"}
NO_OPTION = -1


def _parse_option(value: object, lowest: int = 0) -> int:
    number = parse_number(value)
    if not (lowest <= number < math.inf and number.is_integer()):
        raise ValueError("which is not the position of an option. Count from 0.")
    return int(number)


FIELDS: dict[str, Parser] = {
    **{name: PARSERS[name] for name in RECORD_FIELDS},
    **dict.fromkeys(("question_mark", "hint"), parse_text),
    "answers.option_index": _parse_option,
    "predicted_answers.option_index": partial(_parse_option, lowest=NO_OPTION),
}


def as_record_fields(row: Row, _: Mapping[str, Any]) -> Row:
    """Give ExplainaBoard's fields the names that a record has for them."""
    row = dict(row)
    for theirs, ours in (("options", "choices"), ("predicted_answer", "answer")):
        if theirs in row and ours not in row:
            row[ours] = row.pop(theirs)
    for theirs, ours in (("answers", "references"), ("predicted_answers", "answer")):
        if theirs not in row or ours in row:
            continue
        given = row.pop(theirs)
        if isinstance(given, dict) and "option_index" in given:
            row[f"{theirs}.option_index"] = given["option_index"]
        texts = _texts(given)
        row[ours] = next(iter(texts), "") if ours == "answer" and isinstance(texts, list) else texts
    if is_blank(row.get("question")) and isinstance(row.get("context"), str):
        row["question"] = row.pop("context")  # A sentence to complete or explain is the question.
    return row


def _texts(given: object) -> object:
    if isinstance(given, list):
        return [_texts(part) for part in given]
    return (
        given.get("text", "" if "option_index" in given else given)
        if type(given) is dict
        else given
    )


def record_of(entry: Entry) -> Record:
    values = {name: entry.fields[name] for name in entry.fields.keys() & RECORD_FIELDS}
    for name in values.keys() & {"context", "references"}:
        values[name] = tuple(filter(None, values[name]))
    if not any(values.get("choices", ())):
        values.pop("choices", None)
    return Record(**values, row=entry.fields, place=entry.place)


def options_of(record: Record) -> tuple[set[int], int | None]:
    """Return the right options and the chosen one. A stated position overrules the text."""
    right, chosen = (
        _stated_option(record, f"{name}.option_index") for name in ("answers", "predicted_answers")
    )
    if chosen is None:
        chosen = chosen_option(record.answer, record.choices)
    options = right_options(record) if right is None else {right}
    return options, None if chosen == NO_OPTION else chosen


def _stated_option(record: Record, name: str) -> int | None:
    option: int | None = record.row.get(name)
    if option is not None and option >= len(record.choices):
        raise InputError(
            f"{record.place}: {name!r} is {option}, but the question has "
            f"{count(len(record.choices), 'option')}. Count them from 0."
        )
    return option


def matches_exactly(record: Record) -> bool:
    """SQuAD's rule. A question with no reference has no answer, and the right reply is empty."""
    return squad_tokens(record.answer) in map(squad_tokens, record.references or [""])


def fills_the_blank(record: Record) -> bool:
    return record.answer.strip() in map(str.strip, record.references)


def grade_answers(
    entries: list[Entry], source: str, rule: Callable[[Record], bool] | None = None
) -> list[Entry]:
    """A label stands. Then come stated options, the task's `rule`, and the default grader."""
    records = []
    for entry in entries:
        record = record_of(entry)
        if record.correct is None and record.choices and _states_options(record):
            right, chosen = options_of(record)
            record = replace(record, correct=chosen in right) if right else record
        elif record.correct is None and record.references and rule and not record.choices:
            record = replace(record, correct=rule(record))
        records.append(record)
    if not any("answer" in entry.fields or "correct" in entry.fields for entry in entries):
        entries[0].require("answer")
    labels = {record.place: record.correct for record in labelled(records, source)}
    return [
        replace(e, fields=e.fields | {"correct": labels[e.place]}) if e.place in labels else e
        for e in entries
    ]


def grade_extracts(entries: list[Entry], source: str) -> list[Entry]:
    for entry in entries:
        entry.require("references", "answer")
    return [
        replace(entry, fields=entry.fields | {"correct": matches_exactly(record_of(entry))})
        for entry in entries
    ]


def _states_options(record: Record) -> bool:
    return "answers.option_index" in record.row or "predicted_answers.option_index" in record.row
