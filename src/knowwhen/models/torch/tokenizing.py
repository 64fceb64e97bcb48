"""A language model's tokens: its chat template, special tokens, context length and padding."""

from collections.abc import Sequence
from typing import Any

import jinja2
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from knowwhen.errors import InputError, setting
from knowwhen.models.specs import no_chat_setting

SPECIAL_IDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id")


def positions_of(model: Any) -> int | None:
    """Return how many tokens a model can read, or None if its architecture sets no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def padded(
    rows: Sequence[Sequence[int]], pad_id: int, device: torch.device, side: str = "right"
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a batch of tokens, and its attention mask."""
    ids = [torch.tensor(row, dtype=torch.long) for row in rows]
    mask = pad_sequence([torch.ones_like(row) for row in ids], True, 0, side)
    return pad_sequence(ids, True, pad_id, side).to(device), mask.to(device)


def decode_plainly(model: Any, tokenizer: Any) -> set[int]:
    """Drop a model's own penalties and beams, which bend its likelihoods. Return its end tokens."""
    stored = model.generation_config
    ends = stored.eos_token_id if isinstance(stored.eos_token_id, list) else [stored.eos_token_id]
    special = {name: getattr(stored, name, None) for name in SPECIAL_IDS}
    pad_id = tokenizer.pad_token_id or 0
    model.generation_config = transformers.GenerationConfig(**special, pad_token_id=pad_id)
    return {*ends, tokenizer.eos_token_id} - {None}


def as_chat(name: str, tokenizer: Any, messages: list[dict[str, str]]) -> str:
    """Return the messages in the model's chat template, up to where its reply begins."""
    try:
        template = tokenizer.apply_chat_template
        return str(template(messages, tokenize=False, add_generation_prompt=True))
    except jinja2.TemplateError as error:
        raise InputError(
            f"The chat template of {name} refuses the prompt ({error}). Leave out "
            f"{setting('system')}, or pass {no_chat_setting()}."
        ) from None
