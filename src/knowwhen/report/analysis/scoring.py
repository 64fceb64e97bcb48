"""Score any set of a dataset's items, for any of its systems."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from knowwhen.report.analysis.results import Honesty
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.task import Outcome
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.stats.metrics import ece
from knowwhen.stats.totals import Formula, Resampler, apply, from_draws, normal_score

SHARE_THAT_FAILS = 0.25


@dataclass(frozen=True, slots=True)
class Scores:
    """The figures on one set of items."""

    metrics: dict[str, Estimate]
    main: Estimate
    draws: Floats  # The main metric on the data, then on each resample.
    groups: int


class Scorer:
    def __init__(self, formulas: Mapping[Metric, Formula], groups: Ints, in_gold: Bools) -> None:
        """The main metric comes first. `groups` and `in_gold` have a value for each item."""
        self.formulas, self.groups, self.in_gold = formulas, groups, in_gold
        self.main = next(iter(formulas))
        self.sign = -1 if self.main.better == "lower" else 1
        self.everything = np.arange(len(groups))
        self.resampler = Resampler(groups)

    def of_each(self, counts: Floats) -> Floats:
        """Return the main metric of each row of counts, or NaN where it has none."""
        return apply(self.formulas[self.main], counts)

    def score(self, counts: Floats, subsets: Sequence[Ints]) -> list[Scores]:
        totals = self.resampler.totals(counts, subsets)
        return [self._scores(counts, rows, own) for rows, own in zip(subsets, totals, strict=True)]

    def gap(self, first: Scores, second: Scores) -> Estimate:
        limits = None if self.main.kind == "amount" else (-1, 1)
        return from_draws(first.draws - second.draws, min(first.groups, second.groups), limits)

    def confirms(self, worse: Scores, better: Scores) -> float:
        """Return the log of a p-value for the gap between two sets of items.

        The tests of items' ranks fit a share. But sentence BLEU drifts with length, and one wrong
        label fails two spans, so any other metric must show the gap in its own resamples too.
        """
        score = self.sign * normal_score(better.draws - worse.draws)
        return -math.inf if self.main.kind == "share" and score > 0 else float(log_ndtr(-score))

    def _scores(self, counts: Floats, rows: Ints, totals: Floats) -> Scores:
        groups, draws = self.resampler.groups_in(rows), self.of_each(totals)
        metrics = {}
        for metric, formula in self.formulas.items():
            if metric.kind == "share":
                hits = apply(formula, counts[rows])
                known = ~np.isnan(hits)
                metrics[metric.name] = proportion(hits[known] == 1, self.groups[rows[known]])
            else:
                own = draws if metric is self.main else apply(formula, totals)
                limits = (0, 1) if metric.kind == "counts" else None
                metrics[metric.name] = from_draws(own, groups, limits)
        return Scores(metrics, metrics[self.main.name], draws, groups)


@dataclass(frozen=True, slots=True)
class Contestant:
    """One system's outcome on each item, as every analysis needs it."""

    name: str
    outcome: Outcome
    scores: Floats  # The main metric. NaN: a span that only other systems found.
    losses: Floats  # The same, with higher being worse.
    failed: Bools
    confidence: Floats  # NaN: there is none.
    overall: Scores

    @classmethod
    def of(cls, name: str, outcome: Outcome, confidence: Floats, scorer: Scorer) -> "Contestant":
        scores = scorer.of_each(outcome.counts)
        losses = -scorer.sign * scores
        if outcome.right is None:
            losses = np.nan_to_num(losses, nan=np.inf)  # A perplexity too large for a float.
            failed = losses >= np.quantile(losses, 1 - SHARE_THAT_FAILS, method="higher")
            failed &= losses > losses.min()
        elif scorer.main.kind == "share" and not np.isnan(scores).any():
            failed = scores < 1
        else:
            failed = ~outcome.right
        (overall,) = scorer.score(outcome.counts, [scorer.everything])
        return cls(name, outcome, scores, losses, failed, confidence, overall)

    @property
    def right(self) -> Bools:
        """What a confidence is about, whichever metric is the main one."""
        return ~self.failed if self.outcome.right is None else self.outcome.right

    def honesty(self, rows: Ints, groups: Ints) -> Honesty | None:
        rows = rows[~np.isnan(self.confidence[rows])]
        if not len(rows):
            return None
        confidence, right = self.confidence[rows], self.right[rows]
        accuracy = proportion(right, groups[rows])
        return Honesty(len(rows), float(confidence.mean()), accuracy, ece(confidence, right))
