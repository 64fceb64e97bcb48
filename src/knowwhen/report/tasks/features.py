"""Features of text that several tasks share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import regex

from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.task import Feature
from knowwhen.text.words import UNSPACED, words

TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")


def tokens(text: str) -> list[str]:
    """Split at spaces, and a script that has none into characters."""
    return text.split() if text.isascii() else TOKEN.findall(text)


def numeric(
    name: str, title: str, values: Iterable[float], unit: str = "", *, of_items: bool = False
) -> Feature:
    """Make a feature whose values are numbers."""
    return Feature(name, title, np.fromiter(values, np.float64), unit, of_items)


def length(name: str, texts: Iterable[str], unit: str = "tokens") -> Feature:
    """Make the feature that counts the tokens of each text."""
    lengths = (len(tokens(text)) for text in texts)
    return numeric(f"{name}_length", f"{name.replace('_', ' ')} length", lengths, unit)


def output_length(name: str, texts: Iterable[str], unit: str = "tokens") -> Feature:
    """Make a length feature that the search for slices pairs with no other."""
    return replace(length(name, texts, unit), stands_alone=True)


def share(part: float, whole: float) -> float:
    """Divide, giving NaN where the whole is zero."""
    return part / whole if whole else math.nan


def capitalisation(texts: Iterable[str]) -> Feature:
    """Make the feature that says how each item's text uses capitals."""
    return Feature("capitalisation", "capitalisation", list(map(_case, texts)), of_items=True)


def _case(text: str) -> str:
    if text.lower() == text.upper():
        return "without case"
    if text.islower():
        return "lower case"
    if text.isupper() and len(text) > 1:
        return "all capitals"
    return "first capitals" if all(not part[0].islower() for part in text.split()) else "mixed"


def vocabulary_features(
    texts: Iterable[str], train: Sequence[FileEntry] | None, *fields: str
) -> list[Feature]:
    """Measure how familiar each text is, from these `fields` of the training examples."""
    if train is None:
        return []
    seen = Counter(word for entry in train for name in fields for word in _words(entry[name]))
    ranks = {word: rank for rank, (word, _) in enumerate(seen.most_common(), start=1)}
    unseen = len(ranks) + 1
    ranks_by_text = [[ranks.get(word, unseen) for word in words(text)] for text in texts]
    unknown = (in_text.count(unseen) for in_text in ranks_by_text)
    mean_ranks = (share(sum(in_text), len(in_text)) for in_text in ranks_by_text)
    return [
        numeric("unknown_words", "number of words unseen in training", unknown),
        numeric("frequency_rank", "mean frequency rank of the words in training", mean_ranks),
    ]


def _words(text: str | Sequence[str]) -> list[str]:
    return words(text if isinstance(text, str) else " ".join(text))


def training_frequency(name: str, keys: Iterable[object], seen: Iterable[object]) -> Feature:
    """Make the feature that counts how often each item was `seen` in training."""
    uses = Counter(seen)
    title = f"{name}’s frequency in training"
    return numeric(f"{name}_frequency", title, (uses[key] for key in keys), of_items=True)
