"""What probing found, for each relation and over all of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from knowwhen.generation.prompt_files import Prompt
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.prober import Answer
from knowwhen.records.record import Row
from knowwhen.stats.arrays import Bools
from knowwhen.stats.intervals import Estimate, mean_of_gains, mean_of_shares

MOST_CHANGES_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Trial:
    """A relation's facts, as the best prompts answered them, and perhaps as the manual one did."""

    facts: list[Fact]
    left_out: int
    prompts: list[Prompt]
    answers: list[Answer]
    manual: Prompt | None
    manual_answers: list[Answer]
    any_right: Bools | None


@dataclass(frozen=True, slots=True)
class Template:
    template: str
    weight: float
    backward_weight: float


@dataclass(frozen=True, slots=True)
class Change:
    subject: str
    object: str
    before: str
    after: str


@dataclass(frozen=True)
class Accuracy:
    n: int
    left_out: int  # Facts whose object cannot be predicted. They are not among `n`.
    micro_accuracy: float
    micro_interval: tuple[float | None, float | None]
    macro_accuracy: float
    majority_accuracy: float  # Of always giving the commonest object.
    majority_macro_accuracy: float
    # These three are None unless other prompts are set beside the manual ones.
    manual_accuracy: float | None
    manual_macro_accuracy: float | None
    gain: Estimate | None
    oracle_accuracy: float | None  # Right if any template is. It reads labels, so it is no result.


@dataclass(frozen=True)
class RelationResult(Accuracy):
    label: str
    majority_object: str
    manual_template: str | None
    prompts: list[Template]
    n_gained: int
    n_lost: int
    gained: list[Change]
    lost: list[Change]


@dataclass(frozen=True)
class Results(Accuracy):
    """Each figure is a mean over the relations."""

    model: str
    control: str | None
    relations: dict[str, RelationResult]
    rows: list[Row] = field(repr=False)


def overall(trials: Sequence[Trial]) -> Accuracy:
    rights = [_rights(own.answers) for own in trials]
    micro = mean_of_shares(rights)
    objects = [Counter(fact.objects[0] for fact in own.facts) for own in trials]
    before = [_rights(own.manual_answers) for own in trials if own.manual]
    compares = len(before) == len(trials)
    oracles = [float(own.any_right.mean()) for own in trials if own.any_right is not None]
    return Accuracy(
        n=sum(map(len, rights)),
        left_out=sum(own.left_out for own in trials),
        micro_accuracy=fmean(map(fmean, rights)),
        micro_interval=(micro.low, micro.high),
        macro_accuracy=fmean(map(_macro, trials, rights)),
        majority_accuracy=fmean(max(own.values()) / own.total() for own in objects),
        majority_macro_accuracy=fmean(1 / len(own) for own in objects),
        manual_accuracy=mean_of_shares(before).value if compares else None,
        manual_macro_accuracy=fmean(map(_macro, trials, before)) if compares else None,
        gain=mean_of_gains(before, rights) if compares else None,
        oracle_accuracy=fmean(oracles) if oracles else None,
    )


def of_relation(trial: Trial) -> RelationResult:
    changes: dict[bool, list[Change]] = {True: [], False: []}
    for fact, old, new in zip(trial.facts, trial.manual_answers, trial.answers, strict=False):
        if old.is_right != new.is_right:
            changes[new.is_right].append(Change(fact.subject, fact.objects[0], old.text, new.text))
    return RelationResult(
        **vars(overall([trial])),
        label=(trial.manual or trial.prompts[0]).label,
        majority_object=Counter(fact.objects[0] for fact in trial.facts).most_common(1)[0][0],
        manual_template=trial.manual.shown if trial.manual else None,
        prompts=[
            Template(own.shown, own.weight or 0, own.backward_weight) for own in trial.prompts
        ],
        n_gained=len(changes[True]),
        n_lost=len(changes[False]),
        gained=changes[True][:MOST_CHANGES_SHOWN],
        lost=changes[False][:MOST_CHANGES_SHOWN],
    )


def _rights(answers: Sequence[Answer]) -> Bools:
    return np.array([answer.is_right for answer in answers], dtype=bool)


def _macro(trial: Trial, rights: Bools) -> float:
    by_object = defaultdict(list)
    for fact, right in zip(trial.facts, rights, strict=True):
        by_object[fact.objects[0]].append(right)
    return fmean(map(fmean, by_object.values()))
