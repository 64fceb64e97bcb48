"""The back end for a local model: batched decoding that notes each token's probability."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from threading import Event
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from knowwhen.models.interface import CancelledError, Failure, Reply, Request
from knowwhen.models.specs import AlteredModel, LocalModel, how_to_reach_an_endpoint
from knowwhen.models.torch.altering import from_bytes, randomise, with_prefix
from knowwhen.models.torch.language_model import LanguageModel
from knowwhen.models.torch.memory import is_out_of_memory
from knowwhen.records.completions import (
    TOP_TOKENS,
    Completion,
    Ending,
    Piece,
    TopToken,
    read_completion,
)
from knowwhen.records.placeholders import IMPOSSIBLE_LOGPROB
from knowwhen.text.thinking import OPENING

INCOMPLETE_CHARACTER = "\ufffd"


@dataclass
class Draft:
    """One completion as it is written."""

    request: Request
    prompt_ids: list[int]
    seed: int
    max_tokens: int
    opening: str = ""  # A thinking tag that the chat template has written already.
    ids: list[int] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    text: str = ""
    ending: Ending | None = None
    # The tokens before `_shown` are in `text`. Those from `_context` on are decoded together, as
    # a token's text depends on its neighbour.
    _context: int = 0
    _shown: int = 0

    def add(
        self, token: int, logprob: float, tokenizer: Any, alternatives: tuple[TopToken, ...] = ()
    ) -> None:
        """Append a token, and end the draft at a stop sequence or at its limit."""
        self.ids.append(token)
        before, after = (
            tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for ids in (self.ids[self._context : self._shown], self.ids[self._context :])
        )
        added = "" if after.endswith(INCOMPLETE_CHARACTER) else after[len(before) :]
        if added:
            self._context, self._shown = self._shown, len(self.ids)
        self.text += added
        self.pieces.append(Piece(added.encode(), logprob, alternatives))
        if any(stop in self.text for stop in self.request.stop):
            self.ending = "stop"
        elif len(self.ids) >= self.max_tokens:
            self.ending = "length"

    def completion(self) -> Completion:
        pieces = self.pieces if self.request.logprobs else ()
        return read_completion(self.opening + self.text, self.ending or "length", pieces)


class Decoder:
    """Hooks for `generate`, which runs greedily and is left with one token to choose from.

    Each draft has its own temperature, limit and random stream, so its batch has no say in it.
    """

    def __init__(self, drafts: list[Draft], model: LanguageModel, cancelled: Event) -> None:
        self._drafts, self._cancelled = drafts, cancelled
        self._tokenizer, self._end_ids = model.tokenizer, model.end_ids
        self._streams = [random.Random(draft.seed) for draft in drafts]

    def pick(self, _: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Choose each draft's next token, and return logits that allow no other."""
        if self._cancelled.is_set():
            raise CancelledError
        chosen = logits.argmax(dim=-1)
        if rows := [row for row, draft in enumerate(self._drafts) if draft.request.temperature]:
            chosen[rows] = self._sample(logits[rows], rows)
        distributions = logits.log_softmax(dim=-1)
        logprobs = distributions.gather(1, chosen[:, None])[:, 0]
        for draft, token, logprob, row in zip(
            self._drafts, chosen.tolist(), logprobs.tolist(), distributions, strict=True
        ):
            if draft.ending is None and token in self._end_ids:
                draft.ending = "stop"
            elif draft.ending is None:
                others = self._alternatives(row, token) if draft.request.top_logprobs else ()
                draft.add(token, logprob, self._tokenizer, others)
        return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0.0)

    def finished(self, ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        """Tell for each draft whether it has ended."""
        return torch.tensor([draft.ending is not None for draft in self._drafts], device=ids.device)

    def _alternatives(self, logprobs: torch.Tensor, chosen: int) -> tuple[TopToken, ...]:
        top = logprobs.topk(TOP_TOKENS)
        pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
        others = [
            TopToken(self._tokenizer.decode([token]), max(logprob, IMPOSSIBLE_LOGPROB))
            for token, logprob in pairs
            if token != chosen
        ]
        return tuple(others[: TOP_TOKENS - 1])

    def _sample(self, logits: torch.Tensor, rows: list[int]) -> torch.Tensor:
        """Sample a token for each row, from that row's own random stream.

        `multinomial` takes only one stream, so the cumulative weights are searched instead.
        """
        temperatures = logits.new_tensor([[self._drafts[row].request.temperature] for row in rows])
        draws = logits.new_tensor([[1 - self._streams[row].random()] for row in rows])
        cumulative = (logits / temperatures).softmax(dim=-1).cumsum(dim=-1)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]


class LocalBackend(LanguageModel):
    """The back end for a local model. It writes a batch of completions at a time."""

    concurrency = 1
    is_billed = False

    def __init__(self, spec: LocalModel) -> None:
        super().__init__(spec, how_to_reach_an_endpoint())
        self._cancelled = Event()
        if isinstance(spec, AlteredModel):
            randomise(self.model, spec.control)
            self.model = with_prefix(self.model, spec.prefix)
            if spec.prefix and self.positions:
                self.positions -= len(from_bytes(spec.prefix))

    def complete(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        starts = [self._start(request) for request in requests]
        drafts = [start for start in starts if isinstance(start, Draft)]
        copies = [replace(d, seed=d.seed + copy) for d in drafts for copy in range(d.request.n)]
        written = iter(self._write_all(copies))
        replies = (_reply(list(islice(written, draft.request.n))) for draft in drafts)
        return [next(replies) if isinstance(start, Draft) else start for start in starts]

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self.model = None
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def _start(self, request: Request) -> Draft | Failure:
        """Return an empty draft for a request, or a failure if its prompt is too long."""
        text = self.as_chat(request.as_messages()) if self.is_chat else request.as_text()
        ids, max_tokens = self.tokenize(text), request.max_tokens
        if self.positions:
            if len(ids) >= self.positions:
                reason = f"the prompt has {len(ids):,} tokens; the model reads {self.positions:,}"
                return Failure(reason, too_long=True)
            max_tokens = min(max_tokens, self.positions - (len(ids) if self.is_causal else 1))
        last_line = text.rstrip().rpartition("\n")[2]
        tags = OPENING.findall(last_line) if self.is_chat else []
        opening = tags[-1] if tags and last_line.endswith(tags[-1]) else ""
        return Draft(request, ids, request.seed, max_tokens, opening)

    def _write_all(self, starts: list[Draft]) -> list[Draft | None]:
        """Write in batches, which shrink when memory runs out. None: it does not fit even alone."""
        written: list[Draft | None] = []
        while batch := self._next_batch(starts[len(written) :]):
            drafts = [replace(start, ids=[], pieces=[]) for start in batch]
            try:
                self._write(drafts)
                written += drafts
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) > 1:
                    self.batch_size = len(batch) // 2
                else:
                    written.append(None)
        return written

    def _next_batch(self, starts: list[Draft]) -> list[Draft]:
        """Return as many of the first drafts as fit in the model's positions together.

        A finished draft keeps pace with its batch, and must not run out of positions then.
        """
        batch = starts[: self.batch_size]
        while self.is_causal and self.positions and len(batch) > 1:
            longest = max(len(d.prompt_ids) for d in batch) + max(d.max_tokens for d in batch)
            if longest <= self.positions:
                break
            batch.pop()
        return batch

    def _write(self, drafts: list[Draft]) -> None:
        ids, mask = self.padded_prompts([draft.prompt_ids for draft in drafts])
        decoder = Decoder(drafts, self, self._cancelled)
        with torch.inference_mode():
            self.model.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=max(draft.max_tokens for draft in drafts),
                logits_processor=LogitsProcessorList([decoder.pick]),
                stopping_criteria=StoppingCriteriaList([decoder.finished]),
            )


def _reply(written: list[Draft | None]) -> Reply | Failure:
    """Make one reply of a request's drafts, leaving out those that did not fit in memory."""
    drafts = [draft for draft in written if draft]
    if not drafts:
        return Failure("the prompt alone does not fit in memory", too_long=True)
    return Reply(
        tuple(draft.completion() for draft in drafts),
        prompt_tokens=len(drafts[0].prompt_ids),
        completion_tokens=sum(len(draft.ids) for draft in drafts),
    )
