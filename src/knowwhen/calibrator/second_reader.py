"""The second reader: an open model whose likelihood of an answer corrects its confidence."""

import json
import time
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from knowwhen.calibrator.cascade import is_an_answer
from knowwhen.calibrator.refiner import Stage, StageInputs
from knowwhen.errors import InputError, check_extra, setting, warn
from knowwhen.evidence.parsed import Cues
from knowwhen.evidence.plausibility import as_asked, plausibility_cues, probe
from knowwhen.methods.method import log_odds
from knowwhen.models.reading import ReaderDownError, TextReader
from knowwhen.records.record import Record
from knowwhen.records.structure import fields_of
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.storage.cache import Cache
from knowwhen.storage.fingerprints import fingerprint

READER_FILE = "reader.json"
EVIDENCE = "how plausible a second reader finds it"
LARGEST_DRIFT = 0.4  # In a token's log-probability, on average. Rounding moves it by about 0.1.
SECONDS_BETWEEN_TRIES = 30


class ReaderWeights(BaseModel, frozen=True):
    """Which model reads, which rows it reads, and what its cues are worth."""

    name: str
    url: str | None
    probe: list[float]
    stage: Stage = Stage()
    band: tuple[float, float] = (0, 1)  # It reads the rows whose confidence so far lies in this.


def open_reader(name: str, url: str | None) -> TextReader:
    if url:
        from knowwhen.models.remote.reading import RemoteReader

        return RemoteReader(name, url)
    check_extra("train", f"Running the reader {name} here", "torch", "transformers")
    from knowwhen.models.torch.reading import LocalReader

    return LocalReader(name)


def can_be_read(record: Record) -> bool:
    """Tell whether an answer is prose, which is all that the reader's prompt suits."""
    is_structured = fields_of(record.tool_calls, record.answer)
    return bool(record.answer.strip()) and not is_structured and is_an_answer(record)


class SecondReader:
    """An open reader with its weights."""

    def __init__(self, weights: ReaderWeights, model: TextReader) -> None:
        self.weights, self._model = weights, model
        self._down_since: float | None = None
        self._cache: Cache | None = None

    @classmethod
    def load(cls, content: bytes) -> "SecondReader":
        """Open a calibrator's reader, and refuse any other model in its place."""
        weights = ReaderWeights.model_validate_json(content)
        reader = cls(weights, open_reader(weights.name, weights.url))
        try:
            reader._check_model()
        except ReaderDownError as error:
            reader._note_outage(error)
        return reader

    def keep_readings(self) -> None:
        """Keep cues on disk from now on, so that a fit can resume. No text is kept."""
        self._cache = Cache("readings")

    def cues(self, records: Sequence[Record]) -> list[Cues]:
        asked, weights = list(map(as_asked, records)), self.weights
        # A server's figures vary in their last digits.
        model = (
            weights.name,
            weights.url,
            [round(p, 0 if weights.url else 3) for p in weights.probe],
        )
        keys = [fingerprint(model, astuple(with_question)) for with_question, _ in asked]
        known = self._cache.get(keys) if self._cache else {}
        if new := {key: each for key, each in zip(keys, asked, strict=True) if key not in known}:
            measured = plausibility_cues(self._model, list(new.values()))
            found = {
                key: json.dumps(cues).encode() for key, cues in zip(new, measured, strict=True)
            }
            known |= found
            if self._cache:
                self._cache.put(found)
        return [json.loads(known[key]) for key in keys]

    def wanted(self, records: Sequence[Record], confidence: Floats) -> Bools:
        """Mark the rows to read."""
        low, high = self.weights.band
        in_band = zip(records, (low <= confidence) & (confidence <= high), strict=True)
        return np.array([is_in and can_be_read(record) for record, is_in in in_band], dtype=bool)

    def refine(self, records: Sequence[Record], confidence: Floats) -> Floats:
        """Return the confidences after reading, or raise a ReaderDownError."""
        refined, rows = confidence.copy(), np.flatnonzero(self.wanted(records, confidence))
        if len(rows):
            cues, stage = self.cues([records[row] for row in rows.tolist()]), self.weights.stage
            inputs = stage_inputs(confidence[rows], cues, list(stage.cues))
            refined[rows] = expit(stage.pooled_logits(inputs))
        return refined

    def refine_if_up(self, records: Sequence[Record], confidence: Floats) -> Floats | None:
        """Do as `refine`, but return None for as long as the reader's server is down."""
        try:
            if self._down_since is not None:
                if time.monotonic() - self._down_since < SECONDS_BETWEEN_TRIES:
                    return None
                self._check_model()
                self._down_since = None
            return self.refine(records, confidence)
        except (ReaderDownError, InputError) as error:
            self._note_outage(error)
            return None

    def _note_outage(self, error: Exception) -> None:
        if self._down_since is None:
            warn(
                f"The second reader is down ({str(error).rstrip('.')}). Until it is back, answers "
                "are scored without it, and none is guaranteed."
            )
        self._down_since = time.monotonic()

    def _check_model(self) -> None:
        before, now = np.array(self.weights.probe), np.array(probe(self._model))
        if len(before) != len(now) or np.abs(before - now).mean() > LARGEST_DRIFT:
            raise InputError(
                f"The reader {self.weights.name} is not the model that the calibrator was fitted "
                f"with: it finds other words likely. Put back the original, or fit again with "
                f"{setting('reader')}."
            )


def stage_inputs(
    confidence: Floats, cues: Sequence[Cues], names: Sequence[str] | None = None
) -> StageInputs:
    return StageInputs.of(log_odds(confidence), np.full(len(cues), "", dtype=object), cues, names)
