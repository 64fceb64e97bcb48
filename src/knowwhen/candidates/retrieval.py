"""Find the passage of a corpus that best matches a question."""

import gzip
import json
from collections.abc import Sequence
from typing import Self

from knowwhen.errors import InputError
from knowwhen.records.fields import parse_text
from knowwhen.records.sources import Source, source_name
from knowwhen.records.system_files import Layout, read_system_file
from knowwhen.text.words import STOP_WORDS, sentences, words

SENTENCES = 3


class Corpus:
    def __init__(self, passages: Sequence[tuple[str, str]]) -> None:
        """Each passage is a title, which may be empty, and a text."""
        import bm25s

        self._passages = passages
        self._index = bm25s.BM25()
        self._index.index(
            [_terms(f"{title} {text}") for title, text in passages], show_progress=False
        )

    @classmethod
    def read(cls, source: Source) -> Self:
        """Take records with `text` and perhaps `title`, or a passage on each line."""
        file = read_system_file(source, Layout(["text"], False, ""), "The corpus")
        entries = (
            entry.parsed(dict.fromkeys(("title", "text"), parse_text)) for entry in file.entries
        )
        passages = [(entry.fields.get("title", ""), entry["text"]) for entry in entries]
        if not (passages := [own for own in passages if _terms(own[1])]):
            raise InputError(f"{source_name(source, 'The corpus')} has no text. Give passages.")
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


def _terms(text: str) -> list[str]:
    return [word for word in words(text) if word not in STOP_WORDS]
