from pathlib import Path
from typing import Annotated

import typer

from knowwhen.calibrators import DEFAULT_ENCODER
from knowwhen.cli.options import EncoderName, GroupBy
from knowwhen.cli.output import say_beside


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Scored records, with their labels.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML page to write.")],
    json_path: Annotated[
        Path | None, typer.Option("--json", help="Also write the page's figures to this file.")
    ] = None,
    group_by: GroupBy = None,
    encoder: EncoderName = DEFAULT_ENCODER,
) -> None:
    """Show on one offline page whether to trust the confidences, and where they fail.

    Example: `knowwhen report scored.jsonl -o report.html`
    """
    from knowwhen.report.page import report_files
    from knowwhen.report.verdict import plain_verdict

    systems = report_files(files, output, json_path, group_by, encoder)
    lines = [f"{system.name}: {plain_verdict(system).headline}" for system in systems]
    say_beside([output, json_path or output], "\n".join([*lines, f"Wrote {output}"]))
