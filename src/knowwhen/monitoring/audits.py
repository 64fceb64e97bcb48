"""Sequential tests of audited answers against what a calibrator promised."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from knowwhen.calibrator.groups import shown
from knowwhen.calibrator.guarantee import Guarantee
from knowwhen.monitoring.drift import ALPHA_OF_A_TEST, Alarm, Repeats
from knowwhen.stats.arrays import Bools
from knowwhen.stats.sequential import RisingShares, start_of_rise

AUDITS_KEPT = 100_000


@dataclass(frozen=True, slots=True)
class Audit:
    """The answered rows that were due a label, and what is known of them."""

    rows: int
    labelled: int
    wrong: int
    evidence: float
    alarm: Alarm | None


@dataclass(slots=True)
class _AuditedRow:
    place: str
    correct: bool | None


class ErrorWatch:
    """A test of whether more of the audited answers are wrong than `max_risk` allows.

    A row without its label counts as right, so choosing what to label raises no false alarm.
    """

    def __init__(self, max_risk: float | None, alpha: float = ALPHA_OF_A_TEST) -> None:
        self._max_risk, self._alpha, self._dropped = max_risk, alpha, 0
        self._rows = deque[_AuditedRow]()
        self._newest: dict[str, _AuditedRow] = {}  # Clients may use an id again.
        self._test: RisingShares | None = None
        self._alarm: Alarm | None = None
        self._audit: Audit | None = None  # None: rows or labels have changed since the last one.

    def add(self, place: str, correct: bool | None) -> None:
        self._newest[place] = row = _AuditedRow(place, correct)
        self._rows.append(row)
        self._audit = None
        if len(self._rows) > AUDITS_KEPT:
            if not self._test or self._test.rows == self._dropped:  # No row goes untested.
                self._update_test()
            oldest = self._rows.popleft()
            self._dropped += 1
            if self._newest.get(oldest.place) is oldest:
                del self._newest[oldest.place]

    def pass_over(self, place: str) -> None:
        """Ignore later labels for a place, since its newest row is not audited."""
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
        """Give the test the rows that it has not seen, and raise the alarm if it crosses."""
        if self._max_risk is None:
            return
        if self._test is None:
            self._test = RisingShares(np.array([self._max_risk]), self._alpha, self._dropped)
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


class Audits:
    """One test of all answers and, with `--by`, one for each value that has a threshold."""

    def __init__(self, guarantee: Guarantee | None) -> None:
        risk, parts = (guarantee.max_risk, guarantee.by_value) if guarantee else (None, {})
        values = [value for value, part in parts.items() if part.is_certified]
        alpha = ALPHA_OF_A_TEST / 2 if values else ALPHA_OF_A_TEST
        self._watches: dict[str | None, ErrorWatch] = {None: ErrorWatch(risk, alpha)}
        self._watches |= {value: ErrorWatch(risk, alpha / len(values)) for value in values}
        self._repeats = {value: Repeats() for value in self._watches}

    def add(self, place: str, correct: bool | None, question: Hashable, value: str) -> None:
        """Add an audited answer to the test of all answers, and to that of its value."""
        self.pass_over(place)
        for key in {None, value} & self._watches.keys():
            if self._repeats[key].is_new(question):
                self._watches[key].add(place, correct)

    def pass_over(self, place: str) -> None:
        for watch in self._watches.values():
            watch.pass_over(place)

    def label(self, place: str, correct: bool | None) -> None:
        for watch in self._watches.values():
            watch.label(place, correct)

    def of_all(self) -> Audit:
        return self._watches[None].audit()

    def by_value(self) -> dict[str, Audit]:
        watches = self._watches.items()
        return {
            value: _naming_value(watch.audit(), value)
            for value, watch in watches
            if value is not None
        }


def _naming_value(audit: Audit, value: str) -> Audit:
    """Make an audit's alarm say which value of `--by` it is about."""
    if audit.alarm is None:
        return audit
    message = audit.alarm.message.replace(" rows ", f" rows of {shown(value)!r} ", 1)
    return replace(audit, alarm=replace(audit.alarm, message=message, value=value))


def _wrong(rows: Iterable[_AuditedRow]) -> Bools:
    return np.array([row.correct is False for row in rows], dtype=bool)
