"""Whether a stream of rows still resembles those that a calibrator was fitted on."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from knowwhen.calibrator.calibrator import Calibrator, manifest_of, pipeline_of, traffic_of
from knowwhen.calibrator.groups import shown, value_of
from knowwhen.calibrator.pipeline import in_batches
from knowwhen.calibrator.summary import judge_caveat
from knowwhen.calibrator.verdicts import Verdict, scored_row
from knowwhen.errors import InputError, count, setting, tell, warn
from knowwhen.monitoring.audits import Audits
from knowwhen.monitoring.drift import Alarm, ConfidenceShift, QuestionShift, Repeats
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Decision, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.terminal.progress import progress
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap

REMEDY = "The guarantee may no longer hold. Label recent rows and fit again."


@dataclass(frozen=True, slots=True)
class Drift:
    """What `monitor` found.

    Attributes:
        rows: The number of rows that were tested.
        distinct: The number of distinct questions among them.
        audited: The number of answered and guaranteed rows that are a fair sample: in a
            service's log those marked `audit`, and in any other file those that have a label.
        labelled: How many of the audited rows have a label.
        wrong: How many of those are wrong.
        max_risk: The share of wrong answers that the calibrator promised to stay under, if any.
        evidence: For each of the tests "questions", "confidences" and "errors", a number from 0
            for no evidence to 1 for an alarm.
        alarms: Each has the `kind` of its test, the row `at` which it was raised, the row `since`
            which the change has most likely lasted, a `message`, and the `value` of the
            calibrator's `by` column if it is about one.
        by_value: The counts `audited`, `labelled` and `wrong` for each value of that column.
        not_guaranteed: The number of rows that the guarantee does not cover. The test of errors
            leaves them out.
        judge: The model that made the guarantee's labels, if one did.

    Example:
        >>> drift = knowwhen.monitor(knowwhen.load("calibrator"), "scored.jsonl")
        >>> drift.rows, drift.max_risk
        (100, 0.3)
    """

    rows: int
    distinct: int
    audited: int
    labelled: int
    wrong: int
    max_risk: float | None
    evidence: dict[str, float]
    alarms: list[Alarm]
    by_value: dict[str, dict[str, int]]
    not_guaranteed: int = 0
    judge: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Convert the findings to plain data, as `knowwhen monitor --json` prints them.

        Returns:
            The attributes by name, with each alarm as a dict.

        Example:
            >>> knowwhen.monitor(knowwhen.load("calibrator"), "scored.jsonl").to_dict()["alarms"]
            []
        """
        return asdict(self)

    def summary(self) -> str:
        """Describe the findings in plain words, as `knowwhen monitor` prints them.

        Returns:
            The counts of rows, each test's finding, and after an alarm what to do.

        Example:
            >>> print(knowwhen.monitor(knowwhen.load("calibrator"), "scored.jsonl").summary())
            100 rows, with ... distinct questions:
            <BLANKLINE>
              Questions    No sign of a change.
            ...
        """
        without_alarm = dict.fromkeys(("questions", "confidences"), "No sign of a change.")
        findings = []
        for kind, text in (without_alarm | {"errors": self._errors_in_words()}).items():
            alarms = [
                f"ALARM at {alarm.at}. Since {alarm.since.rpartition(', ')[2]}, {alarm.message}"
                for alarm in self.alarms
                if alarm.kind == kind
            ]
            findings += [[kind.capitalize(), finding] for finding in alarms or [text]]
        if by_value := [
            f"{shown(value)} {counts['wrong']:,} of {counts['labelled']:,}"
            for value, counts in self.by_value.items()
            if counts["labelled"]
        ]:
            findings.append(["", f"Wrong by value: {'; '.join(by_value)}."])
        if self.not_guaranteed:
            rows = count(self.not_guaranteed, "row")
            findings.append(["", f"That test leaves out {rows} that the guarantee does not cover."])
        title = f"{count(self.rows, 'row')}, with {count(self.distinct, 'distinct question')}:"
        text = f"{title}\n\n{format_table(findings, wrap_last=True)}"
        if self.judge:
            text += f"\n\n{wrap(judge_caveat(self.judge))}"
        return f"{text}\n\n{REMEDY}" if self.alarms else text

    def _errors_in_words(self) -> str:
        if self.max_risk is None:
            return f"Not tested, as the calibrator was fitted without {setting('max_risk')}."
        due = self.audited - self.labelled
        waiting = f" {count(due, 'row')} marked for audit still lack a label." if due else ""
        if not self.labelled:
            return f"Not tested, as no guaranteed answer of a fair sample has a label.{waiting}"
        return (
            f"{self.wrong:,} of {self.labelled:,} answered rows are wrong "
            f"({self.wrong / self.labelled:.1%}), which is no proof that the promise of "
            f"{self.max_risk * 100:g}% is broken.{waiting}"
        )


class Monitor:
    """The three tests of one calibrator's traffic: of questions, confidences and errors."""

    def __init__(self, calibrator: Calibrator) -> None:
        self._guarantee, self._group_by = calibrator.guarantee, manifest_of(calibrator).group_by
        self._max_risk = self._guarantee.max_risk if self._guarantee else None
        self._questions = QuestionShift(traffic_of(calibrator))
        self._confidences = ConfidenceShift(traffic_of(calibrator))
        self._by = manifest_of(calibrator).by_column
        self._scope = pipeline_of(calibrator).scope
        self._repeats, self._rows, self._not_guaranteed = Repeats(), 0, 0
        self.errors = Audits(self._guarantee)

    def add(self, records: Sequence[Record]) -> None:
        """Test more records, which have their confidence and come oldest first."""
        self._rows += len(records)
        if new := [record for record in records if self._repeats.is_new(self._question_of(record))]:
            self._confidences.add([r.place for r in new], [r.confidence or 0 for r in new])
        if asked := [record for record in new if record.question]:
            self._questions.add([r.place for r in asked], [r.question for r in asked])
        for record in records:
            is_fair_sample = record.correct is not None if record.audit is None else record.audit
            decision, is_covered = self._decided(record)
            self._not_guaranteed += not is_covered
            if is_fair_sample and is_covered and decision == "answer":
                value = value_of(record, self._by)
                self.errors.add(record.place, record.correct, self._question_of(record), value)
            else:
                self.errors.pass_over(record.place)

    def _decided(self, record: Record) -> tuple[Decision | None, bool]:
        """Return a row's decision, and whether the guarantee, if there is one, covers it."""
        if self._guarantee is None or self._scope is None:
            return "answer", True
        # A log, or a copy of scored rows, may keep too few fields to decide again.
        if record.decision and (record.guaranteed is not None or record.audit is not None):
            return record.decision, record.guaranteed is not False
        confidence = record.confidence or 0
        if record.question and record.has_answer:
            standing = self._scope.standing_of(record)
            decision, doubt = self._scope.decide(
                record, standing, confidence, in_doubt=record.in_doubt
            )
            return decision, doubt is None
        threshold = self._guarantee.threshold_for(value_of(record, self._by))
        is_answered = threshold is not None and confidence >= threshold and not record.in_doubt
        return "answer" if is_answered else "abstain", True

    def _question_of(self, record: Record) -> Hashable:
        """Return what the rows that count as one question have in common."""
        if self._group_by and not is_blank(group := record.row.get(self._group_by)):
            return str(group)
        if record.question:
            return record.question, record.context, record.choices
        return record.place

    def drift(self) -> Drift:
        """Return the findings so far."""
        overall, by_value = self.errors.of_all(), self.errors.by_value()
        shifts, audits = (self._questions, self._confidences), (overall, *by_value.values())
        alarms = [shift.alarm for shift in shifts] + [audit.alarm for audit in audits]
        return Drift(
            rows=self._rows,
            distinct=self._confidences.test.rows,
            audited=overall.rows,
            labelled=overall.labelled,
            wrong=overall.wrong,
            max_risk=self._max_risk,
            evidence={shift.kind: shift.test.evidence for shift in shifts}
            | {"errors": max(audit.evidence for audit in audits)},
            alarms=[alarm for alarm in alarms if alarm],
            by_value={
                value: {"audited": audit.rows, "labelled": audit.labelled, "wrong": audit.wrong}
                for value, audit in by_value.items()
            },
            not_guaranteed=self._not_guaranteed,
            judge=self._guarantee.judge if self._guarantee else None,
        )


def monitor(calibrator: Calibrator, data: Source) -> Drift:
    """Test rows, oldest first, for drift and for more errors than the calibrator promised.

    However often this is run on a growing log, the chance of ever raising a false alarm is at
    most 5%.

    Args:
        calibrator: The calibrator whose traffic the rows are.
        data: A path, dicts, a DataFrame or a Dataset. Rows without a `confidence` are scored, and
            logged rows that another calibrator served are left out.

    Returns:
        The findings. Their `alarms` are empty if all is well.

    Raises:
        InputError: A row cannot be read or scored, or other calibrators served all the rows.

    Example:
        >>> knowwhen.monitor(knowwhen.load("calibrator"), "new.jsonl").alarms
        []
    """
    watcher, manifest = Monitor(calibrator), manifest_of(calibrator)
    records = _served_by(manifest.id, read_records(data, columns=()), source_name(data))
    column, has_column = manifest.by_column, False
    with progress("Monitoring") as bar:
        for batch in in_batches(records):
            has_column = has_column or any(column in record.row for record in batch)
            watcher.add(_with_confidences(calibrator, batch))
            bar.update(len(batch))
    if column and manifest.guarantee and not has_column:
        warn(
            f"{source_name(data)} has no {column!r}, so the promise for each of its values is not "
            "tested. Add that column, or name it in the service's --log-fields."
        )
    return watcher.drift()


def _served_by(calibrator_id: str, records: Iterable[Record], source: str) -> Iterator[Record]:
    """Leave out rows that another calibrator served, as this one may have been fitted on them."""
    kept = others = 0
    for record in records:
        if record.audit is not None and record.served_by != calibrator_id:
            others += 1
        else:
            kept += 1
            yield record
    if not kept:
        raise InputError(f"Other calibrators served all of {source}. Name the one that did.")
    if others:
        tell(f"{source}: left out {count(others, 'row')} that other calibrators served.")


def _with_confidences(calibrator: Calibrator, batch: list[Record]) -> list[Record]:
    """Score the records that have no confidence yet, without their labels."""
    due = [record for record in batch if record.confidence is None]
    for record in due:
        if not record.question or not record.has_answer:
            raise InputError(
                f"{record.place}: there is no 'confidence', nor a 'question' and 'answer' to "
                f"score. Add them, or name their columns with {setting('map')}."
            )
    unlabelled = [replace(record, correct=None, references=()) for record in due]
    cases = iter(pipeline_of(calibrator).score(unlabelled) if due else ())
    return [
        with_verdict(record, next(cases).verdict) if record.confidence is None else record
        for record in batch
    ]


def with_verdict(record: Record, verdict: Verdict) -> Record:
    """Return a record as it would be read from a scored file, which is what a `Monitor` takes."""
    row = scored_row(record, verdict)
    return replace(record, confidence=verdict.confidence, decision=verdict.decision, row=row)
