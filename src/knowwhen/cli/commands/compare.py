"""`knowwhen compare`."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import JsonFlag
from knowwhen.cli.flags.fitting import FittingFlags
from knowwhen.cli.output import note, say, text_of
from knowwhen.storage.files import check_distinct, write_together


def compare(
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="Graded answers to fit on.")],
    test: Annotated[Path, typer.Argument(metavar="TEST", help="Graded answers to measure on.")],
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Names as for `fit --method`.",
            show_default="all but stacked-apricot",
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Also write .html, .md, .tex or .json. May be repeated.",
        ),
    ] = None,
    as_json: JsonFlag = False,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also fine-tune on each set of inputs.")
    ] = False,
    seeds: Annotated[
        int, typer.Option(metavar="N", help="Fit with this many seeds. From 3, add the ASO test.")
    ] = 1,
    seed: Annotated[int, typer.Option(metavar="N", help="The first of those seeds.")] = 0,
    *,
    fitting_flags: FittingFlags,
) -> None:
    """Fit several methods on one file, and measure them side by side on another.

    Example: `knowwhen compare train.jsonl test.jsonl -o comparison.html`
    """
    from knowwhen.evaluation.comparison import comparing
    from knowwhen.report.html.comparison import check_output, content_for
    from knowwhen.storage import checkpoints

    outputs = output or []
    check_distinct(filter(None, (train, test, fitting_flags.validation)), outputs)
    for path in outputs:
        check_output(path)
    with checkpoints.kept_beside(outputs[0] if outputs else None) as checkpoint_folder:
        shared = fitting_flags.arguments(checkpoint_folder)
        comparison = comparing.compare(
            train, test, methods=methods, ablate=ablate, seeds=seeds, seed=seed, **shared
        )
        write_together({path: content_for(comparison, path) for path in outputs})
    say(text_of(comparison, as_json))
    for path in outputs:
        note(f"Wrote {path}")
