"""The test of almost stochastic order, and corrections for multiple testing."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from knowwhen.stats.arrays import Floats

ASO_ALPHA = 0.1
ASO_THRESHOLD = 0.35  # A is taken to beat B below this.
ASO_RESAMPLES = 1000
QUANTILES = 200


def violation_ratio(a: Floats, b: Floats) -> Floats:
    """Return the share of the squared Wasserstein distance between A and B where B is higher.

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
    resampled = violation_ratio(*(rng.choice(runs, (ASO_RESAMPLES, len(runs))) for runs in (a, b)))
    margin = ndtri(1 - ASO_ALPHA / comparisons) * resampled.std()
    return float(np.clip(violation_ratio(a, b) + margin, 0, 1))


def _quantiles(scores: Floats) -> Floats:
    """Return the ⌈n·t⌉-th smallest score for each t. Whole numbers keep rounding out of it."""
    ranks = -(-scores.shape[-1] * np.arange(1, QUANTILES) // QUANTILES)
    return np.sort(scores)[..., ranks - 1]


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, which control the family-wise error rate."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    steps = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    corrected[order] = np.minimum(np.maximum.accumulate(steps), 1)
    return list(corrected.tolist())


def benjamini_hochberg(p_values: Sequence[float], rate: float) -> list[bool]:
    """Tell which p-values are significant at this false discovery rate.

    SciPy has the rule too, but in a module that takes a second to import.
    """
    ordered = np.sort(p_values)
    passing = ordered[ordered <= rate * np.arange(1, len(ordered) + 1) / len(ordered)]
    return [bool(p_value <= passing.max(initial=-1)) for p_value in p_values]
