"""Sequential tests of live rows against what a calibrator was fitted on."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from cachetools import LRUCache

from knowwhen.calibrator.traffic import NUMBER, Distribution, Traffic, novelty, read_question
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.sequential import RisingShares, highest_shares, start_of_rise

AlarmKind = Literal["questions", "confidences", "errors"]

# The chance of ever raising a false alarm is their sum, 5%: one for each of the three tests, and
# one for each of the two that compare with a sample of training rows.
ALPHA_OF_A_TEST, ALPHA_OF_A_SAMPLE = 0.01, 0.01
SHARE_TOLERATED = 0.05
# Held-out confidences come from models that saw fewer rows than the final one.
CONFIDENCE_TOLERATED = 0.05
ROWS_KEPT, QUESTIONS_REMEMBERED = 2000, 10_000


@dataclass(frozen=True, slots=True)
class Alarm:
    """A test's finding that traffic has changed, or that the promise is broken."""

    kind: AlarmKind
    at: str  # The place of the row that raised it.
    since: str  # That of the row where the change most likely began.
    message: str
    value: str | None = None  # Of `--by`, if the errors are those of one value.


@dataclass(frozen=True, slots=True)
class _Trait:
    """Something that a row may show, and how often the training rows did."""

    hits: int
    rows: int
    words: str | int  # What such rows are, or the hash of a word that they have.


class _Shift:
    """A test of whether any of some traits has become more frequent than it was in training."""

    kind: AlarmKind

    def __init__(self, traits: Sequence[_Trait]) -> None:
        self._traits, self._recent = traits, deque[tuple[str, Bools]](maxlen=ROWS_KEPT)
        hits, rows = np.array([(trait.hits, trait.rows) for trait in traits]).T
        self._limits = highest_shares(hits, rows, ALPHA_OF_A_SAMPLE) + SHARE_TOLERATED
        self.test = RisingShares(self._limits, ALPHA_OF_A_TEST)
        self.alarm: Alarm | None = None

    def _add(self, places: Sequence[str], hits: Bools) -> None:
        """Test more rows. `hits` has a row for each place, and a column for each trait."""
        before = self.test.rows
        self.test.add(hits)
        if self.alarm:
            return
        end = self.test.crossing.row + 1 - before if self.test.crossing else len(hits)
        self._recent.extend(zip(places[:end], map(np.copy, hits), strict=False))
        if crossing := self.test.crossing:
            trait, recent = self._traits[crossing.share], list(self._recent)
            seen = np.array([row[crossing.share] for _, row in recent])
            start = start_of_rise(seen, self._limits[crossing.share])
            message = (
                f"{seen[start:].mean():.0%} of {len(seen) - start:,} rows {self._describe(trait)}, "
                f"against {trait.hits / trait.rows:.0%} in training."
            )
            self.alarm = Alarm(self.kind, recent[-1][0], recent[start][0], message)

    def _describe(self, trait: _Trait) -> str:
        return str(trait.words)


def _tail_traits(quantiles: Distribution, below: str, above: str) -> list[_Trait]:
    """Return the traits of lying below each quantile, and then those of lying above each."""
    rows, cuts = quantiles.rows, quantiles.cuts
    return [
        *(_Trait(cut.below, rows, below.format(cut.edge)) for cut in cuts),
        *(_Trait(cut.above, rows, above.format(cut.edge)) for cut in cuts),
    ]


def _tail_hits(quantiles: Distribution, values: Floats, margin: float = 0) -> Bools:
    """Tell which of those traits each value has, by more than a margin."""
    edges, column = np.array([cut.edge for cut in quantiles.cuts]), values[:, None]
    return np.hstack([column < edges - margin, column > edges + margin])


class ConfidenceShift(_Shift):
    """A test for more low or high confidences than the held-out rows had."""

    kind = "confidences"

    def __init__(self, traffic: Traffic) -> None:
        self._quantiles = traffic.confidence
        sides = ("have a confidence below {:.2f}", "have a confidence above {:.2f}")
        super().__init__(_tail_traits(self._quantiles, *sides))

    def add(self, places: Sequence[str], confidences: Sequence[float]) -> None:
        self._add(places, _tail_hits(self._quantiles, np.array(confidences), CONFIDENCE_TOLERATED))


class QuestionShift(_Shift):
    """A test for a change in the length of questions, or in their words."""

    kind = "questions"

    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._known = traffic, set(traffic.known_words)
        self._column = {word: number for number, word in enumerate(traffic.common_words)}
        self._spelled: dict[int, str] = {}  # The folder has only hashes.
        lengths = ("ask in fewer than {:.0f} words", "ask in more than {:.0f} words")
        novel = [f"ask in words of which {side} {{:.0%}} are new" for side in ("under", "over")]
        rows = traffic.length.rows
        words = (_Trait(hits, rows, word) for word, hits in traffic.common_words.items())
        super().__init__(
            [
                *_tail_traits(traffic.length, *lengths),
                *_tail_traits(traffic.novelty, *novel),
                *words,
            ]
        )

    def add(self, places: Sequence[str], questions: Sequence[str]) -> None:
        read = [read_question(question) for question in questions]
        has_word = np.zeros((len(read), len(self._column)), dtype=bool)
        for row, (_, words) in zip(has_word, read, strict=True):
            for word in words.keys() & self._column.keys():
                row[self._column[word]], self._spelled[word] = True, words[word]
        lengths = np.array([length for length, _ in read], dtype=np.float64)
        new = np.array([novelty(words, self._known) for _, words in read])
        beyond = _tail_hits(self._traffic.length, lengths), _tail_hits(self._traffic.novelty, new)
        self._add(places, np.hstack([*beyond, has_word]))

    def _describe(self, trait: _Trait) -> str:
        if isinstance(trait.words, str):
            return trait.words
        word = self._spelled[trait.words]
        return f"have {'a number' if word == NUMBER else f'the word {word!r}'} in the question"


class Repeats:
    """The questions seen lately. One counts once, as in the guarantee, so a burst is no drift."""

    def __init__(self) -> None:
        self._seen = LRUCache[int, None](QUESTIONS_REMEMBERED)

    def is_new(self, question: Hashable) -> bool:
        """Remember a question, and tell whether it was unknown until now."""
        key = hash(question)
        is_new = key not in self._seen
        self._seen[key] = None
        return is_new
