"""Say in plain words whether a system's confidences deserve trust."""

from dataclasses import dataclass
from typing import Literal

from knowwhen.errors import count
from knowwhen.evaluation.calibration import Calibration

NEGLIGIBLE_GAP, TOLERABLE_GAP = 0.02, 0.05
# When the interval of the gap reaches this far, a small gap may be luck.
UNCERTAIN_GAP = 0.12
STRENGTHS = ((0.8, "well"), (0.7, "fairly well"), (0.0, "only weakly"))
NO_ONE_THRESHOLD = (
    " These decisions follow no single threshold, as when each topic has its own or a cascade ran "
    "out of samples, so the slider below cannot show them."
)

Tone = Literal["good", "mixed", "bad"]


@dataclass(frozen=True, slots=True)
class PlainVerdict:
    """A judgement of a system's confidences: one sentence, and the figures behind it."""

    tone: Tone
    headline: str
    details: list[str]


def plain_verdict(calibration: Calibration) -> PlainVerdict:
    """Judge whether confidences are calibrated, and whether they tell right from wrong."""
    tone, headline = _headline(calibration)
    details = [_on_honesty(calibration), _on_ranking(calibration), _on_abstention(calibration)]
    return PlainVerdict(tone, headline, [detail for detail in details if detail])


def _headline(calibration: Calibration) -> tuple[Tone, str]:
    ece, auroc = calibration.evaluation.ece, calibration.evaluation.auroc
    if auroc.high is not None and auroc.high < 0.5:
        return "bad", "These confidences point the wrong way: wrong answers get the higher ones."
    if (ece.low or 0) > NEGLIGIBLE_GAP and (ece.value or 0) > TOLERABLE_GAP:
        bias = calibration.mean_confidence - (calibration.evaluation.accuracy.value or 0)
        fault = "too high in places, too low in others"
        if abs(bias) > (ece.value or 0) / 2:
            fault = "too high" if bias > 0 else "too low"
        return "bad", f"Do not take these confidences at face value: they are {fault}."
    beats_chance = auroc.low is not None and auroc.low > 0.5
    strength = next(words for least, words in STRENGTHS if (auroc.value or 0) >= least)
    if ece.high is None or ece.high > UNCERTAIN_GAP or (ece.value or 0) > TOLERABLE_GAP:
        if beats_chance:
            return "mixed", (
                f"These confidences tell right answers from wrong {strength}, but it would take "
                "more answers to tell whether they are honest."
            )
        return "mixed", "It would take more answers to tell whether these confidences are honest."
    if auroc.value is None:
        return "mixed", "These confidences look honest, but every answer has the same grade."
    if not beats_chance:
        return "mixed", "These confidences are honest, but no better than a constant."
    tone: Tone = "mixed" if strength == STRENGTHS[-1][1] else "good"
    return tone, f"These confidences are honest, and tell right answers from wrong {strength}."


def _on_honesty(calibration: Calibration) -> str:
    figures = calibration.evaluation
    return (
        f"The model is right on {figures.accuracy.value:.0%} of {count(figures.n, 'answer')}, at "
        f"an average confidence of {calibration.mean_confidence:.0%}. A confidence is typically "
        f"{100 * (figures.ece.value or 0):.1f} points away from the share of such answers that "
        "are right."
    )


def _on_ranking(calibration: Calibration) -> str:
    auroc = calibration.evaluation.auroc.value
    if auroc is None:
        return "AUROC is undefined: it takes both right and wrong answers to rank them."
    return (
        f"Given one right and one wrong answer, the right one has the higher confidence "
        f"{auroc:.0%} of the time; guessing would give 50%."
    )


def _on_abstention(calibration: Calibration) -> str:
    coverage, risk = calibration.evaluation.coverage, calibration.evaluation.risk
    if coverage is None or risk is None:
        return ""
    if risk.value is None:
        return "The calibrator abstained on every question."
    caveat = NO_ONE_THRESHOLD if calibration.threshold is None else ""
    return (
        f"The calibrator answered {coverage.value:.0%} of the questions and abstained on the rest. "
        f"Of the answers that it let through, {risk.value:.1%} are wrong.{caveat}"
    )
