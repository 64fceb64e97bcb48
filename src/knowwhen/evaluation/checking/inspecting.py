"""Find out what a file holds, before anything is fitted on it."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from knowwhen.errors import InputError
from knowwhen.evaluation.checking.advice import next_steps
from knowwhen.evaluation.checking.findings import FileCheck
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL, signals_of
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.fields import PARSERS, is_blank
from knowwhen.records.grouping import bare_questions
from knowwhen.records.options import OptionedPath, options_for
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import Record
from knowwhen.records.sources import read_records, source_name
from knowwhen.records.wrappers import plain_form
from knowwhen.storage.files import StrPath


def check_file(file: StrPath, flags: str) -> FileCheck:
    """Describe a file. `flags` are those it is read with, which the next command needs too."""
    options = options_for(file)
    mapping: dict[str, str] = {}
    bad = options.bad_rows or BadRows(None)
    source = OptionedPath(os.fspath(file), replace(options, bad_rows=bad))
    read = read_records(source, columns=["question"], on_mapping=mapping.update)
    records = list(without_placeholders(read, look_ahead=sys.maxsize))
    # If most rows fail, it is a flag that is missing, and the first problem names it.
    if len(bad.places) >= len(records):
        raise InputError(bad.first_problems[0])
    cells = (pair for record in records for pair in record.row.items())
    columns = dict.fromkeys(name for name, cell in cells if not is_blank(cell))
    labels = Counter(record.correct for record in records)
    signals = Counter(name for record in records for name in signals_of(record, ()))
    if len(models := sorted({record.model for record in records} - {""})) < 2:
        del signals["model"]
    unlabelled = [record for record in records if record.correct is None]
    near_repeats = _near_repeats(records)
    usable = [name for name, rows in signals.items() if rows >= FEWEST_ROWS_WITH_A_SIGNAL]
    found = FileCheck(
        file=source_name(file),
        rows=len(records),
        bad_rows=len(bad.places),
        problems=bad.first_problems,
        fields={name: mapping.get(name, name) for name in PARSERS if name in columns},
        other_columns=[str(name) for name in columns if name not in PARSERS],
        right=labels[True],
        wrong=labels[False],
        with_references=sum(bool(record.references) for record in unlabelled),
        signals=dict(sorted(signals.items())),
        usable_signals=sorted(usable),
        empty_answers=sum(not record.answer for record in records) if "answer" in columns else 0,
        repeated_questions=len(records) - len({_question(record) for record in records}),
        near_repeats=len(near_repeats),
        first_near_repeat=near_repeats[0] if near_repeats else None,
        conflicts=_conflicts(records),
        models=models,
    )
    if bad.places and not options.bad_rows:
        flags = f"{flags} --skip-bad-rows".strip()
    advice, (command, *later) = next_steps(found, os.fspath(file), flags)
    return replace(found, advice=advice, next_command=command, later_commands=tuple(later))


def _question(record: Record) -> Hashable:
    """Return a key that is equal for repeats of a question."""
    return plain_form(record.question), record.context, record.choices


def _conflicts(records: Sequence[Record]) -> list[tuple[str, str]]:
    """Return the places of pairs of rows that differ only in their label."""
    places: dict[Hashable, dict[bool, str]] = defaultdict(dict)
    for record in records:
        if record.correct is not None:
            key = record.question.strip(), record.context, record.choices, record.answer.strip()
            places[key].setdefault(record.correct, record.place)
    by_answer = (by_label.values() for by_label in places.values())
    return [(first, rest[0]) for first, *rest in by_answer if rest]


def _near_repeats(records: Sequence[Record]) -> list[tuple[str, str]]:
    """Pair each new wording of a question with the place where that question was first asked."""
    wordings: dict[str, dict[str, str]] = defaultdict(dict)
    questions = [record.question for record in records]
    for record, bare in zip(records, bare_questions(questions), strict=True):
        wordings[bare].setdefault(plain_form(record.question), record.place)
    places = (by_wording.values() for by_wording in wordings.values())
    return [(first, later) for first, *rest in places for later in rest]
