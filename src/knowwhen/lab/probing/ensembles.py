"""Ranking templates, and weighing them together (Jiang et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.stats.arrays import Bools, Floats, Ints

# The score of an option that only pads a row. Infinity would not survive a weight of 0.
IMPOSSIBLE = -1e4
PRIOR_STANDARD_DEVIATION = 3.0  # Of the logarithms of the weights.
NEGLIGIBLE_WEIGHT = 0.02


@dataclass(frozen=True, slots=True)
class ScoreTable:
    """How each template scores the options of each fact, and which options are right."""

    scores: Floats  # Log-probabilities, by template, fact and option.
    right: Bools  # By fact and option.
    hits: Bools  # Whether the top option is right, by template and fact.

    def best_first(self) -> Ints:
        """Rank by accuracy, and equals by the probability that they give the right objects."""
        mass = (softmax(self.scores, axis=2) * self.right).sum(axis=(1, 2))
        return np.lexsort((-mass, -self.hits.sum(axis=1)))

    def learned_weights(self) -> Floats:
        """Maximise the likelihood of the right objects, with a weak prior on equal weights."""
        has_right = self.right.any(axis=1)
        scores, right = self.scores[:, has_right], self.right[has_right]
        flat = scores.reshape(len(scores), -1).astype(np.float64)

        def loss(log_weights: Floats) -> tuple[float, Floats]:
            weights = softmax(log_weights)
            total = (weights @ flat).reshape(right.shape)
            among_right = np.where(right, total, -np.inf)
            value = (logsumexp(total, axis=1) - logsumexp(among_right, axis=1)).sum()
            gradient = flat @ (softmax(total, axis=1) - softmax(among_right, axis=1)).ravel()
            prior = log_weights / PRIOR_STANDARD_DEVIATION**2
            through_softmax = weights * (gradient - weights @ gradient)
            return value + prior @ log_weights / 2, through_softmax + prior

        start = np.zeros(len(scores))
        found = minimize(loss, start, jac=True, method="L-BFGS-B").x if right.size else start
        return np.asarray(softmax(found))


def normalise_weights(prompts: Sequence[RelationPrompt]) -> list[RelationPrompt]:
    """Return the prompts that count, the heaviest first, with weights that sum to 1.

    Each costs a pass over the facts, so the lightest go while they hold next to nothing together.
    """
    if not any(prompt.weight for prompt in prompts):
        prompts = [prompt.but(weight=1.0) for prompt in prompts]
    weights = np.array([(prompt.weight or 0) + prompt.backward_weight for prompt in prompts])
    order = np.argsort(-weights, kind="stable")
    tail = np.cumsum(weights[order][::-1])[::-1]  # Each weight plus all the lighter ones.
    kept = order[(tail > NEGLIGIBLE_WEIGHT * weights.sum()) | (weights[order] == weights.max())]
    total = float(weights[kept].sum())
    return [
        prompt.but(
            weight=(prompt.weight or 0) / total, backward_weight=prompt.backward_weight / total
        )
        for prompt in (prompts[number] for number in kept)
    ]
