"""Each sentence of an answer, set against its passages by the rules that stored cues depend on.

`claims.py` does this with better sentences, and new cues build on that.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import chain, groupby, pairwise

from knowwhen.text.names import name_terms
from knowwhen.text.terms import is_number, terms
from knowwhen.text.words import sentences, words

# Words with which a model talks about its sources, or joins what they say. They claim nothing.
_CONNECTIVES = """
    according additionally all although answer any based both brief briefly conclusion context
    document each finally first following further given help here hope however include including
    indicate information know let may me mention might more most must next no not note only other
    overall passage please provide question should some source specific specifically state step
    suggest summary sure text therefore thus unable use using very well
"""
CONNECTIVES = frozenset(terms(_CONNECTIVES))
NUMBERING = re.compile(
    r"(?i)^\W*(?:step )?\d{1,2}[.):](?!\d)|\[\d{1,2}(?:, ?\d{1,2})*\]"
    r"|\b(?:passage|document|source)s? \d{1,2}\b(?:(?:,? and|,) \d{1,2}\b)*"
)
ABOUT_THE_SOURCES = re.compile(r"(?i)\b(?:passages?|context|documents?|given|unable to)\b")
RUN_TOGETHER = re.compile(r"(?<=[a-z]{2}[.!?])(?=[A-Z])")  # As scraped pages often are.
WINDOW = re.compile(r"\S{1,200}(?:\s+\S{1,200}){0,59}")
ROOT_LETTERS = 5  # "Preparation" supports "prepare".
SMOOTHING_TERMS = 2  # One new word of two says less than five of ten.
WEIGHT_OF_AN_ASIDE = 0.3
MOST_STATEMENTS = 200


@dataclass(frozen=True, slots=True)
class Window:
    """A sentence of a passage, or a stretch of a long one."""

    passage: int
    text: str
    terms: frozenset[str]


@dataclass(frozen=True, slots=True)
class Passages:
    """A row's passages, split into windows and indexed by term."""

    windows: tuple[Window, ...]
    vocabulary: frozenset[str]
    roots: frozenset[str]
    pairs: frozenset[tuple[str, str]]
    places: Mapping[str, Set[int]]  # For each term: the windows that have it, or whose next has.

    def nearest(self, said: Set[str], asked: Set[str], most: int = 1) -> list[Window]:
        """Return the windows that share most with what is said, and then with the question."""
        return nlargest(most, self.windows, lambda w: (len(said & w.terms), len(asked & w.terms)))


@dataclass(frozen=True, slots=True)
class Statement:
    """One sentence of an answer, and how much of it the passages lack."""

    text: str
    terms: frozenset[str]
    new: frozenset[str]  # Those that neither the passages nor the question have.
    longest_run: int  # Of new terms in a row.
    apart: int  # Terms that are not found together, in two neighbouring windows.

    @property
    def new_share(self) -> float:
        return len(self.new) / (len(self.terms) + SMOOTHING_TERMS)

    @property
    def apart_share(self) -> float:
        return self.apart / (len(self.terms) + SMOOTHING_TERMS)

    @property
    def new_figures(self) -> int:
        return sum(map(is_number, self.new))

    @property
    def new_names(self) -> int:
        return len(self.new.intersection(name_terms(self.text.partition(" ")[2])))

    @property
    def doubt(self) -> float:
        """How unsupported it is. This grows with both the number and the share of new terms."""
        weight = WEIGHT_OF_AN_ASIDE if ABOUT_THE_SOURCES.search(self.text) else 1
        return weight * (len(self.new) + self.new_figures) * self.new_share


@lru_cache(maxsize=8)  # Neighbouring rows often share their passages.
def read_passages(context: tuple[str, ...]) -> Passages:
    """Split passages into windows, and index their terms."""
    found = [
        (number, text, terms(text))
        for number, passage in enumerate(context)
        for text in _windows(passage)
    ] or [(0, "", ())]
    places = defaultdict[str, set[int]](set)
    for place, (*_, said) in enumerate(found):
        for term in said:
            places[term].update((place - 1, place))
    vocabulary = frozenset(places)
    return Passages(
        windows=tuple(Window(number, text, frozenset(said)) for number, text, said in found),
        vocabulary=vocabulary,
        roots=frozenset(map(_root, vocabulary)),
        pairs=frozenset(pair for *_, said in found for pair in pairwise(said)),
        places=places,
    )


def statements(answer: str, passages: Passages, asked: Set[str]) -> list[Statement]:
    """Return the sentences that say something, the least supported first."""
    parts = sentences(answer)[:MOST_STATEMENTS]
    with_words = [part for part in parts if words(NUMBERING.sub(" ", part))] or [answer]
    asked_roots = set(map(_root, asked))
    found = []
    for text in with_words:
        plain = terms(NUMBERING.sub(" ", text))
        said = [term for term in plain if term not in CONNECTIVES]
        is_new = [_root(t) not in passages.roots and _root(t) not in asked_roots for t in said]
        distinct = frozenset(said)
        found.append(
            Statement(
                text=text,
                terms=distinct,
                new=frozenset(term for term, new in zip(said, is_new, strict=True) if new),
                longest_run=max((len(list(run)) for new, run in groupby(is_new) if new), default=0),
                apart=len(distinct - asked) - _most_together(distinct - asked, passages),
            )
        )
    return sorted(found, key=lambda statement: (-statement.doubt, -statement.apart_share))


def _most_together(said: Set[str], passages: Passages) -> int:
    """Return the largest number of these terms that two neighbouring windows hold."""
    shared = Counter(chain.from_iterable(passages.places.get(term, ()) for term in said))
    return max(shared.values(), default=0)


def _windows(passage: str) -> Iterator[str]:
    for sentence in sentences(passage):
        for part in RUN_TOGETHER.split(sentence):
            yield from WINDOW.findall(part)


def _root(term: str) -> str:
    return term if is_number(term) else term[:ROOT_LETTERS]
