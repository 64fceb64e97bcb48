"""The reserved rows on which thresholds for trimming or for escalation are tested."""

import numpy as np

from knowwhen.calibrator.envelope import Envelope
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.calibrator.verdicts import Verdict
from knowwhen.evidence.signals import without_signals
from knowwhen.fitting.certifying import judge_of
from knowwhen.fitting.patterns import Pattern
from knowwhen.fitting.recency import find_decline
from knowwhen.fitting.split import Split
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.arrays import Bools, Floats


class ReservedRows:
    """Those that are familiar and, if the model has got worse lately, recent."""

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        pipeline: Pipeline,
        envelope: Envelope,
        confidence: Floats,
        rng: np.random.Generator,
        mendable: Bools | None = None,
    ) -> None:
        self._dataset, self._pipeline = dataset, pipeline
        decline = find_decline(
            dataset, split.testable & dataset.labelled, confidence, rng, mendable
        )
        self._decline = decline if decline and decline.is_likely_newest else None
        counted = split.reserved & split.testable & (self._decline.rows if self._decline else True)
        # The guarantee will not claim to cover an unfamiliar row.
        counted[counted] = [not envelope.why_outside(row) for row in dataset.take(counted).records]
        self._counted = counted

    def scored_as(self, pattern: Pattern) -> tuple[Dataset, list[Verdict]]:
        """Return the rows that can stand for a pattern, scored with its signals hidden."""
        rows = self._counted & (pattern.natural if pattern.is_common else pattern.eligible)
        tested = self._dataset.take(rows)
        shown = [without_signals(record, pattern.missing) for record in tested.records]
        return tested, self._pipeline.verdicts(shown, "reserved")

    def caveats(self) -> dict[str, str | None]:
        """Return a guarantee's `judge` and `recent_only`."""
        return {
            "judge": judge_of(self._dataset.take(self._counted).records),
            "recent_only": self._decline.description if self._decline else None,
        }
