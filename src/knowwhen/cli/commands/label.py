"""`knowwhen label`."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import RecordsFile
from knowwhen.cli.flags.labelling import LabellingFlags
from knowwhen.cli.output import say


def label(
    file: RecordsFile,
    *,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Where to write the rows.", show_default="FILE-labelled.jsonl"
        ),
    ] = None,
    spot_check: Annotated[
        bool, typer.Option("--spot-check", help="Check a random sample of a judge's verdicts.")
    ] = False,
    doubtful: Annotated[
        bool,
        typer.Option("--doubtful", help="Grade by rule, and start where the rules are unsure."),
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="Sets the order of the answers.")] = 0,
    asking: LabellingFlags,
) -> None:
    """Mark answers right or wrong yourself, here or on a page. Run it again to go on.

    Example: `knowwhen label answers.csv -o graded.jsonl --web`
    """
    from knowwhen.labelling.job import LabellingJob

    job = LabellingJob(file, output, seed, doubtful=doubtful, spot_check=spot_check)
    try:
        asking.ask(job.session)
    finally:
        summary = job.finish()
    say(f"\n{summary}")
