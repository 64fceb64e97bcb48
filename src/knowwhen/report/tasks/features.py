"""Features of text that several tasks share."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import regex

from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.task import Feature
from knowwhen.text.words import UNSPACED, words

TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")


def tokens(text: str) -> list[str]:
    """Split at spaces, and a script that has none into characters."""
    return text.split() if text.isascii() else TOKEN.findall(text)


def numeric(
    name: str, title: str, values: Iterable[float], unit: str = "", *, of_items: bool = False
) -> Feature:
    return Feature(name, title, np.fromiter(values, np.float64), unit, of_items)


def length(name: str, texts: Iterable[str], unit: str = "tokens") -> Feature:
    lengths = (len(tokens(text)) for text in texts)
    return numeric(f"{name}_length", f"{name.replace('_', ' ')} length", lengths, unit)


def output_length(name: str, texts: Iterable[str], unit: str = "tokens") -> Feature:
    return replace(length(name, texts, unit), stands_alone=True)


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def capitalisation(texts: Iterable[str]) -> Feature:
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
    texts: Iterable[str], train: Sequence[Entry] | None, *fields: str
) -> list[Feature]:
    """Measure how familiar each text is, from these `fields` of the training examples."""
    if train is None:
        return []
    seen = Counter(word for entry in train for name in fields for word in _words(entry[name]))
    ranks = {word: rank for rank, (word, _) in enumerate(seen.most_common(), start=1)}
    used = [words(text) for text in texts]
    unknown = (sum(word not in ranks for word in own) for own in used)
    rarity = (share(sum(ranks.get(word, len(ranks) + 1) for word in own), len(own)) for own in used)
    return [
        numeric("unknown_words", "number of words unseen in training", unknown),
        numeric("frequency_rank", "mean frequency rank of the words in training", rarity),
    ]


def _words(text: str | Sequence[str]) -> list[str]:
    return words(text if isinstance(text, str) else " ".join(text))


def training_frequency(name: str, keys: Iterable[object], seen: Iterable[object]) -> Feature:
    uses = Counter(seen)
    title = f"{name}’s frequency in training"
    return numeric(f"{name}_frequency", title, (uses[key] for key in keys), of_items=True)
