"""Tokens as a model takes them: how many fit, and their padded batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

TokenIds = Sequence[int]


def positions_of(model: Any) -> int | None:
    """Return how many tokens a model can read, or None if its architecture sets no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def padded(
    rows: Sequence[TokenIds], pad_id: int, device: torch.device, side: str = "right"
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a batch of tokens, and its attention mask."""
    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    mask = pad_sequence([torch.ones_like(row) for row in ids], True, 0, side)
    return pad_sequence(ids, True, pad_id, side).to(device), mask.to(device)
