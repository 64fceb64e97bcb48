"""Turn a model that has no ONNX file into one. This needs PyTorch, so the result is kept."""

from pathlib import Path
from typing import Any

import torch
import transformers

from knowwhen.calibrators.apricot.export import example_batch, trace
from knowwhen.files import write_whole
from knowwhen.models.loading import quietly


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.has_types = getattr(model.config, "type_vocab_size", 0) > 1

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> Any:
        types = {"token_type_ids": token_type_ids} if self.has_types else {}
        return self.model(input_ids=input_ids, attention_mask=attention_mask, **types)[0]


def convert(folder: Path, target: Path, *, classifies: bool) -> None:
    kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModel
    with quietly():
        model = kind.from_pretrained(folder, dtype=torch.float32, use_safetensors=True)
    ids, mask = example_batch(4)
    program = trace(_FirstOutput(model), (ids, mask, torch.zeros_like(ids)))
    write_whole(target, program.model_proto.SerializeToString())
