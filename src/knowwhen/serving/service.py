"""The calibrator in service: scoring, logging, watching for drift, and swapping in a refit."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from knowwhen.calibrator.calibrator import PREVIOUS, Calibrator, load, manifest_of, pipeline_of
from knowwhen.calibrator.manifest import CALIBRATOR
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.summary import (
    NOT_PROBABILITIES,
    state_escalation,
    state_guarantee,
    state_trimming,
)
from knowwhen.calibrator.verdicts import scored_row
from knowwhen.calibrator.watch import Watch
from knowwhen.chat.apis.interface import Json
from knowwhen.chat.policies import NoThresholdError
from knowwhen.chat.scoring import Finished, Scoring
from knowwhen.chat.usage import Usage
from knowwhen.errors import InputError, tell, warn
from knowwhen.models.onnx.runtime import leave_cores_to_the_models
from knowwhen.monitoring.monitor import REMEDY, Drift, Monitor, with_verdict
from knowwhen.records.limits import MEGABYTE
from knowwhen.records.record import AUDIT, Record, Row
from knowwhen.records.service_logs import OF_THE_FALLBACK
from knowwhen.serving import Limits
from knowwhen.serving.batching import Batcher
from knowwhen.serving.errors import HttpError
from knowwhen.serving.metrics import ServiceMetrics
from knowwhen.serving.score_log import UNLOGGED, ScoreLog, label_of

POLL_SECONDS, POLLS_BETWEEN_RETRIES = 0.5, 60
LOG_REPLAYED = 32 * MEGABYTE
ROWS_BETWEEN_WARNINGS = 500
# A batch then takes a few times as long as one row alone.
CHARACTERS_IN_A_BATCH, CHARACTERS_OF_ANY_ROW = 2000, 50
WHERE_IT_HOLDS = "It covers only the replies that are marked 'guaranteed'."
WARM_UP = Record(question="What is two and two?", answer="Four")


@dataclass(eq=False)
class Served:
    """A loaded calibrator with its drift monitor. A request keeps it across a reload."""

    calibrator: Calibrator
    monitor: Monitor
    watch: Watch
    rows: int = 0
    alarms_told: set[tuple[str, str | None]] = field(default_factory=set)

    @property
    def id(self) -> str:
        return manifest_of(self.calibrator).id


class Service:
    """The state that all requests share: the calibrator, its queues, the log and the metrics.

    `check` sees each calibrator that is loaded from the folder, and may refuse it by raising.
    """

    def __init__(
        self, folder: Path, encoder: str | None, limits: Limits, check: Callable[[Calibrator], None]
    ) -> None:
        self._folder, self._encoder, self._check = folder, encoder, check
        self.limits, self.metrics = limits, ServiceMetrics()
        leave_cores_to_the_models()
        self.log: ScoreLog | None = None
        self._stamp, self.served = self._folder_stamp(), self._load()
        # Between the two queues, a cascade may wait for its samples.
        self.scoring, self.keeping = Batcher(_score, _share_of_a_batch), Batcher(self._keep)
        self._monitor_lock = threading.Lock()

    @property
    def waiting(self) -> int:
        """The number of rows in the queues."""
        return sum(self.scoring.waiting + self.keeping.waiting)

    def promise(self) -> str:
        """Say what is guaranteed, with every condition, or why nothing is."""
        manifest = manifest_of(self.served.calibrator)
        said = []
        if guarantee := manifest.guarantee:
            said.append(state_guarantee(guarantee, manifest.by_column, manifest.certification))
        if manifest.loss_guarantee:
            said.append(state_escalation(manifest.loss_guarantee))
        if manifest.part_guarantee:
            said.append(state_trimming(manifest.part_guarantee))
        if manifest.is_certified or manifest.certifies_trimming:
            said.append(WHERE_IT_HOLDS)
        no_promise = "There is no guarantee." if manifest.calibrated else NOT_PROBABILITIES
        return " ".join(said) or no_promise

    def check_queue(self, rows: int) -> None:
        """Refuse rows that would overfill the queues.

        The largest request does not count, so no single one can get others refused.
        """
        sizes = [*self.scoring.waiting, *self.keeping.waiting, rows]
        if sum(sizes) - max(sizes) > self.limits.max_queue:
            message = "Too many rows wait to be scored. Try again shortly."
            raise HttpError(429, "queue_full", message)

    def _keep(self, served: Served, answers: Sequence[Finished]) -> list[Row]:
        """Log, count and monitor answers, and return their receipts."""
        receipts = self._log(served, answers)
        self.metrics.count_verdicts(answer.verdict for answer in answers)
        records = [self._observe(served, *pair) for pair in zip(answers, receipts, strict=True)]
        served.watch.warn_of_missing_signals()
        with self._monitor_lock:
            served.monitor.add(records)
        return receipts

    def _log(self, served: Served, answers: Sequence[Finished]) -> list[Row]:
        """Return each row's receipt: what its client is told of its place in the log."""
        if self.log is None:
            return [{"id": answer.record.id} if answer.record.id else {} for answer in answers]
        try:
            rows = [scored_row(answer.record, answer.verdict) for answer in answers]
            receipts = self.log.append(rows, served.id)
        except OSError as error:
            warn(f"{self.log.path} cannot be written ({error.strerror}). Rows go unlogged.")
            receipts = [UNLOGGED] * len(answers)
        self.metrics.unlogged.inc(receipts.count(UNLOGGED))
        return receipts

    def _observe(self, served: Served, answer: Finished, receipt: Row) -> Record:
        """Note what is amiss with a row, and return it as the monitor would read it in the log."""
        record, manifest = answer.record, manifest_of(served.calibrator)
        served.rows += 1
        for signal in answer.standing.missing_signals:
            self.metrics.missing.labels(signal).inc()
        answer.show_to(served.watch)
        if served.rows % ROWS_BETWEEN_WARNINGS == 0:
            served.watch, watched = Watch(manifest), served.watch
            watched.warn()
        scored, is_audited = with_verdict(record, answer.verdict), receipt.get(AUDIT, False)
        return replace(
            scored,
            correct=label_of(scored.row) if is_audited else None,
            row={**scored.row, AUDIT: is_audited, "calibrator": served.id},
            place=_place(receipt["id"]) if AUDIT in receipt else f"row {served.rows}",
        )

    def label(self, row_id: str, correct: bool | None) -> int:
        """Label the newest logged row with that id. Return 0, 1, or 2 if several have it."""
        if self.log is None:
            return 0
        if rows := self.log.label(row_id, correct):
            with self._monitor_lock:
                self.served.monitor.errors.label(_place(row_id), correct)
        elif row_id.endswith(OF_THE_FALLBACK):
            return self.log.label(row_id.removesuffix(OF_THE_FALLBACK), correct, of_fallback=True)
        return rows

    def drift(self) -> Drift:
        """Return the state of the drift tests, and warn once of each alarm."""
        served = self.served
        with self._monitor_lock:
            drift = served.monitor.drift()
            for alarm in drift.alarms:
                if (alarm.kind, alarm.value) not in served.alarms_told:
                    served.alarms_told.add((alarm.kind, alarm.value))
                    warn(f"Alarm on {alarm.kind}. Since {alarm.since}, {alarm.message} {REMEDY}")
        return drift

    def replay_log(self) -> None:
        """Give the monitor the log's latest rows, since audits come in long after their rows."""
        records = []
        for row in self.log.latest(LOG_REPLAYED) if self.log else ():
            with suppress(InputError):
                if row.get("calibrator") == self.served.id:
                    records.append(Record.from_row(row, _place(row["id"])))
        self.served.monitor.add(records)

    async def poll(self) -> None:
        """Keep looking for alarms, and for a new calibrator in the folder."""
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
        """Swap in the folder's calibrator, and tell whether it could be loaded."""
        try:
            new = await asyncio.to_thread(self._load)
        except Exception as error:  # Whatever is wrong with the new one, the old one works.
            warn(f"Still serving calibrator {self.served.id}, as the new one failed: {error}")
            self.metrics.reloads.labels("failed").inc()
            return False
        self.metrics.reloads.labels("done").inc()
        if new.id != self.served.id:
            self.served = new
            tell(f"Now serving calibrator {new.id}. {self.promise()}")
        return True

    def _load(self) -> Served:
        calibrator = load(self._folder, encoder=self._encoder)
        way_back = self._way_back(calibrator)
        try:
            self._check(calibrator)
        except NoThresholdError as error:
            raise InputError(f"{error} {way_back}".strip()) from None
        if way_back:
            warn(f"The calibrator in {self._folder} has no certified threshold. {way_back}")
        pipeline_of(calibrator).score([WARM_UP])
        return Served(calibrator, Monitor(calibrator), Watch(manifest_of(calibrator)))

    def _way_back(self, calibrator: Calibrator) -> str:
        """Point from a calibrator without a threshold to the earlier one, if that was kept."""
        previous = self._folder / PREVIOUS
        if manifest_of(calibrator).is_certified or not (previous / CALIBRATOR.file).is_file():
            return ""
        return f"The last calibrator that had one is in {previous}, and can be served from there."

    def _folder_stamp(self) -> object:
        """Return a value that changes when a calibrator is saved into the folder."""
        with suppress(OSError):
            status = (self._folder / CALIBRATOR.file).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None


class ServiceScoring(Scoring):
    """One request's scoring, through the service's queues and into its log and metrics."""

    def __init__(self, service: Service, *, explain: bool = False) -> None:
        self._service, self._served, self._explain = service, service.served, explain
        super().__init__(self._served.calibrator)

    async def score(self, records: Sequence[Record]) -> list[Case]:
        return await self._service.scoring.submit((self._served, self._explain), records)

    async def keep(self, answers: Sequence[Finished]) -> list[Row]:
        return await self._service.keeping.submit(self._served, answers)

    def count_action(self, note: Json) -> None:
        scored = str(note["confidence"] is not None).lower()
        self._service.metrics.actions.labels(note["action"], scored).inc()

    def count_tokens(self, usage: Sequence[Usage]) -> None:
        self._service.metrics.count_tokens(usage)

    def count_sample(self, is_drawn: bool) -> None:
        self._service.metrics.sample_calls.labels("done" if is_drawn else "failed").inc()


def _score(key: tuple[Served, bool], records: Sequence[Record]) -> list[Case]:
    served, explain = key
    return pipeline_of(served.calibrator).score(records, explain=explain)


def _share_of_a_batch(record: Record) -> float:
    """Estimate the work of scoring a row by its text."""
    actions = map(str, (*record.tools, *record.tool_calls, *record.steps))
    texts = (record.question, record.answer, record.reasoning, *record.context, *record.samples)
    return (CHARACTERS_OF_ANY_ROW + sum(map(len, (*texts, *actions)))) / CHARACTERS_IN_A_BATCH


def _place(row_id: object) -> str:
    return f"id {row_id}"
