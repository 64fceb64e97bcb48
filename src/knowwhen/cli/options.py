"""Arguments that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from knowwhen.models.onnx import DEFAULT_ENTAILMENT

READABLE = "JSON Lines, CSV, Excel, Parquet, a tool's log, a folder, a quoted pattern, or `-`."
RecordsFile = Annotated[Path, typer.Argument(metavar="FILE", help=READABLE)]
RecordsFiles = Annotated[list[Path], typer.Argument(metavar="FILE...", help=READABLE)]
RecordsOutput = Annotated[
    Path,
    typer.Option("--output", "-o", help="Where to write the rows. The extension sets the format."),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Rows that share this column's value belong together, as in a chat."
    ),
]
EncoderName = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="A sentence encoder: a hub name, a folder, `multilingual` or `none`."
    ),
]
Quality = Annotated[
    str, typer.Option(metavar="NAME", help="`fast`, `balanced` or `best`: which models read a row.")
]
EntailmentName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"Check answers against passages and samples with a model like {DEFAULT_ENTAILMENT}.",
    ),
]
CalibratorFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fit` wrote.")]
MovedEncoder = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where the calibrator's encoder is now, if it has moved."),
]
Features = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Also learn from this column. May be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]


def option(panel: str, text: str, metavar: str, default: object = None) -> Any:
    """These default to None, so that a flag for the other kind of model can be noticed."""
    shown = False if default is None else f"{default:g}" if type(default) is float else str(default)
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=shown)


def switch(panel: str, flag: str, text: str) -> Any:
    return typer.Option(flag, help=text, rich_help_panel=panel)


def given(flags: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Return those of the named flags that are on the command line."""
    present = {name: flags[name] for name in names if flags[name] is not False}  # 0 is a value.
    return {name: value for name, value in present.items() if value not in (None, (), [])}
