"""The flags of the methods that fine-tune a model."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from knowwhen.cli.options import option, switch
from knowwhen.methods.apricot import INPUTS

if TYPE_CHECKING:
    from knowwhen.methods.apricot.settings import FineTuning

PANEL = "Fine-tuning, for the apricot methods"

Validation = Annotated[
    Path | None,
    option(PANEL, "Your own rows to pick the best step on.", "FILE", "a fifth of the log"),
]
Preset = Annotated[
    str | None,
    option(PANEL, "`paper` sets what follows as published, and wants a GPU.", "NAME", "laptop"),
]
Backbone = Annotated[
    str | None, option(PANEL, "A Hugging Face encoder: a name or folder.", "NAME", "MiniLM-L6")
]
Inputs = Annotated[
    str | None,
    option(PANEL, f"What it reads, of: {', '.join(INPUTS)}.", "A,B", "question, reasoning, answer"),
]
Steps = Annotated[int | None, option(PANEL, "How long to train.", "N", "about two passes")]
LearningRate = Annotated[float | None, option(PANEL, "At its peak.", "RATE", "the preset's")]
WeightDecay = Annotated[float | None, option(PANEL, "For AdamW.", "RATE", "the preset's")]
BatchSize = Annotated[int | None, option(PANEL, "Rows in a step.", "N", "the preset's")]
MaxTokens = Annotated[
    int | None, option(PANEL, "Longer rows are cut, the answer last.", "N", "the preset's")
]
ClassWeights = Annotated[
    bool | None,
    switch(PANEL, "--class-weights/--no-class-weights", "Let right and wrong weigh the same."),
]
Tune = Annotated[
    int | None, option(PANEL, "First search N trials for the learning rate and weight decay.", "N")
]
Device = Annotated[
    str | None, option(PANEL, "`cpu`, `cuda` or `mps`.", "NAME", "the best there is")
]


def fine_tuning_from(flags: dict[str, Any], checkpoints: Path | None) -> "FineTuning":
    from knowwhen.methods.apricot.settings import FineTuning

    names = (field.name for field in fields(FineTuning))
    present = {name: flags[name] for name in names if flags.get(name) is not None}
    return FineTuning(**present, checkpoints=checkpoints)
