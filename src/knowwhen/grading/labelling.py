"""A person's verdicts on answers, each saved as it is given."""

import json
import os
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from knowwhen.errors import InputError, count, warn
from knowwhen.records.audits import audit_mark
from knowwhen.records.formats.extensions import is_gzipped
from knowwhen.records.formats.text import STANDARD_INPUT
from knowwhen.records.listing import is_several
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS, Record
from knowwhen.records.sources import read_records
from knowwhen.records.writing import check_format, write_rows
from knowwhen.storage.files import check_writable, is_stream
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.wrapping import WIDTH, wrap
from knowwhen.text.words import without_middle

FORMAT_VERSION = 1
GRADER = "person"
LONGEST_SHOWN = 1200
INDENT = " " * 11
ENOUGH_TO_FIT = 100


def key_of(record: Record) -> str:
    """A verdict follows its answer when the file is sorted or grows, and covers its repeats."""
    return fingerprint(record.question, record.context, record.choices, record.answer)


class Labelling:
    def __init__(self, records: Sequence[Record], output: Path, seed: int) -> None:
        self._records, self._output = records, output
        self._journal = journal_of(output)
        self._verdicts = _read_journal(self._journal)
        unlabelled = {key_of(record): record for record in records if record.correct is None}
        self._keys = list(unlabelled)
        # In random order, whatever part gets labelled is a fair sample. A service's audits go
        # first, and skipped answers last.
        due = (key for key in unlabelled if self._verdicts.get(key) is None)
        audited = {key_of(record) for record in records if audit_mark(record)}
        order = sorted(
            due, key=lambda key: (key in self._verdicts, key not in audited, fingerprint(seed, key))
        )
        self._waiting = deque(unlabelled[key] for key in order)
        self._done: list[Record] = []

    @property
    def current(self) -> Record | None:
        return self._waiting[0] if self._waiting else None

    def mark(self, verdict: bool | None) -> None:
        """None skips the answer."""
        self._save(self._waiting[0], verdict)
        self._done.append(self._waiting.popleft())

    def undo(self) -> bool:
        if not self._done:
            return False
        self._save(self._done[-1], None)
        self._waiting.appendleft(self._done.pop())
        return True

    def _save(self, record: Record, verdict: bool | None) -> None:
        entry = {"format_version": FORMAT_VERSION, "answer": key_of(record), "correct": verdict}
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        with self._journal.open("ab") as stream:
            # A line opens with its break, so that it never joins one that a crash cut short.
            stream.write(f"\n{json.dumps(entry)}".encode())
            stream.flush()
            os.fsync(stream.fileno())
        self._verdicts[key_of(record)] = verdict

    def shown(self, *, whole: bool) -> str:
        """A confidence would sway the verdict that it is later judged by, so none is shown."""
        record = self._waiting[0]
        verdicts = [own for key in self._keys if (own := self._verdicts.get(key)) is not None]
        tally = f"{len(verdicts):,} of {len(self._keys):,} labelled, {sum(verdicts):,} right"
        options = (f"{chr(ord('A') + n % 26)}. {own}" for n, own in enumerate(record.choices))
        parts = {
            "Context": "\n\n".join(record.context),
            "Question": "\n".join([record.question, *options]),
            "Reasoning": record.reasoning,
            "Answer": record.answer or "(empty)",
            "Expected": "; ".join(record.references),
        }
        blocks = [f"── {record.place} · {tally} ".ljust(WIDTH, "─")]
        for title, text in parts.items():
            text = text if whole else without_middle(text, LONGEST_SHOWN, " […] ")
            lines = (wrap(INDENT + line, INDENT) for line in text.strip().splitlines())
            if body := "\n".join(lines):
                blocks.append(title.ljust(len(INDENT)) + body.removeprefix(INDENT))
        return "\n\n".join(blocks)

    def labelled(self) -> list[Record]:
        verdicts = (self._verdicts.get(key_of(record)) for record in self._records)
        return [
            record.with_label(own, GRADER) if record.correct is None and own is not None else record
            for record, own in zip(self._records, verdicts, strict=True)
        ]

    def write(self) -> None:
        if self._journal.exists():
            write_rows(self._output, (record.row for record in self.labelled()))

    def summary(self) -> str:
        labels = [record.correct for record in self.labelled() if record.correct is not None]
        said = f"{len(labels):,} of {count(len(self._records), 'row')} have a label"
        lines = [f"{said}: {sum(labels):,} right and {len(labels) - sum(labels):,} wrong."]
        if len(labels) < len(self._records):
            lines[0] += " The same command goes on."
        if not self._journal.exists():
            return f"{lines[0]} Wrote nothing."
        fit = f"knowwhen fit {shlex.quote(str(self._output))} -o calibrator"
        more = "Next" if len(labels) >= ENOUGH_TO_FIT else f"With {ENOUGH_TO_FIT} or more, run"
        return "\n".join([*lines, f"Wrote {self._output}", f"{more}: {fit}"])


@contextmanager
def labelling(file: Path, output: Path | None, seed: int) -> Iterator[Labelling]:
    """The output is written at the end, however that comes, from verdicts that are safe already."""
    if str(file) == STANDARD_INPUT or (output and is_stream(output)):
        raise InputError("`label` takes its verdicts from the terminal. Name files, and not -.")
    if output is None and is_several(file):
        raise InputError(f"{file} is several files. Name one for their rows with -o.")
    plain = file.with_suffix("") if is_gzipped(file) else file
    output = output or plain.with_name(f"{plain.stem}-labelled.jsonl")
    check_format(output)
    for path in (output, journal_of(output)):
        check_writable(path)
    if output.resolve() == file.resolve():
        raise InputError(f"{output} is the file to label. Choose another name for the output.")
    if output.exists() and not journal_of(output).exists():
        raise InputError(
            f"{output} exists without {journal_of(output).name}, so any labels in it would be "
            "lost. To go on from it, label that file. Otherwise choose another -o."
        )
    work = Labelling(list(read_records(file, unread=SCORE_FIELDS | SIGNAL_FIELDS)), output, seed)
    try:
        yield work
    finally:
        work.write()


def journal_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.verdicts")


def _read_journal(path: Path) -> dict[str, bool | None]:
    verdicts = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), start=1):
        try:
            entry = json.loads(line) if line else None
            if entry and entry["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer knowwhen. Upgrade knowwhen.")
            if entry:
                verdicts[str(entry["answer"])] = {True: True, False: False}.get(entry["correct"])
        except InputError:
            raise
        except (ValueError, TypeError, KeyError):
            warn(f"{path}, line {number} is damaged, so its answer may be asked again.")
    return verdicts
