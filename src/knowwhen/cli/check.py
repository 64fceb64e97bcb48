import json
from dataclasses import asdict

import typer

from knowwhen.cli.options import AsJson, RecordsFile
from knowwhen.cli.output import say
from knowwhen.cli.reading_options import as_typed


def check(context: typer.Context, file: RecordsFile, as_json: AsJson = False) -> None:
    """See what a file holds, what is amiss in it, and what to run next.

    Example: `knowwhen check answers.xlsx`
    """
    from knowwhen.evaluation import checking

    found = checking.check_file(file, as_typed(context.params))
    say(json.dumps(asdict(found), indent=1) if as_json else found.summary())
