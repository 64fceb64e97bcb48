"""How a relay has its records scored, and what a client is told of each."""

import asyncio
import threading
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from knowwhen.calibrator.calibrator import Calibrator, manifest_of, pipeline_of
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.scope import Standing
from knowwhen.calibrator.verdicts import Verdict, score_fields
from knowwhen.calibrator.watch import Watch
from knowwhen.chat.apis.interface import Json
from knowwhen.chat.usage import Usage
from knowwhen.records.record import Record, Row

Awaited = TypeVar("Awaited")


@dataclass(frozen=True, slots=True)
class Finished:
    """A scored answer whose verdict is final."""

    record: Record
    standing: Standing
    verdict: Verdict

    @classmethod
    def of(cls, case: Case) -> "Finished":
        return cls(case.record, case.standing, case.verdict)

    def reply_fields(self, *, explain: bool = False) -> Json:
        """Return what a client is told: the fields of a scored row, and what the row lacked."""
        fields = score_fields(self.verdict, explain=explain)
        if self.verdict.not_guaranteed_because:  # A policy's threshold needs no decision.
            fields["guaranteed"] = False
        if missing := self.standing.missing_signals:
            fields["missing_signals"] = sorted(missing)
        return fields

    def with_fields(self, fields: Row) -> "Finished":
        """Return the answer with more fields for the log."""
        return replace(self, record=replace(self.record, row={**self.record.row, **fields}))

    def show_to(self, watch: Watch) -> None:
        request = replace(self.record, place="A request")
        watch.add(request, self.standing, in_doubt=self.verdict.in_doubt)


class Scoring:
    """How records are scored. The service adds batching, a log and counters."""

    def __init__(self, calibrator: Calibrator) -> None:
        self.pipeline, self.manifest = pipeline_of(calibrator), manifest_of(calibrator)
        self._watch, self._watch_lock = Watch(self.manifest), threading.Lock()

    async def score(self, records: Sequence[Record]) -> list[Case]:
        """Score records from what they have. A cascade may then want samples."""
        return self.pipeline.score(records)

    async def keep(self, answers: Sequence[Finished]) -> list[Row]:
        """Keep account of answers, and return each one's receipt from the log, if any."""
        with self._watch_lock:
            for answer in answers:
                answer.show_to(self._watch)
            self._watch.warn_of_missing_signals()
        return [{} for _ in answers]

    async def gather(self, calls: Sequence[Awaitable[Awaited]]) -> list[Awaited]:
        """Wait for several calls for signals, which are made at the same time."""
        return await asyncio.gather(*calls)

    def count_action(self, note: Json) -> None:
        """Note what was done with an answer."""

    def count_tokens(self, usage: Sequence[Usage]) -> None:
        """Note what a chat's calls took."""

    def count_sample(self, is_drawn: bool) -> None:
        """Note a call for a sample or another signal."""
