"""The layout of an answer: its paragraphs, lists, tables, headings, code and formulas.

Answers are only roughly Markdown. A line break ends a paragraph, and `•` or `Step 2:` begins an
item, so a CommonMark parser would read them wrongly.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

LINE = re.compile(r"[^\r\n]+")
MARGIN = re.compile(
    r"(?:[\s\ufeff\u200b]|>(?=[\s>]|$)(?! ?\d))*"
)  # `>` quotes, unless it compares.
ITEM_MARKER = re.compile(
    r"(?:[-*+–—]\s|[•◦▪‣●·・]|\(?\d{1,3}[.)]\s|\d{1,3}(?:、|[．）](?!\d))|（\d{1,3}）"
    r"|\(?[a-h]\)\s|[a-h]\.\s|(?:\*\*)?[Ss]tep \d{1,3}(?:[:.)](?:\*\*)?|\*\*:)\s)"
    r"\s*(?:\[[ xX]\]\s+)?(?=\S)"
)
HEADING_MARKER = re.compile(r"#{1,6}\s+(?=\S)")
BOLD_LINE = re.compile(r"(\*\*|__)[^*_]{0,120}[^*_.!。]\1[:：]?")
RULE = re.compile(r"[-*_=─][-*_=─ ]{2,}")
TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|:+ \t]+")
FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
FORMULA_OPENING = re.compile(r"\$\$|\\\[|\\begin\{([a-zA-Z*]{1,20})\}")
ENDS_A_SENTENCE = re.compile(r"[.!?。！？।؟۔][\"”’)*_]{0,3}$")
SHORTEST_WRAPPED_LINE = 50
LONGEST_FORMULA = 40  # In lines. Without a limit, one that is never closed would swallow the text.
BOLD_HEADING_LEVEL = 7


class Kind(Enum):
    """What a block is."""

    PARAGRAPH = auto()
    ITEM = auto()
    HEADING = auto()
    TABLE_HEADER = auto()
    TABLE_ROW = auto()
    CODE = auto()
    FORMULA = auto()
    RULE = auto()


@dataclass(frozen=True, slots=True)
class Block:
    """One or more whole lines that belong together. Offsets are in code points."""

    kind: Kind
    line_start: int
    marker_start: int  # After the indentation.
    start: int  # After the bullet, the number or the `#`.
    end: int
    level: int = 0  # Of a heading.

    @property
    def indent(self) -> int:
        return self.marker_start - self.line_start


def split_blocks(text: str) -> list[Block]:
    """Split a text into blocks, which cover all but its blank lines."""
    lines = list(_lines(text))
    blocks: list[Block] = []
    index = 0
    while index < len(lines):
        previous = blocks[-1] if blocks else None
        block, index = _read_block(text, lines, index, previous)
        if previous and _continues(text, previous, block):
            kind = Kind.PARAGRAPH if previous.kind is Kind.FORMULA else previous.kind
            blocks[-1] = replace(previous, kind=kind, end=block.end)
        else:
            blocks.append(block)
    return blocks


def are_adjacent(text: str, above: Block, below: Block) -> bool:
    """Tell whether no blank line stands between two blocks that follow each other."""
    gap = text[above.end : below.line_start]
    return max(gap.count("\n"), gap.count("\r")) == 1


def _lines(text: str) -> Iterator[Block]:
    """Yield each line that is not blank, as a paragraph."""
    for line in LINE.finditer(text):
        margin = MARGIN.match(line[0])
        start = line.start() + (margin.end() if margin else 0)
        end = line.start() + len(line[0].rstrip())
        if start < end:
            yield Block(Kind.PARAGRAPH, line.start(), start, start, end)


def _read_block(
    text: str, lines: list[Block], index: int, previous: Block | None
) -> tuple[Block, int]:
    """Return the block that begins at a line, and the index of the line after it."""
    line = lines[index]
    content = text[line.start : line.end]

    def through(last: int, kind: Kind) -> tuple[Block, int]:
        return replace(line, kind=kind, end=lines[last].end), last + 1

    if fence := FENCE.match(content):
        return through(_end_of_code(text, lines, index, fence[0]), Kind.CODE)
    if (last := _end_of_formula(text, lines, index)) is not None:
        return through(last, Kind.FORMULA)
    if RULE.fullmatch(content) or TABLE_RULE.fullmatch(content):
        return through(index, Kind.RULE)
    if "|" in content:
        below = lines[index + 1] if index + 1 < len(lines) else None
        in_table = previous and previous.kind in (Kind.TABLE_HEADER, Kind.TABLE_ROW)
        if previous and in_table and are_adjacent(text, previous, line):
            return through(index, Kind.TABLE_ROW)
        if below and TABLE_RULE.fullmatch(text[below.start : below.end]):
            return through(index + 1, Kind.TABLE_HEADER)
        if content[0] == content[-1] == "|":
            return through(index, Kind.TABLE_ROW)
    if marker := HEADING_MARKER.match(content):
        start, level = line.start + marker.end(), marker[0].count("#")
        line = replace(line, kind=Kind.HEADING, start=start, level=level)
    elif BOLD_LINE.fullmatch(content):
        line = replace(line, kind=Kind.HEADING, level=BOLD_HEADING_LEVEL)
    elif marker := ITEM_MARKER.match(content):
        line = replace(line, kind=Kind.ITEM, start=line.start + marker.end())
    return line, index + 1


def _end_of_code(text: str, lines: list[Block], first: int, fence: str) -> int:
    """Return the index of the line that closes a code block, or of the last line."""
    for index in range(first + 1, len(lines)):
        content = text[lines[index].start : lines[index].end]
        if content.startswith(fence) and not content.strip(fence[0]):
            return index
    return len(lines) - 1


def _end_of_formula(text: str, lines: list[Block], first: int) -> int | None:
    """Return the index of the line that closes a displayed formula, if one opens here."""
    opening = FORMULA_OPENING.match(text, lines[first].start, lines[first].end)
    if not opening:
        return None
    closing = {"$$": "$$", "\\[": "\\]"}.get(opening[0], f"\\end{{{opening[1]}}}")
    for index in range(first, min(first + LONGEST_FORMULA, len(lines))):
        line = lines[index]
        found = text.find(closing, max(line.start, opening.end()), line.end)
        if found >= 0:
            is_followed = text[found + len(closing) : line.end].strip(" .,;")
            return None if is_followed and index == first else index
    return None


def _continues(text: str, above: Block, below: Block) -> bool:
    """Tell whether a sentence runs on from one block into the next."""
    if above.kind not in (Kind.PARAGRAPH, Kind.ITEM, Kind.FORMULA):
        return False
    tail = text[max(above.start, above.end - SHORTEST_WRAPPED_LINE) : above.end]
    if ENDS_A_SENTENCE.search(tail):
        return False
    ends_in_formula = tail.endswith(("$$", "\\]")) or "\\end{" in tail
    if below.kind is Kind.FORMULA:
        return not ends_in_formula
    if below.kind is not Kind.PARAGRAPH or not text[below.start].islower():
        return False
    is_wrapped = len(tail) == SHORTEST_WRAPPED_LINE and "\n" not in tail and tail[-1] != ":"
    return ends_in_formula or (is_wrapped and are_adjacent(text, above, below))
