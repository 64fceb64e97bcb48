"""The cascade: samples are drawn one at a time, and only while an answer is in doubt.

A confidence p is used against some threshold t, where the better choice loses min(p(1 - t),
t(1 - p)). A sample is worth drawing if it, and those that may follow, are expected to save more of
that loss than they cost. Backward induction finds where that is so, and the cost is set to meet
the budget. Nothing here reads a label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, ndtri

from knowwhen.calibrator.groups import ByValues
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.sources.agreement import sample_cues
from knowwhen.methods.method import FARTHEST_LOGIT
from knowwhen.methods.non_answers import ANSWERED, answer_kinds
from knowwhen.records.completions import WITHHELD
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats, Ints

GRID, GRID_STEP = np.linspace(-FARTHEST_LOGIT, FARTHEST_LOGIT, 361, retstep=True)
QUANTILES = (np.arange(40) + 0.5) / 40
THRESHOLD_SD = 0.7  # In log-odds: how far a certified threshold may lie from the one foreseen.
SMALLEST_STEP_SD = 0.1
LOG_COST_RANGE, BISECTIONS = (-25.0, 0.0), 20

Band = tuple[float, float]  # Of log-odds. It is empty if its ends are equal.
Bands = tuple[Band, ...]  # After 0, 1, 2, ... samples. The last is empty.


def without_samples(record: Record) -> Record:
    """Return the record as a cascade's method sees it, before any sample is drawn."""
    return replace(record, samples=()) if record.samples else record


def is_an_answer(record: Record) -> bool:
    """Tell an answer from an empty or refused reply, for which no samples are drawn."""
    is_withheld = record.answer_status in WITHHELD
    return not is_withheld and answer_kinds([record])[0] == ANSWERED


def cues_after(record: Record, samples: Sequence[str]) -> Cues:
    """Measure how well the answer agrees with the samples that have been drawn so far."""
    seen = record.with_samples(samples)
    return sample_cues(ParsedRecord(seen)) if seen.samples else {}


class StoppingRule(BaseModel, frozen=True):
    """When to stop drawing: a row is in doubt while its log-odds lie within its stage's band."""

    bands: Bands
    by_value: dict[str, Bands] = {}  # For the values that have a threshold of their own to meet.

    @classmethod
    def fit(
        cls, paths: Floats, values: ByValues, aims: Mapping[str, float], budget: float
    ) -> "StoppingRule":
        """Find the rule that draws as much as a `budget` of samples for each row allows.

        `paths` has each row's held-out log-odds after each number of samples, and `aims` those of
        each value's likely threshold. Without one, every confidence serves as a threshold, which
        is what AUROC rewards.
        """
        depth = paths.shape[1] - 1
        if budget >= depth:
            everywhere = (-2 * FARTHEST_LOGIT, 2 * FARTHEST_LOGIT)
            return cls(bands=(*[everywhere] * depth, (0, 0)))
        thresholds = [np.quantile(paths[:, -1], QUANTILES)]
        thresholds += [aim + THRESHOLD_SD * ndtri(QUANTILES) for aim in aims.values()]
        losses = np.column_stack([_expected_loss(likely) for likely in thresholds])
        transitions = _transitions(paths)

        def rule_at(log_cost: float) -> StoppingRule:
            pooled, *by_value = _bands(losses, transitions, float(np.exp(log_cost)))
            return cls(bands=pooled, by_value=dict(zip(aims, by_value, strict=True)))

        cheap, dear = LOG_COST_RANGE
        for _ in range(BISECTIONS):
            middle = (cheap + dear) / 2
            is_within = rule_at(middle).samples_drawn(paths, values).mean() <= budget
            cheap, dear = (cheap, middle) if is_within else (middle, dear)
        return rule_at(dear)

    def samples_drawn(self, paths: Floats, values: ByValues) -> Ints:
        """Replay the rule, and return how many samples each row draws."""
        drawn = np.empty(len(paths), dtype=np.int64)
        for value in set(values):
            rows = values == value
            low, high = np.array(self.by_value.get(value, self.bands)).T
            drawn[rows] = ((low < paths[rows]) & (paths[rows] < high)).argmin(axis=1)
        return drawn

    def is_in_doubt(self, logit: float, value: str, samples: int) -> bool:
        low, high = self.by_value.get(value, self.bands)[samples]
        return low < logit < high


def _expected_loss(thresholds: Floats) -> Floats:
    """Return the loss of deciding now at each point of the grid, as a mean over the thresholds."""
    right, t = expit(GRID)[:, None], expit(thresholds)
    return np.asarray(np.minimum(right * (1 - t), t * (1 - right)).mean(axis=1))


def _transitions(paths: Floats) -> list[Floats]:
    """Return for each sample the chance that it moves a row between any two points of the grid.

    A move is taken as normal, and as the log-likelihood ratio of honest evidence.
    """
    remaining = ((paths - paths[:, -1:]) ** 2).mean(axis=0)
    right, moves, transitions = expit(GRID)[:, None], GRID - GRID[:, None], []
    for variance in (-np.diff(remaining)).clip(min=SMALLEST_STEP_SD**2):
        if_right = np.exp(-((moves - variance / 2) ** 2) / (2 * variance))
        if_wrong = np.exp(-((moves + variance / 2) ** 2) / (2 * variance))
        chances = right * if_right + (1 - right) * if_wrong
        chances[chances < 1e-30] = 0  # Subnormal numbers are slow to multiply.
        transitions.append(chances / chances.sum(axis=1, keepdims=True))
    return transitions


def _bands(losses: Floats, transitions: Sequence[Floats], cost: float) -> list[Bands]:
    """Find by backward induction where a sample pays, for each column of `losses`."""
    best, found = losses, [[(0.0, 0.0)] for _ in losses.T]
    for transition in reversed(transitions):
        drawing = transition @ best + cost
        best = np.minimum(losses, drawing)
        for bands, pays in zip(found, (drawing < losses).T, strict=True):
            ends = GRID[pays][[0, -1]] + [-GRID_STEP / 2, GRID_STEP / 2] if pays.any() else (0, 0)
            bands.insert(0, (round(float(ends[0]), 3), round(float(ends[1]), 3)))
    return [tuple(bands) for bands in found]
