"""Gold files and systems' outputs, in ExplainaBoard's formats or as records."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.records.columns import listed
from knowwhen.records.fields import PARSERS, field_error, field_name, is_blank, parses
from knowwhen.records.formats.detection import is_json_document, is_text
from knowwhen.records.formats.extensions import JSON, READABLE, suffix_of
from knowwhen.records.formats.json_files import read_json
from knowwhen.records.formats.text import read_lines
from knowwhen.records.listing import is_several
from knowwhen.records.names import FIELD_OF, key_of
from knowwhen.records.options import ReadOptions, options_for
from knowwhen.records.record import PlacedRows, Row
from knowwhen.records.sources import Source, placed_rows, source_name
from knowwhen.storage.files import StrPath

Parser = Callable[[object], Any]

RECORD_SUFFIXES = READABLE - {".tsv"}
# ExplainaBoard's own names, which its tasks read in their own way.
KEPT = ("answers", "options", "predicted_answer")
HEADER_KEYS = ("metadata", "user_defined_metadata_configs")
_HEADER_WORDS = """aspect gold hyp hypothesis id input label output pred predicted predicted_label
    prediction premise ref reference sentence sentence1 sentence2 source src summary target text
    text1 text2 tgt translation true_label"""
HEADER_WORDS = frozenset(_HEADER_WORDS.split())
DOCUMENT_START = "-DOCSTART-"


@dataclass(frozen=True, slots=True)
class FileEntry:
    """One example in one file."""

    place: str
    fields: Row
    first_line: int | None = None  # Where each token has a line of its own.

    def __getitem__(self, name: str) -> Any:
        self.require(name)
        return self.fields[name]

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.fields:
                found = listed([self.fields])
                raise InputError(
                    f"{self.place}: there is no {name!r}. Its fields are: {found}. Add it, or "
                    f"check {setting('task')} and {setting('gold')}."
                )

    def place_of_token(self, position: int) -> str:
        if self.first_line is None:
            return f"{self.place}, token {position + 1}"
        return f"{self.place}, line {self.first_line + position}"

    def parsed(self, parsers: Mapping[str, Parser]) -> "FileEntry":
        """Give the named fields their types. A null counts as absent, but empty text is text."""
        fields = dict(self.fields)
        for name in fields.keys() & parsers.keys():
            value = fields.pop(name)
            try:
                if not is_blank(value):
                    fields[name] = parsers[name](value)
                elif isinstance(value, str) and parses(parsers[name], ""):
                    fields[name] = parsers[name]("")
            except ValueError as problem:
                raise field_error(self.place, name, value, problem) from None
        return FileEntry(self.place, fields, self.first_line)


@dataclass(frozen=True, slots=True)
class TextLayout:
    """What the columns of a file hold, if it has no header to say so."""

    columns: Sequence[str]
    token_lines: bool  # CoNLL: a line for each token, and a blank one after each sentence.
    remedy: str
    # For an output of one column: what its lines hold if they all have tabs. None: just text.
    wider: Sequence[str] | None = None


@dataclass(frozen=True, slots=True)
class SystemFile:
    """The examples of a gold file or of one system's output."""

    name: str
    entries: list[FileEntry]
    header: Mapping[str, Any] = field(default_factory=dict)
    blank_tail: int = 0  # How many of the last entries are empty lines, and may be no examples.

    def only(self, rows: Iterable[int]) -> "SystemFile":
        return SystemFile(self.name, [self.entries[row] for row in rows], self.header)

    def other_than(self, rows: Iterable[int]) -> list[FileEntry]:
        """Return the entries outside these rows, but for the blank lines at the end."""
        others = set(range(len(self.entries) - self.blank_tail)) - set(rows)
        return self.only(sorted(others)).entries


def read_system_file(
    source: Source, layout: TextLayout | None, in_memory: str, *, as_records: bool = False
) -> SystemFile:
    """Read a gold file or a system's output.

    Without a `layout` the file must name its fields. `in_memory` is the name for data that is no
    file.
    """
    name = source_name(source, in_memory)
    rows = placed_rows(source, recognises=as_records, kept=KEPT)
    if as_records and options_for(source).bad_rows:
        rows = _without_bad_rows(rows, options_for(source))
    if not isinstance(source, str | os.PathLike):
        file = _from_rows(name, ((f"{name}, {place.lower()}", row) for place, row in rows))
    elif is_several(source) or not is_text(source):
        file = _from_rows(name, rows)
    elif layout is None or suffix_of(Path(source)) in RECORD_SUFFIXES:
        file = _from_rows(name, rows, header_of(source))
    else:
        file = _read_text(source, name, layout, rows)
    if len(file.entries) == file.blank_tail:
        raise InputError(f"{name} has no rows. Give at least one example.")
    return file


def _without_bad_rows(rows: PlacedRows, options: ReadOptions) -> PlacedRows:
    for place, row in rows:
        for name in ("correct", "confidence", "decision"):
            try:
                if not is_blank(row.get(name)):
                    PARSERS[name](row[name])
            except ValueError as problem:
                options.reject(place, field_error(place, name, row[name], problem), row)
                break
        else:
            yield place, row


def header_of(path: StrPath) -> Mapping[str, Any]:
    """Return what a JSON file says about its rows."""
    if is_several(path) or suffix_of(Path(path)) != JSON or not is_json_document(path):
        return {}
    document = read_json(path)[1]
    return next((document[key] for key in HEADER_KEYS if isinstance(document.get(key), dict)), {})


def _from_rows(name: str, rows: PlacedRows, header: Mapping[str, Any] | None = None) -> SystemFile:
    return SystemFile(name, [FileEntry(place, row) for place, row in rows], header or {})


def _read_text(path: StrPath, name: str, layout: TextLayout, as_table: PlacedRows) -> SystemFile:
    """Read lines of text by their `layout`, or `as_table` if the file names its own fields."""
    lines = [line.rstrip("\r\n") for line in read_lines(path)]
    first = next(filter(str.strip, lines), "")
    names = {field_name(cell.strip()) for cell in first.split("\t")}
    has_header = suffix_of(Path(path)) == ".tsv" and _is_header(names, layout, path)
    if has_header or _is_record(first, layout):
        return _from_rows(name, as_table)
    if layout.token_lines:
        return SystemFile(name, list(_sentences(lines, name, layout)))
    layout = _widened(layout, lines, name)
    if len(layout.columns) > 1:
        if {cell.strip().lower() for cell in first.split("\t")} <= HEADER_WORDS:
            raise InputError(
                f"{name}: its first line looks like a header. Remove it, or name the file .tsv and "
                f"its columns {', '.join(layout.columns)}."
            )
        rows = _cells(lines, name, layout, lambda line: line.split("\t"))
        return SystemFile(name, [_entry(f"{name}, line {n}", row, layout) for n, row in rows])
    entries = [_entry(f"{name}, line {n}", [line], layout) for n, line in enumerate(lines, start=1)]
    filled = max((n for n, line in enumerate(lines, start=1) if line.strip()), default=0)
    return SystemFile(name, entries, blank_tail=len(lines) - filled)


def _is_header(names: set[str], layout: TextLayout, path: StrPath) -> bool:
    fields = {FIELD_OF.get(key_of(name), name) for name in names}
    return {*names, *fields, *options_for(path).map} >= set(layout.columns)


def _widened(layout: TextLayout, lines: Sequence[str], name: str) -> TextLayout:
    """Return the wider layout if every line of a one-column output has tabs."""
    widths = {line.count("\t") + 1 for line in lines if line.strip()}
    has_cells = any("\t" in line.strip() for line in lines) and len(widths) == 1
    if layout.wider is None or not has_cells:
        return layout
    if widths != {len(layout.wider)}:
        raise InputError(
            f"{name}: its lines have {widths.pop()} columns, but an output holds only "
            f"{layout.columns[0]}. Remove the others, or name the file .tsv and add a header."
        )
    return TextLayout(layout.wider, layout.token_lines, layout.remedy)


def _is_record(line: str, layout: TextLayout) -> bool:
    is_object = line.lstrip().startswith("{") and parses(json.loads, line)
    return is_object and layout.columns[-1] in json.loads(line)


def _entry(place: str, cells: list[str], layout: TextLayout) -> FileEntry:
    further = (f"column {number + 1}" for number in range(len(layout.columns), len(cells)))
    return FileEntry(place, dict(zip([*layout.columns, *further], cells, strict=True)))


def _cells(
    lines: Sequence[str], name: str, layout: TextLayout, split: Callable[[str], list[str]]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the lines that are not blank, which must all be as wide."""
    width, needed = 0, len(layout.columns)
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        cells = split(line)
        width = width or len(cells)
        if width < needed:
            raise InputError(
                f"{name}, line {number}: it has {count(width, 'column')}, but needs {needed}, with "
                f"tabs between: {', '.join(layout.columns)}. {layout.remedy}"
            )
        if len(cells) != width:
            raise InputError(
                f"{name}, line {number}: it has {count(len(cells), 'column')}, but the lines "
                f"before it have {width}. Mend the line. Text cannot hold a tab or a line break."
            )
        yield number, cells


def _sentences(lines: Sequence[str], name: str, layout: TextLayout) -> Iterator[FileEntry]:
    """Yield the sentences of a CoNLL file, which has a line for each token."""

    def split(line: str) -> list[str]:
        return line.split("\t" if "\t" in line else None)

    lines = ["" if line.startswith(DOCUMENT_START) else line.rstrip() for line in lines]
    sentences: list[tuple[int, list[list[str]]]] = []
    for number, cells in _cells(lines, name, layout, split):
        if not sentences or number > sentences[-1][0] + len(sentences[-1][1]):
            sentences.append((number, []))
        sentences[-1][1].append(cells)
    tags = len(layout.columns) - 1
    if sentences and (width := len(sentences[0][1][0])) > len(layout.columns):
        warn(
            f"{name} has {width} columns. The first is read as the token, and the last as "
            f"{' and '.join(layout.columns[1:])}. If that is wrong, remove the other columns."
        )
    for position, (number, rows) in enumerate(sentences, start=1):
        tokens, *others = map(list, zip(*rows, strict=True))
        fields = dict(zip(layout.columns, [tokens, *others[-tags:]], strict=True))
        yield FileEntry(f"{name}, sentence {position}", fields, number)
