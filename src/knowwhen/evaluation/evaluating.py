"""How good a set of confidences and decisions is."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from knowwhen.errors import count
from knowwhen.evaluation.scored import ScoredAnswers, read_scored
from knowwhen.records.sources import Source
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.stats.summary import Metrics, summarise


@dataclass(frozen=True)
class Evaluation(Metrics):
    """The metrics, and where rows have a `decision`, the share answered and its error rate."""

    coverage: Estimate | None = None
    risk: Estimate | None = None

    def summary(self) -> str:
        """Return what `knowwhen evaluate` prints."""
        lines = [f"{count(self.n, 'graded answer')}, with 95% intervals:", ""]
        for name, gloss in GLOSSARY.items():
            if (estimate := getattr(self, name)) is not None:
                lines.append(f"  {gloss.title:<10}{estimate!s:<25}{gloss.meaning}")
        if self.auroc.value is None:
            lines += ["", "AUROC is undefined, as it takes both right and wrong answers."]
        if self.risk and self.risk.value is None:
            lines += ["", "Risk is undefined, as every decision is to abstain."]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return what `knowwhen evaluate --json` prints."""
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, slots=True)
class Gloss:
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
    """Measure the `confidence` of rows against their labels, with 95% intervals.

    Repeats of a question, and rows that share a value of `group_by`, are resampled together.
    """
    return evaluate_scored(read_scored(data, group_by))


def evaluate_scored(scored: ScoredAnswers) -> Evaluation:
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
    """Say which figures are on the wrong side of their bound. An undefined one is, too."""
    missed = []
    for name, bound in bounds.items():
        gloss, estimate = GLOSSARY[name], getattr(evaluation, name)
        value, is_floor = estimate and estimate.value, gloss.better == "higher"
        flag = f"--{'min' if is_floor else 'max'}-{name} {bound:g}"
        if value is None:
            missed.append(f"{gloss.title} is undefined for these rows, so {flag} is not met.")
        elif value < bound if is_floor else value > bound:
            missed.append(f"{gloss.title} is {value:.4g}, which misses {flag}.")
    return missed
