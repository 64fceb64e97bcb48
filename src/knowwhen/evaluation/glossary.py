"""The figures of an evaluation, as users see them named and explained."""

from dataclasses import dataclass
from typing import Literal

ESTIMATE_WIDTH = 23
OF_PROBABILITIES = ("brier", "ece", "smece")  # These say nothing of scores that only rank.
OF_DECISIONS = ("coverage", "risk")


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
    "guaranteed": Gloss("Guaranteed", "share of rows that the guarantee covers", "higher"),
    "guaranteed_risk": Gloss("Guaranteed risk", "share wrong, of those covered and answered"),
}
