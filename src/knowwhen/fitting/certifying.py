"""Certifying: test thresholds on the reserved rows, for each pattern of signals and value of `by`.

It sees a calibrator only through its confidences, so it works on any method, refined or not.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import binom

from knowwhen.calibrator.envelope import Envelope
from knowwhen.calibrator.groups import BLANK, ByValues
from knowwhen.calibrator.guarantee import Advice, Guarantee
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.evidence.signals import without_signals
from knowwhen.fitting.patterns import Pattern
from knowwhen.fitting.recency import Decline, find_decline
from knowwhen.fitting.split import Split
from knowwhen.methods.dataset import Dataset
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.risk_control import (
    LOWEST_THRESHOLD,
    certify,
    fewest_answers,
    lowest_certifiable,
    lowest_risk,
    reserved_rows_needed,
)
from knowwhen.stats.splits import one_row_per_group

TYPICAL_SEQUENCES = 3  # The fixed sequences of thresholds that share `delta`.
HOPELESS_P_VALUE, PLAINLY_BROKEN = 0.5, 0.01
PLANNING_SHARE = 0.15  # Of the reserved rows, for a pattern that training rows seldom have.
JUDGES = re.compile(r"judge|llm|model.?graded|rubric|gpt|claude|gemini", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class HonestScores:
    """For each row of a dataset, a score in which its own label played no part."""

    confidence: Floats  # NaN where there is none.
    in_doubt: Bools  # The reserved rows on which a cascade ran out of samples.
    samples_used: Ints  # By each reserved row, and 0 elsewhere.

    @classmethod
    def held_out(cls, confidence: Floats, training: Bools) -> Self:
        """Start from the confidences that the training rows got out of fold."""
        everywhere = np.full(len(training), np.nan)
        everywhere[training] = confidence
        return cls(everywhere, np.zeros_like(training), np.zeros(len(training), dtype=np.int64))

    def with_scored(self, pipeline: Pipeline, records: Sequence[Record], rows: Bools) -> Self:
        """Score the `records` just as new rows are scored, and put the results in these `rows`."""
        verdicts = pipeline.verdicts(records, "reserved")
        scores = type(self)(self.confidence.copy(), self.in_doubt.copy(), self.samples_used.copy())
        scores.confidence[rows] = [verdict.confidence for verdict in verdicts]
        scores.in_doubt[rows] = [verdict.in_doubt for verdict in verdicts]
        scores.samples_used[rows] = [verdict.samples_used or 0 for verdict in verdicts]
        return scores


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
        self._dataset, self._split = dataset, split
        self._values, self._is_by_value = values, bool(common_values)
        self._max_risk, self._delta = max_risk, delta
        usable = split.testable & split.reserved | split.training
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
        (self._rng,) = rng.spawn(1)
        self._set_aside = split.reserved & (self._rng.random(len(dataset)) < PLANNING_SHARE)

    def forecast(self, confidence: Floats, values: ByValues) -> dict[str, float]:
        """Foresee each value's threshold from held-out confidences of the training rows."""
        likely = {
            value: self._likely_threshold(confidence[values == value], size)
            for value, size in self._sizes.items()
            if value in self._tested_values and (values == value).any()
        }
        return {value: threshold for value, threshold in likely.items() if threshold is not None}

    def certify(
        self,
        pipeline: Pipeline,
        envelope: Envelope,
        scores: HonestScores,
        patterns: Sequence[Pattern],
    ) -> Guarantee:
        """Test every pattern, and return the commonest one's guarantee with the others inside."""
        usable = self._split.testable & self._dataset.labelled
        decline = find_decline(self._dataset, usable, scores.confidence, self._rng)
        if decline and not decline.is_likely_newest:
            on_all_rows = self._certify_patterns(pipeline, envelope, scores, patterns, None)
            if not self._is_broken_on(usable & decline.rows, on_all_rows, scores):
                return on_all_rows
        return self._certify_patterns(pipeline, envelope, scores, patterns, decline)

    def _is_broken_on(self, rows: Bools, guarantee: Guarantee, scores: HonestScores) -> bool:
        """Tell whether these rows plainly hold more errors than the guarantee allows."""
        thresholds = [guarantee.threshold_for(value) or np.inf for value in self._values[rows]]
        answered = scores.confidence[rows] >= thresholds
        return _is_refuted(answered, self._dataset.correct[rows], self._max_risk, PLAINLY_BROKEN)

    def _certify_patterns(
        self,
        pipeline: Pipeline,
        envelope: Envelope,
        scores: HonestScores,
        patterns: Sequence[Pattern],
        decline: Decline | None,
    ) -> Guarantee:
        """Test on the reserved rows, or on those of them that lie within a decline."""
        dataset, split = self._dataset, self._split
        counted = split.reserved & split.testable & (decline.rows if decline else True)
        # An unfamiliar row is abstained on whatever its score, so the test must not answer it.
        unfamiliar = np.zeros_like(counted)
        unfamiliar[counted] = [
            bool(envelope.why_outside(row)) for row in dataset.take(counted).records
        ]

        found: list[Guarantee] = []
        for pattern in patterns:
            # Less evidence seldom passes where all of it fails, and every try is a chance to err.
            if pattern.is_common or any(guarantee.has_threshold for guarantee in found):
                changed = counted & pattern.eligible & ~pattern.natural
                hidden = [
                    without_signals(row, pattern.missing) for row in dataset.take(changed).records
                ]
                seen = scores.with_scored(pipeline, hidden, changed)
                seen.confidence[unfamiliar], seen.in_doubt[unfamiliar] = 0, False
                found.append(self.certify_pattern(seen, pattern, counted))
        caveats = {
            "other_patterns": tuple(found[1:]),
            "judge": judge_of(dataset.take(counted).records),
            "unlabelled": int((counted & ~dataset.labelled).sum()),
            "recent_only": decline.description if decline else None,
        }
        return found[0].model_copy(update=caveats)

    def decline(self, reason: str) -> Guarantee:
        """Return a guarantee that abstains on everything, since the labels cannot carry one."""
        nothing = np.zeros(len(self._dataset), dtype=bool)
        pattern = Pattern(frozenset(), nothing, nothing, is_common=True, share_of_delta=1)
        untested = self.certify_pattern(
            HonestScores.held_out(np.empty(0), nothing), pattern, nothing
        )
        return untested.model_copy(update={"declined_because": reason})

    def certify_pattern(self, scores: HonestScores, pattern: Pattern, counted: Bools) -> Guarantee:
        """Return the lowest thresholds that pass on the `counted` rows, for one pattern."""
        counted = counted & pattern.eligible
        by_value = {
            value: self._certify_value(value, scores, pattern, counted) for value in self._sizes
        }
        guarantee = self._joined(by_value, counted) if self._is_by_value else by_value[BLANK]
        return guarantee.model_copy(
            update={"missing": tuple(sorted(pattern.missing)), "delta": self._delta}
        )

    def _joined(self, by_value: dict[str, Guarantee], counted: Bools) -> Guarantee:
        parts = by_value.values()
        of_rare_values = counted & ~np.isin(self._values, list(by_value))
        advised = (part.advice for part in parts if part.advice)
        return Guarantee(
            max_risk=self._max_risk,
            delta=self._delta,
            threshold=None,
            by_value=by_value,
            reserved=sum(part.reserved for part in parts) + int(of_rare_values.sum()),
            answered=sum(part.answered for part in parts),
            errors=sum(part.errors for part in parts),
            one_row_per_group=any(part.one_row_per_group for part in parts),
            lowest_risk=min(part.lowest_risk for part in parts),
            more_rows_needed=None,
            advice=min(advised, key=lambda advice: advice.max_risk, default=None),
        )

    def _likely_threshold(self, confidence: Floats, reserved: int) -> float | None:
        ranked, scale = np.sort(confidence)[::-1], reserved / len(confidence)
        answered, errors = np.arange(1, len(ranked) + 1) * scale, (1 - ranked).cumsum() * scale
        p_values = binom.cdf(errors.round(), np.ceil(answered).astype(int), self._max_risk)
        if p_values.min() > HOPELESS_P_VALUE:
            return None
        level = max(self._delta_each / TYPICAL_SEQUENCES, p_values.min())
        return max(float(ranked[np.flatnonzero(p_values <= level)[-1]]), LOWEST_THRESHOLD)

    def _certify_value(
        self, value: str, scores: HonestScores, pattern: Pattern, counted: Bools
    ) -> Guarantee:
        confidence, correct, split = scores.confidence, self._dataset.correct, self._split
        plans = split.training & pattern.natural if pattern.is_common else counted & self._set_aside
        counted = counted & ~plans & (self._values == value)
        rows = self._independent_rows[value]
        rows = rows[~np.isnan(confidence[rows])]
        tested, planning = rows[counted[rows]], rows[plans[rows]]
        max_risk, delta = self._max_risk, self._delta_each * pattern.share_of_delta

        # With more samples, a row in doubt might have ended anywhere, so assume the worst.
        at_worst = np.where(scores.in_doubt, ~correct, confidence)
        test = confidence[planning], at_worst[tested], correct[tested]
        # Rows that lack a signal by nature may differ from those where it is only hidden.
        natural = pattern.natural[tested]
        passed = advice = more_rows = None
        if value in self._tested_values and len(planning):
            passed = certify(*test, max_risk, delta, also=natural if pattern.is_common else None)
        if passed and _is_refuted(
            at_worst[tested[natural]] >= passed.threshold, correct[tested[natural]], max_risk, delta
        ):
            passed = None

        like_these = split.training & split.testable & pattern.natural
        fair = rows[(counted | like_these)[rows]]
        if passed is None and len(tested) and len(planning) and pattern.is_common:
            size = reserved_rows_needed(
                confidence[fair], correct[fair], len(tested), max_risk, delta
            )
            rows_for_each_tested = int((self._values == value).sum()) / self._sizes[value]
            more_rows = size and round((size - len(tested)) * rows_for_each_tested)
            if higher := lowest_certifiable(*test, max_risk, delta, also=natural):
                advice = Advice(max_risk=higher[0], coverage=higher[1].answered / len(tested))
        return Guarantee(
            max_risk=max_risk,
            delta=delta,
            threshold=passed.threshold if passed else None,
            reserved=len(tested),
            answered=passed.answered if passed else 0,
            errors=passed.errors if passed else 0,
            one_row_per_group=len(tested) < counted.sum(),
            lowest_risk=lowest_risk(confidence[fair], correct[fair]) if len(fair) else 1.0,
            more_rows_needed=more_rows,
            advice=advice,
        )


def _is_refuted(answered: Bools, correct: Bools, max_risk: float, delta: float) -> bool:
    """Tell whether these answers hold significantly more errors than the risk allows."""
    errors = int((answered & ~correct).sum())
    return bool(binom.sf(errors - 1, int(answered.sum()), max_risk) <= delta)


def judge_of(records: Sequence[Record]) -> str | None:
    """Name the model that made any of these labels, or say "judge" if its name is not known."""
    for record in records:
        if record.correct is not None and JUDGES.search(record.grader):
            settings = record.row.get("judge_settings")
            model = settings.get("model") if isinstance(settings, Mapping) else None
            return str(model or record.grader)
    return None
