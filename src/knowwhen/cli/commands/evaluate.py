"""`knowwhen evaluate`."""

import sys
from dataclasses import dataclass
from typing import Annotated

from knowwhen.cli.flags.common import GroupByFlag, JsonFlag, RecordsFile
from knowwhen.cli.flags.declaring import given, option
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
    as_json: JsonFlag = False,
    group_by: GroupByFlag = None,
) -> None:
    """Measure how honest and how useful the confidences in a file are.

    Example: `knowwhen evaluate scored.jsonl --min-auroc 0.75`
    """
    from knowwhen.evaluation import evaluating

    bounds = given(bound_flags)
    for name, bound in bounds.items():
        check_range(flag_name(name), bound, 0, 1)
    result = evaluating.evaluate(file, group_by=group_by)
    say(text_of(result, as_json))
    by_figure = {name.partition("_")[2]: bound for name, bound in bounds.items()}
    if missed := evaluating.missed_bounds(result, by_figure):
        note("\n".join(f"Failed: {line}" for line in missed))
        sys.exit(1)
