"""Take sentences out of a text, and mend the lists, tables and sections that held them."""

import re
from dataclasses import dataclass
from itertools import pairwise

from knowwhen.text.blocks import Block, Kind, are_adjacent
from knowwhen.text.citations import NUMBERED_MARK, cited_numbers

ITEM_NUMBER = re.compile(r"\d+|\b[a-h](?=[.)])")


@dataclass(slots=True)
class Piece:
    """A block, with where each of its sentences is, whether it stays and whether it claims."""

    block: Block
    spans: list[tuple[int, int]]
    kept: list[bool]
    claims: list[bool]
    leads_in: bool  # It ends in a colon.
    is_reference: bool

    @property
    def stays(self) -> bool:
        return any(self.kept) or self.block.kind is Kind.RULE

    @property
    def keeps_a_claim(self) -> bool:
        return any(kept and claims for kept, claims in zip(self.kept, self.claims, strict=True))


def trimmed(text: str, pieces: list[Piece]) -> str:
    """Return the text of the sentences that stay."""
    parents = _parents(text, pieces)
    _drop_uncited_references(text, pieces)
    _drop_orphans(pieces, parents)
    if not any(piece.keeps_a_claim for piece in pieces):
        return ""
    return _joined(text, pieces, _margins(text, pieces, parents))


def _parents(text: str, pieces: list[Piece]) -> list[int | None]:
    """Return for each piece the index of the heading, lead-in, item or header that it is under."""
    parents: list[int | None] = []
    open_pieces: list[int] = []
    for index in range(len(pieces)):
        while open_pieces and not _holds(text, pieces, open_pieces[-1], index):
            open_pieces.pop()
        parents.append(open_pieces[-1] if open_pieces else None)
        open_pieces.append(index)
    return parents


def _holds(text: str, pieces: list[Piece], parent: int, index: int) -> bool:
    """Tell whether a piece is under another, given that all those between them are."""
    above, block = pieces[parent].block, pieces[index].block
    if block.kind is Kind.HEADING:
        introduced = pieces[parent].leads_in and above.kind is Kind.PARAGRAPH
        if introduced:
            return pieces[parent + 1].block.kind is Kind.HEADING
        return above.kind is Kind.HEADING and above.level < block.level
    if above.kind is Kind.HEADING:
        return True
    if above.kind is Kind.TABLE_HEADER:
        return block.kind is Kind.TABLE_ROW
    if above.kind is Kind.ITEM and (block.indent > above.indent or block.kind is Kind.ITEM):
        is_bullet_of_a_step = _number(text, above) is not None and _number(text, block) is None
        return block.indent > above.indent or (block.indent == above.indent and is_bullet_of_a_step)
    if not pieces[parent].leads_in:
        return False
    first = pieces[parent + 1].block
    if index == parent + 1 or first.kind is Kind.HEADING:
        return True
    if block.kind is Kind.PARAGRAPH and block.indent <= first.indent:
        is_in_a_run = are_adjacent(text, pieces[index - 1].block, block)
        return first.kind is Kind.PARAGRAPH and (is_in_a_run or pieces[index].is_reference)
    in_table = first.kind is Kind.TABLE_HEADER and block.kind is Kind.TABLE_ROW
    return block.kind is first.kind or block.indent > first.indent or in_table


def _drop_uncited_references(text: str, pieces: list[Piece]) -> None:
    """Drop the entries in a list of sources that only dropped sentences cited."""
    cited: dict[bool, set[int]] = {True: set(), False: set()}
    for piece in pieces:
        if not piece.is_reference:
            for (start, end), kept in zip(piece.spans, piece.kept, strict=True):
                cited[kept] |= cited_numbers(text[start:end])
    uncited = cited[False] - cited[True]
    for above, piece in pairwise(pieces):
        if not piece.is_reference:
            continue
        mark = NUMBERED_MARK.match(text, piece.block.start)
        numbers = cited_numbers(mark[0]) if mark else {_number(text, piece.block)}
        cites_the_line_above = not above.is_reference and any(above.claims)
        is_attached = cites_the_line_above and are_adjacent(text, above.block, piece.block)
        if numbers <= uncited or (is_attached and not mark and not above.stays):
            piece.kept = [False]


def _drop_orphans(pieces: list[Piece], parents: list[int | None]) -> None:
    """Drop each heading, lead-in and table header that has lost all that it introduced."""
    had_content, has_content = [False] * len(pieces), [False] * len(pieces)
    for index in reversed(range(len(pieces))):
        piece, kind = pieces[index], pieces[index].block.kind
        is_orphan = had_content[index] and not has_content[index]
        if is_orphan and (piece.leads_in or kind in (Kind.HEADING, Kind.TABLE_HEADER)):
            piece.kept[-1] = False
        if kind is Kind.TABLE_HEADER and has_content[index]:
            piece.kept = [True]
        if (parent := parents[index]) is not None:
            # A list of sources is content only for its own title.
            counts = piece.is_reference and not any(pieces[index - 1].claims[-1:])
            had_content[parent] |= had_content[index] or any(piece.claims) or counts
            has_content[parent] |= (
                has_content[index] or piece.keeps_a_claim or (counts and piece.stays)
            )


def _margins(text: str, pieces: list[Piece], parents: list[int | None]) -> list[str]:
    """Return what stands before each piece's first sentence, with lists renumbered.

    An item whose parent is gone moves up to that one's indentation, as it would else read as code.
    """
    margins, indents = list[str](), list[str]()
    lists: dict[int, tuple[int, int]] = {}  # By indentation: the last number, and how many went.
    for piece, parent in zip(pieces, parents, strict=True):
        block = piece.block
        indent, marker = (
            text[block.line_start : block.marker_start],
            text[block.marker_start : block.start],
        )
        can_move = block.kind in (Kind.ITEM, Kind.PARAGRAPH)
        if can_move and parent is not None and (above := pieces[parent]).block.kind is Kind.ITEM:
            indent = indents[parent] + (indent[above.block.indent :] if above.stays else "")
        # Sources keep the numbers that they are cited by.
        if (number := _number(text, block)) is not None and not piece.is_reference:
            last, gone = lists.get(block.indent, (number, 0))
            gone = gone if number == last + 1 else 0
            lists[block.indent] = number, gone + (not piece.stays)
            marker = _renumbered(marker, number - gone) if gone else marker
        indents.append(indent)
        margins.append(indent + marker)
    return margins


def _renumbered(marker: str, number: int) -> str:
    letter = chr(ord("a") + number - 1)
    return ITEM_NUMBER.sub(lambda old: str(number) if old[0].isdigit() else letter, marker, 1)


def _number(text: str, block: Block) -> int | None:
    """Return the number of an item, counting letters from 1."""
    found = ITEM_NUMBER.search(text, block.marker_start, block.start)
    if not found:
        return None
    return int(found[0]) if found[0].isdigit() else ord(found[0]) - ord("a") + 1


def _joined(text: str, pieces: list[Piece], margins: list[str]) -> str:
    """Join what stays, with the widest of the gaps that stood between."""
    parts: list[str] = []
    gap, end = "", 0
    for piece, margin in zip(pieces, margins, strict=True):
        gap = max(
            gap, text[end : piece.block.line_start], key=lambda gap: gap.count("\n") + bool(gap)
        )
        end = piece.block.end
        if piece.stays:
            parts += [gap if parts else "", margin, _content(text, piece)]
            gap = ""
    return "".join(parts)


def _content(text: str, piece: Piece) -> str:
    """Return a block's sentences that stay."""
    if all(piece.kept):
        return text[piece.block.start : piece.block.end]
    parts, space = [], ""
    following = [start for start, _ in piece.spans[1:]] + [piece.block.end]
    for (start, end), after, kept in zip(piece.spans, following, piece.kept, strict=True):
        if kept:
            parts += [space, text[start:end]]
            space = text[end:after]
    return "".join(parts)
