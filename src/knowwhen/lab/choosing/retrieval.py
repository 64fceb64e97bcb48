"""Find the passage of a corpus that best matches a question."""

import gzip
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from knowwhen.documents.bm25 import Bm25
from knowwhen.documents.collection import read_documents
from knowwhen.documents.index import INDEX_PATTERN, DocumentIndex
from knowwhen.documents.listed import listed_passages, rows_of
from knowwhen.errors import InputError
from knowwhen.records.formats.extensions import DELIMITERS, suffix_of
from knowwhen.records.formats.text import read_lines
from knowwhen.records.passages import Passage
from knowwhen.records.sources import Source, source_name
from knowwhen.records.system_files import RECORD_SUFFIXES
from knowwhen.text.words import STOP_WORDS, sentences, words

SENTENCES = 3


class Corpus:
    """Passages with a BM25 index."""

    def __init__(self, passages: Sequence[tuple[str, str]]) -> None:
        """Each passage is a title, which may be empty, and a text."""
        self._passages = passages
        self._index = Bm25.build(_terms(f"{title} {text}") for title, text in passages)

    @classmethod
    def read(cls, source: Source) -> Self:
        """Take documents or their index, records with a `text`, or a passage on each line."""
        name = source_name(source, "The corpus")
        passages = [(p.title, p.text) for p in _passages(source, name) if _terms(p.text)]
        if not passages:
            raise InputError(f"{name} has no text. Give passages.")
        return cls(passages)

    def to_bytes(self) -> bytes:
        return gzip.compress(json.dumps(self._passages).encode(), mtime=0)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls([(title, text) for title, text in json.loads(gzip.decompress(content))])

    def best(self, question: str) -> str:
        """Return the opening of the best passage, or nothing if none shares a word."""
        if not (scores := self._index.scores(_terms(question))).any():
            return ""
        title, text = self._passages[int(scores.argmax())]
        opening = " ".join(sentences(text)[:SENTENCES])
        return f"{title}: {opening}" if title else opening


def _passages(source: Source, name: str) -> Iterable[Passage]:
    if not isinstance(source, str | os.PathLike):
        return listed_passages(name, rows_of(source))
    path = Path(source)
    if indexes := sorted(path.glob(INDEX_PATTERN), key=lambda file: file.stat().st_mtime):
        index = DocumentIndex(indexes[-1])
        return map(index.passage, range(len(index)))
    if path.is_dir():
        return (passage for document in read_documents(path) for passage in document.passages)
    if _holds_records(path):
        return listed_passages(name, rows_of(source))
    lines = enumerate(read_lines(path), start=1)
    return (Passage(f"{source}, line {n}", "", line.strip()) for n, line in lines)


def _holds_records(path: Path) -> bool:
    """Tell a file of records from one with a passage on each line."""
    if suffix_of(path) in {".json", *DELIMITERS, *RECORD_SUFFIXES}:
        return True
    return next(filter(str.strip, read_lines(path)), "").lstrip().startswith('{"')


def _terms(text: str) -> list[str]:
    return [word for word in words(text) if word not in STOP_WORDS]
