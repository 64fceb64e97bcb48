"""Whether a stream of rows still resembles those that a calibrator was fitted on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from knowwhen.calibrator.calibrator import Calibrator, in_batches, manifest_of, traffic_of, verdicts
from knowwhen.calibrator.refining.values import shown, value_of
from knowwhen.calibrator.verdicts import decide, scored_row
from knowwhen.errors import InputError, count, tell, warn
from knowwhen.monitoring.audits import Audits
from knowwhen.monitoring.drift import Alarm, ConfidenceShift, QuestionShift, Repeats
from knowwhen.records.audits import audit_mark, served_by
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.terminal.progress import progress
from knowwhen.terminal.wrapping import wrap

REMEDY = "The guarantee may no longer hold. Label recent rows and fit again."


@dataclass(frozen=True, slots=True)
class Drift:
    """What `monitor` found. Each test's `evidence` runs from 0 for none to 1 for an alarm."""

    rows: int
    distinct: int
    audited: int  # Answered rows that are a fair sample.
    labelled: int  # Of those.
    wrong: int
    max_risk: float | None
    evidence: dict[str, float]
    alarms: list[Alarm]
    by_value: dict[str, dict[str, int]]  # With `--by`: `audited`, `labelled` and `wrong` of each.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def summary(self) -> str:
        calm = dict.fromkeys(("questions", "confidences"), "No sign of a change.")
        findings = []
        for kind, text in (calm | {"errors": self._of_errors()}).items():
            raised = [
                f"ALARM at {alarm.at}. Since {alarm.since.rpartition(', ')[2]}, {alarm.message}"
                for alarm in self.alarms
                if alarm.kind == kind
            ]
            findings += [(kind.capitalize(), own) for own in raised or [text]]
        if counts := [
            f"{shown(value)} {own['wrong']:,} of {own['labelled']:,}"
            for value, own in self.by_value.items()
            if own["labelled"]
        ]:
            findings.append(("", f"Wrong by value: {'; '.join(counts)}."))
        lines = [wrap(f"  {name:<13}{text}", " " * 15) for name, text in findings]
        title = f"{count(self.rows, 'row')}, with {count(self.distinct, 'distinct question')}:"
        return "\n".join([title, "", *lines, *(["", REMEDY] if self.alarms else [])])

    def _of_errors(self) -> str:
        if self.max_risk is None:
            return "Not tested, as the calibrator was fitted without --max-risk."
        due = self.audited - self.labelled
        waiting = f" {count(due, 'row')} marked for audit still lack a label." * bool(due)
        if not self.labelled:
            return f"Not tested, as no answered row of a fair sample has a label.{waiting}"
        return (
            f"{self.wrong:,} of {self.labelled:,} answered rows are wrong "
            f"({self.wrong / self.labelled:.1%}), which is no proof that the promise of "
            f"{self.max_risk * 100:g}% is broken.{waiting}"
        )


class Monitor:
    """Takes records that have a confidence, oldest first."""

    def __init__(self, calibrator: Calibrator) -> None:
        self._guarantee, self._group_by = calibrator.guarantee, manifest_of(calibrator).group_by
        self._max_risk = self._guarantee.max_risk if self._guarantee else None
        self._questions = QuestionShift(traffic_of(calibrator))
        self._confidences = ConfidenceShift(traffic_of(calibrator))
        self._by = manifest_of(calibrator).by_column
        self._repeats, self._rows = Repeats(), 0
        self.errors = Audits(self._guarantee)

    def add(self, records: Sequence[Record]) -> None:
        self._rows += len(records)
        if new := [own for own in records if self._repeats.is_new(self._key(own))]:
            self._confidences.add([r.place for r in new], [r.confidence or 0 for r in new])
        if asked := [own for own in new if own.question]:
            self._questions.add([r.place for r in asked], [r.question for r in asked])
        for record in records:
            mark = audit_mark(record)
            is_fair = record.correct is not None if mark is None else mark
            if is_fair and self._is_answered(record, is_logged=mark is not None):
                value = value_of(record, self._by)
                self.errors.add(record.place, record.correct, self._key(record), value)
            else:
                self.errors.pass_over(record.place)

    def _is_answered(self, record: Record, *, is_logged: bool) -> bool:
        if is_logged and record.decision:  # The log may keep too few fields to decide again.
            return record.decision == "answer"
        in_doubt = str(record.row.get("in_doubt")).lower() in ("true", "1")
        value = value_of(record, self._by)
        return (
            decide(self._guarantee, record.confidence or 0, value, in_doubt=in_doubt) != "abstain"
        )

    def _key(self, record: Record) -> object:
        if self._group_by and not is_blank(group := record.row.get(self._group_by)):
            return str(group)
        return (
            (record.question, record.context, record.choices) if record.question else record.place
        )

    def drift(self) -> Drift:
        audit, parts = self.errors.of_all(), self.errors.by_value()
        shifts, audits = (self._questions, self._confidences), (audit, *parts.values())
        alarms = *(own.alarm for own in shifts), *(own.alarm for own in audits)
        return Drift(
            rows=self._rows,
            distinct=self._confidences.test.rows,
            audited=audit.rows,
            labelled=audit.labelled,
            wrong=audit.wrong,
            max_risk=self._max_risk,
            evidence={own.kind: own.test.evidence for own in shifts}
            | {"errors": max(own.evidence for own in audits)},
            alarms=[alarm for alarm in alarms if alarm],
            by_value={
                value: {"audited": own.rows, "labelled": own.labelled, "wrong": own.wrong}
                for value, own in parts.items()
            },
        )


def monitor(calibrator: Calibrator, data: Source) -> Drift:
    """Test rows, oldest first, for drift and for more errors than the calibrator promised.

    Rows without a `confidence` are scored. However often this is run on a growing log, the chance
    of ever raising a false alarm is at most 5%.
    """
    watcher, manifest = Monitor(calibrator), manifest_of(calibrator)
    records = read_records(data, columns=())
    own = _scored_by(manifest.id, records, source_name(data))
    column, has_column = manifest.by_column, False
    with progress("Monitoring") as bar:
        for batch in in_batches(own):
            has_column = has_column or any(column in record.row for record in batch)
            watcher.add(_with_confidences(calibrator, batch))
            bar.update(len(batch))
    if column and manifest.guarantee and not has_column:
        warn(
            f"{source_name(data)} has no {column!r}, so the promise for each of its values is not "
            "tested. Add that column, or name it in the service's --log-fields."
        )
    return watcher.drift()


def _scored_by(name: str, records: Iterable[Record], source: str) -> Iterator[Record]:
    """Rows that an earlier calibrator served may be the very ones that this was fitted on."""
    kept = others = 0
    for record in records:
        if audit_mark(record) is not None and served_by(record) != name:
            others += 1
        else:
            kept += 1
            yield record
    if not kept:
        raise InputError(f"Other calibrators served all of {source}. Name the one that did.")
    if others:
        tell(f"{source}: left out {count(others, 'row')} that other calibrators served.")


def _with_confidences(calibrator: Calibrator, batch: list[Record]) -> list[Record]:
    due = [record for record in batch if record.confidence is None]
    for record in due:
        if not record.question or "answer" not in record.row:
            raise InputError(
                f"{record.place}: there is no 'confidence', nor a 'question' and 'answer' to "
                "score. Add them, or name their columns with --map."
            )
    unlabelled = [replace(record, correct=None, references=()) for record in due]
    found = iter(verdicts(calibrator, unlabelled) if due else ())

    def scored(record: Record) -> Record:
        verdict = next(found)
        row = scored_row(record, verdict)
        return replace(record, confidence=verdict.confidence, decision=verdict.decision, row=row)

    return [scored(record) if record.confidence is None else record for record in batch]
