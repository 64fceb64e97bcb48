"""Whether one set of scores is better than another."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from knowwhen.stats.arrays import Floats

ASO_ALPHA = 0.1
ASO_THRESHOLD = 0.35  # A is taken to beat B below this.
ASO_RESAMPLES = 1000
QUANTILES = 200


def violation_ratio(a: Floats, b: Floats) -> Floats:
    """Return the part of the distance between two distributions in which B is the higher.

    Scores run along the last axis.
    """
    gaps = _quantiles(b) - _quantiles(a)
    violation, distance = (gaps.clip(min=0) ** 2).sum(axis=-1), (gaps**2).sum(axis=-1)
    return np.asarray(
        np.divide(violation, distance, np.full_like(distance, 0.5), where=distance > 0)
    )


def aso(a: Floats, b: Floats, comparisons: int = 1) -> float:
    """The test of almost stochastic order (Dror et al. 2019), on scores where higher is better.

    It returns an upper bound on the violation ratio: near 0 if A beats B. The scores must come
    from independent runs.
    """
    rng = np.random.default_rng(0)
    resampled = violation_ratio(*(rng.choice(own, (ASO_RESAMPLES, len(own))) for own in (a, b)))
    margin = ndtri(1 - ASO_ALPHA / comparisons) * resampled.std()
    return float(np.clip(violation_ratio(a, b) + margin, 0, 1))


def _quantiles(scores: Floats) -> Floats:
    """The ⌈n·t⌉-th smallest score, in whole numbers so that no rounding moves a step."""
    ranks = -(-scores.shape[-1] * np.arange(1, QUANTILES) // QUANTILES)
    return np.sort(scores)[..., ranks - 1]


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values so that, at any level, that is the chance of even one false claim."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    steps = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return list(corrected.tolist())


def discoveries(p_values: Sequence[float], rate: float) -> list[bool]:
    """Benjamini and Hochberg's rule. SciPy has it, in a module that takes a second to import."""
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return [bool(p_value <= passing.max(initial=-1)) for p_value in p_values]
