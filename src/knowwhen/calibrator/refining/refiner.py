"""The stages and the stopping rule, as they are stored and as they run on a row."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from knowwhen.calibrator.refining.samples import cues_after, draws_of, is_an_answer, with_draws
from knowwhen.calibrator.refining.stages import Known, Stage
from knowwhen.calibrator.refining.stopping import Stopping
from knowwhen.calibrator.refining.values import value_of
from knowwhen.evidence.catalogue import AGREEMENT
from knowwhen.evidence.least_supported import LeastSupported, least_supported
from knowwhen.methods.method import Driver, log_odds, strongest
from knowwhen.records.record import Record

REFINER_FILE = "refiner.json"


class Refiner(BaseModel, frozen=True):
    """By default it leaves the method's confidence as it is."""

    by: str | None = None
    stages: tuple[Stage, ...] = ()  # For 0, 1, 2, ... samples.
    stopping: Stopping | None = None  # None: it is no cascade.


class Case:
    """One answer on its way to a verdict. It takes the row's own samples first."""

    def __init__(
        self, refiner: Refiner, record: Record, confidence: float, drivers: Sequence[Driver] | None
    ) -> None:
        self.record, self.confidence, self.value = record, confidence, value_of(record, refiner.by)
        self.in_doubt = False
        self._refiner, self._drivers = refiner, drivers
        self._draws: list[str] = []
        self._moves: dict[str, float] = {}
        if refiner.stages and is_an_answer(record):
            self._first = log_odds(np.array([confidence]))
            self._weigh()
            own = iter(draws_of(record))
            while self.in_doubt and (sample := next(own, None)) is not None:
                self._draws.append(sample)
                self._weigh()

    def add(self, sample: str) -> None:
        """Take a new sample. Only a case that is in doubt has a use for one."""
        self._draws.append(sample)
        self.record = with_draws(self.record, self._draws)
        self._weigh()

    @property
    def samples_used(self) -> int | None:
        return len(self._draws) if self._refiner.stopping else None

    @property
    def drivers(self) -> tuple[Driver, ...]:
        if self._drivers is None or not self._moves:
            return tuple(self._drivers or ())
        effects = {driver.evidence: driver.effect for driver in self._drivers}
        for evidence, move in self._moves.items():
            effects[evidence] = effects.get(evidence, 0) + move
        return strongest(effects)

    @cached_property
    def least_supported(self) -> LeastSupported | None:
        """The service asks twice: for its log, and for the reply."""
        return None if self._drivers is None else least_supported(self.record)

    def _weigh(self) -> None:
        stage, stopping = self._refiner.stages[len(self._draws)], self._refiner.stopping
        cues, values = [cues_after(self.record, self._draws)], np.array([self.value], dtype=object)
        known = Known.of(self._first, values, cues, list(stage.cues))
        logit = float(stage.logits(known)[0])
        self.confidence = float(expit(logit))
        self.in_doubt = bool(stopping and stopping.is_in_doubt(logit, self.value, len(self._draws)))
        if self._drivers is not None:
            pooled = float(stage.pooled(known)[0])
            self._moves = {
                AGREEMENT.label: pooled - float(self._first[0]),
                f"the column {self._refiner.by}": logit - pooled,
            }
