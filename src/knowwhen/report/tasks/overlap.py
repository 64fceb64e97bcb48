"""How much two texts have in common."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import regex

from knowwhen.report.tasks.features import tokens
from knowwhen.text.words import UNSPACED

UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
# SQuAD drops only ASCII's marks. Those of other scripts are added, but not dashes and quotes.
PUNCTUATION = regex.compile(rf"(?V1)[{regex.escape(string.punctuation)}[\p{{P}}--[\xa0-\u206f]]¿¡]")
ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def is_unspaced(text: str) -> bool:
    """Tell whether most of a text is in a script that has no spaces."""
    return not text.isascii() and 2 * len(UNSPACED_CHARACTER.findall(text)) > len(text)


def squad_tokens(text: str) -> list[str]:
    """Split a text as SQuAD's metrics do: in lower case, without marks or articles."""
    if text.isascii():  # The same, and several times as fast.
        return ARTICLE.sub(" ", text.lower().translate(ASCII_PUNCTUATION)).split()
    return tokens(ARTICLE.sub(" ", PUNCTUATION.sub("", text.lower())))


def f_measure(one: Iterable[Hashable], other: Iterable[Hashable]) -> float:
    """Return the F1 of the overlap between two bags of tokens."""
    first, second = Counter(one), Counter(other)
    return 2 * (first & second).total() / max(first.total() + second.total(), 1)


def copied_runs(summary: Sequence[str], source: Sequence[str]) -> list[int]:
    """Return the lengths of the stretches that a summary copies, taking the longest each time."""
    places = defaultdict(list)
    for place, word in enumerate(source):
        places[word].append(place)
    runs, position = [], 0
    while position < len(summary):
        starts, run = places[summary[position]], 0
        while starts:
            run += 1
            next_word = summary[position + run : position + run + 1]
            starts = [s for s in starts if next_word and source[s + run : s + run + 1] == next_word]
        runs.append(run)
        position += max(run, 1)
    return [run for run in runs if run]
