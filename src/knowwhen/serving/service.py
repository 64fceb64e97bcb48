"""The calibrator in service: scoring, logging, watching for drift, and swapping in a refit."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from knowwhen.calibrator.calibrator import Calibrator, cases, load, manifest_of
from knowwhen.calibrator.manifest import CALIBRATOR, Manifest
from knowwhen.calibrator.refining.refiner import Case
from knowwhen.calibrator.verdicts import Verdict, scored_row, verdict_on
from knowwhen.calibrator.watch import Watch
from knowwhen.chat.exchanges import Json
from knowwhen.errors import InputError, tell, warn
from knowwhen.evidence.signals import signals_of
from knowwhen.models.onnx.runtime import leave_cores_to_the_models
from knowwhen.monitoring.monitor import REMEDY, Drift, Monitor
from knowwhen.records.audits import AUDIT
from knowwhen.records.limits import MEGABYTE
from knowwhen.records.record import Record, Row
from knowwhen.serving import Limits
from knowwhen.serving.batching import Batcher
from knowwhen.serving.errors import refusal
from knowwhen.serving.metrics import Metrics
from knowwhen.serving.score_log import UNLOGGED, ScoreLog, label_of

POLL_SECONDS, POLLS_BETWEEN_RETRIES = 0.5, 60
LOG_REPLAYED = 32 * MEGABYTE
ROWS_BETWEEN_WARNINGS = 500
WARM_UP = Record(question="What is two and two?", answer="Four")


@dataclass(eq=False)
class Served:
    """A request keeps the one that it began with."""

    calibrator: Calibrator
    monitor: Monitor
    watch: Watch
    rows: int = 0
    told: set[tuple[str, str | None]] = field(default_factory=set)

    @property
    def id(self) -> str:
        return manifest_of(self.calibrator).id


class Service:
    def __init__(
        self, folder: Path, encoder: str | None, limits: Limits, check: Callable[[Calibrator], None]
    ) -> None:
        self._folder, self._encoder, self._check = folder, encoder, check
        self.limits, self.metrics = limits, Metrics()
        leave_cores_to_the_models()
        self.log: ScoreLog | None = None
        self._stamp, self.served = self._folder_stamp(), self._load()
        # Between the two, a cascade may wait for its samples.
        self.scoring, self.keeping = Batcher(_open), Batcher(self._keep)
        self._monitoring = threading.Lock()

    @property
    def waiting(self) -> int:
        return self.scoring.waiting + self.keeping.waiting

    def check_room(self, rows: int) -> None:
        if self.waiting and self.waiting + rows > self.limits.max_queue:
            raise refusal(429, "queue_full", "Too many rows wait to be scored. Try again shortly.")

    def _keep(self, served: Served, settled: Sequence[Case]) -> list[Row]:
        records = [case.record for case in settled]
        found = [verdict_on(case, served.calibrator.guarantee) for case in settled]
        receipts = self._logged(served, records, found)
        self.metrics.count_verdicts(found)
        self._watch(served, records, found, receipts)
        return receipts

    def _logged(self, served: Served, records: Sequence[Record], found: list[Verdict]) -> list[Row]:
        if self.log is None:
            return [{"id": record.id} if record.id else {} for record in records]
        try:
            receipts = self.log.append(list(map(scored_row, records, found)), served.id)
        except OSError as error:
            warn(f"{self.log.path} cannot be written ({error.strerror}). Rows go unlogged.")
            receipts = [UNLOGGED] * len(records)
        if lost := receipts.count(UNLOGGED):
            self.metrics.unlogged.inc(lost)
        return receipts

    def _watch(
        self, served: Served, records: Sequence[Record], found: list[Verdict], receipts: list[Row]
    ) -> None:
        manifest, seen = manifest_of(served.calibrator), []
        for record, verdict, receipt in zip(records, found, receipts, strict=True):
            served.rows += 1
            place = _place(receipt["id"]) if AUDIT in receipt else f"row {served.rows}"
            row = scored_row(record, verdict)
            row |= {AUDIT: receipt.get(AUDIT, False), "calibrator": served.id}
            label = label_of(row) if row[AUDIT] else None
            scored = replace(record, confidence=verdict.confidence, decision=verdict.decision)
            seen.append(replace(scored, correct=label, row=row, place=place))
            for signal in manifest.signals.keys() - signals_of(record, manifest.features):
                self.metrics.missing.labels(signal).inc()
            served.watch.add(replace(record, place="A request"))
            served.watch.in_doubt += verdict.in_doubt
            if not served.rows % ROWS_BETWEEN_WARNINGS:
                served.watch, watched = Watch(manifest), served.watch
                watched.warn()
        with self._monitoring:
            served.monitor.add(seen)

    def label(self, name: str, correct: bool | None) -> bool:
        if self.log is None or not self.log.label(name, correct):
            return False
        with self._monitoring:
            self.served.monitor.errors.label(_place(name), correct)
        return True

    def drift(self) -> Drift:
        served = self.served
        with self._monitoring:
            drift = served.monitor.drift()
            for alarm in (own for own in drift.alarms if (own.kind, own.value) not in served.told):
                served.told.add((alarm.kind, alarm.value))
                warn(f"Alarm on {alarm.kind}. Since {alarm.since}, {alarm.message} {REMEDY}")
        return drift

    def replay_log(self) -> None:
        """Go on where the service stopped, since audits come in long after their rows."""
        records = []
        for row in self.log.latest(LOG_REPLAYED) if self.log else ():
            with suppress(InputError):
                if row.get("calibrator") == self.served.id:
                    records.append(Record.from_row(row, _place(row["id"])))
        self.served.monitor.add(records)

    async def keep_watch(self) -> None:
        polls_since_failure: int | None = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.to_thread(self.drift)
            stamp = self._folder_stamp()
            if polls_since_failure is not None:
                polls_since_failure += 1
            if stamp != self._stamp or polls_since_failure == POLLS_BETWEEN_RETRIES:
                self._stamp = stamp
                polls_since_failure = None if await self._reload() else 0

    async def _reload(self) -> bool:
        try:
            new = await asyncio.to_thread(self._load)
        except Exception as error:  # Whatever is wrong with the new one, the old one works.
            warn(f"Still serving calibrator {self.served.id}, as the new one failed: {error}")
            self.metrics.reloads.labels("failed").inc()
            return False
        self.metrics.reloads.labels("done").inc()
        if new.id != self.served.id:
            self.served = new
            tell(f"Now serving calibrator {new.id}.")
        return True

    def _load(self) -> Served:
        calibrator = load(self._folder, encoder=self._encoder)
        self._check(calibrator)
        cases(calibrator, [WARM_UP])
        return Served(calibrator, Monitor(calibrator), Watch(manifest_of(calibrator)))

    def _folder_stamp(self) -> object:
        with suppress(OSError):
            status = (self._folder / CALIBRATOR.file).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None


@dataclass(frozen=True, slots=True)
class Visit:
    """One request's use of the service."""

    service: Service
    served: Served
    explain: bool = False

    @property
    def manifest(self) -> Manifest:
        return manifest_of(self.served.calibrator)

    async def open(self, records: Sequence[Record]) -> list[Case]:
        return await self.service.scoring.submit((self.served, self.explain), records)

    async def keep(self, cases: Sequence[Case]) -> list[Row]:
        return await self.service.keeping.submit(self.served, cases)

    def count_action(self, note: Json) -> None:
        scored = str(note["confidence"] is not None).lower()
        self.service.metrics.actions.labels(note["action"], scored).inc()

    def count_sample(self, is_drawn: bool) -> None:
        self.service.metrics.sample_calls.labels("done" if is_drawn else "failed").inc()


def _open(job: tuple[Served, bool], records: Sequence[Record]) -> list[Case]:
    served, explain = job
    return cases(served.calibrator, records, explain=explain)


def _place(name: object) -> str:
    return f"id {name}"
