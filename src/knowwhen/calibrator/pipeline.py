"""The one way from records to verdicts, for `fit`, the library, the service, the proxy and Ray."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.special import expit

from knowwhen.calibrator.cascade import cues_after, is_an_answer, without_samples
from knowwhen.calibrator.groups import value_of
from knowwhen.calibrator.manifest import CONFIDENCE_DECIMALS
from knowwhen.calibrator.parts import Part, parts_of, trimmed_answer
from knowwhen.calibrator.refiner import Refiner, StageInputs
from knowwhen.calibrator.scope import Scope, Standing
from knowwhen.calibrator.second_reader import EVIDENCE, SecondReader
from knowwhen.calibrator.verdicts import Verdict
from knowwhen.documents.index import DocumentIndex
from knowwhen.evidence.cues import AGREEMENT
from knowwhen.evidence.least_supported import LeastSupported, least_supported
from knowwhen.evidence.looking_up import Finding, finding_for, quotations_for, with_look_up
from knowwhen.methods.method import Driver, Scorer, log_odds, strongest
from knowwhen.methods.parts.scorer import PartScorer, ScoredPart
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats
from knowwhen.terminal.progress import progress

BATCH_ROWS = 512
PLACEHOLDER_LOOK_AHEAD = 2000


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A method's scorer, what corrects it and the parts, then the decision and its guarantee."""

    scorer: Scorer
    refiner: Refiner = field(default_factory=Refiner)
    parts: PartScorer | None = None
    documents: DocumentIndex | None = None
    reader: SecondReader | None = None
    scope: Scope | None = None  # None while it is being fitted: it only gives confidences.

    def score(self, batch: Sequence[Record], *, explain: bool = False) -> list["Case"]:
        """Score a batch of records. No row's result depends on the others."""
        batch = list(map(self.scope.as_fitted, batch)) if self.scope else batch
        if index := self.documents:
            batch = [row if row.looked_up else with_look_up(row, index) for row in batch]
        shown = [without_samples(record) for record in batch] if self.refiner.stopping else batch
        drivers: Sequence[tuple[Driver, ...] | None]
        if explain:
            confidence, drivers = self.scorer.explain(shown)
        else:
            confidence, drivers = self.scorer.predict(shown), [None] * len(batch)
        read = self._read(shown, confidence)
        if explain and self.reader and read is not None:
            moves = (log_odds(read) - log_odds(confidence)).tolist()
            drivers = [
                _with_effects(own or (), {EVIDENCE: move})
                for own, move in zip(drivers, moves, strict=True)
            ]
        confidence = confidence if read is None else read
        parts = self.parts.score(shown, confidence) if self.parts else [None] * len(batch)
        rows = zip(batch, confidence.tolist(), drivers, parts, strict=True)
        return [Case(self, *row, lacks_the_reader=read is None) for row in rows]

    def _read(self, records: Sequence[Record], confidence: Floats) -> Floats | None:
        """Return the confidences after any second reader, or None if that is down."""
        if self.reader is None:
            return confidence
        # While it is being fitted, an outage must stop the fit.
        refine = self.reader.refine_if_up if self.scope else self.reader.refine
        return refine(records, confidence)

    def verdicts(self, records: Sequence[Record], kind: str) -> list[Verdict]:
        """Score any number of records, showing progress as "Scoring KIND rows"."""
        verdicts: list[Verdict] = []
        with progress(f"Scoring {kind} rows", total=len(records)) as bar:
            for start in range(0, len(records), BATCH_ROWS):
                cases = self.score(records[start : start + BATCH_ROWS])
                verdicts += [case.verdict for case in cases]
                bar.update(len(cases))
        return verdicts

    def confidences(self, records: Sequence[Record], kind: str) -> Floats:
        return np.array([verdict.confidence for verdict in self.verdicts(records, kind)])


def _with_effects(drivers: Sequence[Driver], later: Mapping[str, float]) -> tuple[Driver, ...]:
    """Add what later steps did to a confidence to its drivers, and keep the strongest."""
    effects = {driver.evidence: driver.effect for driver in drivers}
    for evidence, effect in later.items():
        effects[evidence] = effects.get(evidence, 0) + effect
    return strongest(effects)


def in_batches(records: Iterable[Record], size: int = BATCH_ROWS) -> Iterator[list[Record]]:
    """Cut a stream of records into batches to score, with placeholder likelihoods removed."""
    remaining = without_placeholders(records, PLACEHOLDER_LOOK_AHEAD)
    while batch := list(islice(remaining, size)):
        yield batch


class Case:
    """One scored answer. Its `verdict` is final unless a cascade is `in_doubt` and gets a sample.

    A cascade takes the record's own samples first. The caller may then `add` new ones.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        record: Record,
        confidence: float,
        drivers: tuple[Driver, ...] | None,
        parts: Sequence[ScoredPart] | None,
        *,
        lacks_the_reader: bool,
    ) -> None:
        self.record, self.in_doubt = record, False
        self._refiner, self._scope = pipeline.refiner, pipeline.scope
        self.standing = self._scope.standing_of(record) if self._scope else Standing()
        if lacks_the_reader:
            self.standing = replace(self.standing, lacks_the_reader=True)
        self._confidence, self._drivers, self._scored_parts = confidence, drivers, parts
        self._value = value_of(record, self._refiner.by)
        self._samples: list[str] = []
        self._refiner_effects: dict[str, float] = {}
        if self._refiner.stages and is_an_answer(record):
            self._method_logit = log_odds(np.array([confidence]))
            self._refine()
            given = iter(record.all_samples)
            while self.in_doubt and (sample := next(given, None)) is not None:
                self._samples.append(sample)
                self._refine()

    def add(self, sample: str) -> None:
        """Take a new sample. Only a case that is in doubt has a use for one."""
        self._samples.append(sample)
        self.record = self.record.with_samples(self._samples)
        self._refine()

    @property
    def samples_used(self) -> int | None:
        return len(self._samples) if self._refiner.stopping else None

    @property
    def verdict(self) -> Verdict:
        standing, decision, not_covered = self.standing, None, None
        confidence = self._confidence
        if self._scope and (certification := self._scope.manifest.certification):
            confidence = float(certification.probabilities(np.array([confidence]))[0])
        confidence = round(confidence * standing.confidence_factor, CONFIDENCE_DECIMALS)
        if self._scope:
            decision, not_covered = self._scope.decide(
                self.record, standing, confidence, in_doubt=self.in_doubt
            )
        parts, trimmed, trimming_not_covered = self._parts
        not_covered = not_covered or trimming_not_covered
        guarantee = self._scope.manifest.guarantee if self._scope and not not_covered else None
        return Verdict(
            confidence,
            decision,
            self._strongest_drivers(),
            samples_used=self.samples_used,
            in_doubt=self.in_doubt,
            least_supported=self._least_supported,
            guaranteed=None if decision is None and trimmed is None else not_covered is None,
            not_guaranteed_because=not_covered,
            promised_risk=guarantee.max_risk if guarantee else None,
            seen_in_training=standing.seen_in_training,
            calibrated=self._scope is None or self._scope.manifest.calibrated,
            parts=parts,
            trimmed_answer=trimmed,
            in_documents=self._finding,
            evidence=() if self._drivers is None else quotations_for(self.record),
        )

    @cached_property
    def _parts(self) -> tuple[tuple[Part, ...] | None, str | None, str | None]:
        """The parts, the trimmed answer, and why the guarantee on that does not cover the row."""
        if self._scored_parts is None:
            return None, None, None
        threshold, not_covered, calibrated = None, None, True
        if self._scope and (figures := self._scope.manifest.parts):
            threshold, not_covered = self._scope.part_threshold(self.record, self.standing)
            calibrated = figures.calibrated
        factor = self.standing.confidence_factor
        parts = parts_of(self._scored_parts, threshold, factor, calibrated=calibrated)
        trimmed = None if threshold is None else trimmed_answer(self.record.answer, parts)
        return parts, trimmed, not_covered

    def _strongest_drivers(self) -> tuple[Driver, ...]:
        later_effects = dict(self._refiner_effects)
        if self.standing.unfamiliar_because:
            before, after = log_odds(
                self._confidence * np.array([1, self.standing.confidence_factor])
            )
            later_effects["being unlike the training rows"] = after - before
        if self._drivers is None or not later_effects:
            return self._drivers or ()
        return _with_effects(self._drivers, later_effects)

    @cached_property
    def _finding(self) -> Finding | None:
        return finding_for(self.record)

    @cached_property
    def _least_supported(self) -> LeastSupported | None:
        return None if self._drivers is None else least_supported(self.record)

    def _refine(self) -> None:
        """Apply the refiner's stage for the samples so far."""
        drawn, stopping = len(self._samples), self._refiner.stopping
        stage, values = self._refiner.stages[drawn], np.array([self._value], dtype=object)
        cues = [cues_after(self.record, self._samples)]
        inputs = StageInputs.of(self._method_logit, values, cues, list(stage.cues))
        logit = float(stage.logits(inputs)[0])
        self._confidence = float(expit(logit))
        self.in_doubt = bool(stopping and stopping.is_in_doubt(logit, self._value, drawn))
        # No sample could change the decision on an unfamiliar row.
        self.in_doubt &= not self.standing.unfamiliar_because
        if self._drivers is not None:
            pooled = float(stage.pooled_logits(inputs)[0])
            self._refiner_effects = {
                AGREEMENT.label: pooled - float(self._method_logit[0]),
                f"the column {self._refiner.by}": logit - pooled,
            }
