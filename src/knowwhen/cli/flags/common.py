"""Arguments and single flags that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

FILE_HELP = "JSON Lines, CSV, Excel, Parquet, a tool's log, a folder, a quoted pattern, or `-`."
RecordsFile = Annotated[Path, typer.Argument(metavar="FILE", help=FILE_HELP)]
RecordsOutput = Annotated[
    Path,
    typer.Option("--output", "-o", help="Where to write the rows. The extension sets the format."),
]
GroupByFlag = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN", help="Rows that share this column's value belong together, as in a chat."
    ),
]
EncoderFlag = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="A sentence encoder: a hub name, a folder, `multilingual` or `none`."
    ),
]
CalibratorFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fit` wrote.")]
MovedEncoderFlag = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Where the calibrator's encoder is now, if it has moved."),
]
DeltaFlag = Annotated[
    float, typer.Option(metavar="D", help="The chance allowed that the guarantee fails.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
LimitFlag = Annotated[int | None, typer.Option(metavar="N", help="Take only the first N rows.")]
SeedFlag = Annotated[int, typer.Option(metavar="N", help="Sets all that is drawn at random.")]
DryRunFlag = Annotated[
    bool, typer.Option("--dry-run", help="Show a prompt and count the calls. Ask nothing.")
]
PricesFlag = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="What a call costs to the first model, and to the stronger."),
]


def prices_in(text: str | None) -> list[float] | None:
    """Read `--prices`. What is no list of numbers becomes none, which the library refuses."""
    try:
        return None if text is None else [float(price) for price in text.split(",")]
    except ValueError:
        return []
