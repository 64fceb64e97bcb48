"""What escalating the least confident answers to a stronger model wins, and what it costs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import InputError, count, setting
from knowwhen.grading.labels import fallback_label
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.intervals import Estimate, bootstrap, proportion
from knowwhen.terminal.tables import format_table

Prices = tuple[float, float]  # Of a call to the first model, and of one to the stronger.

STEPS, BAR_WIDTH = 20, 40


@dataclass(frozen=True, slots=True)
class EscalationPoint:
    """The accuracy, and any cost of a question, when this share of answers is escalated."""

    escalated: float
    accuracy: float
    cost: float | None


@dataclass(frozen=True, slots=True)
class Escalation:
    """Figures for the rows that say whether a stronger model is right, with intervals."""

    n: int
    fallback_accuracy: Estimate
    gap_won: Estimate  # By escalating half. Undefined unless the stronger model is the better.
    curve: list[EscalationPoint]
    fallback_cost: float | None  # Of asking only the stronger model.
    # These three are for the rows' own decisions, and None if any row has none.
    escalated: Estimate | None = None
    loss: Estimate | None = None
    decided: EscalationPoint | None = None

    def title(self) -> str:
        return f"Escalating the least confident of {count(self.n, 'answer')}"

    def figures(self) -> list[tuple[str, Estimate, str]]:
        """List the figures that apply, each with its title and its meaning."""
        every = [
            ("Stronger", self.fallback_accuracy, "accuracy of always asking that model"),
            ("Gap won", self.gap_won, "by escalating half; 0.5 is chance"),
            ("Escalated", self.escalated, "share whose decision is to abstain"),
            ("Loss", self.loss, "accuracy that those decisions give up"),
        ]
        return [(title, e, meaning) for title, e, meaning in every if e and e.value is not None]

    def saving(self) -> str:
        """Say what the rows' decisions cost beside the stronger model alone, if that is known."""
        if not (self.decided and self.decided.cost is not None and self.fallback_cost):
            return ""
        return (
            f"With these decisions a question costs {self.decided.cost:.3g}, which is "
            f"{self.decided.cost / self.fallback_cost:.0%} of asking only the stronger model."
        )

    def drawn(self) -> str:
        """Draw the curve as bars for the terminal."""
        lowest, highest = (end(point.accuracy for point in self.curve) for end in (min, max))
        lines = [["Escalated", "Cost", "Accuracy", ""]]
        for point in self.curve[::2]:
            bar = "#" * round(1 + BAR_WIDTH * (point.accuracy - lowest) / (highest - lowest or 1))
            cost = "-" if point.cost is None else f"{point.cost:.3g}"
            lines.append([f"{point.escalated:.0%}", cost, f"{point.accuracy:.3f}", bar])
        if self.fallback_cost is None:
            lines = [[line[0], *line[2:]] for line in lines]
        return format_table(lines, right=range(len(lines[0]) - 1))


def checked_prices(prices: Sequence[float] | None) -> Prices | None:
    if prices is None:
        return None
    with suppress(TypeError, ValueError):
        first, stronger = map(float, prices)
        if 0 <= first < math.inf and 0 < stronger < math.inf:
            return first, stronger
    raise InputError(
        f"{setting('prices')} takes two numbers: what a call to the first model costs, and then "
        "one to the stronger, in any unit. An example is 0.2,2.5."
    )


def measure_escalation(
    records: Sequence[Record], groups: Ints, prices: Prices | None
) -> Escalation | None:
    """Measure the scored rows that have both labels, and that were not seen in training."""
    are_all_seen = all(record.seen_in_training for record in records)
    found = {
        row: (record.confidence, record.correct, label, record.decision == "abstain")
        for row, record in enumerate(records)
        if record.confidence is not None and record.correct is not None
        if are_all_seen or not record.seen_in_training
        if (label := fallback_label(record)) is not None
    }
    # A service's log has the stronger model's answers only where it escalated.
    if not found or any(records[row].served_by for row in found):
        return None
    confidence, correct, fallback, is_escalated = np.array(list(found.values()), float).T
    gain, groups = fallback - correct, groups[list(found)]

    def point(share: float, won: float) -> EscalationPoint:
        cost = prices[0] + share * prices[1] if prices else None
        return EscalationPoint(float(share), float(correct.mean() + won), cost)

    def gap_won(rows: Ints) -> float:
        half, whole = _won_by_escalating(confidence[rows], gain[rows], np.array([0.5, 1]))
        return float(half / whole) if whole > 0 else math.nan

    shares = np.arange(STEPS + 1) / STEPS
    is_decided = all(records[row].decision for row in found)
    loss = gain * (1 - is_escalated)
    return Escalation(
        n=len(found),
        fallback_accuracy=proportion(fallback == 1, groups),
        gap_won=bootstrap(gap_won, groups),
        curve=list(map(point, shares, _won_by_escalating(confidence, gain, shares))),
        fallback_cost=prices[1] if prices else None,
        escalated=proportion(is_escalated == 1, groups) if is_decided else None,
        loss=bootstrap(lambda rows: float(loss[rows].mean()), groups) if is_decided else None,
        decided=point(is_escalated.mean(), (gain - loss).mean()) if is_decided else None,
    )


def _won_by_escalating(confidence: Floats, gain: Floats, shares: Floats) -> Floats:
    """Return the accuracy that escalating each share adds. Ties are escalated at random."""
    _, rank, sizes = np.unique(confidence, return_inverse=True, return_counts=True)
    escalated, won = (
        np.append(0, x.cumsum()) / len(gain) for x in (sizes, np.bincount(rank, gain))
    )
    return np.asarray(np.interp(shares, escalated, won))
