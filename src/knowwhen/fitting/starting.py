"""Start a fit from what an earlier calibrator learned, as when the LLM changes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knowwhen.calibrator.calibrator import Calibrator, load, manifest_of, pipeline_of, traffic_of
from knowwhen.calibrator.traffic import question_hashes
from knowwhen.errors import InputError, setting, warn
from knowwhen.methods.apricot.joint import JointScorer
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Method
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.training import Stacked
from knowwhen.stats.arrays import Bools
from knowwhen.storage.files import StrPath


@dataclass(frozen=True, slots=True)
class StartingPoint:
    """What a fit takes over from an earlier calibrator. By default, it is nothing."""

    scorer: StackedScorer | None = None
    questions: frozenset[int] = frozenset()  # Hashes of those that had a say in its weights.
    id: str | None = None

    @classmethod
    def of(cls, given: Calibrator | StrPath | None) -> Self:
        if given is None:
            return cls()
        calibrator = given if isinstance(given, Calibrator) else load(given)
        scorer = pipeline_of(calibrator).scorer
        scorer = scorer.stack if isinstance(scorer, JointScorer) else scorer
        if not isinstance(scorer, StackedScorer):
            raise InputError(
                f"{given} has no weights to start from. Give {setting('start_from')} a stacked "
                "calibrator."
            )
        return cls(scorer, frozenset(traffic_of(calibrator).questions), manifest_of(calibrator).id)

    def given_to(self, method: Method) -> Method:
        """Return the method, set to shrink towards the earlier weights."""
        return replace(method, start_from=self.scorer) if isinstance(method, Stacked) else method

    def seen_rows(self, dataset: Dataset, *, certifies: bool) -> Bools:
        """Mark the groups that had a say in the earlier weights, and so can test no guarantee."""
        if not self.questions:
            return np.zeros(len(dataset), dtype=bool)
        hashes = question_hashes(dataset.records, dataset.groups)
        is_known = [bool(row_hashes & self.questions) for row_hashes in hashes]
        seen = np.isin(dataset.groups, dataset.groups[is_known])
        if certifies and seen.all():
            raise InputError(
                f"The earlier calibrator has seen every question of {dataset.name}, so none can "
                f"test a guarantee. Add new questions, or leave out {setting('start_from')}."
            )
        if seen.any():
            comfort = " The guarantee rests on the others." if certifies else ""
            warn(
                f"The earlier calibrator has seen {sum(is_known):,} of these questions, so the "
                f"held-out figures may flatter this one.{comfort}"
            )
        return seen
