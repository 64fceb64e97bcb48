"""A method with its settings, checked before any row is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from knowwhen.errors import InputError, how_to_install, look_up
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.fitting.dataset import Log
from knowwhen.methods.apricot.inputs import unmet_input
from knowwhen.methods.apricot.settings import (
    FineTuning,
    Plan,
    can_fine_tune,
    changed_flags,
    plan_for,
)
from knowwhen.methods.method import Method, Training
from knowwhen.methods.registry import METHODS
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.fields import PARSERS
from knowwhen.records.names import FIELD_OF, key_of
from knowwhen.records.numbers import SCORE_COLUMN
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS
from knowwhen.stats.splits import divide


@dataclass(frozen=True, slots=True)
class Approach:
    name: str
    method: Method
    models: ModelNames  # Those that it scores with.
    features: tuple[str, ...]
    plan: Plan | None

    @classmethod
    def of(
        cls,
        name: str,
        models: ModelNames,
        features: tuple[str, ...],
        fine_tuning: FineTuning | None,
    ) -> Self:
        """Keep the settings that the method has a use for."""
        method, plan = look_up("method", name, METHODS), None
        if method.fine_tunes:
            plan = plan_for(fine_tuning or FineTuning(), models.encoder, clusters=method.clusters)
        return cls(
            name, method, *((models, features) if method.stacks else (ModelNames(), ())), plan
        )

    def lack_here(self) -> str | None:
        """Say what the method needs and this machine, or these settings, do not have."""
        if self.plan and not can_fine_tune():
            return f"it needs PyTorch and more. {how_to_install('train')}"
        if self.plan and self.method.clusters and self.plan.recipe.cluster_encoder is None:
            return "it clusters with an encoder. Name one with --encoder, or use apricot-binary"
        return None

    def lack_in(self, log: Log) -> str | None:
        """Say what the method needs and the log does not have."""
        signal = self.method.signal
        if signal and (found := signal.rows_with(log.records)) < FEWEST_ROWS_WITH_A_SIGNAL:
            some = f"only {found}" if found else "none"
            return f"it needs rows with {signal.source}, and {log.name} has {some}"
        if self.plan and (unmet := unmet_input(self.plan.recipe.inputs, log.records)):
            return f"its inputs include {unmet}, which too few rows of {log.name} have"
        if self.models.needs_entailment and not _can_be_entailed(log):
            return f"--entailment needs rows with 'context' or 'samples', which {log.name} lacks"
        return None

    def training(self, log: Log, seed: int, rng: np.random.Generator) -> Training:
        folds, validating = divide(log.groups, log.correct, log.from_validation, rng)
        encoder, entailment = self.models.encoder, self.models.entailment
        return Training(
            records=log.records,
            correct=log.correct,
            groups=log.groups,
            folds=folds,
            validating=validating,
            features=self.features,
            encoder=Encoder(encoder) if encoder else None,
            entailment=Entailment(entailment) if entailment and _can_be_entailed(log) else None,
            plan=self.plan,
            seed=seed,
        )


def _can_be_entailed(log: Log) -> bool:
    having = sum(bool(record.context or record.samples) for record in log.records)
    return having >= FEWEST_ROWS_WITH_A_SIGNAL


def checked_features(features: Sequence[str]) -> tuple[str, ...]:
    names = (features,) if isinstance(features, str) else tuple(features)
    for name in names:
        _check_column("--feature", name, "Signals are used without asking")
    return names


def check_by(by: str | None, group_by: str | None) -> None:
    if by is not None and (not isinstance(by, str) or not by.strip()):
        raise InputError("--by takes the name of one column. For two, join them in a new column.")
    if by is not None and by == group_by:
        raise InputError(
            f"--group-by {by} makes each value count once, which leaves --by nothing to judge it "
            "on. Keep --by for a few large groups, or --group-by for many small ones."
        )
    if by not in (None, "model"):
        _check_column("--by", by, "Of those, it takes only 'model'")


def _check_column(flag: str, name: str, fields_in_use: str) -> None:
    if name in PARSERS or name in SCORE_FIELDS:
        raise InputError(
            f"{flag} {name} names a field of the record. {fields_in_use}, and labels and scores "
            "are never read. Name only columns of your own."
        )
    if FIELD_OF.get(key_of(name)) in LABEL_FIELDS or name == SCORE_COLUMN:
        raise InputError(
            f"{flag} {name} names a label, which no score may read. If the column is known "
            "before an answer is graded, rename it."
        )


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"--seed is {seed}, but must not be negative. Give 0 or more.")


def check_all_is_used(
    names: Sequence[str],
    stack_flags: Sequence[str],
    features: Sequence[str],
    fine_tuning: FineTuning | None,
    validated: bool,
) -> None:
    """Refuse a setting that none of the methods would heed."""
    stacking = [name for name, method in METHODS.items() if method.stacks]
    tuning = [name for name, method in METHODS.items() if method.fine_tunes]
    given = dict.fromkeys(changed_flags(fine_tuning or FineTuning()), tuning)
    given |= dict.fromkeys(stack_flags, stacking)
    if "--class-weights" in given:
        given["--class-weights"] = [name for name in tuning if not METHODS[name].clusters]
    given |= {"--validation": tuning} if validated else {}
    given |= {"--feature": stacking} if features else {}
    for flag, users in given.items():
        if not set(users) & set(names):
            raise InputError(
                f"{flag} has no effect on {', '.join(names)}. Leave it out, or use one of the "
                f"methods {', '.join(users)}."
            )
