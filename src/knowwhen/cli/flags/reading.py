"""The flags that say how to read a file. Every command that reads one has them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from knowwhen.cli.flags.declaring import call_with_flags, given, option, switch
from knowwhen.cli.output import each_note_once
from knowwhen.errors import InputError, flag_name

PANEL = "Reading your files"
REQUESTS_HELP = "The requests of an OpenAI batch."
DELIMITER_HELP = "What separates cells, or `tab`."
ENCODING_HELP = "Such as `cp1251` or `shift_jis`."


@dataclass(kw_only=True)
class ReadingFlags:
    """The fields of `ReadOptions`, as they are typed."""

    map: Annotated[
        list[str] | None,
        option(PANEL, "Where a field is, as in `answer=reply.text`. May be repeated.", "F=COLUMN"),
    ] = None
    label_threshold: Annotated[
        float | None, option(PANEL, "The lowest score in `correct` that is right.", "N")
    ] = None
    skip_bad_rows: Annotated[
        bool, switch(PANEL, "--skip-bad-rows", "Count them, and move them to a side file.")
    ] = False
    scorer: Annotated[
        str | None, option(PANEL, "Whose grades to take from a log. Commas give fallbacks.", "NAME")
    ] = None
    requests: Annotated[Path | None, option(PANEL, REQUESTS_HELP, "FILE")] = None
    sheet: Annotated[str | None, option(PANEL, "Which sheet of a workbook.", "NAME")] = None
    header_row: Annotated[int | None, option(PANEL, "The row that names the columns.", "N")] = None
    delimiter: Annotated[str | None, option(PANEL, DELIMITER_HELP, "CHAR")] = None
    decimal: Annotated[str | None, option(PANEL, "The decimal mark: `,` or `.`", "CHAR")] = None
    encoding: Annotated[str | None, option(PANEL, ENCODING_HELP, "NAME")] = None

    def as_typed(self) -> str:
        """Return the given flags as a shell would take them again."""
        words = []
        for name, value in given(self).items():
            for item in _as_list(value):
                words += [flag_name(name)] if item is True else [flag_name(name), str(item)]
        return shlex.join(words)


@contextmanager
def reading_files(command: str, values: Mapping[str, Any]) -> Iterator[None]:
    """Apply the reading flags among a command's `values` to every file that the block reads."""
    from knowwhen.records.bad_rows import setting_aside
    from knowwhen.records.options import ReadOptions, reading_with

    flags = given(call_with_flags(ReadingFlags, values))
    mapping, skips = _parse_map(flags.pop("map", ())), flags.pop("skip_bad_rows", False)
    paths = {
        name: [item for item in _as_list(value) if isinstance(item, Path)]
        for name, value in values.items()
        if name not in flags
    }
    output = next(iter(paths.pop("output", ())), None)
    inputs = [path for named in paths.values() for path in named]
    written = None if values.get("dry_run") else output
    with (
        setting_aside(command, inputs, written, skips=skips) as bad_rows,
        reading_with(ReadOptions(**flags, map=mapping, bad_rows=bad_rows, output=output)),
        each_note_once(),
    ):
        yield


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _parse_map(texts: Sequence[str]) -> dict[str, str]:
    pairs = (text.partition("=") for text in texts)
    mapping = {name.strip(): column for name, equals, column in pairs if equals}
    if len(mapping) < len(texts):
        raise InputError(
            "--map takes each field once, with its column. Write it like answer=reply."
        )
    return mapping
