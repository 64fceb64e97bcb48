"""How good a set of confidences and decisions is."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from knowwhen.errors import count
from knowwhen.evaluation.scored import ScoredAnswers, read_scored
from knowwhen.records.sources import Source
from knowwhen.stats.estimates import MetricEstimates, summarise
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.terminal.tables import format_table

ESTIMATE_WIDTH = 23


@dataclass(frozen=True)
class Evaluation(MetricEstimates):
    """How well calibrated and how useful a set of confidences is, as `evaluate` returns it.

    Each figure has a `value`, and the `low` and `high` ends of its 95% interval. These are None
    where the figure is undefined.

    Attributes:
        n: The number of graded answers.
        accuracy: The share of them that is right.
        brier: The Brier score: the mean squared error of the confidences.
        ece: The expected calibration error, over ten bins.
        smece: The smooth calibration error, which needs no bins.
        auroc: The chance that a right answer has a higher confidence than a wrong one.
        aurc: The area under the risk-coverage curve.
        coverage: The share of rows that are answered, or None if no row has a `decision`.
        risk: The share of the answered rows that is wrong, or None likewise.

    Example:
        >>> evaluation = knowwhen.evaluate("scored.jsonl")
        >>> evaluation.brier.low < evaluation.brier.value < evaluation.brier.high
        True
    """

    coverage: Estimate | None = None
    risk: Estimate | None = None

    def summary(self) -> str:
        """Lay the figures out as a table.

        Returns:
            What `knowwhen evaluate` prints.

        Example:
            >>> print(knowwhen.evaluate("scored.jsonl").summary())
            100 graded answers, with 95% intervals:
            ...
        """
        rows = [
            (metric.title, str(estimate).ljust(ESTIMATE_WIDTH), metric.meaning)
            for name, metric in GLOSSARY.items()
            if (estimate := getattr(self, name)) is not None
        ]
        blocks = [f"{count(self.n, 'graded answer')}, with 95% intervals:", format_table(rows)]
        if self.auroc.value is None:
            blocks.append("AUROC is undefined, as it takes both right and wrong answers.")
        if self.risk and self.risk.value is None:
            blocks.append("Risk is undefined, as every decision is to abstain.")
        return "\n\n".join(blocks)

    def to_dict(self) -> dict[str, Any]:
        """Convert the figures to plain dicts.

        Returns:
            What `knowwhen evaluate --json` prints, without figures that are None.

        Example:
            >>> sorted(knowwhen.evaluate("scored.jsonl").to_dict()["brier"])
            ['high', 'low', 'value']
        """
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, slots=True)
class Gloss:
    """How a metric is titled and explained to users, and which direction is better."""

    title: str
    meaning: str
    better: Literal["higher", "lower"] = "lower"


GLOSSARY = {
    "accuracy": Gloss("Accuracy", "share of answers that are right", "higher"),
    "brier": Gloss("Brier", "mean squared error; lower is better"),
    "ece": Gloss("ECE", "how far confidence is from accuracy"),
    "smece": Gloss("smECE", "the same gap, without bins"),
    "auroc": Gloss("AUROC", "right outranks wrong; 0.5 is chance", "higher"),
    "aurc": Gloss("AURC", "mean error rate over all thresholds"),
    "coverage": Gloss("Coverage", "share of rows answered", "higher"),
    "risk": Gloss("Risk", "share of those that are wrong"),
}


def evaluate(data: Source, *, group_by: str | None = None) -> Evaluation:
    """Measure the confidences of scored answers against their labels.

    Rows without a confidence are left out, with a warning. In a service's log, only the rows that
    were drawn for an audit count.

    Args:
        data: A path, a table or a list of rows. Each row has a `confidence`, and either `correct`
            or an `answer` with `references` to grade it by.
        group_by: A column whose equal values mark rows that are resampled together for the
            intervals. Repeats of a question always are.

    Returns:
        The metrics, each with its 95% interval.

    Raises:
        InputError: The data cannot be read, or no row has both a confidence and a label.

    Example:
        >>> rows = [
        ...     {"question": "Who wrote Emma?", "confidence": 0.9, "correct": True},
        ...     {"question": "Who wrote Ulysses?", "confidence": 0.3, "correct": False},
        ... ]
        >>> round(knowwhen.evaluate(rows).brier.value, 3)
        0.05
    """
    return evaluate_scored(read_scored(data, group_by))


def evaluate_scored(scored: ScoredAnswers) -> Evaluation:
    """Return the metrics of answers that have been read already."""
    metrics = vars(summarise(scored.confidence, scored.correct, scored.groups))
    decided = np.array([decision is not None for decision in scored.decisions])
    if not decided.any():
        return Evaluation(**metrics)
    answered = np.array([decision == "answer" for decision in scored.decisions])
    return Evaluation(
        **metrics,
        coverage=proportion(answered[decided], scored.groups[decided]),
        risk=proportion(~scored.correct[answered], scored.groups[answered]),
    )


def missed_bounds(evaluation: Evaluation, bounds: Mapping[str, float]) -> list[str]:
    """Describe each figure that is undefined or on the wrong side of its bound.

    Only `knowwhen evaluate` has bounds, so the sentences name its flags.
    """
    missed = []
    for name, bound in bounds.items():
        metric, estimate = GLOSSARY[name], getattr(evaluation, name)
        value, is_floor = estimate and estimate.value, metric.better == "higher"
        flag = f"--{'min' if is_floor else 'max'}-{name} {bound:g}"
        if value is None:
            missed.append(f"{metric.title} is undefined for these rows, so {flag} is not met.")
        elif value < bound if is_floor else value > bound:
            missed.append(f"{metric.title} is {value:.4g}, which misses {flag}.")
    return missed
