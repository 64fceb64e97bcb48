"""What a user may set about fine-tuning, and the full recipe that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import BaseModel, Field

from knowwhen.errors import InputError, check_range, flag_name, look_up
from knowwhen.methods.apricot import DEFAULT_BACKBONE, INPUTS
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.storage.files import StrPath

FEWEST_TOKENS = 16
CHECKS = 5  # On the validation rows, unless the preset says how often.
LIBRARIES = ("torch", "transformers", "onnx", "onnxscript", "optuna")


@dataclass(frozen=True, kw_only=True)
class FineTuning:
    """Settings of the methods that fine-tune a model. What is left as None comes from the preset.

    Args:
        preset: "laptop", or "paper" for the settings of Ulmer et al., which want a GPU.
        backbone: A Hugging Face encoder, by name or folder.
        inputs: What it reads: question, choices, context, reasoning, answer, confidence.
        class_weights: Let right and wrong answers weigh the same in the loss on labels.
        tune: First search this many trials for the learning rate and weight decay.
        checkpoints: A folder in which progress is kept, so that a killed run goes on from there.
    """

    preset: str = "laptop"
    backbone: StrPath | None = None
    inputs: Sequence[str] | None = None
    steps: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    max_tokens: int | None = None
    class_weights: bool | None = None
    tune: int = 0
    device: str | None = None
    checkpoints: StrPath | None = None

    def __post_init__(self) -> None:
        look_up("preset", self.preset, PRESETS)
        lowest = {"steps": 1, "batch_size": 1, "max_tokens": FEWEST_TOKENS, "tune": 0}
        for name, bound in lowest.items():
            if not isinstance(value := getattr(self, name), int | None):
                raise InputError(f"{flag_name(name)} is {value!r}. Give a whole number.")
            check_range(flag_name(name), value, bound, math.inf)
        check_range("--learning-rate", self.learning_rate, 1e-9, 1)
        check_range("--weight-decay", self.weight_decay, 0, 1)
        if self.tune and (self.learning_rate, self.weight_decay) != (None, None):
            raise InputError(
                "--tune searches for the learning rate and weight decay. Give either it or them."
            )
        if self.inputs is not None:
            object.__setattr__(self, "inputs", _in_order(self.inputs))


def changed_settings(settings: FineTuning) -> list[str]:
    changed = (f.name for f in fields(settings) if getattr(settings, f.name) != f.default)
    return [name for name in changed if name != "checkpoints"]


class Recipe(BaseModel, frozen=True):
    """Everything that decides what fine-tuning gives, but for the rows and the seed."""

    backbone: str
    cluster_encoder: str | None  # None: the targets are the labels.
    inputs: tuple[str, ...] = ()  # Empty: chosen by what the rows have.
    steps: int = 0  # Zero: chosen by the number of rows.
    check_every: int = 0  # Zero: chosen by the number of steps.
    learning_rate: float
    weight_decay: float
    batch_size: int = 32
    max_tokens: int
    class_weights: bool
    head: Literal["own", "layers"]  # The backbone's own classifier, or a `LayerHead`.
    caps_non_answers: bool


@dataclass(frozen=True, slots=True)
class Plan:
    recipe: Recipe
    trials: int
    device: str | None
    checkpoints: StrPath | None
    keeps_steps: bool = True  # False: of the progress, only a search's trials are kept.


def _laptop(clusters: bool) -> Recipe:
    return Recipe(
        backbone=DEFAULT_BACKBONE,
        cluster_encoder=DEFAULT_ENCODER if clusters else None,
        learning_rate=1e-4,
        weight_decay=0.01,
        max_tokens=128,
        class_weights=False,
        head="layers",
        caps_non_answers=True,
    )


def _paper(clusters: bool) -> Recipe:
    """The rates are those that the authors' search found for Vicuna on TriviaQA."""
    return Recipe(
        backbone="microsoft/deberta-v3-base",
        cluster_encoder="sentence-transformers/all-mpnet-base-v2" if clusters else None,
        steps=600,
        check_every=50,
        learning_rate=3.37e-5 if clusters else 1.41e-5,
        weight_decay=0.0089 if clusters else 0.0318,
        max_tokens=512,
        class_weights=not clusters,
        head="own",
        caps_non_answers=False,
    )


PRESETS = {"laptop": _laptop, "paper": _paper}


def can_fine_tune() -> bool:
    return all(map(find_spec, LIBRARIES))


def plan_for(settings: FineTuning, encoder: str | None, *, clusters: bool) -> Plan:
    changes: dict[str, Any] = {
        name: value
        for name in Recipe.model_fields
        if (value := getattr(settings, name, None)) is not None
    }
    if settings.backbone is not None:
        changes["backbone"] = str(settings.backbone)
    if clusters:
        changes["class_weights"] = False  # Its targets are not classes.
        if encoder != DEFAULT_ENCODER:
            changes["cluster_encoder"] = encoder
    recipe = PRESETS[settings.preset](clusters).model_copy(update=changes)
    return Plan(recipe, settings.tune, settings.device, settings.checkpoints)


def _in_order(inputs: Sequence[str]) -> tuple[str, ...]:
    names = [name.strip() for name in (inputs.split(",") if isinstance(inputs, str) else inputs)]
    for name in names or [""]:
        look_up("input", name, dict.fromkeys(INPUTS))
    return tuple(name for name in INPUTS if name in names)


class Clusters(BaseModel, frozen=True):
    count: int
    noise_share: float = Field(ge=0, le=1)


class FineTuned(BaseModel, frozen=True):
    """How a model was fine-tuned."""

    recipe: Recipe  # With the learning rate and weight decay that a search found, if there was one.
    trials: int
    training_rows: int
    validation_rows: int
    best_step: int
    clusters: Clusters | None
