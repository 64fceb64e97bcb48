"""What a file holds, before anything is fitted on it."""

import os
import re
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from knowwhen.errors import InputError, count
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL, signals_of
from knowwhen.fitting.reading import FEWEST_OF_EACH_OUTCOME, FEWEST_ROWS
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.columns import map_flag
from knowwhen.records.fields import PARSERS, is_blank
from knowwhen.records.formats.text import STANDARD_INPUT
from knowwhen.records.listing import is_several
from knowwhen.records.names import key_of
from knowwhen.records.options import OptionedPath, options_for
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import Record
from knowwhen.records.sources import read_records, source_name
from knowwhen.storage.files import StrPath
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap
from knowwhen.text.words import words

ROWS_FOR_A_GUARANTEE = 500
MOST_COLUMNS_NAMED = 12
TITLE_WIDTH = 13
MAY_HOLD_GRADES = re.compile(
    "score|rating|grade|label|verdict|result|accura|correct|success|feedback|thumb"
)


@dataclass(frozen=True, slots=True)
class FileCheck:
    """What `knowwhen check` found in a file, and the command that it advises next."""

    file: str
    rows: int
    bad_rows: int
    problems: list[str]  # Those of the first bad rows.
    fields: dict[str, str]  # Each field that is there, with where it is read from.
    other_columns: list[str]
    right: int
    wrong: int
    with_references: int  # Of the rows without a label.
    signals: dict[str, int]  # How many rows have each.
    usable_signals: list[str]
    empty_answers: int
    repeated_questions: int  # Rows that ask what an earlier row did.
    conflicts: list[tuple[str, str]]  # Rows that differ only in their label.
    advice: str = ""
    next_command: str = ""

    def summary(self) -> str:
        """Return what `knowwhen check` prints."""
        fields = (
            name if name == source else f"{name} from {source}"
            for name, source in self.fields.items()
        )
        others = self.other_columns[:MOST_COLUMNS_NAMED]
        if others != self.other_columns:
            others.append("…")
        signals = (
            f"{name} in {rows:,}{'' if name in self.usable_signals else ' (not usable)'}"
            for name, rows in self.signals.items()
        )
        repeats = f"{count(self.repeated_questions, 'row')} with an earlier row's question"
        lines = {
            "Fields": ", ".join(fields),
            "Other columns": ", ".join(others),
            "Labels": self._labels(),
            "Signals": ", ".join(signals) or "None, so a calibrator would go by the text alone",
            "Empty answers": f"{self.empty_answers:,}" if self.empty_answers else "",
            "Repeats": repeats if self.repeated_questions else "No question is asked twice",
            "Conflicts": self._conflicts(),
            "Bad rows": f"{self.bad_rows:,}, such as" if self.bad_rows else "",
        }
        rows = [(title.ljust(TITLE_WIDTH), text) for title, text in lines.items() if text]
        indent = " " * (TITLE_WIDTH + 4)
        problems = (wrap(indent + problem, indent + "  ") for problem in self.problems)
        table = "\n".join([format_table(rows, wrap_last=True), *problems])
        title = f"{self.file} has {count(self.rows, 'record')}."
        return "\n\n".join([title, table, wrap(self.advice), f"  {self.next_command}"])

    def _labels(self) -> str:
        labelled, parts = self.right + self.wrong, []
        if labelled:
            parts.append(
                f"{self.right:,} right ({self.right / labelled:.0%}), {self.wrong:,} wrong"
            )
        if self.with_references:
            parts.append(f"{self.with_references:,} with references to grade by")
        if missing := self.rows - labelled - self.with_references:
            parts.append(f"{missing:,} with neither a label nor references")
        return ", ".join(parts)

    def _conflicts(self) -> str:
        if not self.conflicts:
            return "No answer is marked both right and wrong"
        first, second = self.conflicts[0]
        marked = f"{count(len(self.conflicts), 'answer')} marked both right and wrong"
        return f"{marked}, as in {first} and {second.removeprefix(f'{self.file}, ')}"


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
    if len({record.model for record in records} - {""}) < 2:
        del signals["model"]
    unlabelled = [record for record in records if record.correct is None]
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
        conflicts=_conflicts(records),
    )
    advice, command, ending = _next_step(found)
    if command == "label" and os.fspath(file) == STANDARD_INPUT:
        advice = f"{advice.removesuffix(':')} with `label`, which needs the rows in a file:"
        command, ending = "convert", f"-o {_unused('answers.jsonl')}"
    elif command == "label" and is_several(file):
        ending = f"-o {_unused('graded.jsonl')}"
    skipping = "--skip-bad-rows" if bad.places and not options.bad_rows else ""
    parts = ("knowwhen", command, shlex.quote(os.fspath(file)), flags, skipping, ending)
    return replace(found, advice=advice, next_command=" ".join(filter(None, parts)))


def _unused(name: str) -> str:
    """Return the name, with a number added if needed, so that a command replaces no file."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = path.with_stem(f"{Path(name).stem}-{number}")
    return str(path)


def _question(record: Record) -> Hashable:
    """Return a key that is equal for repeats of a question."""
    return " ".join(words(record.question)) or record.question, record.context, record.choices


def _conflicts(records: Sequence[Record]) -> list[tuple[str, str]]:
    """Return the places of pairs of rows that differ only in their label."""
    places: dict[Hashable, dict[bool, str]] = defaultdict(dict)
    for record in records:
        if record.correct is not None:
            key = record.question.strip(), record.context, record.choices, record.answer.strip()
            places[key].setdefault(record.correct, record.place)
    by_answer = (by_label.values() for by_label in places.values())
    return [(first, rest[0]) for first, *rest in by_answer if rest]


def _next_step(found: FileCheck) -> tuple[str, str, str]:
    """Return the advice, the command, and the flags that end it."""
    labelled, unlabelled = found.right + found.wrong, found.rows - found.right - found.wrong
    if "answer" not in found.fields:
        advice = "It has no answers. If a column holds them, give --map answer=COLUMN. Otherwise:"
        return advice, "generate", f"--model NAME -o {_unused('answers.jsonl')}"
    if found.with_references:
        return "Grade the answers by their references:", "grade", f"-o {_unused('graded.jsonl')}"
    is_enough = labelled >= FEWEST_ROWS and min(found.right, found.wrong) >= FEWEST_OF_EACH_OUTCOME
    to_a_page, to_a_folder = f"-o {_unused('report.html')}", f"-o {_unused('calibrator')}"
    if labelled and "confidence" in found.fields:
        return "It has confidences and labels, so see how well they agree:", "report", to_a_page
    if is_enough and labelled >= ROWS_FOR_A_GUARANTEE:
        ending = f"{to_a_folder} --max-risk 0.1"
        return "That is enough to fit, and to try a guarantee:", "fit", ending
    if is_enough:
        return "That is enough to fit, though more labels would help:", "fit", to_a_folder
    need = f"Fitting takes {FEWEST_ROWS} labels of both kinds, and a few hundred work much better."
    if not unlabelled:
        return f"{need} Add rows. Until then, see where it fails:", "report", to_a_page
    with_grades = (name for name in found.other_columns if MAY_HOLD_GRADES.search(key_of(name)))
    if not labelled and (column := next(with_grades, None)):
        flag = map_flag("correct", column)
        need += f" If {column!r} holds grades, give {flag}, for a score with --label-threshold."
    return f"{need} Let a model judge with `grade --grader judge`, or judge yourself:", "label", ""
