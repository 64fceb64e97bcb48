"""The sentences of an answer, and the answer without some of them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from knowwhen.text import claims
from knowwhen.text.blocks import Block, Kind, split_blocks
from knowwhen.text.boundaries import guess_language, sentence_spans
from knowwhen.text.citations import SOURCES_TITLE, is_reference
from knowwhen.text.trimming import Piece, trimmed

ENDS_IN_COLON = re.compile(r"[:：][*_]{0,3}$")


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence, a heading, a row of a table, a formula or a block of code.

    Its offsets count code points, and leave out the bullet or number of a list's item.
    """

    start: int
    end: int
    text: str
    is_claim: bool  # False for greetings, offers of help, lead-ins, titles and citations.


def split_sentences(text: str) -> list[Sentence]:
    """Split a text into sentences, in order."""
    return [sentence for _, sentences, _ in _read(text) for sentence in sentences]


def without_sentences(text: str, starts: Collection[int | None]) -> str:
    """Return a text without the sentences that have these starts, and still well formed.

    The other sentences stay word for word, and lists are renumbered. A heading, lead-in, table
    header or reference goes with the last sentence that it served. With no claim left, the result
    is empty.
    """
    if not starts:
        return text
    pieces = [
        Piece(
            block,
            spans=[(one.start, one.end) for one in sentences],
            kept=[one.start not in starts for one in sentences],
            claims=[one.is_claim for one in sentences],
            leads_in=bool(ENDS_IN_COLON.search(text[block.start : block.end][-4:])),
            is_reference=refers,
        )
        for block, sentences, refers in _read(text)
    ]
    return trimmed(text, pieces)


def _read(text: str) -> list[tuple[Block, list[Sentence], bool]]:
    """Return each block with its sentences, and whether it is an entry in a list of sources."""
    blocks, language = split_blocks(text), guess_language(text)
    found = []
    above, under_sources = "", False
    for block in blocks:
        content = text[block.start : block.end]
        is_prose = block.kind in (Kind.PARAGRAPH, Kind.ITEM)
        refers = is_prose and bool(above) and is_reference(content, under_sources=under_sources)
        if refers or claims.is_signature(content, above):
            sentences = [Sentence(block.start, block.end, content, is_claim=False)]
        else:
            sentences = list(_sentences(block, content, language, is_last=block is blocks[-1]))
        found.append((block, sentences, refers))
        under_sources = (under_sources and refers) or bool(SOURCES_TITLE.fullmatch(content))
        above = content
    if not any(one.is_claim for _, sentences, _ in found for one in sentences):
        for block, sentences, _ in found:
            sentences[:] = [replace(one, is_claim=_is_the_answer(one, block)) for one in sentences]
    return found


def _sentences(block: Block, content: str, language: str, *, is_last: bool) -> Iterator[Sentence]:
    """Yield the sentences of one block."""
    if block.kind in (Kind.PARAGRAPH, Kind.ITEM):
        for start, end in sentence_spans(content, language):
            said = content[start:end]
            introduces = end == len(content) and not is_last and ENDS_IN_COLON.search(said[-4:])
            # An item such as "1. Lisbon:" says that its subject belongs in the list.
            is_label = block.kind is Kind.ITEM and start == 0
            is_lead_in = introduces and not is_label and claims.is_bare_lead_in(said)
            is_claim = not is_lead_in and not claims.is_courtesy(said)
            yield Sentence(block.start + start, block.start + end, said, is_claim)
    elif block.kind is Kind.HEADING:
        is_empty = claims.is_title(content) and not is_last
        yield Sentence(
            block.start, block.end, content, not (is_empty or claims.is_courtesy(content))
        )
    elif block.kind is not Kind.RULE:
        yield Sentence(block.start, block.end, content, block.kind is not Kind.TABLE_HEADER)


def _is_the_answer(sentence: Sentence, block: Block) -> bool:
    """Tell whether a sentence answers, in a text where no other claims anything."""
    if block.kind is Kind.HEADING:
        return not claims.is_courtesy(sentence.text)
    return claims.is_assent(sentence.text) or is_reference(sentence.text, under_sources=False)
