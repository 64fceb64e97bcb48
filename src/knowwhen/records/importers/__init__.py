"""Records from the logs of other tools, which are recognised by their content."""

import struct
from collections.abc import Iterator
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.records.fields import is_blank
from knowwhen.records.importers import (
    chat_completions,
    helm,
    inspect_ai,
    inspect_archive,
    langfuse,
    langsmith,
    lm_eval,
    openai_batch,
    promptfoo,
)
from knowwhen.records.importers.log import Importer, Log
from knowwhen.records.options import ReadOptions
from knowwhen.records.record import Row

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


def imported(
    path: Path, rows: Iterator[tuple[str, Row]], first: Row, options: ReadOptions
) -> Iterator[tuple[str, Row]] | None:
    """Return the records of a tool's log, or None, with `rows` untouched, for any other file."""
    # No tool has these at the top of a row, though a user may add a question to an API's object.
    if "answer" in first or ("question" in first and "object" not in first):
        return None
    for importer in IMPORTERS:
        if importer.recognises(first):
            return _guarded(importer, Log(path, importer.title, options, rows))
    return None


def imported_archive(path: Path, options: ReadOptions) -> Iterator[tuple[str, Row]] | None:
    """Return the records of a zipped log, or None for any other zip file."""
    if not inspect_archive.is_log(path):
        return None
    importer = inspect_ai.IMPORTER
    return _guarded(importer, Log(path, importer.title, options, inspect_archive.rows(path)))


def leading_files(paths: list[Path]) -> list[Path]:
    """Leave out the files that only go with a log among them, so that no row comes twice."""
    companions = {path for importer in IMPORTERS for path in importer.companions(paths)}
    return [path for path in paths if path not in companions]


def _guarded(importer: Importer, log: Log) -> Iterator[tuple[str, Row]]:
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
