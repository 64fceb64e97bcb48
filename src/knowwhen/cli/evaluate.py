import json
import sys
from typing import Annotated

from knowwhen.cli.options import AsJson, GroupBy, RecordsFile, given, option
from knowwhen.cli.output import note, say
from knowwhen.errors import check_range, flag_name

PANEL = "Bounds: exit with 1 if one is missed"
Floor = Annotated[float | None, option(PANEL, "The lowest that passes.", "R")]
Ceiling = Annotated[float | None, option(PANEL, "The highest that passes.", "R")]
BOUNDS = ("min_accuracy", "min_auroc", "min_coverage", "max_brier", "max_ece", "max_risk")


def evaluate(
    file: RecordsFile,
    as_json: AsJson = False,
    group_by: GroupBy = None,
    min_accuracy: Floor = None,
    min_auroc: Floor = None,
    min_coverage: Floor = None,
    max_brier: Ceiling = None,
    max_ece: Ceiling = None,
    max_risk: Ceiling = None,
) -> None:
    """Measure how honest and how useful the confidences in a file are.

    Example: `knowwhen evaluate scored.jsonl --min-auroc 0.75`
    """
    bounds = given(locals(), BOUNDS)
    from knowwhen.evaluation import evaluating as evaluation

    for name, bound in bounds.items():
        check_range(flag_name(name), bound, 0, 1)
    result = evaluation.evaluate(file, group_by=group_by)
    say(json.dumps(result.to_dict(), indent=1) if as_json else result.summary())
    by_figure = {name.partition("_")[2]: bound for name, bound in bounds.items()}
    if missed := evaluation.missed_bounds(result, by_figure):
        note("\n".join(f"Failed: {line}" for line in missed))
        sys.exit(1)
