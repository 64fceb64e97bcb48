"""The head for small logs: a linear layer on the mean token vector of every layer.

The middle layers of a sentence encoder say more about mistakes than its last, which has been
trained to keep little but the topic.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from knowwhen.calibrators.stacked.logistic import fit_logistic
from knowwhen.stats.arrays import Floats

LOGIT_SPREAD = 0.75  # How far log-odds are expected to vary between rows.


class LayerHead(torch.nn.Module):
    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(layers, width))
        self.register_buffer("scale", torch.ones(layers, 1))
        self.linear = torch.nn.Linear(layers * width, 2)

    def forward(self, means: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.linear(((means - self.centre) * self.scale).flatten(1))
        return logits

    @torch.no_grad()
    def start_from(self, means: NDArray[np.float32], targets: Floats, *, balanced: bool) -> None:
        """Fit the head alone first. A random one would bend the backbone towards its noise."""
        centre = means.mean(axis=0)
        spreads = means.std(axis=0).mean(axis=1, keepdims=True) * math.sqrt(centre.size)
        scale = 1 / np.maximum(spreads, 1e-2)
        columns = ((means - centre) * scale).reshape(len(means), -1)
        weights, intercept = fit_logistic([columns], targets, spreads=LOGIT_SPREAD)
        self.centre.copy_(torch.from_numpy(centre))
        self.scale.copy_(torch.from_numpy(scale))
        self.linear.weight.copy_(torch.from_numpy(np.stack([-weights, weights]) / 2).float())
        self.linear.bias.copy_(torch.tensor([0, 0 if balanced else intercept]))
