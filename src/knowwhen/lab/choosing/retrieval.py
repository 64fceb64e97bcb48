"""Find the passage of a corpus that best matches a question."""

import gzip
import json
import os
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from knowwhen.errors import InputError, check_extra, setting, warn
from knowwhen.records.fields import field_error, is_blank, parse_text
from knowwhen.records.formats.extensions import DELIMITERS, suffix_of
from knowwhen.records.formats.text import read_lines
from knowwhen.records.record import Row
from knowwhen.records.sources import Source, placed_rows, source_name
from knowwhen.records.system_files import RECORD_SUFFIXES
from knowwhen.text.words import STOP_WORDS, sentences, words

SENTENCES = 3


class Corpus:
    """Passages with a BM25 index."""

    def __init__(self, passages: Sequence[tuple[str, str]]) -> None:
        """Each passage is a title, which may be empty, and a text."""
        check_extra("train", f"Searching a {setting('corpus')}", "bm25s")
        import bm25s

        self._passages = passages
        self._index = bm25s.BM25()
        terms = [_terms(f"{title} {text}") for title, text in passages]
        self._index.index(terms, show_progress=False)

    @classmethod
    def read(cls, source: Source) -> Self:
        """Take records with `text` and perhaps `title`, or a passage on each line."""
        name = source_name(source, "The corpus")
        passages, blank = [], []
        columns: dict[str, None] = {}
        for place, given in _rows(source):
            row = {str(column).strip().lower(): value for column, value in given.items()}
            columns |= dict.fromkeys(row)
            title, text = (_text(place, row, column) for column in ("title", "text"))
            if _terms(text):
                passages.append((title, text))
            elif not text:
                blank.append(place)
        if columns and "text" not in columns:
            raise InputError(
                f"{name} has no 'text' column. Its columns are: "
                f"{', '.join(map(reprlib.repr, list(columns)[:12]))}. Rename the one that holds "
                "the passages, or put a passage on each line of a .txt file."
            )
        if not passages:
            raise InputError(f"{name} has no text. Give passages.")
        if blank:
            warn(f"{blank[0]}: the passage has no 'text'. Such rows are left out: {len(blank):,}.")
        return cls(passages)

    def to_bytes(self) -> bytes:
        return gzip.compress(json.dumps(self._passages).encode(), mtime=0)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls([(title, text) for title, text in json.loads(gzip.decompress(content))])

    def best(self, question: str) -> str:
        """Return the opening of the best passage, or nothing if none shares a word."""
        known = [term for term in _terms(question) if term in self._index.vocab_dict]
        if not known:
            return ""
        title, text = self._passages[int(self._index.get_scores(known).argmax())]
        opening = " ".join(sentences(text)[:SENTENCES])
        return f"{title}: {opening}" if title else opening


def _rows(source: Source) -> Iterator[tuple[str, Row]]:
    """Yield each passage as a row, with its place for messages."""
    if isinstance(source, str | os.PathLike) and not _holds_records(Path(source)):
        lines = enumerate(read_lines(Path(source)), start=1)
        return ((f"{source}, line {n}", {"text": line}) for n, line in lines if line.strip())
    if isinstance(source, list | tuple):
        source = [{"text": item} if isinstance(item, str) else item for item in source]
    return placed_rows(source)


def _holds_records(path: Path) -> bool:
    """Tell a file of records from one with a passage on each line."""
    if suffix_of(path) in {".json", *DELIMITERS, *RECORD_SUFFIXES}:
        return True
    return next(filter(str.strip, read_lines(path)), "").lstrip().startswith('{"')


def _text(place: str, row: Row, column: str) -> str:
    try:
        return "" if is_blank(row.get(column)) else parse_text(row[column]).strip()
    except ValueError as problem:
        raise field_error(place, column, row[column], problem) from None


def _terms(text: str) -> list[str]:
    return [word for word in words(text) if word not in STOP_WORDS]
