import numpy as np
import pytest

from knowwhen.evaluation.calibration import analyse_calibration
from knowwhen.evaluation.scored import graded_with_confidence, read_audited, scored_answers
from knowwhen.report.html.summary import plain_verdict


def read_scored(rows):
    graded = graded_with_confidence(read_audited(rows, [], None), "The data")
    return scored_answers(graded, "The data", None)


@pytest.mark.parametrize(
    ("size", "confidence_of", "tone", "phrase"),
    [
        (2000, lambda p: p, "good", "honest, and tell right answers from wrong well"),
        (2000, lambda p: p**0.3, "bad", "they are too high."),
        (2000, lambda p: p**3, "bad", "they are too low."),
        (2000, np.round, "bad", "too high in places"),
        (2000, lambda p: 1 - p, "bad", "point the wrong way"),
        (2000, lambda p: 0.5, "mixed", "no better than a constant"),
        (25, lambda p: p, "mixed", "from wrong well, but it would take more answers"),
        (25, lambda p: 0.5, "mixed", "It would take more answers to tell"),
    ],
)
def test_the_verdict_fits_the_confidences(size, confidence_of, tone, phrase):
    rng = np.random.default_rng(0)
    rows = [{"confidence": confidence_of(p), "correct": rng.random() < p} for p in rng.random(size)]
    verdict = plain_verdict(analyse_calibration(read_scored(rows)))
    assert (verdict.tone, phrase in verdict.headline) == (tone, True)


@pytest.mark.parametrize(("last", "threshold"), [("answer", 0.6), ("abstain", None)])
def test_a_threshold_is_named_only_if_it_gives_the_decisions(last, threshold):
    decisions = {0.2: "abstain", 0.6: "answer", 0.9: last}
    rows = [
        {"confidence": p, "decision": made, "correct": p > 0.5} for p, made in decisions.items()
    ]
    calibration = analyse_calibration(read_scored(rows))
    assert calibration.threshold == threshold
    is_told = "no single threshold" in plain_verdict(calibration).details[-1]
    assert is_told == (threshold is None)
