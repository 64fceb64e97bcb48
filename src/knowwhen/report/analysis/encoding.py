"""Results as JSON."""

import json
from typing import Any

from knowwhen.report.tasks.task import Passage


def as_json(results: object, indent: int | None = None) -> str:
    """The text holds no "<", so it can stand inside a script element."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(
        results, default=_fields, ensure_ascii=False, indent=indent, separators=separators
    )
    # A file's name or a column can hold half of a surrogate pair, which UTF-8 cannot.
    return text.replace("<", "\\u003c").encode(errors="replace").decode()


def _fields(result: Any) -> dict[str, Any]:
    if isinstance(result, Passage) and not result.marked:
        return {"title": result.title, "text": result.text}  # There are many, so this saves room.
    return {name: getattr(result, name) for name in result.__dataclass_fields__}
