"""The flags that `probe` and the searches share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from knowwhen.cli import model_options as flags
from knowwhen.cli.options import given, option
from knowwhen.lab import probing

if TYPE_CHECKING:
    from knowwhen.models.specs import Model

FACTS, TEMPLATES = "Facts and predictions", "Templates"
FACTS_HELP = "Rows of `subject`, `relation` and `object`."
SHARED = (
    *("relations", "template", "vocab", "candidates", "only", "limit", "seed"),
    *("control", "prompts"),
)

TrainingFacts = Annotated[Path, typer.Argument(metavar="FACTS", help=f"To train on. {FACTS_HELP}")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The prompts file to write.")]
ModelName = Annotated[str, option(flags.MODEL, flags.MODEL_HELP, "NAME")]
LocalName = Annotated[str, option(flags.MODEL, "A Hugging Face name or folder.", "NAME")]
BatchSize = Annotated[
    int | None, option(flags.LOCAL, flags.BATCH_HELP, "N", probing.DEFAULT_BATCH_SIZE)
]
Relations = Annotated[
    Path | None, option(TEMPLATES, "Rows of `relation` and its manual `template`.", "FILE")
]
Template = Annotated[
    str | None, option(TEMPLATES, "One for all, such as `[X] was born in [Y] .`", "FILE|TEXT")
]
Sources = Annotated[
    list[str] | None, option(TEMPLATES, "Only prompts of this `source`. May be repeated.", "NAME")
]
Vocab = Annotated[
    Path | None, option(FACTS, "Words of one token to predict from.", "FILE", "the model's own")
]
Candidates = Annotated[
    Path | None, option(FACTS, "Objects of any length: a .txt list, or those of facts.", "FILE")
]
Only = Annotated[list[str] | None, option(FACTS, "Only this relation. May be repeated.", "NAME")]
Limit = Annotated[int | None, option(FACTS, "Take only N facts of each relation, at random.", "N")]
Control = Annotated[
    str | None, option(flags.LOCAL, "Search with `random-weights` or `random-embeddings`.", "KIND")
]


def model_from(present: dict[str, Any]) -> "Model":
    """A command with no flags for an endpoint always runs its model here."""
    from dataclasses import replace

    from knowwhen.models.specs import LocalModel

    model = flags.model_from({"local": True, **present})
    if isinstance(model, LocalModel) and present["batch_size"] is None:
        return replace(model, batch_size=probing.DEFAULT_BATCH_SIZE)
    return model


def arguments(present: dict[str, Any], *own: str) -> dict[str, Any]:
    """Return the library's arguments for the shared flags that are given, and for `own`."""
    settings = given(present, tuple(name for name in (*SHARED, *own) if name in present))
    sources = {"sources": present["source"]} if present.get("source") else {}
    return {"model": model_from(present), **settings, **sources}
