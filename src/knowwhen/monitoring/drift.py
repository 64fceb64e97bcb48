"""Sequential tests of live rows against what a calibrator was fitted on."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knowwhen.calibrator.traffic import NUMBER, Spread, Traffic, novelty, read_question
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.sequential import RisingShares, highest_shares, start_of_rise

Kind = Literal["questions", "confidences", "errors"]

# The chance of ever raising a false alarm is their sum, 5%: one for each of the three tests, and
# one for each of the two that compare with a sample of training rows.
ALPHA_OF_A_TEST, ALPHA_OF_A_SAMPLE = 0.01, 0.01
SHARE_TOLERATED = 0.05
# Held-out confidences come from models that saw fewer rows than the final one.
CONFIDENCE_TOLERATED = 0.05
ROWS_KEPT, QUESTIONS_REMEMBERED = 2000, 10_000


@dataclass(frozen=True, slots=True)
class Alarm:
    kind: Kind
    at: str  # The place of the row that raised it.
    since: str  # That of the row where the change most likely began.
    message: str
    value: str | None = None  # Of `--by`, if the errors are those of one value.


@dataclass(frozen=True, slots=True)
class _Event:
    """Something that a row may show, and how often the training rows did."""

    hits: int
    rows: int
    words: str | int  # What such rows are, or the hash of a word that they have.


class _Shift:
    """Watches for any of the events to become more frequent than it was in training."""

    kind: Kind

    def __init__(self, events: Sequence[_Event]) -> None:
        self._events, self._recent = events, deque[tuple[str, Bools]](maxlen=ROWS_KEPT)
        hits, rows = np.array([(own.hits, own.rows) for own in events]).T
        self._limits = highest_shares(hits, rows, ALPHA_OF_A_SAMPLE) + SHARE_TOLERATED
        self.test = RisingShares(self._limits, ALPHA_OF_A_TEST)
        self.alarm: Alarm | None = None

    def _add(self, places: Sequence[str], hits: Bools) -> None:
        before = self.test.rows
        self.test.add(hits)
        if self.alarm:
            return
        end = self.test.crossing.row + 1 - before if self.test.crossing else len(hits)
        self._recent.extend(zip(places[:end], map(np.copy, hits), strict=False))
        if crossing := self.test.crossing:
            event, shown = self._events[crossing.share], list(self._recent)
            seen = np.array([row[crossing.share] for _, row in shown])
            start = start_of_rise(seen, self._limits[crossing.share])
            message = (
                f"{seen[start:].mean():.0%} of {len(seen) - start:,} rows {self._words(event)}, "
                f"against {event.hits / event.rows:.0%} in training."
            )
            self.alarm = Alarm(self.kind, shown[-1][0], shown[start][0], message)

    def _words(self, event: _Event) -> str:
        return str(event.words)


def _sides(spread: Spread, below: str, above: str) -> list[_Event]:
    sides = ((below, "below"), (above, "above"))
    return [
        _Event(getattr(cut, side), spread.rows, words.format(cut.edge))
        for words, side in sides
        for cut in spread.cuts
    ]


def _beyond(spread: Spread, values: Floats, margin: float = 0) -> Bools:
    edges, column = np.array([cut.edge for cut in spread.cuts]), values[:, None]
    return np.hstack([column < edges - margin, column > edges + margin])


class ConfidenceShift(_Shift):
    kind = "confidences"

    def __init__(self, traffic: Traffic) -> None:
        self._spread = traffic.confidence
        sides = ("have a confidence below {:.2f}", "have a confidence above {:.2f}")
        super().__init__(_sides(self._spread, *sides))

    def add(self, places: Sequence[str], confidences: Sequence[float]) -> None:
        self._add(places, _beyond(self._spread, np.array(confidences), CONFIDENCE_TOLERATED))


class QuestionShift(_Shift):
    kind = "questions"

    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._known = traffic, set(traffic.known_words)
        self._column = {word: number for number, word in enumerate(traffic.common_words)}
        self._spelled: dict[int, str] = {}  # The folder has only hashes.
        lengths = ("ask in fewer than {:.0f} words", "ask in more than {:.0f} words")
        novel = (f"ask in words of which {side} {{:.0%}} are new" for side in ("under", "over"))
        rows = traffic.length.rows
        words = (_Event(hits, rows, word) for word, hits in traffic.common_words.items())
        super().__init__(
            [*_sides(traffic.length, *lengths), *_sides(traffic.novelty, *novel), *words]
        )

    def add(self, places: Sequence[str], questions: Sequence[str]) -> None:
        read = [read_question(question) for question in questions]
        has_word = np.zeros((len(read), len(self._column)), dtype=bool)
        for row, (_, own) in zip(has_word, read, strict=True):
            for word in own.keys() & self._column.keys():
                row[self._column[word]], self._spelled[word] = True, own[word]
        lengths = np.array([length for length, _ in read], dtype=np.float64)
        new = np.array([novelty(own, self._known) for _, own in read])
        beyond = _beyond(self._traffic.length, lengths), _beyond(self._traffic.novelty, new)
        self._add(places, np.hstack([*beyond, has_word]))

    def _words(self, event: _Event) -> str:
        if isinstance(event.words, str):
            return event.words
        word = self._spelled[event.words]
        return f"have {'a number' if word == NUMBER else f'the word {word!r}'} in the question"


class Repeats:
    """A question counts once, as it does in the guarantee. A burst of one is no drift."""

    def __init__(self) -> None:
        self._seen: OrderedDict[int, None] = OrderedDict()

    def is_new(self, question: Hashable) -> bool:
        key = hash(question)
        is_new, self._seen[key] = key not in self._seen, None
        self._seen.move_to_end(key)
        if len(self._seen) > QUESTIONS_REMEMBERED:
            self._seen.popitem(last=False)
        return is_new
