"""Tables with their notes, as plain text, Markdown or LaTeX. No cell's text acts as markup."""

import re
import textwrap
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from knowwhen.terminal.wrapping import wrap

MARKDOWN_MARK = re.compile(r"[\\`*_\[\]<>|&~$#!]")
LATEX = {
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
    text: str
    detail: str = ""
    strong: bool = False


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    strong_means: str | None
    notes: Sequence[str]

    def notes_with(self, mark: str) -> list[str]:
        """Put first what the `mark` of a strong cell says, if there is such a cell."""
        if not any(cell.strong for row in self.rows for cell in row):
            return list(self.notes)
        return [f"{mark}: {self.strong_means}. {self.notes[0]}", *self.notes[1:]]


@dataclass(frozen=True, slots=True)
class Document:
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
    def shown(cell: Cell) -> str:
        return f"{cell.text}{'*' if cell.strong else ' '}{cell.detail}"

    rows = [table.header, *([shown(cell) for cell in row] for row in table.rows)]
    return f"{table.title}\n{format_table(rows)}"


def as_text(document: Document) -> str:
    blocks = [wrap(document.lead)]
    for table in document.tables:
        blocks.append(table_as_text(table))
        blocks.append(
            "\n".join(textwrap.indent(wrap(note), "  ") for note in table.notes_with("*"))
        )
    return "\n\n".join([*blocks, wrap(document.headline)])


def as_markdown(document: Document) -> str:
    def plain(text: str) -> str:
        return MARKDOWN_MARK.sub(r"\\\g<0>", _one_line(text))

    def shown(cell: Cell) -> str:
        text = f"**{plain(cell.text)}**" if cell.strong else plain(cell.text)
        return f"{text} {plain(cell.detail)}".rstrip()

    blocks = [plain(document.headline), plain(document.lead)]
    for table in document.tables:
        rows = [map(plain, table.header), ["---"] * len(table.header)]
        rows += [map(shown, row) for row in table.rows]
        blocks += [f"## {plain(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += map(plain, table.notes_with("Bold"))
    return "\n\n".join(blocks) + "\n"


def as_latex(document: Document) -> str:
    def plain(text: str) -> str:
        return "".join(LATEX.get(character, character) for character in _one_line(text))

    def signed(text: str) -> str:
        return re.sub(r"(?<!\w)-(?=[\d.])", "$-$", plain(text))

    def shown(cell: Cell) -> str:
        text = rf"\textbf{{{signed(cell.text)}}}" if cell.strong else signed(cell.text)
        return rf"{text} {{\scriptsize {signed(cell.detail)}}}" if cell.detail else text

    lines = [r"% Needs \usepackage{booktabs}."]
    for number, table in enumerate(document.tables):
        caption = [f"{table.title}.", *[document.lead] * (number == 0), *table.notes_with("Bold")]
        lines += [
            r"\begin{table*}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            r"\toprule",
            " & ".join(map(plain, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(shown, row)) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{plain(' '.join(caption))}}}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
