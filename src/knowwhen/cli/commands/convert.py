"""`knowwhen convert`."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import FILE_HELP, RecordsOutput
from knowwhen.cli.output import say_beside


def convert(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=FILE_HELP)],
    output: RecordsOutput,
) -> None:
    """Turn any readable file, or another tool's log, into clean records.

    Example: `knowwhen convert answers.xlsx --map answer=Reply -o answers.jsonl`
    """
    from knowwhen.records import converting

    say_beside([output], converting.convert(files, output))
