"""A fitted scorer of parts, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.evidence.parts.reading import PartReader, ReadAnswer
from knowwhen.evidence.quotation import Quotation
from knowwhen.methods.directions import Ranking
from knowwhen.methods.method import log_odds
from knowwhen.methods.parts.learners import PartModel
from knowwhen.methods.parts.table import PartTable
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.records.structure import Field
from knowwhen.stats.arrays import Floats
from knowwhen.text.sentences import Sentence

PARTS_FILE = "parts.json"


@dataclass(frozen=True, slots=True)
class ScoredPart:
    """A sentence or a field, with its confidence and the text that is nearest to it."""

    place: Sentence | Field
    confidence: float
    evidence: Quotation | None


class ModelForSignals(BaseModel, frozen=True):
    """The model for the rows that have these signals. Without labels, it is a ranking."""

    signals: tuple[str, ...]
    cues: tuple[str, ...]
    model: PartModel | Ranking

    def confidence(self, answers: Sequence[ReadAnswer]) -> Floats:
        cues, model = PartTable.of(answers, self.cues).cues, self.model
        if isinstance(model, Ranking):
            return model.ranks_of(model.effects(cues))
        return model.confidence(cues)


class _PartsFile(BaseModel):
    """The content of `parts.json`."""

    signals: tuple[str, ...]
    answering_models: tuple[str, ...]
    keys: tuple[str, ...]
    models: list[ModelForSignals]


@dataclass(frozen=True, slots=True)
class PartScorer:
    """Gives each part of an answer its probability of being right."""

    reader: PartReader
    models: Sequence[ModelForSignals]  # In order of preference. The last needs no signal.

    def score(self, records: Sequence[Record], confidence: Floats) -> list[list[ScoredPart]]:
        """Score the parts of answers whose whole `confidence` is known."""
        answers = self.reader.read(records, log_odds(confidence).tolist())
        scores: list[list[float]] = [[] for _ in answers]
        waiting = {number: answer for number, answer in enumerate(answers) if self._knows(answer)}
        for model in self.models:
            numbers = [n for n, answer in waiting.items() if answer.signals >= set(model.signals)]
            if served := list(map(waiting.pop, numbers)):
                ends = np.cumsum([len(answer.cues) for answer in served])
                for number, own in zip(
                    numbers, np.split(model.confidence(served), ends), strict=False
                ):
                    scores[number] = own.tolist()
        # Nothing vouches for a part that was not measured.
        return [
            [
                ScoredPart(place, score or 0.0, quotation)
                for place, score, quotation in zip_longest(read.parts, own, read.quotations)
            ]
            for read, own in zip(answers, scores, strict=True)
        ]

    def _knows(self, answer: ReadAnswer) -> bool:
        """Tell whether it learned from parts of this kind. Sentences teach nothing of fields."""
        if not answer.cues:
            return False
        always_measured = "origin." if isinstance(answer.parts[0], Field) else "form."
        return any(cue.startswith(always_measured) for cue in self.models[-1].cues)

    def to_file(self) -> bytes:
        stored = _PartsFile(
            signals=self.reader.signals,
            answering_models=self.reader.models,
            keys=self.reader.keys,
            models=list(self.models),
        )
        return stored.model_dump_json().encode()

    @classmethod
    def from_file(cls, content: bytes, entailment: Entailment | None) -> Self:
        stored = _PartsFile.model_validate_json(content)
        reader = PartReader(stored.signals, stored.answering_models, stored.keys, entailment)
        return cls(reader, stored.models)
