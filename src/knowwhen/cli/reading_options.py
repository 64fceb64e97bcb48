"""The flags that say how to read a file. Every command that reads one gets them from here."""

import inspect
import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from knowwhen.cli.options import given, option, switch
from knowwhen.errors import InputError, flag_name
from knowwhen.files import check_distinct, check_writable, is_stream

if TYPE_CHECKING:
    from knowwhen.records.options import ReadOptions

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
INPUTS = ("file", "files", "questions", "facts", "train", "sentences", "prompts")


def reading_files(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        from knowwhen.records.options import reading_with

        flags = {name: arguments.pop(name) for name in FLAGS}
        with reading_with(_options(given(flags, tuple(FLAGS)), arguments)), _each_note_once():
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


def _options(flags: dict[str, Any], arguments: dict[str, Any]) -> "ReadOptions":
    from knowwhen.records.bad_rows import BadRows
    from knowwhen.records.listing import BAD_ROWS
    from knowwhen.records.options import ReadOptions

    pairs = [text.partition("=") for text in flags.pop("map", ())]
    mapping = {name.strip(): column for name, equals, column in pairs if equals}
    if len(mapping) < len(pairs):
        raise InputError(
            "--map takes each field once, with its column. Write it like answer=reply."
        )
    output, bad_rows = arguments.get("output"), None
    if isinstance(output, list | tuple):  # `compare` writes several formats.
        output = next(iter(output), None)
    if flags.pop("skip_bad_rows", False):
        inputs = [arguments[name] for name in INPUTS if arguments.get(name)]
        first = inputs[0][0] if inputs and isinstance(inputs[0], list) else next(iter(inputs), "")
        name = "".join(own for own in Path(first).name if own not in "*?[]").strip("-.") or "input"
        beside = output.resolve() if output and output.is_dir() else output
        path = Path(f"{beside if beside and not is_stream(beside) else name}{BAD_ROWS}")
        check_distinct([Path(first)], [path])
        check_writable(path)
        bad_rows = BadRows(path)
    return ReadOptions(**flags, map=mapping, bad_rows=bad_rows, output=output)


def as_typed(present: dict[str, Any]) -> str:
    """Return these flags as a shell would take them again."""
    parts = []
    for name, value in given(present, tuple(FLAGS)).items():
        for each in value if isinstance(value, list | tuple) else [value]:
            parts += [flag_name(name)] if each is True else [flag_name(name), str(each)]
    return shlex.join(parts)
