"""The flags that say how to read a file. Every command that reads one gets them from here."""

import inspect
import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from knowwhen.cli.options import given, option, switch
from knowwhen.errors import InputError, flag_name

PANEL = "Reading your files"
FLAGS: dict[str, Any] = {
    "map": Annotated[
        list[str] | None,
        option(PANEL, "Where a field is, as in `answer=reply.text`. May be repeated.", "F=COLUMN"),
    ],
    "label_threshold": Annotated[
        float | None, option(PANEL, "The lowest score in `correct` that is right.", "N")
    ],
    "skip_bad_rows": Annotated[
        bool, switch(PANEL, "--skip-bad-rows", "Count them, and move them to a side file.")
    ],
    "scorer": Annotated[
        str | None, option(PANEL, "Whose grades to take from a log. Commas give fallbacks.", "NAME")
    ],
    "requests": Annotated[Path | None, option(PANEL, "The requests of an OpenAI batch.", "FILE")],
    "sheet": Annotated[str | None, option(PANEL, "Which sheet of a workbook.", "NAME")],
    "header_row": Annotated[int | None, option(PANEL, "The row that names the columns.", "N")],
    "delimiter": Annotated[str | None, option(PANEL, "What separates cells, or `tab`.", "CHAR")],
    "decimal": Annotated[str | None, option(PANEL, "The decimal mark: `,` or `.`", "CHAR")],
    "encoding": Annotated[str | None, option(PANEL, "Such as `cp1251` or `shift_jis`.", "NAME")],
}


def reading_files(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = given({name: arguments.pop(name) for name in FLAGS}, tuple(FLAGS))
        with _reading(command.__name__, flags, arguments), _each_note_once():
            command(**arguments)

    signature = inspect.signature(command)
    added = (
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if name == "skip_bad_rows" else None,
            annotation=annotation,
        )
        for name, annotation in FLAGS.items()
    )
    vars(with_flags)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), *added]
    )
    with_flags.__annotations__ = command.__annotations__ | FLAGS
    return with_flags


@contextmanager
def _each_note_once() -> Iterator[None]:
    """A command may read one file several times."""
    said: set[str] = set()

    def is_new(note: logging.LogRecord) -> bool:
        before = len(said)
        said.add(note.getMessage())
        return len(said) > before

    logging.getLogger("knowwhen").addFilter(is_new)
    try:
        yield
    finally:
        logging.getLogger("knowwhen").removeFilter(is_new)


@contextmanager
def _reading(command: str, flags: dict[str, Any], arguments: dict[str, Any]) -> Iterator[None]:
    from knowwhen.records.bad_rows import setting_aside
    from knowwhen.records.options import ReadOptions, reading_with

    mapping, skips = _parse_map(flags.pop("map", ())), flags.pop("skip_bad_rows", False)
    output = next(_paths(arguments.get("output")), None)
    inputs = [path for name, own in arguments.items() if name != "output" for path in _paths(own)]
    written = None if arguments.get("dry_run") else output
    with (
        setting_aside(command, inputs, written, skips=skips) as bad_rows,
        reading_with(ReadOptions(**flags, map=mapping, bad_rows=bad_rows, output=output)),
    ):
        yield


def _paths(argument: object) -> Iterator[Path]:
    items = argument if isinstance(argument, list) else [argument]
    return (item for item in items if isinstance(item, Path))


def _parse_map(texts: Sequence[str]) -> dict[str, str]:
    pairs = (text.partition("=") for text in texts)
    mapping = {name.strip(): column for name, equals, column in pairs if equals}
    if len(mapping) < len(texts):
        raise InputError(
            "--map takes each field once, with its column. Write it like answer=reply."
        )
    return mapping


def as_typed(present: dict[str, Any]) -> str:
    """Return these flags as a shell would take them again."""
    parts = []
    for name, value in given(present, tuple(FLAGS)).items():
        for each in value if isinstance(value, list | tuple) else [value]:
            parts += [flag_name(name)] if each is True else [flag_name(name), str(each)]
    return shlex.join(parts)
