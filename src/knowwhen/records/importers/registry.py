"""The importers, and the choice among them by a file's content."""

import reprlib
import struct
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.records.fields import is_blank
from knowwhen.records.formats.detection import is_zip, read_file
from knowwhen.records.importers import (
    chat_completions,
    helm,
    inspect_ai,
    langfuse,
    langsmith,
    lm_eval,
    openai_batch,
    promptfoo,
)
from knowwhen.records.importers.log import Importer, ToolLog
from knowwhen.records.options import ReadOptions, options_for
from knowwhen.records.record import PlacedRows, Row
from knowwhen.storage.files import StrPath

IMPORTERS = (
    lm_eval.IMPORTER,
    inspect_ai.IMPORTER,
    helm.IMPORTER,
    openai_batch.IMPORTER,
    chat_completions.IMPORTER,
    langfuse.IMPORTER,
    langsmith.IMPORTER,
    promptfoo.IMPORTER,
)
# What indexing into JSON of the wrong shape raises. Importers assume the shape and rely on this.
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RuntimeError)


def read_rows(path: StrPath) -> tuple[PlacedRows, bool]:
    """Return a file's rows, and whether they were imported from another tool's log."""
    file, options = Path(path), options_for(path)
    if is_zip(path) and inspect_ai.is_archive(file):
        return _imported(inspect_ai.IMPORTER, file, options, inspect_ai.archive_rows(file)), True
    rows = _only_objects(read_file(path), options)
    if (first := next(rows, None)) is None:
        return rows, False
    rows, importer = chain([first], rows), importer_for(first[1])
    return (_imported(importer, file, options, rows), True) if importer else (rows, False)


def importer_for(first: Row) -> Importer | None:
    """Return the importer that recognises a file's first row, or None for a file of records."""
    # No tool has these at the top of a row, though a user may add a question to an API's object.
    if "answer" in first or ("question" in first and "object" not in first):
        return None
    return next((importer for importer in IMPORTERS if importer.recognises(first)), None)


def _only_objects(rows: Iterable[tuple[str, object]], options: ReadOptions) -> PlacedRows:
    """Yield the rows that are objects. Any other value is a bad row."""
    for place, row in rows:
        if isinstance(row, dict):
            yield place, row
            continue
        problem = InputError(
            f"{place}: {reprlib.repr(row)} is not a record. Write each row as an object, like "
            '{"question": "...", "answer": "..."}.'
        )
        options.reject(place, problem, row)


def without_companions(paths: list[Path]) -> list[Path]:
    """Leave out the files that only go with a log among them, so that no row comes twice."""
    companions = {path for importer in IMPORTERS for path in importer.companions(paths)}
    return [path for path in paths if path not in companions]


def _imported(importer: Importer, path: Path, options: ReadOptions, rows: PlacedRows) -> PlacedRows:
    """Yield an importer's records, and explain a log that has not the shape it expects."""
    log = ToolLog(path, importer.title, options, rows)
    try:
        for row in importer.read(log):
            yield log.place, {name: value for name, value in row.items() if _is_kept(name, value)}
    except InputError:
        raise
    except (*WRONG_SHAPE, struct.error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:120]
        raise InputError(
            f"{log.place}: this looks like {log.title}, but not as that tool writes it ({cause}). "
            "Export it again, unedited."
        ) from None
    log.warn_of_skipped()


def _is_kept(name: str, value: object) -> bool:
    if name == "answer":  # An empty answer is an answer.
        return value is not None
    return not is_blank(value) and value not in ([], {})
