"""A local model with a tuned prefix, or with its weights drawn anew as a control."""

import warnings
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.models.specs import Control
from knowwhen.models.torch.loading import cause_of

PREFIX_HIDDEN_SIZE = 512
RANDOM_WEIGHT_STD = 0.02


@torch.no_grad()
def randomise(model: Any, control: Control | None) -> None:
    """Replace a model's weights with random ones, as the control says.

    NumPy draws the numbers, so that a seed gives the same model on every device.
    """
    if control is None:
        return
    rng = np.random.default_rng(control.seed)
    embeddings = (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
    for name, weight in sorted(model.named_parameters(), key=lambda named: named[0]):
        if control.kind == "embeddings" and not any(weight is table for table in embeddings):
            continue
        if weight.dim() > 1:
            drawn = rng.standard_normal(weight.shape, dtype=np.float32) * RANDOM_WEIGHT_STD
            weight.copy_(torch.from_numpy(drawn))
        else:
            weight.fill_(0 if name.endswith("bias") else 1)


def with_new_prefix(model: Any, length: int, *, to_train: bool) -> Any:
    """Wrap a generator with an untrained prefix. The generator itself still works alone.

    With `to_train`, the prefix comes from a small network, which makes training stable.
    """
    from peft import PrefixTuningConfig, get_peft_model

    config = PrefixTuningConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        num_virtual_tokens=length,
        prefix_projection=to_train,
        encoder_hidden_size=PREFIX_HIDDEN_SIZE,
    )
    if model.config.is_encoder_decoder and hasattr(model.config, "d_kv"):
        config.token_dim = model.config.d_kv * model.config.num_heads  # It may not be the width.
    try:
        with warnings.catch_warnings(action="ignore"):  # PEFT remarks on wrapping a model again.
            return get_peft_model(model, config).eval()
    except ValueError as error:
        raise InputError(
            f"{model.name_or_path} cannot take a prefix ({cause_of(error)}). Try another model."
        ) from None


def with_prefix(model: Any, stored: bytes | None) -> Any:
    """Wrap a generator with a stored prefix, if there is one."""
    if stored is None:
        return model
    prefix = from_bytes(stored)
    wrapped = with_new_prefix(model, len(prefix), to_train=False).requires_grad_(False)
    table = wrapped.prompt_encoder[wrapped.active_adapter].embedding.weight
    check_fits(prefix, table.shape[1], model)
    table.data.copy_(prefix)
    return wrapped


def check_fits(vectors: Tensor, width: int, model: Any) -> None:
    """Refuse tuned vectors that are not as wide as the model takes them."""
    if vectors.shape[1] != width:
        raise InputError(
            f"The prompts' vectors do not fit {model.name_or_path}. Tuned prompts work only with "
            "the model that they were tuned on."
        )


def to_bytes(vectors: Tensor) -> bytes:
    """Return tuned vectors as a prompts file stores them."""
    return tensors_to_bytes({"vectors": vectors.float()})


def tensors_to_bytes(tensors: dict[str, Tensor]) -> bytes:
    """Return named tensors in the safetensors format."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(on_cpu)


def from_bytes(stored: bytes) -> Tensor:
    """Undo `to_bytes`."""
    return safetensors.torch.load(stored)["vectors"]
