"""The claims of an answer: its sentences that say something, and how far passages bear them out."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from knowwhen.evidence.statements import ABOUT_THE_SOURCES, CONNECTIVES
from knowwhen.evidence.windows import ROOT_LETTERS, WindowIndex, roots
from knowwhen.text.citations import without_citations
from knowwhen.text.names import names
from knowwhen.text.sentences import Sentence
from knowwhen.text.terms import is_number
from knowwhen.text.words import words

MOST_CLAIMS = 2000  # Only a runaway answer has more, and measuring them would stall a batch.
SMOOTHING_ROOTS = 2  # One new word of two says less than five of ten.
WEIGHT_OF_AN_ASIDE = 0.3
CONNECTIVE_ROOTS = frozenset(term[:ROOT_LETTERS] for term in CONNECTIVES) | frozenset(
    roots("article describe discuss highlight")
)


class Claim:
    """A sentence that claims something, parsed once for all its cues."""

    def __init__(self, sentence: Sentence, said: str | None = None) -> None:
        """`said` is what the sentence stands for, where it is only an option's letter."""
        self.sentence = sentence
        self.text = said or without_citations(sentence.text).strip() or sentence.text
        self.all_roots = roots(self.text)
        self.content = [root for root in self.all_roots if root not in CONNECTIVE_ROOTS]
        self.roots = frozenset(self.content)
        self.figures = frozenset(filter(is_number, self.roots))

    @cached_property
    def words(self) -> list[str]:
        return words(self.text)

    @cached_property
    def names(self) -> frozenset[str]:
        """The roots of its names. The first word has a capital whatever it is, and is left out."""
        return self.roots.intersection(roots(", ".join(names(self.text.partition(" ")[2]))))

    def share(self, number: float) -> float:
        """Return a number of roots as a share of the claim's own."""
        return number / (len(self.roots) + SMOOTHING_ROOTS)


@dataclass(frozen=True, slots=True)
class Support:
    """A claim, set against passages. What the question says counts as given."""

    claim: Claim
    new: frozenset[str]  # Its roots that no passage has.
    nearest: int | None  # The window that shares most with it, or None if none shares anything.
    second: int | None  # The window that has most of what that one lacks.
    outside_nearest: frozenset[str]
    outside_both: frozenset[str]
    outside_neighbours: frozenset[str]  # Of the nearest window and the two beside it.

    @classmethod
    def of(cls, claim: Claim, passages: WindowIndex, asked: Set[str]) -> "Support":
        added = claim.roots - asked
        nearest = passages.nearest(claim.roots, asked)
        outside = added - passages.roots_of(nearest)
        second = passages.nearest(outside, claim.roots)
        return cls(
            claim,
            new=frozenset(root for root in added if root not in passages.places),
            nearest=nearest,
            second=second,
            outside_nearest=outside,
            outside_both=outside - passages.roots_of(second),
            outside_neighbours=outside - passages.roots_of(nearest, beside=1),
        )

    @property
    def new_share(self) -> float:
        return self.claim.share(len(self.new))

    @property
    def new_run(self) -> int:
        """The most new roots in a row."""
        return longest_run(root in self.new for root in self.claim.content)

    @property
    def doubt(self) -> float:
        """How unsupported it is. This grows with both the number and the share of new roots."""
        weight = WEIGHT_OF_AN_ASIDE if ABOUT_THE_SOURCES.search(self.claim.text) else 1
        return weight * (len(self.new) + len(self.new & self.claim.figures)) * self.new_share


def least_supported_of(supports: Sequence[Support]) -> Support:
    """Return the most doubtful claim, or else the one that is most pieced together."""
    return max(supports, key=lambda s: (s.doubt, s.claim.share(len(s.outside_neighbours))))


def longest_run(flags: Iterable[bool]) -> int:
    return max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)
