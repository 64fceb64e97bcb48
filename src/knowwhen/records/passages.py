"""Passages of the user's documents, and those that were looked up for one record."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Passage:
    """A paragraph or so of a document."""

    source: str  # Where a person can find it, such as "guide.pdf, page 3".
    title: str  # That of its document and section, which is searched with the text.
    text: str

    @property
    def titled(self) -> str:
        return f"{self.title}\n{self.text}" if self.title else self.text


@dataclass(frozen=True, slots=True)
class Hit:
    """A passage that a search found."""

    passage: Passage
    score: float  # Its BM25 score for the question alone.


@dataclass(frozen=True, slots=True)
class LookUp:
    """What the documents have on one question and its answer."""

    hits: tuple[Hit, ...]  # For the question, the best first.
    with_answer: Hit | None  # The best for the question and the answer's key terms together.
    for_claims: tuple[Passage, ...]  # The best for each sentence, if the answer has several.
    rarity: Mapping[str, float]  # The inverse document frequency of each term that was needed.
