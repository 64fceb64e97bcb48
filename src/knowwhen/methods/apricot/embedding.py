"""Embed questions for clustering, with an encoder in either ONNX or Transformers' format."""

from collections.abc import Sequence

import numpy as np
import torch

from knowwhen.errors import InputError
from knowwhen.methods.apricot import network
from knowwhen.models.batches import batches_by_length
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.small_model import Vectors, find_encoder
from knowwhen.models.torch.loading import load_encoder
from knowwhen.records.record import Record
from knowwhen.terminal.progress import progress

MOST_TOKENS = 384


def embed_questions(records: Sequence[Record], encoder: str, device: torch.device) -> Vectors:
    """Return a unit vector for each question, through ONNX if the encoder has such a file."""
    try:
        find_encoder(encoder, as_onnx=True)
    except InputError:
        return _with_transformers(records, encoder, device)
    return Encoder(encoder).embed_many([record.question for record in records], "questions")


@torch.no_grad()
def _with_transformers(records: Sequence[Record], name: str, device: torch.device) -> Vectors:
    model, tokenizer = load_encoder(name, "encoder")
    model.to(device).eval()
    longest = min(MOST_TOKENS, network.most_tokens_of(model, tokenizer))
    tokens = network.input_tokenizer_for(tokenizer, ("question",), longest).tokens(records)
    vectors = np.empty((len(tokens), model.config.hidden_size), dtype=np.float32)
    with progress("Embedding questions", total=len(tokens)) as bar:
        for batch in batches_by_length(tokens, network.batch_tokens(device)):
            ids, mask = network.as_tensors(tokens, batch, device)
            sums = (model(input_ids=ids, attention_mask=mask)[0] * mask.unsqueeze(-1)).sum(1)
            vectors[batch] = torch.nn.functional.normalize(sums).cpu().numpy()
            bar.update(len(batch))
    return vectors
