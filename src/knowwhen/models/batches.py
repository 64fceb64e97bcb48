"""Token sequences as batches: which go together, and how they are cut and padded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from knowwhen.stats.arrays import Ints

Member = TypeVar("Member")
Tokens = list[int]

# Small batches stay in the processor's cache, and bound the memory that a model takes.
CPU_BATCH_TOKENS = 512


def fill_batches(
    items: Iterable[Member], fits: Callable[[list[Member], Member], bool]
) -> Iterator[list[Member]]:
    """Group items in order, starting a new batch whenever the next item does not fit."""
    batch: list[Member] = []
    for item in items:
        if batch and not fits(batch, item):
            yield batch
            batch = []
        batch.append(item)
    if batch:
        yield batch


def batches_by_length(
    tokens: Sequence[Tokens], most_tokens: int = CPU_BATCH_TOKENS
) -> Iterator[list[int]]:
    """Yield the positions of sequences of like length, so that little of a batch is padding."""
    order = sorted(range(len(tokens)), key=lambda number: len(tokens[number]))
    return fill_batches(order, lambda batch, n: (len(batch) + 1) * len(tokens[n]) <= most_tokens)


def padded(tokens: Sequence[Tokens]) -> tuple[Ints, Ints]:
    """Return the ids and the attention mask."""
    ids = np.zeros((len(tokens), max(1, *map(len, tokens))), dtype=np.int64)
    mask = np.zeros_like(ids)
    for row, text in enumerate(tokens):
        ids[row, : len(text)] = text
        mask[row, : len(text)] = 1
    return ids, mask


def both_ends(tokens: Tokens, most: int) -> Tokens:
    """Cut the middle out of a long text, since conclusions come last."""
    if len(tokens) <= most:
        return tokens
    return tokens[: most // 2] + tokens[len(tokens) - (most - most // 2) :]
