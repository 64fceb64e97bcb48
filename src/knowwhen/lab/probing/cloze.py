"""What a masked or causal model predicts at the blanks of a text."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from cachetools import FIFOCache
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.models.batches import fill_batches
from knowwhen.models.specs import Control, LocalModel
from knowwhen.models.torch.altering import randomise
from knowwhen.models.torch.kernels import has_fast_bfloat16, use_fast_kernels
from knowwhen.models.torch.language_model import padded, positions_of
from knowwhen.models.torch.likelihoods import NO_LIMIT, LikelihoodModel
from knowwhen.models.torch.loading import is_masked, load_config, load_model, pick_device
from knowwhen.storage.cache import Cache

TokenTuple = tuple[int, ...]

TOKENS_AT_ONCE = 4096
LOGITS_AT_ONCE = 256
MOST_TEXTS_CACHED = 2**19
# A subject that spells "[MASK]" is text, and no blank.
AS_TEXT = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
IDS_ALONE = {"return_attention_mask": False, "return_token_type_ids": False}


@dataclass(frozen=True, slots=True)
class Cloze:
    """A tokenized text with blanks to predict. Its `repr` is part of the keys of the cache."""

    ids: TokenTuple
    blanks: TokenTuple  # The positions to predict at.
    free: TokenTuple = ()  # The positions whose embeddings a prompt's vectors replace.


ClozeExample = tuple[Cloze, list[TokenTuple]]  # With the tokens that are right at each blank.


class ClozeModel:
    """A masked or causal model that predicts only at the blanks of a text.

    It works in states: the hidden state at a blank, which the last layer turns into logits. A state
    is 40 times smaller than its logits, and they follow from it cheaply, so states are cached.
    """

    def __init__(self, spec: LocalModel, control: Control | None = None, *, rough: bool = False):
        """Load the model. A `rough` one computes in bfloat16 where that is faster."""
        self.name, self.batch_size = spec.name, spec.batch_size
        self.device = pick_device(spec.device)
        self.reader: LikelihoodModel | None = None  # Only a causal model has one.
        if is_masked(load_config(spec.name)):
            kind = transformers.AutoModelForMaskedLM
            self.model, self.tokenizer = load_model(spec.name, kind, self.device)
        else:
            self.reader = LikelihoodModel(spec)
            self.model, self.tokenizer = self.reader.model, self.reader.tokenizer
        randomise(self.model.requires_grad_(False), control)
        self._tokens: FIFOCache[str, TokenTuple] = FIFOCache(MOST_TEXTS_CACHED)
        self.opening, self.closing = self._special_tokens()
        positions = positions_of(self.model) or NO_LIMIT
        self.window: int = min(positions, self.tokenizer.model_max_length)
        self.head = self._plain_head()
        # Without a plain head, the logits themselves serve as states.
        self.state_size: int = self.head.in_features if self.head else len(self.tokenizer)
        if rough and self.head and not self.reader and has_fast_bfloat16(self.device):
            self.model.bfloat16()
            if self.device.type == "cpu":  # The fused kernel is slow on short texts there.
                self.model.set_attn_implementation("eager")
        self.identity = self._identity()
        self.cache = Cache("scores")

    def tokens(self, text: str) -> TokenTuple:
        if text not in self._tokens:
            self.tokenize_ahead([text])
        return self._tokens[text]

    def tokenize_ahead(self, texts: Sequence[str]) -> None:
        """Tokenize many texts at once, which is faster."""
        spelled = self.tokenizer(list(texts), **AS_TEXT, **IDS_ALONE)["input_ids"]
        self._tokens.update(zip(texts, map(tuple, spelled), strict=True))

    @cached_property
    def spellings(self) -> list[str]:
        """The text of each token."""
        return list(self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))]))

    def _special_tokens(self) -> tuple[TokenTuple, TokenTuple]:
        """Return the tokens that go before a text, and those that go after it."""
        if self.reader:
            first = self.tokenizer("a")["input_ids"][0]
            return ((first,) if first == self.tokenizer.bos_token_id else ()), ()
        if self.tokenizer.mask_token is None:
            raise InputError(f"{self.name} has no mask token. Give a masked or causal model.")
        ids = tuple(self.tokenizer(self.tokenizer.mask_token)["input_ids"])
        middle = ids.index(self.tokenizer.mask_token_id)
        return ids[:middle], ids[middle + 1 :]

    def _plain_head(self) -> torch.nn.Linear | None:
        """Return a float32 copy of the last layer, unless the model does more to get its logits."""
        layer, seen = self.model.get_output_embeddings(), []
        if not isinstance(layer, torch.nn.Linear):
            return None
        ids = torch.tensor([[*self.opening, *self.tokens("a"), *self.closing]], device=self.device)
        with layer.register_forward_hook(lambda _, __, output: seen.append(output.clone())):
            logits = self.model(input_ids=ids).logits
        if len(seen) != 1 or not torch.equal(seen[0].float(), logits.float()):
            return None
        head = torch.nn.Linear(layer.in_features, layer.out_features, False, device="meta")
        for name, weights in layer.named_parameters():
            setattr(head, name, torch.nn.Parameter(weights.detach().float(), requires_grad=False))
        use_fast_kernels(head, self.device)
        return head

    def _identity(self) -> str:
        """Return a hash that tells a retrained, edited or randomised model from its original."""
        config = self.model.config.to_json_string()
        digest = hashlib.sha256(f"{self.name} {self.model.dtype} {config}".encode())
        for weights in self.model.parameters():
            sample = weights.flatten()[:: weights.numel() // 64 + 1]
            for part in (sample, weights.sum(dtype=torch.float32)):
                digest.update(part.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def embed(self, ids: Sequence[int] | Tensor) -> Tensor:
        table = self.model.get_input_embeddings()
        return torch.as_tensor(table(torch.as_tensor(ids, device=self.device)))

    def logits(self, states: Tensor) -> Tensor:
        return torch.as_tensor(self.head(states) if self.head else states)

    def logprobs(self, states: Tensor, examples: Sequence[ClozeExample]) -> Tensor:
        """Return each example's mean log-probability over its blanks, from their states.

        The probabilities of the tokens that are right at one blank add up.
        """
        wanted, _ = padded([tokens for _, blanks in examples for tokens in blanks], -1, self.device)
        by_blank = []
        pieces = torch.split(states, LOGITS_AT_ONCE), torch.split(wanted, LOGITS_AT_ONCE)
        for some, ids in zip(*pieces, strict=True):
            found = self.logits(some).log_softmax(dim=1).gather(1, ids.clamp(min=0))
            by_blank.append(found.masked_fill(ids < 0, -torch.inf).logsumexp(dim=1))
        by_cloze = torch.cat(by_blank).split_with_sizes([len(blanks) for _, blanks in examples])
        return torch.stack([blanks.mean() for blanks in by_cloze])

    def loss(
        self, examples: Sequence[ClozeExample], vectors: Tensor | None = None, wrapped: Any = None
    ) -> Tensor:
        """Return the mean negative log-probability of the right tokens."""
        states = self.states([cloze for cloze, _ in examples], vectors, wrapped)
        return -self.logprobs(states, examples).mean()

    def states(
        self, clozes: Sequence[Cloze], vectors: Tensor | None = None, wrapped: Any = None
    ) -> Tensor:
        """Return a row for each blank, from one batch. `wrapped` is this model with a prefix."""
        filler = self.tokenizer.pad_token_id or 0
        ids, mask = padded([cloze.ids for cloze in clozes], filler, self.device)
        inputs = {"input_ids": ids, "attention_mask": mask}
        if vectors is not None:
            inputs["inputs_embeds"] = embedded = self.embed(inputs.pop("input_ids"))
            free = vectors.to(embedded).repeat(len(clozes), 1)
            embedded[_as_index([cloze.free for cloze in clozes])] = free
        model, blanks = wrapped or self.model, _as_index([cloze.blanks for cloze in clozes])
        if self.head is None:
            return torch.as_tensor(model(**inputs).logits[blanks]).float()
        found = []

        def intercept(_: object, arguments: tuple[Tensor]) -> Tensor:
            found.append(arguments[0][blanks])
            return arguments[0][:, :0]

        with self.model.get_output_embeddings().register_forward_pre_hook(intercept):
            model(**inputs)
        return found[0].float()

    @torch.no_grad()
    def read(
        self,
        clozes: Sequence[Cloze],
        vectors: Tensor | None = None,
        wrapped: Any = None,
        *,
        cached_as: str | None = "",
    ) -> list[Tensor]:
        """Return each cloze's states. `cached_as` names the tuned vectors; None skips the cache."""
        distinct = list(dict.fromkeys(clozes))
        is_cached = cached_as is not None and self.head is not None
        keys = {cloze: self.key(cached_as, cloze) for cloze in distinct if is_cached}
        stored, found = self.cache.get(keys.values()) if keys else {}, {}
        for cloze, key in keys.items():
            if key in stored:
                flat = torch.frombuffer(bytearray(stored[key]), dtype=self.model.dtype)
                found[cloze] = flat.view(len(cloze.blanks), -1).to(self.device, torch.float32)
        new = [cloze for cloze in distinct if cloze not in found]
        for batch in fill_batches(sorted(new, key=lambda cloze: -len(cloze.ids)), self._fits):
            sizes = [len(cloze.blanks) for cloze in batch]
            states = self.states(batch, vectors, wrapped).split_with_sizes(sizes)
            found |= zip(batch, states, strict=True)
        self.cache.put({keys[cloze]: self._bytes(found[cloze]) for cloze in new if is_cached})
        return [found[cloze] for cloze in clozes]

    def key(self, *parts: object) -> str:
        """Return a key for the cache that no other model shares."""
        return hashlib.sha256(repr((self.identity, parts)).encode()).hexdigest()[:32]

    def _bytes(self, states: Tensor) -> bytes:
        return states.to("cpu", self.model.dtype).view(torch.uint8).numpy().tobytes()

    def _fits(self, batch: list[Cloze], cloze: Cloze) -> bool:
        """Tell whether a batch has space for a cloze, which should need little padding in it."""
        tokens, padding = len(batch) * len(batch[0].ids), len(batch[0].ids) - len(cloze.ids)
        most = TOKENS_AT_ONCE if self.head else LOGITS_AT_ONCE
        is_worth_ending = padding and tokens > TOKENS_AT_ONCE // (16 * padding)
        return not is_worth_ending and len(batch) < self.batch_size and tokens <= most


def _as_index(positions: Sequence[TokenTuple]) -> tuple[list[int], list[int]]:
    """Turn each row's positions into an index of a tensor: the rows, then the columns."""
    rows = [row for row, in_row in enumerate(positions) for _ in in_row]
    return rows, [position for in_row in positions for position in in_row]
