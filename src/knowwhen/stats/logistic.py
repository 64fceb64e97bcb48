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
    prior_sd: Floats | float,
    prior: Floats | float = 0.0,
    lowest: float | None = None,
    intercept_prior: float = 0.0,
    intercept_sd: float = 10.0,
    tolerance: float = TOLERANCE,
) -> tuple[Floats, float]:
    """Return the maximum a posteriori weights and intercept, under normal priors.

    Args:
        blocks: The design matrix, in blocks of columns.
        correct: The labels, or soft targets from 0 to 1.
        prior_sd: The standard deviation of each weight's prior.
        prior: The mean of each weight's prior.
        lowest: A lower bound for every weight.
        intercept_prior: The mean of the intercept's prior.
        intercept_sd: Its standard deviation.
        tolerance: The search ends once a step lowers the loss by less than this share.
    """
    edges = np.cumsum([block.shape[1] for block in blocks])
    scale = np.append(np.broadcast_to(prior_sd, edges[-1]), min(intercept_sd, 0.2))
    centre = np.append(np.broadcast_to(prior, edges[-1]), intercept_prior)
    # The search runs in units of `scale`, which keeps it well conditioned.
    precision = np.append(np.ones(edges[-1]), (scale[-1] / intercept_sd) ** 2)

    transposed = [block.T for block in blocks]  # SciPy would build these anew in every step.

    def loss_and_gradient(steps: Floats) -> tuple[float, Floats]:
        *parts, intercept = np.split(centre + scale * steps, edges)
        logits = intercept + sum(
            block @ part.astype(block.dtype) for block, part in zip(blocks, parts, strict=True)
        )
        errors = expit(logits) - correct
        by_block = [block @ errors.astype(block.dtype) for block in transposed]
        gradient = np.concatenate([*by_block, [errors.sum()]])
        loss = np.logaddexp(0, logits).sum() - (logits * correct).sum()
        return float(loss + (precision * steps**2).sum() / 2), scale * gradient + precision * steps

    bounds = None
    if lowest is not None:
        bounds = Bounds(np.append((lowest - centre[:-1]) / scale[:-1], -np.inf), np.inf)
    best = minimize(
        loss_and_gradient,
        np.zeros(len(scale)),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"ftol": tolerance, "maxcor": 6},
    )
    weights = centre + scale * best.x
    return weights[:-1], float(weights[-1])
