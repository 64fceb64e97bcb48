"""Logistic regression that shrinks towards chosen weights.

scikit-learn's cannot shrink towards anything but zero, bound a weight, or take dense and sparse
blocks side by side without copying them into one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from knowwhen.stats.arrays import Bools, Floats

Block = Any  # A dense or sparse matrix with a row for each label.

TOLERANCE = 1e-7


def fit_logistic(
    blocks: Sequence[Block],
    correct: Bools | Floats,
    *,
    spreads: Floats | float,
    prior: Floats | float = 0.0,
    lowest: float | None = None,
    intercept_prior: float = 0.0,
    intercept_spread: float = 10.0,
) -> tuple[Floats, float]:
    """Return the likeliest weights and intercept, given normal priors with these spreads."""
    edges = np.cumsum([block.shape[1] for block in blocks])
    scale = np.append(np.broadcast_to(spreads, edges[-1]), min(intercept_spread, 0.2))
    centre = np.append(np.broadcast_to(prior, edges[-1]), intercept_prior)
    # The search runs in units of `scale`, which keeps it well conditioned.
    stiffness = np.append(np.ones(edges[-1]), (scale[-1] / intercept_spread) ** 2)

    def loss_and_gradient(steps: Floats) -> tuple[float, Floats]:
        *parts, intercept = np.split(centre + scale * steps, edges)
        logits = intercept + sum(b @ w.astype(b.dtype) for b, w in zip(blocks, parts, strict=True))
        errors = expit(logits) - correct
        slopes = np.concatenate([*(errors.astype(b.dtype) @ b for b in blocks), [errors.sum()]])
        loss = np.logaddexp(0, logits).sum() - (logits * correct).sum()
        return float(loss + (stiffness * steps**2).sum() / 2), scale * slopes + stiffness * steps

    bounds = None
    if lowest is not None:
        bounds = Bounds(np.append((lowest - centre[:-1]) / scale[:-1], -np.inf), np.inf)
    best = minimize(
        loss_and_gradient,
        np.zeros(len(scale)),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"ftol": TOLERANCE, "maxcor": 6},
    )
    weights = centre + scale * best.x
    return weights[:-1], float(weights[-1])
