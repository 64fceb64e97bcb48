"""What the tasks that look inside a sentence share."""

from collections.abc import Sequence

import numpy as np

from knowwhen.records.fields import parse_texts
from knowwhen.report.tasks.features import capitalisation, numeric, training_frequency
from knowwhen.report.tasks.task import Excerpt, Feature, TaskData
from knowwhen.stats.arrays import Ints

TOKENS_AROUND = 14


def parse_tokens(value: object) -> tuple[str, ...]:
    """Read a list, or a text with spaces between."""
    if isinstance(value, str):
        return tuple(value.split())
    if isinstance(value, list) and set(map(type, value)) == {str}:
        return tuple(map(str.strip, value))  # The usual case, which has to be quick.
    return tuple(map(str.strip, parse_texts(value)))


def in_context(tokens: Sequence[str], start: int, end: int, separator: str = " ") -> Excerpt:
    """Mark the tokens from `start` up to `end` among those nearest to them."""
    first, last = max(start - TOKENS_AROUND, 0), end + TOKENS_AROUND
    before, after = [*tokens[first:start], ""], ["", *tokens[end:last]]
    if first > 0:
        before.insert(0, "…")
    if last < len(tokens):
        after.append("…")
    return Excerpt("Text", *map(separator.join, (before, tokens[start:end], after)))


def token_places(sentences: Sequence[Sequence[str]]) -> tuple[Ints, Ints]:
    """Return the sentence of each token, and its position there."""
    lengths = [len(tokens) for tokens in sentences]
    return np.repeat(np.arange(len(lengths)), lengths), np.concatenate([*map(np.arange, lengths)])


def token_features(data: TaskData, field: str, unit: str) -> list[Feature]:
    """Return the features of each token of `field`. `unit` is the noun for an example."""
    sentences = [entry[field] for entry in data.gold]
    flat = [token for tokens in sentences for token in tokens]
    positions = (100 * (n + 1) // len(tokens) for tokens in sentences for n in range(len(tokens)))
    features = [
        numeric(f"{unit}_length", f"{unit} length", map(len, sentences), "tokens"),
        numeric("token_length", "token length", map(len, flat), "characters", of_items=True),
        numeric("token_position", f"position in the {unit}", positions, "%", of_items=True),
        capitalisation(flat),
    ]
    if data.train is not None:
        seen = (token for entry in data.train for token in entry[field])
        features.append(training_frequency("token", flat, seen))
    return features
