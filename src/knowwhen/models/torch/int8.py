"""Eight-bit arithmetic for a language model on an x86 processor.

A few of a model's activations are far larger than the rest, and rounding to their scale would wipe
the others out. So activations and weights are first rotated by the same Hadamard matrix, which
spreads those outliers and leaves the product as it was (Ashkboos et al. 2024). Each token has its
own scale, so no text's result depends on the others in its batch.
"""

import ctypes
import mmap
import platform
import sys
from collections import Counter

import scipy.linalg
import torch
from torch import Tensor

BLOCK, LARGEST, ZERO_POINT, ROWS_AT_ONCE = 64, 127, 128, 128
ROTATION = torch.tensor(scipy.linalg.hadamard(BLOCK) / BLOCK**0.5, dtype=torch.float32)


def can_quantise(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rotate each row and round it to eight bits. Return that, and the scale of each."""
    rotated = (rows.float().reshape(-1, BLOCK) @ ROTATION).view(-1, rows.shape[-1])
    scales = rotated.abs().amax(dim=1, keepdim=True).clamp_min(1e-8) / LARGEST
    return rotated.div_(scales).round_().to(torch.int8), scales


class Int8Linear(torch.nn.Module):
    """A linear layer whose products oneDNN computes in eight bits."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        # Large temporary tensors would leave holes in the heap.
        parts = map(_rounded, torch.split(layer.weight.detach(), ROWS_AT_ONCE))
        weights, scales = map(torch.cat, zip(*parts, strict=True))
        self._packed = torch.ops.onednn.qlinear_prepack(weights, None)
        self._scales, self._zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)
        self._bias = None if layer.bias is None else layer.bias.detach().float()

    def forward(self, states: Tensor) -> Tensor:
        rounded, scales = _rounded(states)
        weights = self._packed, self._scales, self._zeros
        no_scaling, no_activation = (1.0, 0), ("none", list[float](), "")
        # Without VNNI, oneDNN takes twice as long over signed activations.
        unsigned = rounded.view(torch.uint8).add_(ZERO_POINT)
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, ZERO_POINT, *weights, None, *no_scaling, torch.float32, *no_activation
        ).mul_(scales)
        shaped = product.view(*states.shape[:-1], -1)
        return shaped if self._bias is None else shaped.add_(self._bias)


def quantise(model: torch.nn.Module) -> None:
    """Put a model's linear layers in eight bits, and all its other weights in 32."""
    # The output layer often shares its weights with the embeddings.
    users = Counter(
        weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False)
    )
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear) and child.in_features % BLOCK == 0:
                setattr(parent, name, Int8Linear(child))
                if users[child.weight.data_ptr()] == 1:
                    _let_go(child.weight)
    model.float()


def _let_go(weight: Tensor) -> None:
    """Give back the pages of a weight that is never read again.

    Weights are mapped from their file, and would else stay in memory until all of them are done.
    """
    if sys.platform == "linux" and weight.is_contiguous():
        first = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        size = (weight.data_ptr() + weight.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
        pages = ctypes.c_void_p(first), ctypes.c_size_t(max(size, 0))
        ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED)
