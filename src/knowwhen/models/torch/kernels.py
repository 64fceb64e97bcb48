"""Faster arithmetic on the CPUs that have it."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

# Below this many multiplications, setting oneDNN up for a shape costs more than it saves.
SMALLEST_PRODUCT = 2**24


@cache
def _capabilities() -> dict[str, Any]:
    is_known = torch.backends.mkldnn.is_available() and hasattr(torch.cpu, "get_capabilities")  # type: ignore[no-untyped-call]
    return dict(torch.cpu.get_capabilities()) if is_known else {}


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(_capabilities().get("avx512_bf16"))


class OneDnnLinear(torch.nn.Linear):
    """A linear layer that hands large products to oneDNN, unless it is being trained."""

    def forward(self, input: Tensor) -> Tensor:
        is_large = input.numel() * self.out_features >= SMALLEST_PRODUCT
        if not is_large or input.dtype != torch.float32 or torch.is_grad_enabled():
            return super().forward(input)
        return super().forward(input.contiguous().to_mkldnn()).to_dense()


def use_fast_kernels(model: torch.nn.Module, device: torch.device) -> None:
    """Run a model's linear layers through oneDNN on AMD processors with AVX-512.

    PyTorch's default, Intel's MKL, leaves those instructions unused, and takes twice as long.
    """
    cpu = _capabilities() if device.type == "cpu" else {}
    if cpu.get("avx512_f") and "AMD" in cpu.get("cpu_name", ""):
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = OneDnnLinear
