"""Rows in JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from knowwhen.errors import InputError
from knowwhen.files import StrPath
from knowwhen.records.limits import DEEPEST_NESTING, is_too_deep
from knowwhen.records.options import options_for
from knowwhen.records.text import name_of, read_lines, read_whole

KEYS_OF_THE_ROWS = ("records", "examples", "predictions")
# Other tools' logs have lists under these names too, so they count only where they stand alone.
LONE_KEYS = ("data", "rows", "items", "results")
TOO_DEEP = f"it is nested too deeply, over {DEEPEST_NESTING} levels"

Rows = Iterable[tuple[str, object]]


def read_json_lines(path: StrPath) -> Iterator[tuple[str, object]]:
    name, options = name_of(path), options_for(path)
    for number, line in enumerate(read_lines(path), start=1):
        if line.isspace():
            continue
        place = f"{name}, row {number}"
        try:
            row = _loads(line.removeprefix("\ufeff"))  # Joined files keep their marks.
        except (ValueError, RecursionError) as error:
            remedy = "The file seems cut off. Copy it again, or remove its last line."
            if line.endswith(("\n", "\r")):
                remedy = "Mend or remove the line. Each line must hold one whole JSON object."
            problem = InputError(f"{place}: this is not JSON ({_cause(error)}). {remedy}")
            options.reject(place, problem, line.rstrip("\r\n"))
        else:
            yield place, row


def read_json(path: StrPath) -> tuple[Rows, dict[str, Any]]:
    """Return the rows, and the object around them if there is one."""
    name, text = name_of(path), read_whole(path)
    try:
        content: Any = _loads(text) if text and not text.isspace() else []
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name}, line {getattr(error, 'lineno', 1)}: this is not JSON ({_cause(error)}). "
            "Mend it there, or copy the file again if it is cut off."
        ) from None
    is_row = not isinstance(content, dict) or not isinstance(content.get("question", {}), dict)
    around: dict[str, Any] = {} if is_row else content
    keys = (*KEYS_OF_THE_ROWS, *(LONE_KEYS if len(around) == 1 else ()))
    inside = (own for key in keys if isinstance(own := around.get(key), list))
    rows = next(inside, content if isinstance(content, list) else _by_column(around) or [content])
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)), around


def _by_column(document: dict[str, Any]) -> list[dict[str, Any]]:
    """By default pandas writes each column as an object, keyed by the row's number."""
    index = next(iter(document.values()), None)
    if not isinstance(index, dict) or not all(map(str.isdigit, index)):
        return []
    if any(not isinstance(own, dict) or own.keys() != index.keys() for own in document.values()):
        return []
    return [{column: own[number] for column, own in document.items()} for number in index]


def _loads(text: str) -> Any:
    content = json.loads(text)
    may_be_deep = len(text) > 2 * DEEPEST_NESTING and (
        text.count("[") + text.count("{") > DEEPEST_NESTING
    )
    if may_be_deep and is_too_deep(content):
        raise RecursionError
    return content


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at character {error.colno}"
    return TOO_DEEP if isinstance(error, RecursionError) else "a number is too long"
