"""APRICOT as a method."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from knowwhen.methods.method import Fitted, Training
from knowwhen.stats.arrays import Bools, Floats

if TYPE_CHECKING:
    from knowwhen.methods.apricot.fine_tune import Outcome


def fit_apricot(training: Training) -> Fitted:
    outcome = fine_tuned(training)
    held_out = judged_by_halves(training, outcome, outcome.chosen_by)
    texts = tuple(name for name in outcome.summary.recipe.inputs if name in ("question", "answer"))
    return Fitted(outcome.scorer, held_out, texts, outcome.summary)


def fine_tuned(training: Training) -> "Outcome":
    from knowwhen.methods.apricot.fine_tune import fine_tune

    assert training.plan is not None
    return fine_tune(training, training.plan)


def judged_by_halves(
    training: Training, outcome: "Outcome", confidence_given: Callable[[Bools], Floats]
) -> Floats:
    """Score each half of the validation rows by the choices that the other half would make."""
    held_out = np.full(len(training.records), np.nan)
    rows = np.flatnonzero(training.validating)
    for choosing, judged in outcome.halves:
        held_out[rows[judged]] = confidence_given(choosing)[judged]
    return held_out
