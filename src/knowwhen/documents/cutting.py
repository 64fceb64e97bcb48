"""Cut the paragraphs of a document into passages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from knowwhen.records.passages import Passage
from knowwhen.text.boundaries import guess_language, sentence_spans

LONGEST_PASSAGE, LONGEST_TITLE = 900, 200  # In characters.
STRETCH = re.compile(rf"(?s)\S.{{0,{LONGEST_PASSAGE - 2}}}(?=\s|\Z)|\S{{1,{LONGEST_PASSAGE}}}")


@dataclass(frozen=True, slots=True)
class Paragraph:
    """A paragraph, an item of a list or a row of a table, with where it stands."""

    place: str  # A page or a heading, or nothing.
    title: str
    text: str


class Outline:
    """The headings that stand above the paragraph that is being read."""

    def __init__(self, title: str = "") -> None:
        self._headings = {0: title}

    def enter(self, level: int, heading: str) -> None:
        above = {depth: text for depth, text in self._headings.items() if depth < level}
        self._headings = above | {level: " ".join(heading.split())}

    def paragraph(self, text: str) -> Paragraph:
        headings = [heading for heading in dict.fromkeys(self._headings.values()) if heading]
        place = f"“{headings[-1][:LONGEST_TITLE]}”" if len(self._headings) > 1 and headings else ""
        return Paragraph(place, ": ".join(headings)[-LONGEST_TITLE:], text)


def passages_of(name: str, paragraphs: Iterable[Paragraph]) -> Iterator[Passage]:
    """Join short paragraphs and cut long ones. No passage crosses a page or a heading."""
    for (place, title), together in groupby(paragraphs, lambda each: (each.place, each.title)):
        source, text = f"{name}, {place}" if place else name, ""
        for joint, piece in (pair for paragraph in together for pair in _pieces(paragraph.text)):
            if text and len(text) + len(piece) >= LONGEST_PASSAGE:
                yield Passage(source, title, text)
                text = ""
            text += joint + piece if text else piece
        if text:
            yield Passage(source, title, text)


def _pieces(paragraph: str) -> Iterator[tuple[str, str]]:
    """Yield a paragraph whole or, if it is long, by sentence, each with the space before it."""
    text = " ".join(paragraph.split())
    if len(text) <= LONGEST_PASSAGE:
        yield from [("\n", text)] if text else []
        return
    for start, end in sentence_spans(text, guess_language(text)):
        for stretch in STRETCH.findall(text[start:end]):
            yield " " if start else "\n", stretch
