"""Rows in JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TextIO

from knowwhen.errors import InputError, warn
from knowwhen.records.fields import as_json, parses
from knowwhen.records.formats.text import name_of, on_disk, read_lines, read_whole
from knowwhen.records.limits import DEEPEST_NESTING, is_too_deep
from knowwhen.records.names import field_of
from knowwhen.records.options import options_for
from knowwhen.records.record import Row, RowsToWrite
from knowwhen.records.service_logs import is_service_log
from knowwhen.storage.files import StrPath
from knowwhen.storage.locks import is_live_log

KEYS_OF_THE_ROWS = ("records", "examples", "predictions")
# Other tools' logs have lists under these names too, so they count only where they stand alone.
LONE_KEYS = ("data", "rows", "items", "results")
TOO_DEEP = f"it is nested too deeply, over {DEEPEST_NESTING} levels"


def read_json_lines(path: StrPath) -> Iterator[tuple[str, object]]:
    """Yield the value on each line with its place. A line that is not JSON is a bad row."""
    name, options = name_of(path), options_for(path)
    is_whole = partial(_is_not_half_written, path)
    for number, line in enumerate(read_lines(path, keeps_open_line=is_whole), start=1):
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


def _is_not_half_written(path: StrPath, line: str) -> bool:
    """Tell whether to read a last line that has no ending. A service may be at work on it."""
    file = on_disk(path)
    if parses(json.loads, line):
        return True
    if is_live_log(file):
        return False
    if not is_service_log(file):
        return True
    warn(
        f"{name_of(path)} ends in half a row, which is left out. A service stopped in the middle "
        "of it, or this copy of its log is cut short."
    )
    return False


def read_json(path: StrPath) -> tuple[Iterator[tuple[str, object]], dict[str, Any]]:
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
    inside = (around[key] for key in keys if isinstance(around.get(key), list))
    rows = next(inside, content) if isinstance(content, dict | list) else [content]
    if isinstance(rows, dict):
        rows = _frame_rows(rows, name) or [rows]
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)), around


def keys_beside_the_rows(path: StrPath) -> list[str]:
    """Return the other keys of an object that has its rows in a list."""
    _, around = read_json(path)
    rows = next((key for key in KEYS_OF_THE_ROWS if isinstance(around.get(key), list)), None)
    return [key for key in around if key != rows] if rows else []


def write_json_lines(stream: TextIO, rows: RowsToWrite) -> None:
    stream.writelines(f"{as_json(row)}\n" for row in rows)


def write_json(stream: TextIO, rows: RowsToWrite) -> None:
    """Write a list with one row on each line, as the rows come."""
    stream.write("[")
    for number, row in enumerate(rows):
        stream.write(f"{',' if number else ''}\n{as_json(row)}")
    stream.write("\n]\n")


def _frame_rows(document: dict[str, Any], name: str) -> list[Any]:
    """Return the rows of a table in any of the forms that pandas and `datasets` write."""
    rows, columns = document.get("data"), document.get("columns")
    if isinstance(rows, list) and document.keys() == {"schema", "data"}:
        return rows
    if isinstance(rows, list) and isinstance(columns, list) and len(document) <= 3:
        names = list(map(str, columns))
        if any(not isinstance(row, list) or len(row) != len(set(names)) for row in rows):
            raise InputError(f"{name}: its 'data' do not match its 'columns'. Save it again.")
        return [dict(zip(names, row, strict=False)) for row in rows]
    parts = list(document.values())
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        asked = (part for column, part in document.items() if field_of(column) == "question")
        if any(part and isinstance(part[0], str) for part in asked):
            return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return _indexed_rows(document) if parts and all(type(part) is dict for part in parts) else []


def _indexed_rows(document: dict[str, Row]) -> list[Row]:
    """Return the rows of an object of objects, keyed by column and then index, or the reverse."""
    parts = list(document.values())
    is_even, index = all(part.keys() == parts[0].keys() for part in parts), parts[0]
    has_fields = _names_a_question(index) and not _names_a_question(document)
    if is_even and (all(map(str.isdigit, index)) or (_names_a_question(document) and parts[1:])):
        keyed = {key: {column: part[key] for column, part in document.items()} for key in index}
    elif all(map(str.isdigit, document)) or (has_fields and all(map(_names_a_question, parts))):
        keyed = document
    else:
        return []
    is_numbered = all(map(str.isdigit, keyed))
    return [row if is_numbered else {"index": key} | row for key, row in keyed.items()]


def _names_a_question(columns: Iterable[str]) -> bool:
    return "question" in map(field_of, columns)


def _loads(text: str) -> Any:
    """Parse JSON, and raise RecursionError if it is nested beyond the limit."""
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
