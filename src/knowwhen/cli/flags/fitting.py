"""The flags that `fit` and `compare` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from knowwhen.cli.flags.common import EncoderFlag, GroupByFlag
from knowwhen.cli.flags.declaring import option, switch
from knowwhen.methods import BY_QUALITY, DEFAULT_QUALITY
from knowwhen.methods.apricot import INPUTS
from knowwhen.models.onnx import DEFAULT_ENTAILMENT

PANEL = "Fine-tuning, for the apricot methods"
BY_PRESET, TWO_PASSES = "the preset's", "about two passes"
QUALITY_HELP = "`fast`, `balanced` or `best`: which models read a row."
ENTAILMENT_HELP = (
    f"Check answers against passages and samples with a model like {DEFAULT_ENTAILMENT}."
)
FEATURE_HELP = "Also learn from this column. May be repeated."
INPUTS_HELP = f"What it reads, of: {', '.join(INPUTS)}."


@dataclass(kw_only=True)
class FineTuningFlags:
    """The fields of `FineTuning`."""

    preset: Annotated[
        str | None,
        option(PANEL, "`paper` sets what follows as published, and wants a GPU.", "NAME", "laptop"),
    ] = None
    backbone: Annotated[
        str | None, option(PANEL, "A Hugging Face encoder: a name or folder.", "NAME", "MiniLM-L6")
    ] = None
    inputs: Annotated[
        str | None, option(PANEL, INPUTS_HELP, "A,B", "question, reasoning, answer")
    ] = None
    steps: Annotated[int | None, option(PANEL, "How long to train.", "N", TWO_PASSES)] = None
    learning_rate: Annotated[float | None, option(PANEL, "At its peak.", "RATE", BY_PRESET)] = None
    weight_decay: Annotated[float | None, option(PANEL, "For AdamW.", "RATE", BY_PRESET)] = None
    batch_size: Annotated[int | None, option(PANEL, "Rows in a step.", "N", BY_PRESET)] = None
    max_tokens: Annotated[
        int | None, option(PANEL, "Longer rows are cut, the answer last.", "N", BY_PRESET)
    ] = None
    class_weights: Annotated[
        bool | None,
        switch(PANEL, "--class-weights/--no-class-weights", "Let right and wrong weigh the same."),
    ] = None
    tune: Annotated[
        int | None,
        option(PANEL, "First search N trials for the learning rate and weight decay.", "N"),
    ] = None
    device: Annotated[
        str | None, option(PANEL, "`cpu`, `cuda` or `mps`.", "NAME", "the best there is")
    ] = None


@dataclass(kw_only=True)
class FittingFlags:
    """What a calibrator reads, and how it is trained."""

    quality: Annotated[str, typer.Option(metavar="NAME", help=QUALITY_HELP)] = DEFAULT_QUALITY
    encoder: EncoderFlag = BY_QUALITY
    entailment: Annotated[str | None, typer.Option(metavar="NAME", help=ENTAILMENT_HELP)] = None
    group_by: GroupByFlag = None
    feature: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help=FEATURE_HELP)] = None
    validation: Annotated[
        Path | None,
        option(PANEL, "Your own rows to pick the best step on.", "FILE", "a fifth of the log"),
    ] = None
    fine_tuning: FineTuningFlags

    def arguments(self, checkpoints: Path | None) -> dict[str, Any]:
        """Return these flags as arguments of the library's `fit` or `compare`."""
        from knowwhen.methods.apricot.settings import FineTuning

        # Unlike other switches, --no-class-weights is given when its value is False.
        tuning = {name: flag for name, flag in vars(self.fine_tuning).items() if flag is not None}
        arguments = vars(self) | {"fine_tuning": FineTuning(**tuning, checkpoints=checkpoints)}
        arguments["features"] = arguments.pop("feature") or ()
        return arguments
