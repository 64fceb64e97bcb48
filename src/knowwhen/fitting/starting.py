"""Start a fit from what an earlier calibrator learned, as when the LLM changes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knowwhen.calibrator.calibrator import Calibrator, load, manifest_of, scorer_of, traffic_of
from knowwhen.calibrator.traffic import question_hashes
from knowwhen.errors import InputError, warn
from knowwhen.fitting.dataset import Log
from knowwhen.methods.apricot.member import JointScorer
from knowwhen.methods.method import Training
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.stats.arrays import Bools
from knowwhen.storage.files import StrPath


@dataclass(frozen=True, slots=True)
class Earlier:
    scorer: StackedScorer
    questions: frozenset[int]
    id: str

    @classmethod
    def of(cls, given: Calibrator | StrPath) -> Self:
        calibrator = given if isinstance(given, Calibrator) else load(given)
        scorer = scorer_of(calibrator)
        scorer = scorer.stack if isinstance(scorer, JointScorer) else scorer
        if not isinstance(scorer, StackedScorer):
            raise InputError(
                f"{given} has no weights to start from. Give --start-from a stacked calibrator."
            )
        return cls(scorer, frozenset(traffic_of(calibrator).questions), manifest_of(calibrator).id)

    def unseen(self, log: Log, certifies: bool) -> Bools:
        """Mark the rows that had no say in its weights. Only they can bear a guarantee."""
        seen = [bool(own & self.questions) for own in question_hashes(log.records, log.groups)]
        unseen = ~np.isin(log.groups, log.groups[seen])
        if certifies and not unseen.any():
            raise InputError(
                f"The earlier calibrator has seen every question of {log.name}, so none can test "
                "a guarantee. Add new questions, or leave out --start-from."
            )
        if any(seen):
            warn(
                f"The earlier calibrator has seen {sum(seen):,} of these questions, so the "
                "held-out figures may flatter this one."
                f"{' The guarantee rests on the others.' * certifies}"
            )
        return unseen

    def informing(self, training: Training) -> Training:
        priors, then, now = self.scorer.as_priors(), self.scorer.models.encoder, training.encoder
        if not (then and now and then.identity.sha256 == now.identity.sha256):
            priors = replace(priors, meanings={})  # Another encoder's dimensions mean other things.
        return replace(training, priors=priors)
