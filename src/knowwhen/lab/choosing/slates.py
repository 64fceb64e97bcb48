"""A question's candidates with their scores, before any calibration."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp, softmax

from knowwhen.stats.arrays import Floats


@dataclass(frozen=True, slots=True)
class Slate:
    """A question's candidates and their scores. Checkpoints store these fields by name."""

    texts: list[str]
    scores: list[list[float]]  # Log-probabilities: a list for each order of the options.
    lengths: list[int]  # In tokens.
    input_length: int

    @property
    def probabilities(self) -> Floats:
        """Each candidate's probability, normalised over the candidates and averaged over orders."""
        return np.asarray(softmax(self.scores, axis=1).mean(axis=0), dtype=np.float64)

    @property
    def log_probabilities(self) -> Floats:
        """The logarithms of `probabilities`, which hold even where those round to zero."""
        each = self.scores - logsumexp(self.scores, axis=1, keepdims=True)
        return np.asarray(logsumexp(each, axis=0) - np.log(len(self.scores)), dtype=np.float64)

    @property
    def entropy(self) -> float:
        return float(entr(self.probabilities).sum())

    def likelihood(self, candidate: int) -> float:
        """Return the model's probability of a candidate, among all that it could write."""
        return min(float(np.exp(np.array(self.scores)[:, candidate]).mean()), 1.0)

    def signals(self, candidate: int) -> dict[str, float]:
        """Return evidence about one candidate for `fit`. None of it has seen a label."""
        probabilities = self.probabilities
        runner_up = np.delete(probabilities, candidate).max(initial=0)
        signals = {
            "candidate_probability": probabilities[candidate],
            "candidate_margin": probabilities[candidate] - runner_up,
            "candidate_entropy": self.entropy,
            "candidate_log_mass": logsumexp(self.scores) - np.log(len(self.scores)),
        }
        if len(self.scores) > 1:
            signals["order_agreement"] = np.mean(np.argmax(self.scores, axis=1) == candidate)
        return {name: round(float(value), 6) for name, value in signals.items()}
