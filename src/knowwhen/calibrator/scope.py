"""The scope of a calibrator: the rows that it was fitted for, and so that its guarantee covers."""

import math
import reprlib
from dataclasses import dataclass, replace
from typing import Any

from knowwhen.calibrator.envelope import Envelope
from knowwhen.calibrator.groups import value_of
from knowwhen.calibrator.guarantee import LossGuarantee
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.traffic import hashes_of
from knowwhen.evidence.signals import describe, signals_of
from knowwhen.records.actions import read_calls
from knowwhen.records.placeholders import had_placeholders
from knowwhen.records.record import Decision, Record

HIGHEST_CONFIDENCE_OUTSIDE = 0.5
READER_DOWN = "the second reader is down"


@dataclass(frozen=True, slots=True)
class Standing:
    """How one row stands to the rows that a calibrator was fitted on."""

    missing_signals: frozenset[str] = frozenset()
    unfamiliar_because: str | None = None
    seen_in_training: bool = False
    confidence_factor: float = 1.0  # An unfamiliar row must not look confident.
    lacks_the_reader: bool = False


@dataclass(frozen=True, slots=True)
class Scope:
    """What a calibrator knows of its training rows, which it holds each new row against."""

    manifest: Manifest
    envelope: Envelope
    questions: frozenset[int]  # Hashes of those that had a say in its weights.

    def as_fitted(self, record: Record) -> Record:
        """Hide calls and steps from a calibrator that has seen none, and would misread them."""
        calls = record.tool_calls if self.manifest.reads_calls else ()
        steps = record.steps if "steps" in self.manifest.signals else ()
        is_same = len(calls) == len(record.tool_calls) and len(steps) == len(record.steps)
        return record if is_same else replace(record, tool_calls=calls, steps=steps)

    def standing_of(self, record: Record) -> Standing:
        manifest, unfamiliar = self.manifest, self.envelope.why_outside(record)
        return Standing(
            frozenset(manifest.signals.keys() - signals_of(record, manifest.features)),
            unfamiliar,
            bool(self.questions) and not self.questions.isdisjoint(hashes_of(record)),
            min(manifest.accuracy or 1, HIGHEST_CONFIDENCE_OUTSIDE) if unfamiliar else 1.0,
        )

    def decide(
        self, record: Record, standing: Standing, confidence: float, *, in_doubt: bool
    ) -> tuple[Decision | None, str | None]:
        """Return the decision, if there is a guarantee, and why that does not cover the row."""
        if (guarantee := self.manifest.decides) is None:
            return None, None
        if not guarantee.is_certified:
            return "abstain", guarantee.declined_because or "no threshold could be certified"
        if standing.unfamiliar_because:
            return "abstain", standing.unfamiliar_because
        if standing.lacks_the_reader:
            return "abstain", READER_DOWN
        missing, column = standing.missing_signals, self.manifest.by_column
        untested = f"no threshold is certified for rows {with_pattern(missing)}"
        if isinstance(guarantee, LossGuarantee):
            if (threshold := guarantee.threshold_for(missing)) is None:
                return "abstain", untested
            is_kept = confidence >= threshold
            return "answer" if is_kept else "abstain", self._other_doubt(record, standing)
        pattern, value = guarantee.for_pattern(missing), value_of(record, column)
        if pattern is None or not pattern.has_threshold:
            return "abstain", untested
        if (threshold := pattern.threshold_for(value)) is None:
            return "abstain", f"no threshold is certified for this value of {column!r}"
        if in_doubt:
            return "abstain", "the cascade ran out of samples while in doubt"
        decision: Decision = "answer" if confidence >= threshold else "abstain"
        if missing and guarantee.missing is None:
            return decision, f"the threshold is not certified for rows {with_pattern(missing)}"
        return decision, self._other_doubt(record, standing)

    def part_threshold(self, record: Record, standing: Standing) -> tuple[float | None, str | None]:
        """Return the threshold for trimming, if any is promised, and why it does not cover the row.

        A row for which none is certified keeps no sentence.
        """
        if (guarantee := self.manifest.part_guarantee) is None:
            return None, None
        if not guarantee.is_certified:
            return math.inf, guarantee.declined_because or "no trimming could be certified"
        if standing.unfamiliar_because:
            return math.inf, standing.unfamiliar_because
        if standing.lacks_the_reader:
            return math.inf, READER_DOWN
        if (threshold := guarantee.threshold_for(missing := standing.missing_signals)) is None:
            return math.inf, f"no trimming is certified for rows {with_pattern(missing)}"
        return threshold, self._other_doubt(record, standing)

    def _other_doubt(self, record: Record, standing: Standing) -> str | None:
        """Say why a row that has a threshold is still not like those that it was tested on."""
        if "likelihood" in standing.missing_signals and had_placeholders(record):
            return "its log-probabilities are placeholders"
        if not self.manifest.reads_calls and read_calls(record.row.get("tool_calls")):
            return "it calls a tool, and the calibrator was fitted on no calls"
        if is_other_model(self.manifest, record):
            return f"the calibrator was not fitted on answers of {reprlib.repr(record.model)}"
        if changed := other_settings(self.manifest, record):
            return f"it was generated with other settings than in training: {', '.join(changed)}"
        if 0 < len(record.all_samples) < self.manifest.fewest_samples:
            return f"it has fewer than the {self.manifest.fewest_samples} samples of training rows"
        if standing.seen_in_training:
            return "the calibrator was fitted on this question"
        return None


def with_pattern(missing: frozenset[str] | tuple[str, ...]) -> str:
    """Describe rows by the signals that they lack."""
    names = " and ".join(describe(sorted(missing)).rsplit(", ", 1))
    return f"without {names}" if missing else "with every signal"


def is_other_model(manifest: Manifest, record: Record) -> bool:
    return bool(manifest.models and record.model and record.model not in manifest.models)


def other_settings(manifest: Manifest, record: Record) -> dict[str, Any]:
    """Return the row's settings of `generate` that no training row had."""
    return {
        name: value
        for name, value in record.generation_settings.items()
        if value not in manifest.generation_settings.get(name, [value])
        and not (name == "samples" and manifest.cascade)  # A cascade draws as many as it needs.
    }
