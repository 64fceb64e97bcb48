"""`knowwhen check`."""

import json
from dataclasses import asdict

from knowwhen.cli.flags.common import JsonFlag, RecordsFile
from knowwhen.cli.flags.reading import ReadingFlags
from knowwhen.cli.output import say


def check(file: RecordsFile, *, as_json: JsonFlag = False, reading_flags: ReadingFlags) -> None:
    """See what a file holds, what is amiss in it, and what to run next.

    Example: `knowwhen check answers.xlsx`
    """
    from knowwhen.evaluation.checking.inspecting import check_file

    found = check_file(file, reading_flags.as_typed())
    say(json.dumps(asdict(found), indent=1) if as_json else found.summary())
