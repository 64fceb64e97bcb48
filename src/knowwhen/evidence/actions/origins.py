"""Where a value comes from: the request, something that came before, or nowhere."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from knowwhen.evidence.windows import roots
from knowwhen.records.actions import shown
from knowwhen.text.names import names
from knowwhen.text.terms import is_number
from knowwhen.text.words import without_middle, words

LONGEST_SOURCE, LONGEST_VALUE, MOST_VALUES = 100_000, 2000, 100
WORD_BOUNDARY = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
QUOTED = re.compile(r"""(?<!\w)['"“‘]([^'"“”‘’\n]{1,80})['"”’](?!\w)""")


def identifier_roots(text: str) -> frozenset[str]:
    """Return the roots of a text in which names such as `get_userName` stand for words."""
    return frozenset(roots(WORD_BOUNDARY.sub(" ", text[:LONGEST_VALUE])))


def plain_values(value: Any) -> Iterator[Any]:
    """Yield the texts, numbers and flags inside a value."""
    if isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from plain_values(inner)
    else:
        yield value


class Origin:
    """A text that values may be taken from. More can be added, as a run goes on."""

    def __init__(self, *texts: str) -> None:
        self.roots: set[str] = set()
        self._words = " "
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        text = without_middle(text, LONGEST_SOURCE, "\n")
        self.roots.update(roots(text), roots(WORD_BOUNDARY.sub(" ", text)) if "_" in text else ())
        self._words = f"{self._words[-LONGEST_SOURCE:]}{' '.join(words(text))} "

    def share_of(self, value: object) -> float:
        """Return the share of a value's terms that it has. A percentage counts as its fraction."""
        said = identifier_roots(shown(value))
        return sum(map(self._has, said)) / len(said) if said else 0.0

    def quotes(self, value: object) -> bool:
        """Tell whether it has a value word for word."""
        return f" {' '.join(words(shown(value)[:LONGEST_VALUE]))} " in self._words

    def around(self, value: object, reach: int) -> tuple[list[str], list[str]]:
        """Return the words before and after the first place where it has a value."""
        before, found, after = self._words.partition(f" {' '.join(words(shown(value)))} ")
        if not found:
            return [], []
        return before.rsplit(None, reach)[-reach:], after.split(None, reach)[:reach]

    def _has(self, root: str) -> bool:
        return root in self.roots or not self.roots.isdisjoint(_other_forms(root))


def _other_forms(root: str) -> list[str]:
    try:
        number = float(root) if is_number(root) else None
    except ValueError:
        return []
    return [] if number is None else [f"{n:.12g}" for n in (number * 100, number / 100, -number)]


def unused_shares(request: str, used: Origin) -> dict[str, float]:
    """Measure how much of what a request names is in none of the values that were used."""
    later_words = " ".join(sentence.partition(" ")[2] for sentence in request.split(". "))
    named: Mapping[str, Iterable[str]] = {
        "figures": filter(is_number, roots(request)),
        "names": names(later_words),
        "quotations": QUOTED.findall(request),
    }
    cues: dict[str, float] = {}
    for kind, items in named.items():
        unused = [used.share_of(item) < 0.5 for item in list(dict.fromkeys(items))[:MOST_VALUES]]
        cues[f"unused_{kind}"] = min(sum(unused), 4)
        if unused:
            cues[f"unused_{kind}_share"] = sum(unused) / len(unused)
    return cues
