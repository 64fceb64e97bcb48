"""The steps of local decoding: pick each token, note its probability, and know when to stop."""

import random
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from knowwhen.models.completions import Piece, read_completion
from knowwhen.models.interface import (
    TOP_TOKENS,
    CancelledError,
    Completion,
    Ending,
    Request,
    TopToken,
)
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
