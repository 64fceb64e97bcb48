"""Score any subset of a dataset's items for any of its systems, with their confidences."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from knowwhen.errors import count, warn
from knowwhen.evaluation.calibration import Calibration, analyse_calibration
from knowwhen.evaluation.evaluating import applicable
from knowwhen.evaluation.glossary import GLOSSARY
from knowwhen.evaluation.scored import ScoredAnswers
from knowwhen.records.record import Record
from knowwhen.report.analysis.datasets import AlignedSystem
from knowwhen.report.analysis.results import BucketCalibration
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.task import SystemOutcome
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.stats.metrics import ece
from knowwhen.stats.totals import Formula, Resampler, apply, from_draws, normal_score

SHARE_THAT_FAILS = 0.25


@dataclass(frozen=True, slots=True)
class SubsetScores:
    """One system's figures on one subset of the items."""

    metrics: dict[str, Estimate]
    main: Estimate
    draws: Floats  # The main metric on the data, then on each resample.
    groups: int


class ItemScorer:
    """A dataset's metrics and bootstrap resamples, with which subsets of its items are scored.

    The main metric comes first in `formulas`. `groups` and `in_gold` have a value for each item.
    All systems and subsets share the resamples, so gaps between them are paired.
    """

    def __init__(self, formulas: Mapping[Metric, Formula], groups: Ints, in_gold: Bools) -> None:
        self.formulas, self.groups, self.in_gold = formulas, groups, in_gold
        self.main = next(iter(formulas))
        self.sign = -1 if self.main.better == "lower" else 1
        self.all_items = np.arange(len(groups))
        self.resampler = Resampler(groups)

    def of_each(self, counts: Floats) -> Floats:
        """Return the main metric of each row of counts, or NaN where it has none."""
        return apply(self.formulas[self.main], counts)

    def score(self, counts: Floats, subsets: Sequence[Ints]) -> list[SubsetScores]:
        """Return the figures of one system's counts on each subset of the items."""
        by_subset = zip(subsets, self.resampler.totals(counts, subsets), strict=True)
        return [self._scores(counts, rows, totals) for rows, totals in by_subset]

    def size_of(self, rows: Ints) -> int:
        """Count the gold items among these."""
        return int(self.in_gold[rows].sum())

    def gap(self, first: SubsetScores, second: SubsetScores) -> Estimate:
        """Return the first main metric less the second, with a paired interval."""
        limits = None if self.main.kind == "amount" else (-1, 1)
        return from_draws(first.draws - second.draws, min(first.groups, second.groups), limits)

    def log_p_of_gap(self, worse: SubsetScores, better: SubsetScores) -> float:
        """Return the log of a p-value for the gap between two subsets of the items.

        Callers also test the ranks of the items' losses, which is enough for a share. But sentence
        BLEU drifts with length, and one wrong label fails two spans, so any other metric must show
        the gap in its resamples too.
        """
        score = self.sign * normal_score(better.draws - worse.draws)
        return -math.inf if self.main.kind == "share" and score > 0 else float(log_ndtr(-score))

    def _scores(self, counts: Floats, rows: Ints, totals: Floats) -> SubsetScores:
        groups, draws = self.resampler.groups_in(rows), self.of_each(totals)
        metrics = {}
        for metric, formula in self.formulas.items():
            if metric.kind == "share":
                hits = apply(formula, counts[rows])
                known = ~np.isnan(hits)
                metrics[metric.name] = proportion(hits[known] == 1, self.groups[rows[known]])
            else:
                values = draws if metric is self.main else apply(formula, totals)
                limits = (0, 1) if metric.kind == "counts" else None
                metrics[metric.name] = from_draws(values, groups, limits)
        return SubsetScores(metrics, metrics[self.main.name], draws, groups)


class ScoredSystem:
    """One system's score on each item, and on any subset of them.

    Attributes:
        position: Its place among the dataset's systems.
        scores: The main metric of each item. NaN marks a span that only other systems found.
        losses: The same, with higher being worse.
        failed: The items that are wrong or, where outputs have no grade, in the lowest quarter.
        right: What a confidence is about, whichever metric is the main one.
        confidence: Its confidence in each item, or NaN where it has none.
        probability: The same, but NaN also where calibration cannot be judged: on rows seen in
            training, on scores that only rank, and without labels.
        overall: Its figures on all items.
    """

    def __init__(
        self,
        position: int,
        outputs: AlignedSystem,
        outcome: SystemOutcome,
        scorer: ItemScorer,
        per_token: bool,
        has_labels: bool,
    ) -> None:
        self.position, self.name, self.outputs = position, outputs.name, outputs
        self.outcome, self.scorer = outcome, scorer
        self.scores = scorer.of_each(outcome.counts)
        self.losses = -scorer.sign * self.scores
        if outcome.right is None:
            self.losses = np.nan_to_num(self.losses, nan=np.inf)  # A perplexity beyond any float.
            cutoff = np.quantile(self.losses, 1 - SHARE_THAT_FAILS, method="higher")
            self.failed: Bools = (self.losses >= cutoff) & (self.losses > self.losses.min())
        elif scorer.main.kind == "share" and not np.isnan(self.scores).any():
            self.failed = self.scores < 1
        else:
            self.failed = ~outcome.right
        self.right = ~self.failed if outcome.right is None else outcome.right
        self.has_labels = has_labels
        is_right_or_wrong = not has_labels or (outcome.right is not None and not per_token)
        self.confidence = _confidences(outputs, len(outcome.counts), is_right_or_wrong)
        stated = np.flatnonzero(~np.isnan(self.confidence))
        self._answers = self.answers(stated)
        self.seen_in_training = int(self._answers.seen.sum())
        self.calibrated = self._answers.calibrated
        self.probability = np.full_like(self.confidence, np.nan)
        if has_labels and self.calibrated:
            fair = stated if self._answers.seen.all() else stated[~self._answers.seen]
            self.probability[fair] = self.confidence[fair]
        (self.overall,) = scorer.score(outcome.counts, [scorer.all_items])

    def answers(self, rows: Ints) -> ScoredAnswers:
        """Return these rows, which all have a confidence, as `evaluate` would read them."""
        given = (self.outputs.entries[row].fields for row in rows.tolist())
        records = [
            Record(confidence=fields["confidence"], decision=fields.get("decision"), row=fields)
            for fields in given
        ]
        return ScoredAnswers.of(records, self.right[rows], self.scorer.groups[rows])

    def calibration(self) -> Calibration | None:
        """Analyse the system's confidences, or return None if it has none, or no labels."""
        if not self.has_labels or not len(self._answers.confidence):
            return None
        return analyse_calibration(self._answers)

    def calibration_on(self, rows: Ints) -> BucketCalibration | None:
        """Return the calibration on those of the rows that have a probability, if any has."""
        rows = rows[~np.isnan(self.probability[rows])]
        if not len(rows):
            return None
        confidence, right = self.confidence[rows], self.right[rows]
        mean, accuracy = float(confidence.mean()), proportion(right, self.scorer.groups[rows])
        return BucketCalibration(len(rows), mean, accuracy, ece(confidence, right))


def _confidences(outputs: AlignedSystem, items: int, is_right_or_wrong: bool) -> Floats:
    """Return a system's confidence in each item, or NaN where it has none."""
    values = np.array([entry.fields.get("confidence") for entry in outputs.entries], np.float64)
    blank, none = np.flatnonzero(np.isnan(values)), np.full(items, np.nan)
    if len(blank) == len(values):
        return none
    if not is_right_or_wrong:
        reason = "no row here is simply right or wrong"
        warn(f"{outputs.source}: 'confidence' is not used, as {reason}.")
        return none
    if len(blank):
        warn(
            f"{outputs.entries[blank[0]].place}: there is no 'confidence'. Such rows are left out "
            f"of the calibration: {len(blank):,} of {count(len(values), 'row')}."
        )
    return values


def calibration_metrics(calibration: Calibration | None) -> dict[str, Estimate]:
    """Return the metrics of a system's confidences, by name.

    Accuracy is left to the task, which also counts the rows without a confidence.
    """
    if calibration is None:
        return {}
    figures = {name: applicable(calibration.evaluation, name) for name in GLOSSARY}
    return {name: figure for name, figure in figures.items() if figure and name != "accuracy"}
