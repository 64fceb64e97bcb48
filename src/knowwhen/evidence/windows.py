"""Passages and samples, cut into windows and indexed for comparing sentences with them."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise

from cachetools import LRUCache, cached

from knowwhen.text.boundaries import guess_language, sentence_spans
from knowwhen.text.terms import is_number, terms
from knowwhen.text.words import words

RUN_TOGETHER = re.compile(r"(?<=[a-z]{2}[.!?])(?=[A-Z])")  # As scraped pages often are.
WINDOW = re.compile(r"\S{1,200}(?:\s+\S{1,200}){0,59}")
ROOT_LETTERS = 5  # "Preparation" supports "prepare".
CACHED_WINDOWS = 30_000  # Passages recur, and each is read for the answer and for its parts.


@dataclass(frozen=True, slots=True)
class Window:
    """A sentence of a passage or a sample, or a stretch of a long one."""

    text: str
    roots: tuple[str, ...]  # In order.


def roots(text: str) -> tuple[str, ...]:
    """Return a text's numbers, and the first letters of its other terms."""
    return tuple(term if is_number(term) else term[:ROOT_LETTERS] for term in terms(text))


@cached(LRUCache(CACHED_WINDOWS, lambda found: len(found) + 1), key=str, lock=threading.Lock())
def windows_of(text: str) -> tuple[Window, ...]:
    """Cut a passage or a sample into windows."""
    return tuple(Window(stretch, roots(stretch)) for stretch in stretches(text))


def stretches(text: str) -> Iterator[str]:
    """Yield the text of each window."""
    language = guess_language(text)
    for line in map(str.strip, text.splitlines()):
        for start, end in sentence_spans(line, language):
            for sentence in RUN_TOGETHER.split(line[start:end]):
                yield from WINDOW.findall(sentence)


class WindowIndex:
    """The windows of some texts, which can be looked up by the roots that they hold."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        by_text = list(map(windows_of, texts))
        self.windows = list(chain.from_iterable(by_text))
        self.text_of = [number for number, windows in enumerate(by_text) for _ in windows]
        places = defaultdict[str, list[int]](list)
        for place, window in enumerate(self.windows):
            for root in set(window.roots):
                places[root].append(place)
        self.places = dict(places)

    @cached_property
    def root_pairs(self) -> frozenset[tuple[str, str]]:
        return frozenset(chain.from_iterable(pairwise(window.roots) for window in self.windows))

    @cached_property
    def word_pairs(self) -> frozenset[tuple[str, str]]:
        return frozenset(chain.from_iterable(map(pairwise, self._words)))

    @cached_property
    def word_triples(self) -> frozenset[tuple[str, str, str]]:
        return frozenset(chain.from_iterable(map(triples, self._words)))

    @cached_property
    def _words(self) -> list[list[str]]:
        return list(map(words, self.texts))

    def roots_of(self, place: int | None, beside: int = 0) -> frozenset[str]:
        """Return the roots of a window, and of so many on either side of it."""
        windows = [] if place is None else self.windows[max(place - beside, 0) : place + beside + 1]
        return frozenset(chain.from_iterable(window.roots for window in windows))

    def shared(self, said: Set[str]) -> Counter[int]:
        """Count how many of these roots each window holds, by its place in `windows`."""
        return Counter(chain.from_iterable(self.places.get(root, ()) for root in said))

    def nearest(self, said: Set[str], asked: Set[str] = frozenset()) -> int | None:
        """Return the window that shares most with what is said, and then with the question."""
        shared = self.shared(said)
        most = max(shared.values(), default=0)
        best = sorted(place for place, count in shared.items() if count == most)
        return max(best, key=lambda place: len(asked & self.roots_of(place)), default=None)

    def nearest_in_each(self, said: Set[str]) -> list[int]:
        """Return the window of each text that shares most with what is said, if any does."""
        ranked = sorted(self.shared(said).items(), key=lambda item: (item[1], -item[0]))
        return list({self.text_of[place]: place for place, _ in ranked}.values())


@lru_cache(maxsize=8)  # Neighbouring rows often share their passages.
def index_of(texts: tuple[str, ...]) -> WindowIndex:
    return WindowIndex(texts)


def triples(said: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    return zip(said, said[1:], said[2:], strict=False)
