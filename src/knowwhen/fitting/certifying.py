"""Certifying: test thresholds on the reserved rows, in all or for each value of `by`.

It sees a calibrator only through its confidences, so it works on any method, refined or not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom

from knowwhen.calibrator.groups import BLANK, ByValues
from knowwhen.calibrator.manifest import Guarantee
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.fitting.split import Split
from knowwhen.methods.dataset import Dataset
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.risk_control import (
    LOWEST_THRESHOLD,
    certify,
    fewest_answers,
    lowest_risk,
    reserved_rows_needed,
)
from knowwhen.stats.splits import one_row_per_group

TYPICAL_SEQUENCES = 3  # The fixed sequences of thresholds that share `delta`.
HOPELESS_P_VALUE = 0.5


@dataclass(frozen=True, slots=True)
class HonestScores:
    """For each row of a dataset, a score in which its own label played no part."""

    confidence: Floats  # NaN for a training row that the method held no score out for.
    in_doubt: Bools  # The reserved rows on which a cascade ran out of samples.
    reserved_samples: Ints  # How many samples each reserved row drew.

    @classmethod
    def of(cls, pipeline: Pipeline, dataset: Dataset, split: Split, held_out: Floats) -> Self:
        """Score the reserved rows as new rows are scored. The training rows have `held_out`."""
        verdicts = pipeline.verdicts(dataset.take(split.reserved).records, "reserved")
        confidence, in_doubt = np.empty(len(dataset)), np.zeros(len(dataset), dtype=bool)
        confidence[split.training] = held_out
        confidence[split.reserved] = [verdict.confidence for verdict in verdicts]
        in_doubt[split.reserved] = [verdict.in_doubt for verdict in verdicts]
        samples = np.array([verdict.samples_used or 0 for verdict in verdicts], dtype=np.int64)
        return cls(confidence, in_doubt, samples)


class Certifier:
    """The plan of the test: which rows count, and at which level each value of `by` is tested.

    All of it is settled on construction, before any reserved label is read.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        values: ByValues,
        common_values: Sequence[str],
        max_risk: float,
        delta: float,
        rng: np.random.Generator,
    ) -> None:
        """Without `by`, there are no `common_values`, and every row's value is blank."""
        self._correct, self._split = dataset.correct, split
        self._values, self._is_by_value = values, bool(common_values)
        self._max_risk, self._delta = max_risk, delta
        usable = split.testable | split.training
        self._independent_rows = {
            value: one_row_per_group(dataset.groups, usable & (values == value), rng)
            for value in common_values or [BLANK]
        }
        self._sizes = {
            value: int(split.reserved[rows].sum()) for value, rows in self._independent_rows.items()
        }
        # A value that could not pass even without an error takes no share of delta.
        ranked = sorted(self._sizes, key=lambda value: -self._sizes[value])
        self._tested_values = [
            value
            for rank, value in enumerate(ranked, start=1)
            if self._sizes[value] >= fewest_answers(max_risk, delta / rank)
        ]
        self._delta_each = delta / max(len(self._tested_values), 1)

    def forecast(self, confidence: Floats, values: ByValues) -> dict[str, float]:
        """Foresee each value's threshold from held-out confidences of the training rows."""
        likely = {
            value: self._likely_threshold(confidence[values == value], size)
            for value, size in self._sizes.items()
            if value in self._tested_values and (values == value).any()
        }
        return {value: threshold for value, threshold in likely.items() if threshold is not None}

    def certify(self, scores: HonestScores) -> Guarantee:
        """Run the test, and return the lowest thresholds that pass."""
        by_value = {value: self._certify_value(value, scores) for value in self._sizes}
        if not self._is_by_value:
            return by_value[BLANK]
        parts, split = by_value.values(), self._split
        of_rare_values = split.reserved & split.testable & ~np.isin(self._values, list(by_value))
        return Guarantee(
            max_risk=self._max_risk,
            delta=self._delta,
            threshold=None,
            by_value=by_value,
            reserved=sum(self._sizes.values()) + int(of_rare_values.sum()),
            answered=sum(part.answered for part in parts),
            errors=sum(part.errors for part in parts),
            one_row_per_group=any(part.one_row_per_group for part in parts),
            lowest_risk=min(part.lowest_risk for part in parts),
            more_rows_needed=None,
        )

    def _likely_threshold(self, confidence: Floats, reserved: int) -> float | None:
        ranked, scale = np.sort(confidence)[::-1], reserved / len(confidence)
        answered, errors = np.arange(1, len(ranked) + 1) * scale, (1 - ranked).cumsum() * scale
        p_values = binom.cdf(errors.round(), np.ceil(answered).astype(int), self._max_risk)
        if p_values.min() > HOPELESS_P_VALUE:
            return None
        level = max(self._delta_each / TYPICAL_SEQUENCES, p_values.min())
        return max(float(ranked[np.flatnonzero(p_values <= level)[-1]]), LOWEST_THRESHOLD)

    def _certify_value(self, value: str, scores: HonestScores) -> Guarantee:
        confidence, correct, split = scores.confidence, self._correct, self._split
        rows, has_value = self._independent_rows[value], self._values == value
        rows = rows[~np.isnan(confidence[rows])]
        tested, planning = rows[split.reserved[rows]], rows[split.training[rows]]
        level = self._max_risk, self._delta_each
        passed = None
        if value in self._tested_values and len(planning):
            # With more samples, a row in doubt might have ended anywhere, so assume the worst.
            at_worst = np.where(scores.in_doubt, ~correct, confidence)
            passed = certify(confidence[planning], at_worst[tested], correct[tested], *level)

        fair, more_rows = rows[split.testable[rows]], None
        if passed is None and len(tested):
            size = reserved_rows_needed(confidence[fair], correct[fair], len(tested), *level)
            more_rows = size and round(int(has_value.sum()) * (size / len(tested) - 1))
        return Guarantee(
            max_risk=self._max_risk,
            delta=self._delta_each,
            threshold=passed.threshold if passed else None,
            reserved=len(tested),
            answered=passed.answered if passed else 0,
            errors=passed.errors if passed else 0,
            one_row_per_group=len(tested)
            < int((split.reserved & split.testable & has_value).sum()),
            lowest_risk=lowest_risk(confidence[fair], correct[fair]) if len(fair) else 1.0,
            more_rows_needed=more_rows,
        )
