"""Ranking templates, and weighing them together (Jiang et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from knowwhen.generation.prompt_files import Prompt
from knowwhen.stats.arrays import Bools, Floats, Ints

# The score of an option that only pads a row. Infinity would not survive a weight of 0.
NEVER = -1e4
SPREAD_OF_LOG_WEIGHTS = 3.0
NEGLIGIBLE_WEIGHT = 0.02


@dataclass(frozen=True, slots=True)
class Sheet:
    scores: Floats  # Log-probabilities, by template, fact and option.
    right: Bools  # By fact and option.
    hits: Bools  # By template and fact.

    def best_first(self) -> Ints:
        """Rank by accuracy, and equals by the probability that they give the right objects."""
        mass = (softmax(self.scores, axis=2) * self.right).sum(axis=(1, 2))
        return np.lexsort((-mass, -self.hits.sum(axis=1)))

    def learned_weights(self) -> Floats:
        """Maximise the likelihood of the right objects, under a weak pull towards equal weights."""
        has_right = self.right.any(axis=1)
        scores, right = self.scores[:, has_right], self.right[has_right]
        flat = scores.reshape(len(scores), -1).astype(np.float64)

        def loss(log_weights: Floats) -> tuple[float, Floats]:
            weights = softmax(log_weights)
            total = (weights @ flat).reshape(right.shape)
            among_right = np.where(right, total, -np.inf)
            value = (logsumexp(total, axis=1) - logsumexp(among_right, axis=1)).sum()
            slope = flat @ (softmax(total, axis=1) - softmax(among_right, axis=1)).ravel()
            pull = log_weights / SPREAD_OF_LOG_WEIGHTS**2
            return value + pull @ log_weights / 2, weights * (slope - weights @ slope) + pull

        start = np.zeros(len(scores))
        found = minimize(loss, start, jac=True, method="L-BFGS-B").x if right.size else start
        return np.asarray(softmax(found))


def weighed(prompts: Sequence[Prompt]) -> list[Prompt]:
    """Return the prompts that count, the heaviest first, with weights that sum to 1.

    Each costs a pass over the facts, so the lightest go while they hold next to nothing together.
    """
    if not any(own.weight for own in prompts):
        prompts = [own.but(weight=1.0) for own in prompts]
    weights = np.array([(own.weight or 0) + own.backward_weight for own in prompts])
    order = np.argsort(-weights, kind="stable")
    lighter = np.cumsum(weights[order][::-1])[::-1]
    kept = order[(lighter > NEGLIGIBLE_WEIGHT * weights.sum()) | (weights[order] == weights.max())]
    total = float(weights[kept].sum())
    return [
        own.but(weight=(own.weight or 0) / total, backward_weight=own.backward_weight / total)
        for own in (prompts[number] for number in kept)
    ]
