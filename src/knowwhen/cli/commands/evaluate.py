"""`knowwhen evaluate`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import GroupByFlag, JsonFlag, PricesFlag, RecordsFile, prices_in
from knowwhen.cli.flags.declaring import given, option, require
from knowwhen.cli.output import note, say, text_of
from knowwhen.errors import check_range, flag_name

PANEL = "Bounds: exit with 1 if one is missed"
FloorFlag = Annotated[float | None, option(PANEL, "The lowest that passes.", "R")]
CeilingFlag = Annotated[float | None, option(PANEL, "The highest that passes.", "R")]


@dataclass(kw_only=True)
class BoundFlags:
    """The figures that a file must reach, as in a CI job."""

    min_accuracy: FloorFlag = None
    min_auroc: FloorFlag = None
    min_coverage: FloorFlag = None
    max_brier: CeilingFlag = None
    max_ece: CeilingFlag = None
    max_risk: CeilingFlag = None


def evaluate(
    file: RecordsFile,
    bound_flags: BoundFlags,
    max_worsening: Annotated[
        float | None,
        option(PANEL, "With --against: how far any figure may be clearly worse, as in 0.01.", "R"),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(metavar="OLD", help="An older scoring of the same answers, to compare with."),
    ] = None,
    prices: PricesFlag = None,
    as_json: JsonFlag = False,
    group_by: GroupByFlag = None,
) -> None:
    """Measure how honest and how useful the confidences in a file are.

    Where rows have a judge's verdict beside people's labels, it measures the judge too.

    Example: `knowwhen evaluate scored.jsonl --min-auroc 0.75`

    Example: `knowwhen evaluate new.jsonl --against old.jsonl --max-worsening 0.01`
    """
    from knowwhen.evaluation import evaluating
    from knowwhen.evaluation.bounds import missed_bounds

    bounds, margin = given(bound_flags), given(max_worsening=max_worsening)
    require("--against", against is not None, margin)
    for name, bound in (bounds | margin).items():
        check_range(flag_name(name), bound, 0, 1)
    result = evaluating.evaluate(file, group_by=group_by, against=against, prices=prices_in(prices))
    say(text_of(result, as_json))
    by_figure = {name.partition("_")[2]: bound for name, bound in bounds.items()}
    if missed := missed_bounds(result, by_figure, max_worsening):
        note("\n".join(f"Failed: {line}" for line in missed))
        sys.exit(1)
