"""The head for small logs: a linear layer on the mean token vector of each part, at each layer.

The middle layers of a sentence encoder say more about mistakes than its last, which has been
trained to keep little but the topic. And in one mean, a long question would drown a short answer.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from knowwhen.methods.apricot.inputs import InputFormat
from knowwhen.stats.arrays import Floats
from knowwhen.stats.logistic import fit_logistic

LOGIT_STD = 0.75  # How far log-odds are expected to vary between rows.


def part_masks(ids: torch.Tensor, mask: torch.Tensor, form: InputFormat) -> torch.Tensor:
    """Mark the tokens of each part, with the separator that ends it: rows by parts by tokens."""
    if not form.separator:
        return mask.unsqueeze(1)
    (separator,) = form.separator
    ends = (ids == separator).long()
    numbers = (ends.cumsum(1) - ends - form.opening.count(separator)).clamp(0, form.parts - 1)
    return torch.stack([mask * (numbers == part).long() for part in range(form.parts)], dim=1)


class LayerHead(torch.nn.Module):
    """A linear layer on standardised mean vectors, which gives two logits."""

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, vectors: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(vectors, width))
        self.register_buffer("scale", torch.ones(vectors, 1))
        self.linear = torch.nn.Linear(vectors * width, 2)

    def forward(self, means: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.linear(((means - self.centre) * self.scale).flatten(1))
        return logits

    @torch.no_grad()
    def start_from(self, means: NDArray[np.float32], targets: Floats, *, balanced: bool) -> None:
        """Fit the head alone first, since a random one would bend the backbone towards noise."""
        centre = means.mean(axis=0)
        stds = means.std(axis=0).mean(axis=1, keepdims=True) * math.sqrt(centre.size)
        scale = 1 / np.maximum(stds, 1e-2)
        columns = means - centre
        columns *= scale
        weights, intercept = fit_logistic(
            [columns.reshape(len(means), -1)], targets, spreads=LOGIT_STD
        )
        self.centre.copy_(torch.from_numpy(centre))
        self.scale.copy_(torch.from_numpy(scale))
        self.linear.weight.copy_(torch.from_numpy(np.stack([-weights, weights]) / 2).float())
        self.linear.bias.copy_(torch.tensor([0, 0 if balanced else intercept]))
