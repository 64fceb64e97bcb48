"""The flags that `probe` and the searches for prompts share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from knowwhen.cli.flags.common import SeedFlag
from knowwhen.cli.flags.declaring import option
from knowwhen.cli.flags.model import BATCH_HELP, LOCAL, HardwareFlags, ModelFlags
from knowwhen.lab.probing import DEFAULT_BATCH_SIZE

if TYPE_CHECKING:
    from knowwhen.models.specs import LocalModel

FACTS, TEMPLATES = "Facts and predictions", "Templates"
FACTS_HELP = "Rows of `subject`, `relation` and `object`."

SourceFlag = Annotated[
    list[str] | None, option(TEMPLATES, "Only prompts of this `source`. May be repeated.", "NAME")
]
OnlyFlag = Annotated[
    list[str] | None, option(FACTS, "Only this relation. May be repeated.", "NAME")
]


@dataclass(kw_only=True)
class FactFlags:
    """Which facts to ask, through which templates, and which words may be the answer."""

    relations: Annotated[
        Path | None, option(TEMPLATES, "Rows of `relation` and its manual `template`.", "FILE")
    ] = None
    template: Annotated[
        str | None, option(TEMPLATES, "One for all, such as `[X] was born in [Y] .`", "FILE|TEXT")
    ] = None
    vocab: Annotated[
        Path | None, option(FACTS, "Words of one token to predict from.", "FILE", "the model's own")
    ] = None
    candidates: Annotated[
        Path | None, option(FACTS, "Objects of any length: a .txt list, or those of facts.", "FILE")
    ] = None
    only: OnlyFlag = None
    limit: Annotated[
        int | None, option(FACTS, "Take only N facts of each relation, at random.", "N")
    ] = None
    seed: SeedFlag = 0


@dataclass(kw_only=True)
class ProbingHardwareFlags(HardwareFlags):
    """As `HardwareFlags`, with the larger batches that suit short prompts."""

    batch_size: Annotated[int | None, option(LOCAL, BATCH_HELP, "N", DEFAULT_BATCH_SIZE)] = None

    def local_model(self, name: str, **settings: Any) -> "LocalModel":
        return super().local_model(name, batch_size=DEFAULT_BATCH_SIZE, **settings)


@dataclass(kw_only=True)
class ProbingModelFlags(ModelFlags):
    """As `ModelFlags`, with the larger batches that suit short prompts."""

    hardware: ProbingHardwareFlags
