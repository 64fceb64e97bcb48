"""Read texts with a local causal model, computing no more than their tokens' likelihoods need."""

import inspect
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from knowwhen.errors import InputError, setting
from knowwhen.models.batches import batches_by_length
from knowwhen.models.reading import Continuation
from knowwhen.models.torch.int8 import can_quantise, quantise
from knowwhen.models.torch.language_model import padded, positions_of
from knowwhen.models.torch.likelihoods import NAMES_OF_THE_CACHE
from knowwhen.models.torch.loading import load_config, load_model, pick_device, writes_text
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.completions import TOP_TOKENS, Token, TopToken

# On a processor, a batch is fastest while its activations fit in the cache.
CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 384, 4096


@dataclass(frozen=True, slots=True)
class _Encoded:
    """The tokens of one text that follow the shared opening."""

    ids: list[int]
    spans: list[tuple[int, int]]  # Where the last few, which are wanted, lie in the continuation.


class _SharedLayer(DynamicLayer):  # type: ignore[misc]
    """The keys and values of the opening, which every text of every batch attends to.

    An ordinary layer would keep a copy for each text, and that costs as much as sharing saves.
    """

    def update(
        self, keys: Tensor, values: Tensor, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        def after(shared: Tensor, own: Tensor) -> Tensor:
            return torch.cat([shared.expand(len(own), -1, -1, -1), own], dim=2)

        return after(self.keys, keys), after(self.values, values)


class LocalReader:
    """A causal language model on this machine."""

    def __init__(self, name: str, device: str | None = None) -> None:
        self._device, config = pick_device(device), load_config(name)
        if config.is_encoder_decoder or not writes_text(config):
            raise InputError(f"{name} is no causal language model. Give {setting('reader')} one.")
        is_int8 = can_quantise(self._device)
        kind, dtype = transformers.AutoModelForCausalLM, "auto" if is_int8 else None
        self._model, self._tokenizer = load_model(name, kind, self._device, dtype)
        if is_int8:
            quantise(self._model)
        self._positions = positions_of(self._model)
        takes = inspect.signature(self._model.forward).parameters
        self._cache_name = next((name for name in NAMES_OF_THE_CACHE if name in takes), "")
        self._wanted: tuple[list[int], list[int]] = ([], [])
        self._model.get_output_embeddings().register_forward_pre_hook(self._only_the_wanted)
        self._lock, self._opened = threading.Lock(), cache(self._read_opening)
        self._spelling = cache(lambda token: str(self._tokenizer.decode(token)))

    def read(self, opening: str, continuations: Sequence[Continuation]) -> list[list[Token]]:
        budget = CPU_BATCH_TOKENS if self._device.type == "cpu" else GPU_BATCH_TOKENS
        too_large = f"The reader ran out of memory. Give {setting('reader')} a smaller model."
        with self._lock, torch.inference_mode(), within_memory(too_large):
            shared, states = self._opened(opening)
            encoded = [self._encode(opening, shared, each) for each in continuations]
            found: dict[int, list[Token]] = {}
            for batch in batches_by_length([each.ids for each in encoded], budget):
                found |= zip(batch, self._tokens([encoded[n] for n in batch], states), strict=True)
        return [found[number] for number in range(len(continuations))]

    def _read_opening(self, opening: str) -> tuple[int, Any]:
        """Return how many tokens every text shares, and their key-value cache if it can be used."""
        ids = self._tokenizer(opening)["input_ids"][:-2]  # The last may merge with what follows.
        if not (ids and self._cache_name) or len(ids) > (self._positions or len(ids)) // 2:
            return 0, None
        self._wanted = [0], [0]
        output = self._model(input_ids=torch.tensor([ids], device=self._device), use_cache=True)
        states = next((output[name] for name in NAMES_OF_THE_CACHE if name in output), None)
        layers = getattr(states, "layers", ())
        if {type(layer) for layer in layers} != {DynamicLayer}:
            return 0, None
        for layer in layers:
            layer.__class__ = _SharedLayer
        return len(ids), states

    def _encode(self, opening: str, shared: int, continuation: Continuation) -> _Encoded:
        start, whole = (
            len(opening + continuation.lead),
            opening + continuation.lead + continuation.text,
        )
        encoding = self._tokenizer(
            whole, return_offsets_mapping=True, split_special_tokens=True, verbose=False
        )
        ids = encoding["input_ids"][shared:]
        if self._positions:
            ids = ids[shared - self._positions :]
        ends = encoding["offset_mapping"][len(encoding["input_ids"]) - len(ids) + 1 :]
        return _Encoded(ids, [(max(a - start, 0), b - start) for a, b in ends if b > start])

    def _tokens(self, batch: Sequence[_Encoded], states: Any) -> list[list[Token]]:
        """Run one batch. Padding comes last, where no token can see it, so it needs no mask."""
        places = [
            (row, column)
            for row, each in enumerate(batch)
            for column in range(len(each.ids) - len(each.spans), len(each.ids))
        ]
        if not places:
            return [[] for _ in batch]
        self._wanted = [row for row, _ in places], [column - 1 for _, column in places]
        ids, _ = padded([each.ids[:-1] for each in batch], 0, self._device)
        settings: dict[str, Any] = {"use_cache": False}
        if states is not None:
            settings = {"use_cache": True, self._cache_name: states}
        logprobs = self._model(input_ids=ids, **settings).logits[0].float().log_softmax(dim=1)
        written = [batch[row].ids[column] for row, column in places]
        own, top = logprobs[range(len(written)), written].tolist(), logprobs.topk(TOP_TOKENS)
        found = zip(written, own, top.indices.tolist(), top.values.tolist(), strict=True)
        return [[self._token(span, *next(found)) for span in each.spans] for each in batch]

    def _token(
        self,
        span: tuple[int, int],
        token: int,
        logprob: float,
        best: list[int],
        values: list[float],
    ) -> Token:
        others = (pair for pair in zip(best, values, strict=True) if pair[0] != token)
        alternatives = [TopToken(self._spelling(other), value) for other, value in others]
        return Token(*span, logprob, tuple(alternatives[: TOP_TOKENS - 1]))

    def _only_the_wanted(self, _: torch.nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        """Hand the output layer only the states whose scores over the vocabulary are needed."""
        return inputs[0][self._wanted][None]
