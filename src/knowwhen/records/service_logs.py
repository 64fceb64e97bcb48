"""Telling a service's log from other files of records."""

import re
from pathlib import Path

FIRST_LINE = re.compile(
    rb'\{"id": "(?:[^"\\]|\\.)*+", (?:"(?:fallback_)?correct": +\w+ ?, )+"audit": '
)
OF_THE_FALLBACK = "/fallback"  # After a row's id, it names the stronger model's answer.
LONGEST_OPENING = 2**20


def is_service_log(path: Path) -> bool:
    """Tell whether a file starts as `serve --log` writes one."""
    with path.open("rb") as stream:
        return bool(FIRST_LINE.match(stream.readline(LONGEST_OPENING)))
