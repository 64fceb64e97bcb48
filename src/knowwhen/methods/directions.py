"""Rank answers without any label, by the cues whose direction is known beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel

from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.extraction import Extractor, Layout, SourceEntry
from knowwhen.evidence.registry import known_directions
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Driver, Fitted, Method, strongest
from knowwhen.methods.non_answers import ANSWERED, answer_kinds
from knowwhen.methods.stacked.scaling import means_and_factors, standardised
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats
from knowwhen.stats.risk_control import LOWEST_THRESHOLD
from knowwhen.stats.splits import Folds

STRONG_EVIDENCE = {
    "samples": "samples",
    "likelihood": "likelihood",
    "stated_confidence": "stated confidence",
    "context": "passages",
    "reasoning": "reasoning",
}


class _Ranking(BaseModel, frozen=True):
    means: list[float]
    factors: list[float]
    weights: list[float]
    totals: list[float]
    ranks: list[float]


class _DirectionsFile(BaseModel):
    """The content of `directions.json`."""

    layout: Layout
    sources: list[SourceEntry]
    ranking: _Ranking


@dataclass(frozen=True, slots=True)
class DirectionsScorer:
    """Scores an answer by its rank among those of a log. The scores are not probabilities."""

    extractor: Extractor
    ranking: _Ranking

    @property
    def signals(self) -> tuple[str, ...]:
        return self.extractor.layout.signals

    @property
    def evidence(self) -> tuple[str, ...]:
        """Name the kinds of strong evidence that the log had. With none, it is near chance."""
        return tuple(name for signal, name in STRONG_EVIDENCE.items() if signal in self.signals)

    def predict(self, records: Sequence[Record]) -> Floats:
        return self.explain(records)[0]

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        evidence = self.extractor.extract(records)
        drivers = []
        for row in self._effects(evidence):
            effects = dict.fromkeys((topic.label for topic in evidence.topics), 0.0)
            for topic, effect in zip(evidence.topics, row, strict=True):
                effects[topic.label] += effect
            drivers.append(strongest(effects))
        return self.scores(evidence, records), drivers

    def scores(self, evidence: Evidence, records: Sequence[Record]) -> Floats:
        totals = self._effects(evidence).sum(axis=1)
        ranks = np.interp(totals, self.ranking.totals, self.ranking.ranks)
        low = LOWEST_THRESHOLD
        return np.where(answer_kinds(records) == ANSWERED, low + (1 - low) * ranks, low * ranks)

    def _effects(self, evidence: Evidence) -> Floats:
        means, factors = np.array(self.ranking.means), np.array(self.ranking.factors)
        return standardised(evidence.cues, means, factors) * np.array(self.ranking.weights)

    def to_files(self) -> dict[str, bytes]:
        sources, files = self.extractor.save()
        stored = _DirectionsFile(
            layout=self.extractor.layout, sources=sources, ranking=self.ranking
        )
        return files | {"directions.json": stored.model_dump_json().encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None) -> Self:
        stored = _DirectionsFile.model_validate_json(files["directions.json"])
        return cls(Extractor.load(stored.layout, stored.sources, files, encoder), stored.ranking)


@dataclass(frozen=True, kw_only=True)
class KnownDirections(Method):
    """Standardises each cue on the log, and weights it by its known direction."""

    model_names: ModelNames = field(default_factory=ModelNames)
    features: tuple[str, ...] = ()
    is_random: ClassVar[bool] = False

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        settings = SourceSettings(entailment=self.model_names.entailment, features=self.features)
        extractor, evidence = Extractor.fit(data.records, settings)
        directions = known_directions()
        weights = np.array([directions.get(name, 0.0) for name in evidence.names])
        means, factors = means_and_factors(evidence.cues)
        ranks = np.linspace(0.001, 0.999, 200)
        totals = np.quantile(standardised(evidence.cues, means, factors) @ weights, ranks)
        ranking = _Ranking(
            means=means.tolist(),
            factors=factors.tolist(),
            weights=weights.tolist(),
            totals=totals.tolist(),
            ranks=ranks.tolist(),
        )
        scorer = DirectionsScorer(extractor, ranking)
        entailment = extractor.entailment.identity.name if extractor.entailment else None
        return Fitted(scorer, scorer.scores(evidence, data.records), entailment=entailment)
