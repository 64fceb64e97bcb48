"""Turn a model that has no ONNX file into one. This needs PyTorch, so the result is kept."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import torch
import transformers

from knowwhen.models.hub import Head
from knowwhen.models.torch.loading import encoder_class, from_pretrained, quietly
from knowwhen.storage.files import write_whole


class _PlainModel(torch.nn.Module):
    """A model with fixed inputs and outputs, as the exporter needs it."""

    def __init__(self, model: Any, outputs: int) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs
        self.has_types = getattr(model.config, "type_vocab_size", 0) > 1

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> Any:
        types = {"token_type_ids": token_type_ids} if self.has_types else {}
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **types)[
            : self.outputs
        ]


def convert(folder: Path, target: Path, head: Head) -> None:
    """Write the model in `folder` to `target` as an ONNX file."""
    kind, outputs = encoder_class(head == "labels"), 1
    if head == "spans":  # It gives the logits of their starts and of their ends.
        kind, outputs = transformers.AutoModelForQuestionAnswering, 2
    model = from_pretrained(kind, str(folder), dtype=torch.float32, use_safetensors=True)
    ids, mask = example_batch(4)
    program = trace(_PlainModel(model, outputs), (ids, mask, torch.zeros_like(ids)))
    write_whole(target, program.model_proto.SerializeToString())


def example_batch(token: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ids and a mask to trace with. One row is padded, so that the graph heeds the mask."""
    ids = torch.full((3, 7), token)
    mask = torch.ones_like(ids)
    mask[0, 4:] = 0
    return ids, mask


def trace(
    model: torch.nn.Module, inputs: tuple[torch.Tensor, ...], output_names: list[str] | None = None
) -> torch.onnx.ONNXProgram:
    """Export a module to ONNX, for any number of rows and tokens."""
    any_shape = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    with _quiet_exporter():
        # Unoptimised, the weights keep their names. ONNX Runtime optimises as it loads.
        program = torch.onnx.export(
            model.eval(),
            inputs,
            dynamic_shapes=(any_shape,) * len(inputs),
            output_names=output_names,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Silence the exporter, which warns of its internals and prints graphs as it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with quietly(), warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
