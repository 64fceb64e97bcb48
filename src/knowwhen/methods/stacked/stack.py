"""Both levels of the stack together: evidence in, confidence out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from knowwhen.evidence.evidence import Evidence
from knowwhen.methods.method import FARTHEST_LOGIT, Driver, strongest
from knowwhen.methods.non_answers import ANSWERED, EMPTY, NonAnswers
from knowwhen.methods.stacked.blend import Blend
from knowwhen.methods.stacked.learners import Learners
from knowwhen.stats.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Stack:
    learners: Learners
    blends: Sequence[Blend]  # In order of preference. The last needs no signal.
    non_answers: NonAnswers

    def confidence(self, evidence: Evidence, kinds: Ints) -> Floats:
        confidence = np.empty(len(evidence))
        for blend, rows, part in self._by_blend(evidence):
            confidence[rows] = to_confidence(blend, self.learners.logits(part))
        return self.non_answers.apply(kinds, confidence)

    def drivers(self, evidence: Evidence, kinds: Ints) -> list[tuple[Driver, ...]]:
        effects: list[dict[str, float]] = [defaultdict(float) for _ in range(len(evidence))]
        for blend, rows, part in self._by_blend(evidence):
            logits = self.learners.logits(part)
            by_topic = self.learners.effects(part, np.array(blend.weights))
            stretch = _stretch(blend, blend.weigh(logits), np.sum(list(by_topic.values()), axis=0))
            for topic, values in by_topic.items():
                for row, has, value in zip(rows, part.signals, values * stretch, strict=True):
                    lacking = topic.needs is not None and topic.needs not in has
                    effects[row]["missing signals" if lacking else topic.label] += value
            before = to_confidence(blend, logits)
            drops = logit(self.non_answers.apply(kinds[rows], before)) - logit(before)
            for row, drop in zip(rows, drops, strict=True):
                if kinds[row] != ANSWERED:
                    effects[row]["an empty answer" if kinds[row] == EMPTY else "a refusal"] = drop
        return [strongest(row) for row in effects]

    def _by_blend(self, evidence: Evidence) -> Iterator[tuple[Blend, Ints, Evidence]]:
        """Give each row the first blend whose signals it has, hiding its other signals."""
        numbers = np.array([first_fitting(self.blends, has) for has in evidence.signals])
        for number in np.unique(numbers):
            blend, rows = self.blends[number], np.flatnonzero(numbers == number)
            own = evidence if len(rows) == len(evidence) else evidence.take(rows)
            yield blend, rows, own.limited_to(frozenset(blend.signals))


def first_fitting(blends: Sequence[Blend], signals: frozenset[str]) -> int:
    return next(i for i, blend in enumerate(blends) if signals.issuperset(blend.signals))


def to_confidence(blend: Blend, logits: Floats) -> Floats:
    return expit(blend.calibrate(blend.weigh(logits)).clip(-FARTHEST_LOGIT, FARTHEST_LOGIT))


def _stretch(blend: Blend, weighed: Floats, moved: Floats) -> Floats:
    """Return the factor by which calibration scales each row's move from the typical score."""
    moved = np.where(np.abs(moved) < 1e-6, 1e-6, moved)
    return (blend.calibrate(weighed) - blend.calibrate(weighed - moved)) / moved
