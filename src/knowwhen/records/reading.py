"""Rows from a file."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from knowwhen.errors import InputError
from knowwhen.records.formats import DELIMITERS, SUPPORTED, UNSUPPORTED, format_of
from knowwhen.records.tables import read_table

GZIP_MAGIC = b"\x1f\x8b"
KEYS_OF_THE_ROWS = ("records", "examples", "predictions")

Rows = Iterable[tuple[str, object]]


def read_file(path: Path) -> Iterator[tuple[str, object]]:
    """Yield each row of a file with its place, one at a time."""
    kind, name = format_of(path), str(path)
    if kind in UNSUPPORTED:
        raise InputError(f"{name}: {kind} files cannot be read. Save it as {SUPPORTED}.")
    lines = read_lines(path)
    if kind in DELIMITERS:
        yield from read_table(lines, name, DELIMITERS[kind])
    elif kind == ".json":
        yield from read_json(list(lines), name)[0]
    else:
        yield from _read_json_lines(lines, name)


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a UTF-8 file, gzipped or not, each with its ending."""
    name, number = str(path), 0
    try:
        with path.open("rb") as raw:
            binary = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP_MAGIC else raw
            # Undecodable bytes are let through, so that the error can name their row.
            with io.TextIOWrapper(binary, "utf-8-sig", "surrogateescape", newline="") as stream:
                for line in _checked_lines(stream, name):
                    number += 1
                    yield line
    except FileNotFoundError:
        raise InputError(f"{name}: there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file of records.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        where = f"{name}, line {number}: after this line" if number else f"{name}:"
        raise InputError(
            f"{where} the compressed file is cut off or damaged. Copy or download it again."
        ) from None
    except OSError as error:
        raise InputError(
            f"{name} cannot be read ({error.strerror}). Check the path and its permissions."
        ) from None


def _checked_lines(stream: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(stream, start=1):
        try:
            line.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{name}, line {number}: the text is not UTF-8. Save the file as UTF-8."
            ) from None
        yield line


def _read_json_lines(lines: Iterable[str], name: str) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        place = f"{name}, row {number}"
        try:
            yield place, json.loads(line)
        except (ValueError, RecursionError) as error:
            if number == 1 and not line.lstrip().startswith("{"):
                remedy = f"Name the file by its format: {SUPPORTED}."
            elif line.endswith(("\n", "\r")):
                remedy = "Mend or remove the line. Each line must hold one whole JSON object."
            else:
                remedy = "The file seems cut off. Copy it again, or remove its last line."
            raise InputError(f"{place}: this is not JSON ({_cause(error)}). {remedy}") from None


def read_json(lines: list[str], name: str) -> tuple[Rows, dict[str, Any]]:
    """Return the rows, and the object around them if there is one."""
    text = "".join(lines)
    try:
        content = json.loads(text) if text.strip() else []
    except (ValueError, RecursionError) as error:
        # pandas and Hugging Face write JSON Lines under this extension too.
        if getattr(error, "msg", "") == "Extra data" and lines[0].rstrip().endswith("}"):
            return _read_json_lines(lines, name), {}
        raise InputError(
            f"{name}, line {getattr(error, 'lineno', 1)}: this is not JSON ({_cause(error)}). "
            "Mend it there, or copy the file again if it is cut off."
        ) from None
    around = content if isinstance(content, dict) and "question" not in content else {}
    inside = (around[key] for key in KEYS_OF_THE_ROWS if isinstance(around.get(key), list))
    rows = next(inside, content if isinstance(content, list) else [content])
    return ((f"{name}, row {number}", row) for number, row in enumerate(rows, start=1)), around


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at character {error.colno}"
    return (
        "it is nested too deeply" if isinstance(error, RecursionError) else "a number is too long"
    )
