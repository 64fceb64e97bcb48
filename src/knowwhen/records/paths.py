"""Values inside a row, named like `response.choices[0].message.content`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from knowwhen.records.fields import unpack
from knowwhen.records.names import key_of

EVERY_ITEM = "*"
POSITION = re.compile(r"-?\d{1,9}")


def steps_of(path: str, columns: Sequence[str]) -> tuple[str, ...] | None:
    """Return the column that a path starts from, then the steps into it. A name may have dots."""
    parts = re.sub(r"\[([^\]]*)\]", r".\1", path).split(".")
    starts = [
        (path, ()),
        *((".".join(parts[:n]), tuple(parts[n:])) for n in range(len(parts), 0, -1)),
    ]
    for start, rest in starts:
        alike = [column for column in columns if column == start]
        alike = alike or [column for column in columns if key_of(column) == key_of(start)]
        if len(alike) == 1:
            return alike[0], *rest
    return None


def value_at(value: Any, steps: Sequence[str]) -> Any:
    """Return the value at the end of a path, or None. A cell may hold its object as text."""
    for number, step in enumerate(steps):
        value = unpack(unpack(value, "{"), "[")
        if isinstance(value, list) and step in (EVERY_ITEM, ""):
            return [value_at(item, steps[number + 1 :]) for item in value]
        if isinstance(value, list) and POSITION.fullmatch(step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    return value


def paths_in(row: Mapping[str, Any], depth: int = 2) -> Iterator[str]:
    """Yield what --map could name, for a message."""
    for name, value in row.items():
        if depth and isinstance(value, Mapping) and value:
            yield from (f"{name}.{inner}" for inner in paths_in(value, depth - 1))
        else:
            yield str(name)
