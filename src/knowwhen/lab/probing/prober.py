"""What probing and searching need of a model, whether it fills blanks or writes answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Protocol

from knowwhen.errors import InputError, setting, warn
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.lab.probing.ensembles import ScoreTable
from knowwhen.lab.probing.facts import Fact
from knowwhen.models.specs import LocalModel, Model, address_of, settings_of
from knowwhen.records.record import Row

WEIGHT_FILES = (".safetensors", ".bin")


@dataclass(frozen=True, slots=True)
class ProbeAnswer:
    """What a model gave as a fact's object."""

    text: str
    is_right: bool
    fields: Row  # The rest of its record.


class Prober(Protocol):
    """A model that can be asked facts. The facts and prompts of one call are of one relation."""

    scores_backward: bool = False  # Whether it can score a subject, given the object.

    def why_unusable(self, prompt: RelationPrompt, facts: Sequence[Fact]) -> str:
        """Say why this model cannot be asked with the prompt, or return "" if it can."""

    def can_predict(self, prompt: RelationPrompt, fact: Fact) -> bool:
        """Tell whether the object is among what can be predicted."""
        return True

    def answer(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> list[ProbeAnswer]:
        """Answer with the prompts as an ensemble. Their weights sum to 1."""

    def score_table(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> ScoreTable:
        """Score with each prompt apart, to rank or weigh them."""

    def accuracy(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> float:
        """Return the share of the facts that the ensemble answers rightly."""
        return fmean(answer.is_right for answer in self.answer(prompts, facts))

    def usable(self, prompts: list[RelationPrompt], facts: Sequence[Fact]) -> list[RelationPrompt]:
        """Return the prompts that the model can be asked with, of which there must be one."""
        if usable := [prompt for prompt in prompts if not self.why_unusable(prompt, facts)]:
            return usable
        raise InputError(f"{prompts[0].place}: {self.why_unusable(prompts[0], facts)}")


def identity_of(model: Model) -> list[object]:
    """Return what tells a model from another server's, or from its folder before a retraining."""
    folder = Path(model.name).expanduser()
    files = sorted(folder.iterdir()) if isinstance(model, LocalModel) and folder.is_dir() else []
    times = [(file.name, file.stat().st_mtime_ns) for file in files if file.suffix in WEIGHT_FILES]
    return [settings_of(model), address_of(model), times]


def warn_of_unpredictable(facts: Sequence[Fact], total: int, consequence: str) -> None:
    """Warn of facts whose object cannot be predicted, and refuse if that is all of them."""
    if not facts:
        return
    first, flag = facts[0], setting("candidates")
    problem = f"{first.place}: {first.objects[0]!r} is not among the words that can be predicted."
    remedy = f"For objects of several tokens, give {flag}: a list, or this file of facts."
    if len(facts) == total:
        raise InputError(f"{problem} Nor is any other object. {remedy}")
    warn(f"{problem} Such facts {consequence}: {len(facts):,} of {total:,}. {remedy}")
