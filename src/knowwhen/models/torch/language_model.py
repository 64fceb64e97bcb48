"""A causal or encoder-decoder model, loaded and set to decode by its own likelihoods alone."""

from collections.abc import Sequence
from typing import Any

import jinja2
import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from knowwhen.errors import InputError, setting
from knowwhen.models.specs import LocalModel, no_chat_setting
from knowwhen.models.torch.loading import load_config, load_model, pick_device, writes_text

SPECIAL_IDS = ("bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id")
TokenIds = Sequence[int]


class LanguageModel:
    """A model that writes text, with its tokenizer. `hint` is a remedy if it does not load."""

    def __init__(self, spec: LocalModel, hint: str = "") -> None:
        self.name, self.batch_size = spec.name, spec.batch_size
        self.device = pick_device(spec.device)
        config = load_config(spec.name, hint)
        if not writes_text(config):
            raise InputError(
                f"{spec.name} is a {config.architectures[0]}, which does not write text. Give a "
                "causal or encoder-decoder language model."
            )
        self.is_causal = not config.is_encoder_decoder
        causal, seq2seq = transformers.AutoModelForCausalLM, transformers.AutoModelForSeq2SeqLM
        kind = causal if self.is_causal else seq2seq
        self.model, self.tokenizer = load_model(spec.name, kind, self.device)
        self.is_chat = spec.chat and bool(self.tokenizer.chat_template)
        self.positions = positions_of(self.model)
        self.pad_id = self.tokenizer.pad_token_id or 0

        # The model's stored penalties and beams would bend its likelihoods, so they are dropped.
        special = {name: getattr(self.model.generation_config, name, None) for name in SPECIAL_IDS}
        self.model.generation_config = transformers.GenerationConfig(
            **special, pad_token_id=self.pad_id
        )
        ends = special["eos_token_id"]
        ends = [*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id]
        self.end_ids: set[int] = {token for token in ends if token is not None}

    def as_chat(self, messages: list[dict[str, str]]) -> str:
        """Return the messages in the model's chat template, up to where its reply begins."""
        try:
            template = self.tokenizer.apply_chat_template
            return str(template(messages, tokenize=False, add_generation_prompt=True))
        except jinja2.TemplateError as error:
            raise InputError(
                f"The chat template of {self.name} refuses the prompt ({error}). Leave out "
                f"{setting('system')}, or pass {no_chat_setting()}."
            ) from None

    def tokenize(self, prompt: str) -> list[int]:
        """Return a prompt's tokens. A chat template has written the special ones already."""
        encoding = self.tokenizer(prompt, add_special_tokens=not self.is_chat, verbose=False)
        return list(encoding["input_ids"])

    def padded(self, rows: Sequence[TokenIds], side: str = "right") -> tuple[Tensor, Tensor]:
        return padded(rows, self.pad_id, self.device, side)

    def padded_prompts(self, prompts: Sequence[TokenIds]) -> tuple[Tensor, Tensor]:
        """Pad prompts to generate from. For a causal model, their ends must align."""
        return self.padded(prompts, "left" if self.is_causal else "right")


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
