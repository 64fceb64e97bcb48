"""Asking a person for verdicts: which answer comes next, how it is shown, and what is written."""

import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from knowwhen.errors import InputError, count
from knowwhen.grading.label_store import LabelStore, key_of, store_path
from knowwhen.grading.labels import PERSON, graded_by_rule, is_doubtful, relabelled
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

LONGEST_SHOWN = 1200
INDENT = " " * 11
ENOUGH_TO_FIT = 100


class Labelling:
    """One sitting in which a person labels answers: those with no label, or a doubtful one."""

    def __init__(
        self, records: Sequence[Record], output: Path, seed: int, *, doubtful: bool = False
    ) -> None:
        self._records = graded_by_rule(records) if doubtful else records
        self._output, self._doubtful = output, doubtful
        self._store = LabelStore(store_path(output))
        verdicts = self._store.verdicts
        unlabelled = {key_of(record): record for record in self._records if self._is_open(record)}
        self._keys = list(unlabelled)
        # In random order, whatever part gets labelled is a fair sample. A service's audits go
        # first, then any doubtful answers, and skipped answers last.
        due = (key for key in unlabelled if verdicts.get(key) is None)
        audited = {key_of(record) for record in records if record.audit}

        def rank(key: str) -> tuple[bool, bool, bool, str]:
            is_ordinary = not is_doubtful(unlabelled[key])
            return key in verdicts, key not in audited, is_ordinary, fingerprint(seed, key)

        order = sorted(due, key=rank)
        self._waiting = deque(unlabelled[key] for key in order)
        self._done: list[Record] = []

    def _is_open(self, record: Record) -> bool:
        """Tell whether a person's verdict is wanted on a record."""
        return record.correct is None or (self._doubtful and is_doubtful(record))

    @property
    def current(self) -> Record | None:
        """The answer to label next, or None when there is none left."""
        return self._waiting[0] if self._waiting else None

    def mark(self, verdict: bool | None) -> None:
        """Save a verdict on the current answer, and move on. None skips the answer."""
        self._store.save(self._waiting[0], verdict)
        self._done.append(self._waiting.popleft())

    def undo(self) -> bool:
        """Take back the last verdict of this sitting, and tell whether there was one."""
        if not self._done:
            return False
        self._store.save(self._done[-1], None)
        self._waiting.appendleft(self._done.pop())
        return True

    def shown(self, *, whole: bool) -> str:
        """Lay out the current answer for the terminal, with long parts shortened unless `whole`.

        Its confidence is not shown, as that would sway the verdict that it is later judged by.
        """
        record = self._waiting[0]
        verdicts = [
            verdict for verdict in map(self._store.verdicts.get, self._keys) if verdict is not None
        ]
        tally = f"{len(verdicts):,} of {len(self._keys):,} labelled, {sum(verdicts):,} right"
        options = (f"{chr(ord('A') + n % 26)}. {text}" for n, text in enumerate(record.choices))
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
        """Return every record, with the person's verdict on those that wanted one."""
        records = []
        for record in self._records:
            verdict = self._store.verdicts.get(key_of(record)) if self._is_open(record) else None
            records.append(record if verdict is None else relabelled(record, verdict, PERSON))
        return records

    def write(self) -> None:
        """Write the output file, unless no verdict was ever given."""
        if self._store.path.exists():
            write_rows(self._output, (record.row for record in self.labelled()))

    def summary(self) -> str:
        """Say how many rows have a label, and what to do next."""
        labels = [record.correct for record in self.labelled() if record.correct is not None]
        said = f"{len(labels):,} of {count(len(self._records), 'row')} have a label"
        lines = [f"{said}: {sum(labels):,} right and {len(labels) - sum(labels):,} wrong."]
        if doubts := sum(map(is_doubtful, self.labelled())):
            lines[0] += f" The rules were unsure of {doubts:,} of them."
        if len(labels) < len(self._records) or (doubts and self._doubtful):
            lines[0] += " The same command goes on."
        if not self._store.path.exists():
            return f"{lines[0]} Wrote nothing."
        fit = f"knowwhen fit {shlex.quote(str(self._output))} -o calibrator"
        more = "Next" if len(labels) >= ENOUGH_TO_FIT else f"With {ENOUGH_TO_FIT} or more, run"
        return "\n".join([*lines, f"Wrote {self._output}", f"{more}: {fit}"])


@contextmanager
def labelling(
    file: Path, output: Path | None, seed: int, *, doubtful: bool = False
) -> Iterator[Labelling]:
    """Open a sitting on a file, and write its output at the end, however that comes.

    With `doubtful`, the default grader labels what it can, and the person is asked first about
    the rows that it was unsure of.
    """
    if str(file) == STANDARD_INPUT or (output and is_stream(output)):
        raise InputError("`label` takes its verdicts from the terminal. Name files, and not -.")
    if output is None and is_several(file):
        raise InputError(f"{file} is several files. Name one for their rows with -o.")
    plain = file.with_suffix("") if is_gzipped(file) else file
    output = output or plain.with_name(f"{plain.stem}-labelled.jsonl")
    check_format(output)
    for path in (output, store_path(output)):
        check_writable(path)
    if output.resolve() == file.resolve():
        raise InputError(f"{output} is the file to label. Choose another name for the output.")
    if output.exists() and not store_path(output).exists():
        raise InputError(
            f"{output} exists without {store_path(output).name}, so any labels in it would be "
            "lost. To go on from it, label that file. Otherwise choose another -o."
        )
    records = list(read_records(file, unread=SCORE_FIELDS | SIGNAL_FIELDS))
    session = Labelling(records, output, seed, doubtful=doubtful)
    try:
        yield session
    finally:
        session.write()
