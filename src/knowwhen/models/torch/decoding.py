"""The steps of local decoding: pick each token, note its probability, and know when to stop."""

import random
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from knowwhen.models.completions import Piece, read_completion
from knowwhen.models.interface import TOP_TOKENS, CancelledError, Completion, Ending, Request, Rival
from knowwhen.records.placeholders import IMPOSSIBLE_LOGPROB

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
        self, token: int, logprob: float, tokenizer: Any, rivals: tuple[Rival, ...] = ()
    ) -> None:
        self.ids.append(token)
        before, after = (
            tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for ids in (self.ids[self._context : self._shown], self.ids[self._context :])
        )
        added = "" if after.endswith(INCOMPLETE_CHARACTER) else after[len(before) :]
        if added:
            self._context, self._shown = self._shown, len(self.ids)
        self.text += added
        self.pieces.append(Piece(added.encode(), logprob, rivals))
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

    def __init__(
        self,
        drafts: Sequence[Draft],
        tokenizer: Any,
        end_ids: Collection[int],
        cancelled: threading.Event,
    ) -> None:
        self._drafts, self._tokenizer = drafts, tokenizer
        self._end_ids, self._cancelled = end_ids, cancelled
        self._streams = [random.Random(draft.seed) for draft in drafts]

    def pick(self, _: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if self._cancelled.is_set():
            raise CancelledError
        chosen = logits.argmax(dim=-1)
        if rows := [row for row, draft in enumerate(self._drafts) if draft.request.temperature]:
            chosen[rows] = self._sample(logits[rows], rows)
        every = logits.log_softmax(dim=-1)
        logprobs = every.gather(1, chosen[:, None])[:, 0]
        for draft, token, logprob, row in zip(
            self._drafts, chosen.tolist(), logprobs.tolist(), every, strict=True
        ):
            if draft.ending is None and token in self._end_ids:
                draft.ending = "stop"
            elif draft.ending is None:
                rivals = self._rivals(row, token) if draft.request.rivals else ()
                draft.add(token, logprob, self._tokenizer, rivals)
        return torch.full_like(logits, -torch.inf).scatter(1, chosen[:, None], 0.0)

    def finished(self, ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        return torch.tensor([draft.ending is not None for draft in self._drafts], device=ids.device)

    def _rivals(self, logprobs: torch.Tensor, chosen: int) -> tuple[Rival, ...]:
        top = logprobs.topk(TOP_TOKENS)
        pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
        others = [
            Rival(self._tokenizer.decode([token]), max(logprob, IMPOSSIBLE_LOGPROB))
            for token, logprob in pairs
            if token != chosen
        ]
        return tuple(others[: TOP_TOKENS - 1])

    def _sample(self, logits: torch.Tensor, rows: list[int]) -> torch.Tensor:
        """Unlike `multinomial`, a search of the cumulative weights takes a draw for each row."""
        temperatures = logits.new_tensor([[self._drafts[row].request.temperature] for row in rows])
        draws = logits.new_tensor([[1 - self._streams[row].random()] for row in rows])
        cumulative = (logits / temperatures).softmax(dim=-1).cumsum(dim=-1)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]
