"""A system's confidences, in any task whose examples are simply right or wrong."""

import numpy as np

from knowwhen.errors import count, warn
from knowwhen.evaluation.calibration import Calibration, analyse_calibration
from knowwhen.evaluation.evaluating import GLOSSARY
from knowwhen.evaluation.scored import Scored
from knowwhen.report.analysis.datasets import Member
from knowwhen.report.analysis.scoring import Contestant
from knowwhen.report.tasks.task import Outcome, Task
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.intervals import Estimate


def confidences_of(member: Member, outcome: Outcome, task: Task) -> Floats:
    """Return one for each item, or NaN where there is none."""
    values = np.array([entry.fields.get("confidence") for entry in member.entries], np.float64)
    blank, none = np.flatnonzero(np.isnan(values)), np.full(len(outcome.counts), np.nan)
    if len(blank) == len(values):
        return none
    if outcome.right is None or task.per_token:
        warn(f"{member.source}: 'confidence' is not used, as no row here is simply right or wrong.")
        return none
    if len(blank):
        warn(
            f"{member.entries[blank[0]].place}: there is no 'confidence'. Such rows are left out "
            f"of the calibration: {len(blank):,} of {count(len(values), 'row')}."
        )
    return values


def calibration_of(contestant: Contestant, member: Member, groups: Ints) -> Calibration | None:
    rows = np.flatnonzero(~np.isnan(contestant.confidence))
    if not len(rows):
        return None
    decisions = [member.entries[row].fields.get("decision") for row in rows.tolist()]
    confidence, right = contestant.confidence[rows], contestant.right[rows]
    return analyse_calibration(Scored(confidence, right, groups[rows], decisions))


def metrics_of(calibration: Calibration | None) -> dict[str, Estimate]:
    """Accuracy is left to the task, which counts rows without a confidence too."""
    names = [name for name in GLOSSARY if name != "accuracy"]
    figures = ((name, calibration and getattr(calibration.evaluation, name)) for name in names)
    return {name: figure for name, figure in figures if figure}
