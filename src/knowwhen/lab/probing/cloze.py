"""What a masked or causal model predicts at the blanks of a text."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.models.specs import Control, LocalModel
from knowwhen.models.torch.altering import randomise
from knowwhen.models.torch.kernels import has_fast_bfloat16, use_fast_kernels
from knowwhen.models.torch.likelihoods import NO_LIMIT, Reader
from knowwhen.models.torch.loading import (
    is_masked,
    load_config,
    load_model,
    padded,
    pick_device,
    positions_of,
)
from knowwhen.storage.cache import Cache

Ids = tuple[int, ...]

TOKENS_AT_ONCE = 4096
LOGITS_AT_ONCE = 256
TEXTS_REMEMBERED = 2**19
# A subject that spells "[MASK]" is text, and no blank.
AS_TEXT = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
IDS_ALONE = {"return_attention_mask": False, "return_token_type_ids": False}


@dataclass(frozen=True, slots=True)
class Cloze:
    ids: Ids
    blanks: Ids  # The positions to predict at.
    free: Ids = ()  # The positions whose embeddings a prompt's vectors replace.


class ClozeModel:
    """Its unit of work is the state at a blank: what the last layer turns into logits.

    A state is 40 times smaller than its logits, and they follow from it cheaply. So logits are
    computed at the blanks alone, and the states are what is cached.
    """

    def __init__(self, spec: LocalModel, control: Control | None = None, *, rough: bool = False):
        """A `rough` model computes in bfloat16 where that is faster, which suits a search."""
        self.name, self.batch_size = spec.name, spec.batch_size
        self.device = pick_device(spec.device)
        self.reader: Reader | None = None  # Only a causal model has one.
        if is_masked(load_config(spec.name)):
            kind = transformers.AutoModelForMaskedLM
            self.model, self.tokenizer = load_model(spec.name, kind, self.device)
        else:
            self.reader = Reader(spec)
            self.model, self.tokenizer = self.reader.model, self.reader.tokenizer
        randomise(self.model.requires_grad_(False), control)
        self._tokens: dict[str, Ids] = {}
        self.opening, self.closing = self._special_tokens()
        self.window: int = min(
            positions_of(self.model) or NO_LIMIT, self.tokenizer.model_max_length
        )
        self.head = self._plain_head()
        # Without a plain head, the logits themselves serve as states.
        self.state_size: int = self.head.in_features if self.head else len(self.tokenizer)
        if rough and self.head and not self.reader and has_fast_bfloat16(self.device):
            self.model.bfloat16()
            if self.device.type == "cpu":  # The fused kernel is slow on short texts there.
                self.model.set_attn_implementation("eager")
        self.identity = self._identity()
        self.cache = Cache("scores")

    def tokens(self, text: str) -> Ids:
        if text not in self._tokens:
            self.remember([text])
        return self._tokens[text]

    def remember(self, texts: Sequence[str]) -> None:
        """Tokenize many texts at once, which is faster. Memory is freed now and then."""
        if len(self._tokens) > TEXTS_REMEMBERED:
            self._tokens.clear()
        spelled = self.tokenizer(list(texts), **AS_TEXT, **IDS_ALONE)["input_ids"]
        self._tokens |= zip(texts, map(tuple, spelled), strict=True)

    @cached_property
    def spellings(self) -> list[str]:
        """The text of each token."""
        return list(self.tokenizer.batch_decode([[own] for own in range(len(self.tokenizer))]))

    def _special_tokens(self) -> tuple[Ids, Ids]:
        if self.reader:
            first = self.tokenizer("a")["input_ids"][0]
            return (first,) * (first == self.tokenizer.bos_token_id), ()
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
        for name, own in layer.named_parameters():
            setattr(head, name, torch.nn.Parameter(own.detach().float(), requires_grad=False))
        use_fast_kernels(head, self.device)
        return head

    def _identity(self) -> str:
        """Tell a retrained or edited folder, or a control, from the model of the same name."""
        config = self.model.config.to_json_string()
        digest = hashlib.sha256(f"{self.name} {self.model.dtype} {config}".encode())
        for own in self.model.parameters():
            for part in (own.flatten()[:: own.numel() // 64 + 1], own.sum(dtype=torch.float32)):
                digest.update(part.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def embed(self, ids: Sequence[int] | Tensor) -> Tensor:
        table = self.model.get_input_embeddings()
        return torch.as_tensor(table(torch.as_tensor(ids, device=self.device)))

    def logits(self, states: Tensor) -> Tensor:
        return torch.as_tensor(self.head(states) if self.head else states)

    def logprobs(self, states: Sequence[Tensor], targets: Sequence[Sequence[Ids]]) -> Tensor:
        """Return each cloze's mean over its blanks. At a blank, the target tokens add up."""
        wanted = [tokens for own in targets for tokens in own]
        filled, _ = padded(wanted, -1, self.device)
        each = []
        for some, tokens in zip(
            *(torch.split(own, LOGITS_AT_ONCE) for own in (torch.cat(list(states)), filled)),
            strict=True,
        ):
            found = self.logits(some).log_softmax(dim=1).gather(1, tokens.clamp(min=0))
            each.append(found.masked_fill(tokens < 0, -torch.inf).logsumexp(dim=1))
        by_cloze = torch.cat(each).split_with_sizes(list(map(len, targets)))
        return torch.stack([own.mean() for own in by_cloze])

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
            embedded[_places([cloze.free for cloze in clozes])] = free
        model, blanks = wrapped or self.model, _places([cloze.blanks for cloze in clozes])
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
        kept_as: str | None = "",
    ) -> list[Tensor]:
        """Return each cloze's states. `kept_as` names the vectors in the cache; None skips it."""
        distinct = list(dict.fromkeys(clozes))
        is_kept = kept_as is not None and self.head is not None
        keys = {own: self.key(kept_as, own) for own in distinct if is_kept}
        stored, found = self.cache.get(keys.values()) if keys else {}, {}
        for own, key in keys.items():
            if key in stored:
                flat = torch.frombuffer(bytearray(stored[key]), dtype=self.model.dtype)
                found[own] = flat.view(len(own.blanks), -1).to(self.device, torch.float32)
        new = sorted((own for own in distinct if own not in found), key=lambda own: -len(own.ids))
        for batch in self._batches(new):
            states = self.states(batch, vectors, wrapped)
            found |= zip(
                batch, states.split_with_sizes([len(c.blanks) for c in batch]), strict=True
            )
        self.cache.put({keys[own]: self._bytes(found[own]) for own in new if is_kept})
        return [found[own] for own in clozes]

    def key(self, *parts: object) -> str:
        return hashlib.sha256(repr((self.identity, parts)).encode()).hexdigest()[:32]

    def _bytes(self, states: Tensor) -> bytes:
        return states.to("cpu", self.model.dtype).view(torch.uint8).numpy().tobytes()

    def _batches(self, longest_first: Sequence[Cloze]) -> list[list[Cloze]]:
        most = TOKENS_AT_ONCE if self.head else LOGITS_AT_ONCE
        batches: list[list[Cloze]] = []
        for cloze in longest_first:
            last = batches[-1] if batches else []
            tokens = len(last) * len(last[0].ids) if last else 0
            padding = len(last[0].ids) - len(cloze.ids) if last else 0
            is_worth_ending = padding and tokens > TOKENS_AT_ONCE // (16 * padding)
            if not last or is_worth_ending or len(last) == self.batch_size or tokens > most:
                batches.append([])
            batches[-1].append(cloze)
        return batches


def _places(positions: Sequence[Ids]) -> tuple[list[int], list[int]]:
    rows = [row for row, own in enumerate(positions) for _ in own]
    return rows, [position for own in positions for position in own]
