"""Token sequences as padded batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowwhen.stats.arrays import Ints

Tokens = list[int]

# Small batches stay in the processor's cache, and bound the memory that a model takes.
CPU_BATCH_TOKENS = 512


def batches_by_length(
    tokens: Sequence[Tokens], most_tokens: int = CPU_BATCH_TOKENS
) -> Iterator[list[int]]:
    """Yield the numbers of sequences of like length, so that little of a batch is padding."""
    batch: list[int] = []
    for number in sorted(range(len(tokens)), key=lambda number: len(tokens[number])):
        if batch and (len(batch) + 1) * len(tokens[number]) > most_tokens:
            yield batch
            batch = []
        batch.append(number)
    if batch:
        yield batch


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
