"""Two scorings of the same answers, and the paired difference in each of their figures."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knowwhen.errors import count
from knowwhen.evaluation.glossary import GLOSSARY
from knowwhen.evaluation.scored import ScoredAnswers
from knowwhen.stats import metrics
from knowwhen.stats.arrays import Bools, Ints
from knowwhen.stats.estimates import Runs
from knowwhen.stats.intervals import Estimate, bootstrap
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap

Direction = Literal["better", "worse", "unclear"]
Statistic = Callable[[ScoredAnswers, Ints], float]  # NaN means undefined.


@dataclass(frozen=True, slots=True)
class Change:
    """One figure in two scorings. `direction` is clear where the interval excludes zero."""

    new: float | None
    old: float | None
    difference: Estimate  # New less old.
    direction: Direction


@dataclass(frozen=True, slots=True)
class PairedScorings:
    """A new scoring against an old one, on the answers that neither calibrator was fitted on."""

    new: str
    old: str
    n: int
    seen_in_training: int  # The answers that are left out for that.
    changes: dict[str, Change]  # By figure. It lacks those that either scoring lacks.
    lost: list[str]  # The figures that only the old scoring has.

    def headline(self) -> str:
        """Say in one sentence which scoring is better, and on what."""
        if not self.n:
            return (
                f"{self.new} and {self.old} cannot be compared, as one calibrator or the other was "
                "fitted on every question."
            )
        better, worse = self._titles("better"), self._titles("worse")
        if better and worse:
            return f"{self.new} is better than {self.old} on {better}, but worse on {worse}."
        if better or worse:
            return (
                f"{self.new} is {'better' if better else 'worse'} than {self.old} on "
                f"{better or worse}."
            )
        return f"{self.new} and {self.old} differ by no more than chance."

    def rows(self) -> list[tuple[str, str, str, str, str]]:
        """Return each figure's title, new and old value, difference and direction, as text."""
        return [
            (
                GLOSSARY[name].title,
                *(_plain(change.new), _plain(change.old)),
                signed(change.difference),
                _direction_in_words(change),
            )
            for name, change in self.changes.items()
        ]

    def remarks(self) -> list[str]:
        """Say which rows and figures the comparison leaves out."""
        remarks = []
        if not self.n:
            remarks.append("Score answers that neither calibrator has seen, and compare those.")
        elif self.seen_in_training:
            remarks.append(
                f"The comparison leaves out {count(self.seen_in_training, 'answer')} that one "
                "calibrator or both were fitted on."
            )
        if self.n and "brier" not in self.changes:
            remarks.append("Brier and ECE are not compared: they need probabilities in both files.")
        if "coverage" in self.lost:
            remarks.append(f"{self.new} has no decisions, so coverage and risk are not compared.")
        return remarks

    def summary(self) -> str:
        """Return the headline, the table and the remarks, for the terminal."""
        blocks = [wrap(self.headline())]
        if self.n:
            header = ("", self.new, self.old, "Difference", "")
            blocks += [
                f"On the same {count(self.n, 'answer')}, with paired 95% intervals:",
                format_table([header, *self.rows()], right=(1, 2)),
            ]
        return "\n\n".join(filter(None, [*blocks, wrap(" ".join(self.remarks()))]))

    def _titles(self, direction: Direction) -> str:
        titles = [
            name if name in ("coverage", "risk") else GLOSSARY[name].title
            for name, change in self.changes.items()
            if change.direction == direction
        ]
        return " and ".join(filter(None, [", ".join(titles[:-1]), *titles[-1:]]))


def _plain(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def signed(difference: Estimate) -> str:
    """Write a difference and its interval with their signs."""
    if difference.value is None:
        return "undefined"
    if difference.low is None:
        return f"{difference.value:+z.3f}"
    return f"{difference.value:+z.3f} ({difference.low:+z.3f} to {difference.high:+z.3f})"


def _direction_in_words(change: Change) -> str:
    if change.direction != "unclear":
        return change.direction
    if change.difference.value is None:
        return ""
    return "may be chance" if change.difference.value else "the same"


def _share(hits: Bools) -> float:
    return float(hits.mean()) if len(hits) else math.nan


STATISTICS: dict[str, Statistic] = {
    "brier": lambda scored, rows: metrics.brier(scored.confidence[rows], scored.correct[rows]),
    "auroc": lambda scored, rows: metrics.auroc(scored.confidence[rows], scored.correct[rows]),
    "ece": lambda scored, rows: metrics.ece(scored.confidence[rows], scored.correct[rows]),
    "coverage": lambda scored, rows: _share(scored.answered[rows][scored.decided[rows]]),
    "risk": lambda scored, rows: _share(~scored.correct[rows][scored.answered[rows]]),
}


def pair_scorings(
    new: ScoredAnswers, old: ScoredAnswers, new_name: str, old_name: str
) -> PairedScorings:
    """Compare two scorings whose rows, labels and groups are the same."""
    seen = new.seen | old.seen
    new, old = new.take(~seen), old.take(~seen)
    in_new, in_old = _figures_of(new), _figures_of(old)
    return PairedScorings(
        new=new_name,
        old=old_name,
        n=len(new.correct),
        seen_in_training=int(seen.sum()),
        changes={name: _change(name, new, old) for name in in_new if name in in_old},
        lost=[name for name in in_old if name not in in_new],
    )


def _figures_of(scored: ScoredAnswers) -> list[str]:
    if not len(scored.correct):
        return []
    of_scores = ["brier", "auroc", "ece"] if scored.calibrated else ["auroc"]
    return [*of_scores, "coverage", "risk"] if scored.decided.any() else of_scores


def _change(name: str, new: ScoredAnswers, old: ScoredAnswers) -> Change:
    """Measure both scorings on each resample of the groups, so that shared noise cancels."""
    statistic = STATISTICS[name]
    if name == "ece":
        runs = [Runs(side.confidence[None], side.correct, side.groups) for side in (new, old)]
        difference = runs[0].minus(runs[1], name)
    else:
        difference = bootstrap(lambda rows: statistic(new, rows) - statistic(old, rows), new.groups)
    direction: Direction = "unclear"
    is_higher = (difference.low or 0) > 0
    if is_higher or (difference.high or 0) < 0:
        direction = "better" if is_higher == (GLOSSARY[name].better == "higher") else "worse"
    values = (statistic(side, np.arange(len(side.correct))) for side in (new, old))
    new_value, old_value = (None if math.isnan(value) else value for value in values)
    return Change(new_value, old_value, difference, direction)
