"""When a cascade draws another sample.

A confidence p is used against some threshold t, where the better choice loses min(p(1 - t),
t(1 - p)). A sample is worth drawing if it, and those that may follow, are expected to save more of
that loss than they cost. Backward induction finds where that is so, and the cost is set to meet
the budget. Nothing here reads a label.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, ndtri

from knowwhen.calibrator.refining.values import Values
from knowwhen.methods.method import FARTHEST_LOGIT
from knowwhen.stats.arrays import Floats, Ints

GRID, GRID_STEP = np.linspace(-FARTHEST_LOGIT, FARTHEST_LOGIT, 361, retstep=True)
QUANTILES = (np.arange(40) + 0.5) / 40
AIM_SPREAD = 0.7  # In log-odds: how far a certified threshold may lie from the one foreseen.
SMALLEST_STEP = 0.1
LOG_COSTS, HALVINGS = (-25.0, 0.0), 20

Band = tuple[float, float]  # Of log-odds. It is empty if its ends are equal.
Bands = tuple[Band, ...]  # After 0, 1, 2, ... samples. The last is empty.


class Stopping(BaseModel, frozen=True):
    """A row is in doubt while its log-odds lie within the band of its stage."""

    bands: Bands
    by_value: dict[str, Bands] = {}  # For the values that have a threshold of their own to meet.

    @classmethod
    def fit(
        cls, paths: Floats, values: Values, aims: Mapping[str, float], mean: float
    ) -> "Stopping":
        """Draw as much as a `mean` number of samples allows.

        `paths` has each row's held-out log-odds after each number of samples, and `aims` those of
        each value's likely threshold. Without one, every confidence serves as a threshold, which
        is what AUROC rewards.
        """
        if mean >= paths.shape[1] - 1:
            everywhere = (-2 * FARTHEST_LOGIT, 2 * FARTHEST_LOGIT)
            return cls(bands=(*[everywhere] * (paths.shape[1] - 1), (0, 0)))
        thresholds = [aim + AIM_SPREAD * ndtri(QUANTILES) for aim in aims.values()]
        losses = np.column_stack(
            list(map(_loss, [np.quantile(paths[:, -1], QUANTILES), *thresholds]))
        )
        steps = _steps(paths)

        def at(log_cost: float) -> Stopping:
            pooled, *own = _bands(losses, steps, float(np.exp(log_cost)))
            return cls(bands=pooled, by_value=dict(zip(aims, own, strict=True)))

        cheap, dear = LOG_COSTS
        for _ in range(HALVINGS):
            middle = (cheap + dear) / 2
            is_within = at(middle).stops(paths, values).mean() <= mean
            cheap, dear = (cheap, middle) if is_within else (middle, dear)
        return at(dear)

    def stops(self, paths: Floats, values: Values) -> Ints:
        """Return how many samples each row draws."""
        stops = np.empty(len(paths), dtype=np.int64)
        for value in set(values):
            rows, (low, high) = values == value, np.array(self.by_value.get(value, self.bands)).T
            stops[rows] = ((low < paths[rows]) & (paths[rows] < high)).argmin(axis=1)
        return stops

    def is_in_doubt(self, logit: float, value: str, samples: int) -> bool:
        low, high = self.by_value.get(value, self.bands)[samples]
        return low < logit < high


def _loss(thresholds: Floats) -> Floats:
    right, t = expit(GRID)[:, None], expit(thresholds)
    return np.asarray(np.minimum(right * (1 - t), t * (1 - right)).mean(axis=1))


def _steps(paths: Floats) -> list[Floats]:
    """For each sample, the chance that it takes a row from each point of the grid to each other.

    A step is taken as normal, and as the log-likelihood ratio of honest evidence.
    """
    remaining = ((paths - paths[:, -1:]) ** 2).mean(axis=0)
    right, moves, steps = expit(GRID)[:, None], GRID - GRID[:, None], []
    for variance in (-np.diff(remaining)).clip(min=SMALLEST_STEP**2):
        up, down = (np.exp(-((moves + s * variance / 2) ** 2) / (2 * variance)) for s in (-1, 1))
        chances = right * up + (1 - right) * down
        chances[chances < 1e-30] = 0  # Subnormal numbers are slow to multiply.
        steps.append(chances / chances.sum(axis=1, keepdims=True))
    return steps


def _bands(losses: Floats, steps: Sequence[Floats], cost: float) -> list[Bands]:
    """`losses` has a row for each point of the grid, and a column for each set of bands."""
    best, found = losses, [[(0.0, 0.0)] for _ in losses.T]
    for step in reversed(steps):
        drawing = step @ best + cost
        best = np.minimum(losses, drawing)
        for bands, pays in zip(found, (drawing < losses).T, strict=True):
            ends = GRID[pays][[0, -1]] + [-GRID_STEP / 2, GRID_STEP / 2] if pays.any() else (0, 0)
            bands.insert(0, (round(float(ends[0]), 3), round(float(ends[1]), 3)))
    return list(map(tuple, found))
