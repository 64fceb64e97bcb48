"""The two losses, on log-odds. Each gives a value for every row."""

from dataclasses import dataclass
from typing import Self

import torch

from knowwhen.methods.apricot.settings import Recipe
from knowwhen.stats.arrays import Bools, Floats


@dataclass(frozen=True, slots=True)
class Loss:
    squared: bool
    weights: tuple[float, float] = (1, 1)  # Of wrong answers, and of right ones.

    @classmethod
    def of(cls, recipe: Recipe, correct: Bools) -> Self:
        if recipe.class_weights:
            return cls(False, (0.5 / float((~correct).mean()), 0.5 / float(correct.mean())))
        return cls(squared=recipe.cluster_encoder is not None)

    def __call__(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self.squared:
            return (logits.sigmoid() - targets) ** 2
        weights = self.weights[0] * (1 - targets) + self.weights[1] * targets
        return torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets, weights, reduction="none"
        )

    def against(self, logits: Floats, correct: Bools) -> Floats:
        """Validation is always against the labels, whatever the targets of training were."""
        scores = torch.from_numpy(logits)
        return self(scores, torch.from_numpy(correct).to(scores.dtype).expand_as(scores)).numpy()
