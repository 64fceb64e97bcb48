import json

from knowwhen.cli.options import AsJson, GroupBy, RecordsFile
from knowwhen.cli.output import say, say_evaluation


def evaluate(
    file: RecordsFile,
    as_json: AsJson = False,
    group_by: GroupBy = None,
) -> None:
    """Measure how honest and how useful the confidences in a file are.

    Example: `knowwhen evaluate scored.jsonl`
    """
    from knowwhen.analysis import evaluation

    result = evaluation.evaluate(file, group_by=group_by)
    if as_json:
        say(json.dumps(result.to_dict(), indent=1))
    else:
        say_evaluation(result)
