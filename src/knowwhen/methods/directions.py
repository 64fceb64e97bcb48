"""Rank answers without any label, by the cues whose direction is known beforehand."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel
from scipy.stats import rankdata

from knowwhen.evidence.cues import FAIR, WEAK, CueName
from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.extraction import Extractor, Layout, SourceEntry
from knowwhen.evidence.registry import SOURCES, known_directions
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Driver, Fitted, Method, log_odds, strongest
from knowwhen.methods.non_answers import ANSWERED, LOW_CONFIDENCE, NON_ANSWERS, answer_kinds
from knowwhen.methods.stacked.scaling import FARTHEST_CUE, means_and_factors, standardised
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.risk_control import LOWEST_THRESHOLD
from knowwhen.stats.splits import Folds

TIE_BREAKER = 0.01
# A method that has labels learns these from them, so they are not among the cue sets' directions.
FURTHER_DIRECTIONS: dict[CueName, float] = {
    ("tokens", "median_certainty"): FAIR,
    ("tokens", "last_certainty"): FAIR,
    ("agreement", "among_samples"): FAIR,
    ("reasoning", "cut_off"): -WEAK,
    ("reasoning", "negatives"): -WEAK,
    ("reasoning", "givens_reused"): -WEAK,
    ("question", "asks_recent"): -WEAK,
    ("question", "asks_superlative"): -WEAK,
    ("question", "length"): -TIE_BREAKER,
    ("length", "characters"): -TIE_BREAKER,
}
STRONG_EVIDENCE = {
    "samples": "samples",
    "likelihood": "likelihood",
    "signals.p_true": "P(True)",
    "stated_confidence": "stated confidence",
    "context": "passages",
    "reasoning": "reasoning",
    "tools": "tools",
    "steps": "steps",
    "response_format": "a schema",
}
SMALLEST_SHARE_WITH_EVIDENCE = 0.25
MOST_KNOTS = 200
LOWEST_RANK = 1e-4  # Even an empty answer's score stays above 0 at six decimals.


class Ranking(BaseModel, frozen=True):
    """A weight for each cue, and the ranks that their weighted sums have in the log."""

    means: list[float]
    factors: list[float]
    weights: list[float]
    totals: list[float]  # Rising. Ranks are interpolated between them.
    ranks: list[float]

    @classmethod
    def fit(cls, cues: Floats, weights: Floats) -> Self:
        means, factors = means_and_factors(cues)
        totals = (standardised(cues, means, factors) * weights).sum(axis=1).round(9)
        distinct, rows = np.unique(totals, return_index=True)
        knots = np.unique(np.linspace(0, len(rows) - 1, MOST_KNOTS).round().astype(int))
        ranks = (rankdata(totals)[rows[knots]] - 0.5) / len(totals)
        # Later answers may lie beyond any in the log, and should not all tie there.
        farthest = FARTHEST_CUE * np.abs(weights).sum() + 1
        return cls(
            means=means.tolist(),
            factors=factors.tolist(),
            weights=weights.tolist(),
            totals=[-farthest, *distinct[knots], farthest],
            ranks=[0, *ranks, 1],
        )

    def effects(self, cues: Floats) -> Floats:
        """Return what each cue adds to each row's total. A missing cue adds nothing."""
        standard = standardised(cues, np.array(self.means), np.array(self.factors))
        return np.asarray(standard * self.weights)

    def ranks_of(self, effects: Floats) -> Floats:
        """Return the share of the log that each row outranks, short of 0 and 1."""
        ranks: Floats = np.interp(effects.sum(axis=1), self.totals, self.ranks)
        return LOWEST_RANK + (1 - 2 * LOWEST_RANK) * ranks

    def scores(self, effects: Floats, kinds: Ints) -> Floats:
        """Spread answers by rank above the lowest threshold, and put non-answers below it."""
        ranks = self.ranks_of(effects)
        answered = LOWEST_THRESHOLD + (1 - LOWEST_THRESHOLD) * ranks
        return np.where(kinds == ANSWERED, answered, LOW_CONFIDENCE * ranks)


class _DirectionsFile(BaseModel):
    """The content of `directions.json`."""

    layout: Layout
    sources: list[SourceEntry]
    ranking: Ranking
    evidence: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class DirectionsScorer:
    """Scores an answer by its rank among those of a log. The scores are not probabilities."""

    extractor: Extractor
    ranking: Ranking
    evidence: tuple[str, ...]  # The log's kinds of strong evidence. With none, it is near chance.

    @property
    def signals(self) -> tuple[str, ...]:
        return self.extractor.layout.signals

    def predict(self, records: Sequence[Record]) -> Floats:
        effects = self.ranking.effects(self.extractor.extract(records).cues)
        return self.ranking.scores(effects, answer_kinds(records))

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        evidence, kinds = self.extractor.extract(records), answer_kinds(records)
        effects = self.ranking.effects(evidence.cues)
        scores = self.ranking.scores(effects, kinds)
        if_answered = self.ranking.scores(effects, np.full_like(kinds, ANSWERED))
        drops = log_odds(scores) - log_odds(if_answered)
        drivers = []
        for row, kind, drop in zip(effects, kinds, drops, strict=True):
            by_topic = defaultdict[str, float](float)
            for topic, effect in zip(evidence.topics, row, strict=True):
                by_topic[topic.label] += effect
            if kind != ANSWERED:
                by_topic[NON_ANSWERS[kind]] = drop
            drivers.append(strongest(by_topic))
        return scores, drivers

    def to_files(self) -> dict[str, bytes]:
        sources, files = self.extractor.save()
        stored = _DirectionsFile(
            layout=self.extractor.layout,
            sources=sources,
            ranking=self.ranking,
            evidence=self.evidence,
        )
        return files | {"directions.json": stored.model_dump_json().encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None) -> Self:
        stored = _DirectionsFile.model_validate_json(files["directions.json"])
        extractor = Extractor.load(stored.layout, stored.sources, files, encoder)
        return cls(extractor, stored.ranking, stored.evidence)


@dataclass(frozen=True, kw_only=True)
class KnownDirections(Method):
    """Standardises each cue on the log, and weights it by its known direction.

    It opens no encoder, whose few cues with a known direction do not repay the time.
    """

    model_names: ModelNames = field(default_factory=ModelNames)
    is_random: ClassVar[bool] = False

    def why_unsuitable(self, data: Dataset) -> str | None:
        return self.model_names.why_unsuitable(data)

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        directions = known_directions() | FURTHER_DIRECTIONS
        with_cues = [source for source in SOURCES if source.cue_sets]
        settings = SourceSettings(
            entailment=self.model_names.entailment, extractive=self.model_names.extractive
        )
        extractor, evidence = Extractor.fit(data.records, settings, with_cues)
        known = [column for column, name in enumerate(evidence.names) if name in directions]
        names, cues = tuple(evidence.names[column] for column in known), evidence.cues[:, known]
        ranking = Ranking.fit(cues, np.array([directions[name] for name in names]))
        # Choices have no direction, but they spell out an answer that is only a letter.
        needed = {evidence.topics[column].needs for column in known} | {"choices"}
        signals = tuple(signal for signal in extractor.layout.signals if signal in needed)
        layout = extractor.layout.model_copy(update={"signals": signals, "cues": names})
        extractor = Extractor(layout, extractor.sources)
        return Fitted(
            DirectionsScorer(extractor, ranking, _strong_evidence(evidence, known)),
            ranking.scores(ranking.effects(cues), answer_kinds(data.records)),
            entailment=extractor.entailment.identity.name if extractor.entailment else None,
        )


def _strong_evidence(evidence: Evidence, columns: Sequence[int]) -> tuple[str, ...]:
    """Name the strong signals that a good share of rows have, and that tell rows apart."""
    _, factors = means_and_factors(evidence.cues)
    is_common = np.isfinite(evidence.cues).mean(axis=0) >= SMALLEST_SHARE_WITH_EVIDENCE
    telling = {evidence.topics[c].needs for c in columns if factors[c] and is_common[c]}
    return tuple(name for signal, name in STRONG_EVIDENCE.items() if signal in telling)
