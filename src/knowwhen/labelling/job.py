"""The work of `label` on a file: which rows want a verdict, and what is written at the end."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from knowwhen.errors import InputError, count, setting
from knowwhen.grading.labels import JUDGE, graded_by_rule, is_doubtful
from knowwhen.grading.rules.registry import RULES
from knowwhen.labelling.random_queue import ENOUGH_TO_FIT, RandomQueue
from knowwhen.labelling.rows import with_judge_correct, with_verdict
from knowwhen.labelling.session import Session
from knowwhen.labelling.store import VerdictStore, key_of, store_path
from knowwhen.records.formats.extensions import is_gzipped
from knowwhen.records.formats.text import STANDARD_INPUT
from knowwhen.records.listing import is_several
from knowwhen.records.options import OptionedPath, ReadOptions
from knowwhen.records.record import LABEL_SAMPLE, SCORE_FIELDS, SIGNAL_FIELDS, Record
from knowwhen.records.sources import placed_rows, read_records
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.stats.judging import judge_errors
from knowwhen.storage.files import check_writable, is_same_file, is_stream
from knowwhen.terminal.wrapping import wrap

UNREAD = SCORE_FIELDS | SIGNAL_FIELDS


class LabellingJob:
    """One run of `label`.

    It asks about the rows that have no label. With `doubtful`, the default grader first labels
    what it can, and the rows that it is unsure of are asked about too. With `spot_check`, it asks
    about the rows that a judge has marked instead.

    Attributes:
        session: The sitting to lead a person through, before `finish`.
    """

    def __init__(
        self,
        file: Path,
        output: Path | None,
        seed: int,
        *,
        doubtful: bool = False,
        spot_check: bool = False,
    ) -> None:
        if doubtful and spot_check:
            raise InputError(
                f"{setting('spot_check')} draws rows at random, and {setting('doubtful')} does "
                "not. Give one of them."
            )
        self._output = _output_for(file, output)
        self._doubtful, self._spot_check = doubtful, spot_check
        records = map(with_judge_correct, read_records(file, unread=UNREAD))
        self._records = graded_by_rule(records) if doubtful else list(records)
        if spot_check and all(record.judge_correct is None for record in self._records):
            raise InputError(
                f"{file} has no verdicts of a judge to check. Get them with `grade --grader "
                "judge`, or name the column that holds them 'judge_correct'."
            )
        self._store = VerdictStore(store_path(self._output))
        wanted = list(filter(self._wants_verdict, self._records))
        self.session = Session(self._store, RandomQueue(wanted, self._store, seed))

    def finish(self) -> str:
        """Write the output, unless no verdict was ever given, and return a summary."""
        if not self._store.path.exists():
            return wrap(f"{self._tally(self._records)} Wrote nothing.")
        with self._store.locked():
            # A verdict counts whichever flags it was given under, so no run drops another's.
            records = [
                record if _is_by_people(record) else with_verdict(record, self._store)
                for record in self._records
            ]
            elsewhere = set(self._store.keys()) - set(map(key_of, records))
            kept = list(self._rows_in_output(elsewhere))
            write_rows(self._output, (record.row for record in [*records, *kept]))
        remarks = [
            self._tally(records),
            _judge_errors(records),
            self._disagreements(),
            self._other_files(kept, elsewhere),
        ]
        labels = sum(record.correct is not None for record in [*records, *kept])
        lead_in = "Next" if labels >= ENOUGH_TO_FIT else f"With {ENOUGH_TO_FIT} or more, run"
        fit = f"{lead_in}: knowwhen fit {shlex.quote(str(self._output))} -o calibrator"
        return "\n".join([*map(wrap, filter(None, remarks)), f"Wrote {self._output}", fit])

    def _wants_verdict(self, record: Record) -> bool:
        if self._spot_check:
            return record.judge_correct is not None and not _is_by_people(record)
        return record.correct is None or (self._doubtful and is_doubtful(record))

    def _rows_in_output(self, keys: set[str]) -> Iterator[Record]:
        """Yield the output's rows on these answers, which a run on another file has labelled."""
        if not keys or not self._output.exists():
            return
        # The reading flags describe the input, and do not fit the output.
        for place, row in placed_rows(OptionedPath(str(self._output), ReadOptions())):
            if key_of(record := Record.from_row(row, place, UNREAD)) in keys:
                yield record

    def _tally(self, records: list[Record]) -> str:
        """Say how many rows have a label, and how to get at those that may still want one."""
        labels = [record.correct for record in records if record.correct is not None]
        sentences = [
            f"{len(labels):,} of {count(len(records), 'row')} have a label: {sum(labels):,} right "
            f"and {len(labels) - sum(labels):,} wrong."
        ]
        if judged := sum(r.correct is not None and r.grader == JUDGE for r in records):
            remedy = "" if self._spot_check else f", which {setting('spot_check')} asks about"
            sentences.append(f"{judged:,} of these are a judge's{remedy}.")
        if doubts := sum(map(is_doubtful, records)):
            remedy = "" if self._doubtful else f", which {setting('doubtful')} asks about"
            sentences.append(f"The rules were unsure of {doubts:,}{remedy}.")
        if any(map(self._wants_verdict, records)):
            sentences.append("The same command goes on.")
        return " ".join(sentences)

    def _disagreements(self) -> str:
        histories = map(self._store.history, self._store.keys())
        disputed = sum({True, False} <= {label.correct for label in each} for each in histories)
        if not disputed:
            return ""
        return (
            f"Labellers disagreed on {count(disputed, 'answer')}. The first verdict stands, and "
            "'label_note' has the other."
        )

    def _other_files(self, kept: list[Record], elsewhere: set[str]) -> str:
        """Account for the verdicts on answers that this run's file does not have."""
        sentences = []
        if kept:
            sentences.append(f"The output also keeps {count(len(kept), 'row')} of earlier runs.")
        if unwritten := elsewhere - set(map(key_of, kept)):
            sentences.append(
                f"{self._store.path.name} has labels on {count(len(unwritten), 'answer')} of "
                "another file, which reach the output when `label` ends on that file."
            )
        return " ".join(sentences)


def _is_by_people(record: Record) -> bool:
    """Tell whether a record has a label that neither a judge nor a rule gave it."""
    return record.correct is not None and record.grader not in (JUDGE, *RULES)


def _judge_errors(records: list[Record]) -> str:
    """State the judge's error rates, on the rows that people labelled as a random sample."""
    checked = [
        record
        for record in records
        if record.judge_correct is not None
        and _is_by_people(record)
        and not record.row.get(LABEL_SAMPLE)
    ]
    if not checked:
        return ""
    judge = np.array([record.judge_correct for record in checked])
    people = np.array([record.correct for record in checked])
    repeats = np.unique([key_of(record) for record in checked], return_inverse=True)[1]
    errors = judge_errors(judge, people, repeats)
    return f"People checked {len(checked):,} of the judge's verdicts. {errors}"


def _output_for(file: Path, output: Path | None) -> Path:
    """Return the output's path, having refused one that cannot be written or would lose labels."""
    if str(file) == STANDARD_INPUT or (output and is_stream(output)):
        raise InputError("`label` takes its verdicts from the terminal. Name files, and not -.")
    if output is None and is_several(file):
        raise InputError(f"{file} is several files. Name one for their rows with -o.")
    plain = file.with_suffix("") if is_gzipped(file) else file
    output = output or plain.with_name(f"{plain.stem}-labelled.jsonl")
    if is_same_file(output, file):
        raise InputError(f"{output} is the file to label. Choose another name for the output.")
    checked_output(output, file)
    check_writable(store_path(output))
    if output.exists() and not store_path(output).exists():
        raise InputError(
            f"{output} exists without {store_path(output).name}, so any labels in it would be "
            "lost. To go on from it, label that file. Otherwise choose another -o."
        )
    return output
