"""Part-of-speech tagging, and the handling of tokens that spans and language modelling share."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from knowwhen.records.fields import parse_texts
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.classification import measure_labels
from knowwhen.report.tasks.features import capitalisation, numeric, share, training_frequency
from knowwhen.report.tasks.task import Excerpt, Feature, Measurement, Task, TaskData
from knowwhen.stats.arrays import Ints

TOKENS_AROUND = 14

FIELDS = ("tokens", "true_tags", "predicted_tags")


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


def token_items(sentences: Sequence[Sequence[str]]) -> tuple[Ints, Callable[[int], list[Excerpt]]]:
    """Return the sentence of each token, and a function that shows a token in its sentence."""
    example_of = np.repeat(np.arange(len(sentences)), list(map(len, sentences)))

    def show_token(item: int) -> list[Excerpt]:
        position = item - int(example_of.searchsorted(example_of[item]))
        return [in_context(sentences[example_of[item]], position, position + 1)]

    return example_of, show_token


def token_features(data: TaskData, field: str, unit: str) -> list[Feature]:
    """Return the features of each token of `field`. `unit` is the noun for an example."""
    sentences = data.column(field)
    flat = list(chain(*sentences))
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


def label_consistency(
    labelled: Iterable[tuple[str, str]], in_training: Iterable[tuple[str, str]]
) -> Feature:
    """Make the feature that says how often training gives a text the label that it has here."""
    with_label = Counter(in_training)
    uses = Counter(text for text, _ in with_label.elements())
    shares = (share(with_label[pair], uses[pair[0]]) for pair in labelled)
    return numeric("label_consistency", "label’s consistency in training", shares, of_items=True)


def gold_tags(data: TaskData) -> set[str]:
    """Return every tag that the gold file uses."""
    return {tag for entry in data.whole_gold for tag in entry["true_tags"]}


def _tagged(entries: list[FileEntry]) -> list[tuple[str, str]]:
    """Return every token with its gold tag."""
    sentences = (zip(entry["tokens"], entry["true_tags"], strict=True) for entry in entries)
    return list(chain.from_iterable(sentences))


def _measure(data: TaskData) -> Measurement:
    tagged = _tagged(data.gold)
    truth = [tag for _, tag in tagged]
    example_of, show_token = token_items(data.column("tokens"))
    features = [Feature("label", "gold tag", [*truth], of_items=True, is_quoted=True)]
    features += token_features(data, "tokens", "sentence")
    if data.train is not None:
        features.append(label_consistency(tagged, _tagged(data.train)))
    predictions = (
        [(entry.place, tag) for entry in entries for tag in entry["predicted_tags"]]
        for entries in data.outputs
    )
    measured = measure_labels(truth, gold_tags(data), predictions, features, show_token)
    return replace(measured, parts_of=example_of)


POS_TAGGING = Task(
    "Part-of-speech tagging",
    inputs=("tokens",),
    labels=("true_tags",),
    outputs=("predicted_tags",),
    parsers=dict.fromkeys(FIELDS, parse_tokens),
    measure=_measure,
    example="sentence",
    item="token",
    token_lines=True,
    per_token=FIELDS,
)
