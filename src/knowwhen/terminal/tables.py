"""Tables with their notes, as plain text, Markdown or LaTeX. No cell's text acts as markup."""

import re
import textwrap
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from knowwhen.terminal.wrapping import wrap

MARKDOWN_MARK = re.compile(r"[\\`*_\[\]<>|&~$#!]")
LATEX_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ε": r"$\varepsilon$",
}


@dataclass(frozen=True, slots=True)
class Cell:
    """A figure, with a `detail` such as its interval. A `strong` one is starred or bold."""

    text: str
    detail: str = ""
    strong: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    """A titled table with notes below it. `strong_means` explains its strong cells."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    strong_means: str | None
    notes: Sequence[str]

    def notes_with(self, mark: str) -> list[str]:
        """Return the notes. If a cell is strong, they open with what its `mark` means."""
        if not any(cell.strong for row in self.rows for cell in row):
            return list(self.notes)
        return [f"{mark}: {self.strong_means}. {self.notes[0]}", *self.notes[1:]]


@dataclass(frozen=True, slots=True)
class Document:
    """Tables with their conclusion (`headline`) and an opening paragraph (`lead`)."""

    headline: str
    lead: str
    tables: Sequence[Table]


def format_table(
    rows: Iterable[Sequence[str]], *, right: Container[int] = (), wrap_last: bool = False
) -> str:
    """Lay out rows as indented columns, two spaces apart. A header is simply the first row.

    Args:
        rows: The text of each cell. All rows have the same length.
        right: The positions of the columns that are aligned to the right, as numbers are.
        wrap_last: Whether the last column holds prose, which goes on below itself when long.
    """
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        cells = [
            text.rjust(width) if position in right else text.ljust(width)
            for position, (text, width) in enumerate(zip(row, widths, strict=True))
        ]
        start = "  ".join(["", *cells[:-1], ""])
        line = (start + cells[-1]).rstrip()
        lines.append(wrap(line, " " * len(start)) if wrap_last else line)
    return "\n".join(lines)


def table_as_text(table: Table) -> str:
    """Return a table's title and rows for the terminal, without its notes."""

    def shown(cell: Cell) -> str:
        return f"{cell.text}{'*' if cell.strong else ' '}{cell.detail}"

    rows = [table.header, *([shown(cell) for cell in row] for row in table.rows)]
    return f"{table.title}\n{format_table(rows)}"


def as_text(document: Document) -> str:
    """Return a document for the terminal, with the headline last, where it stays in view."""
    blocks = [wrap(document.lead)]
    for table in document.tables:
        notes = "\n".join(map(wrap, table.notes_with("*")))
        blocks += [table_as_text(table), textwrap.indent(notes, "  ")]
    return "\n\n".join([*blocks, wrap(document.headline)])


def as_markdown(document: Document) -> str:
    def escaped(text: str) -> str:
        return MARKDOWN_MARK.sub(r"\\\g<0>", _one_line(text))

    def shown(cell: Cell) -> str:
        text = f"**{escaped(cell.text)}**" if cell.strong else escaped(cell.text)
        return f"{text} {escaped(cell.detail)}".rstrip()

    blocks = [escaped(document.headline), escaped(document.lead)]
    for table in document.tables:
        rows = [map(escaped, table.header), ["---"] * len(table.header)]
        rows += [map(shown, row) for row in table.rows]
        blocks += [
            f"## {escaped(table.title)}",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
        ]
        blocks += map(escaped, table.notes_with("Bold"))
    return "\n\n".join(blocks) + "\n"


def as_latex(document: Document) -> str:
    """Return the tables as LaTeX floats, with their notes as captions."""

    def escaped(text: str) -> str:
        return "".join(LATEX_ESCAPES.get(character, character) for character in _one_line(text))

    def signed(text: str) -> str:
        return re.sub(r"(?<!\w)-(?=[\d.])", "$-$", escaped(text))

    def shown(cell: Cell) -> str:
        text = rf"\textbf{{{signed(cell.text)}}}" if cell.strong else signed(cell.text)
        return rf"{text} {{\scriptsize {signed(cell.detail)}}}" if cell.detail else text

    lines = [r"% Needs \usepackage{booktabs}."]
    for number, table in enumerate(document.tables):
        lead = [document.lead] if number == 0 else []
        caption = [f"{table.title}.", *lead, *table.notes_with("Bold")]
        lines += [
            r"\begin{table*}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            r"\toprule",
            " & ".join(map(escaped, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(shown, row)) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{escaped(' '.join(caption))}}}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
