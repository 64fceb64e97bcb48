"""Sequential tests of live rows against what a calibrator was fitted on and what it promised."""

from collections import OrderedDict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from knowwhen.calibrators.traffic import NUMBER, Spread, Traffic, novelty, read_question
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.sequential import RisingShares, highest_shares, start_of_rise

Kind = Literal["questions", "confidences", "errors"]

# The chance of ever raising a false alarm is their sum, 5%: one for each of the three tests, and
# one for each of the two that compare with a sample of training rows.
ALPHA_OF_A_TEST, ALPHA_OF_A_SAMPLE = 0.01, 0.01
SHARE_TOLERATED = 0.05
# Held-out confidences come from models that saw fewer rows than the final one.
CONFIDENCE_TOLERATED = 0.05
ROWS_KEPT, QUESTIONS_REMEMBERED, AUDITS_KEPT = 2000, 10_000, 100_000


@dataclass(frozen=True, slots=True)
class Alarm:
    kind: Kind
    at: str  # The place of the row that raised it.
    since: str  # That of the row where the change most likely began.
    message: str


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


@dataclass(frozen=True, slots=True)
class Audit:
    """The answered rows that were due a label, and what is known of them."""

    rows: int
    labelled: int
    wrong: int
    evidence: float
    alarm: Alarm | None


@dataclass(slots=True)
class _Due:
    place: str
    correct: bool | None


class ErrorWatch:
    """A row without its label counts as right, so choosing what to label raises no false alarm."""

    def __init__(self, max_risk: float | None) -> None:
        self._max_risk, self._dropped = max_risk, 0
        self._rows = deque[_Due]()
        self._newest: dict[str, _Due] = {}  # Clients may use an id again.
        self._test: RisingShares | None = None
        self._alarm: Alarm | None = None
        self._audit: Audit | None = None

    def add(self, place: str, correct: bool | None) -> None:
        self._newest[place], self._audit = _Due(place, correct), None
        self._rows.append(self._newest[place])
        if len(self._rows) > AUDITS_KEPT:
            if not self._test or self._test.rows == self._dropped:  # No row goes untested.
                self._update_test()
            oldest, self._dropped = self._rows.popleft(), self._dropped + 1
            if self._newest.get(oldest.place) is oldest:
                del self._newest[oldest.place]

    def pass_over(self, place: str) -> None:
        """From now on, a label for this place is about a row that is not due one."""
        self._newest.pop(place, None)

    def label(self, place: str, correct: bool | None) -> None:
        if row := self._newest.get(place):
            if (row.correct is False) != (correct is False):  # The test has to run anew.
                self._test = self._alarm = None
            row.correct, self._audit = correct, None

    def audit(self) -> Audit:
        if self._audit is None:
            self._update_test()
            labels = [row.correct for row in self._rows]
            counts = len(labels), len(labels) - labels.count(None), labels.count(False)
            self._audit = Audit(*counts, self._test.evidence if self._test else 0.0, self._alarm)
        return self._audit

    def _update_test(self) -> None:
        if self._max_risk is None:
            return
        if self._test is None:
            self._test = RisingShares(np.array([self._max_risk]), ALPHA_OF_A_TEST, self._dropped)
        new = islice(self._rows, self._test.rows - self._dropped, None)
        self._test.add(_wrong(new)[:, None])
        if self._test.crossing and not self._alarm:
            rows = list(islice(self._rows, self._test.crossing.row + 1 - self._dropped))
            start = start_of_rise(wrong := _wrong(rows), self._max_risk)
            message = (
                f"{wrong[start:].mean():.0%} of {len(rows) - start:,} answered rows are wrong, "
                f"against a promise of {self._max_risk * 100:g}%."
            )
            self._alarm = Alarm("errors", rows[-1].place, rows[start].place, message)


def _wrong(rows: Iterable[_Due]) -> Bools:
    return np.array([row.correct is False for row in rows], dtype=bool)
