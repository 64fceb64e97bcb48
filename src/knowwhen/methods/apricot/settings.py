"""What a user may set about fine-tuning, and the full recipe that follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from importlib.util import find_spec
from typing import Any

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.methods.apricot import DEFAULT_BACKBONE, INPUTS
from knowwhen.methods.fine_tuned import Recipe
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
        inputs: What it reads, of: question, choices, context, reasoning, answer, confidence.
        steps: How many batches to train on.
        learning_rate: The learning rate at its peak.
        weight_decay: AdamW's weight decay.
        batch_size: The number of rows in a step.
        max_tokens: Longer rows are cut to this, and the answer is cut last.
        class_weights: Let right and wrong answers weigh the same in the loss on labels.
        tune: First search this many trials for the learning rate and weight decay.
        device: "cpu", "cuda" or "mps". By default, it is the best that there is.
        checkpoints: A folder in which progress is kept, so that a killed run goes on from there.

    Raises:
        InputError: A name is unknown, a number is out of range, or `tune` is given beside a
            setting that it searches for.

    Example:
        Give it to `fit` or `compare` as `fine_tuning`, with a method such as "apricot".

        >>> settings = knowwhen.FineTuning(inputs=["answer", "question"], steps=100)
        >>> settings.inputs
        ('question', 'answer')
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
                raise InputError(f"{setting(name)} is {value!r}. Give a whole number.")
            check_range(setting(name), value, bound, math.inf)
        check_range(setting("learning_rate"), self.learning_rate, 1e-9, 1)
        check_range(setting("weight_decay"), self.weight_decay, 0, 1)
        if self.tune and (self.learning_rate, self.weight_decay) != (None, None):
            raise InputError(
                f"{setting('tune')} searches for the learning rate and weight decay. Give either "
                "it or them."
            )
        if self.inputs is not None:
            object.__setattr__(self, "inputs", _in_order(self.inputs))


def changed_settings(settings: FineTuning) -> list[str]:
    """Name the settings that the user gave, leaving out where progress is kept."""
    changed = (f.name for f in fields(settings) if getattr(settings, f.name) != f.default)
    return [name for name in changed if name != "checkpoints"]


@dataclass(frozen=True, slots=True)
class FineTuningPlan:
    """A recipe, and how to run it."""

    recipe: Recipe
    trials: int
    device: str | None
    checkpoints: StrPath | None
    keeps_steps: bool = True  # False: of the progress, only a search's trials are kept.


def _laptop(clusters: bool) -> Recipe:
    """Return the recipe that is quick on a CPU."""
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
    """Return the paper's recipe, with the rates that its search found for Vicuna on TriviaQA."""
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


def plan_for(settings: FineTuning, encoder: str | None, *, clusters: bool) -> FineTuningPlan:
    """Apply the user's settings to their preset."""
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
    return FineTuningPlan(recipe, settings.tune, settings.device, settings.checkpoints)


def _in_order(inputs: Sequence[str]) -> tuple[str, ...]:
    """Check the names of the inputs, and put them in the order in which they are read."""
    names = [name.strip() for name in (inputs.split(",") if isinstance(inputs, str) else inputs)]
    for name in names or [""]:
        look_up("input", name, dict.fromkeys(INPUTS))
    return tuple(name for name in INPUTS if name in names)
