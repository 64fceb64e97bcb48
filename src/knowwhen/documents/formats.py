"""Read the paragraphs of one document: Markdown, text, HTML, PDF or Word."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from knowwhen.documents.cutting import Outline, Paragraph
from knowwhen.errors import InputError
from knowwhen.records.formats.text import read_whole
from knowwhen.records.limits import opened_archive

BLANK_LINE = re.compile(r"\n\s*\n")
FRONT_MATTER = re.compile(r"\A---\r?\n(?s:.*?)\n---\r?\n")
TITLE_LINE = re.compile(r"(?m)^title: *['\"]?(.*?)['\"]?\s*$")
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
BLOCKS = (*HEADINGS, "p", "li", "dt", "dd", "pre", "blockquote", "div", "section", "summary")
NOT_CONTENT = (
    "head",
    "title",
    "script",
    "style",
    "noscript",
    "template",
    "nav",
    "svg",
    "button",
    "select",
)
OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"  # Word also keeps an encrypted document in such a file.


class UnreadableError(Exception):
    """A file gives no text. Its argument says why, in a few words."""


def _subject(path: Path) -> str:
    """Return what a file's name says that it is about."""
    return re.sub(r"[\W_]+", " ", path.stem).strip()


def _text(path: Path) -> Iterator[Paragraph]:
    outline = Outline(_subject(path))
    return map(outline.paragraph, BLANK_LINE.split(read_whole(path)))


def _markdown(path: Path) -> Iterator[Paragraph]:
    text, title = read_whole(path), _subject(path)
    if front := FRONT_MATTER.match(text):
        text, title = text[front.end() :], next(iter(TITLE_LINE.findall(front[0])), title)
    outline, header, cells = Outline(title), list[str](), list[str]()
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "inline" and before and before.tag in HEADINGS:
            outline.enter(int(before.tag[1]), _plain(token))
        elif token.type == "inline" and before and before.tag in ("th", "td"):
            (header if before.tag == "th" else cells).append(_plain(token))
        elif token.type == "table_open":
            header = []
        elif token.type == "tr_close":
            yield outline.paragraph(_table_row(header, cells))
            cells = []
        elif token.type in ("inline", "fence", "code_block"):
            yield outline.paragraph(_plain(token))
        elif token.type == "html_block":
            yield outline.paragraph(re.sub(r"(?s)<!--.*?-->|<[^<>]*>", " ", token.content))


def _plain(token: Token) -> str:
    if token.children is None:
        return token.content
    shown = (child for child in token.children if child.type not in ("html_inline", "image"))
    return "".join(" " if child.type.endswith("break") else child.content for child in shown)


def _table_row(header: list[str], cells: list[str]) -> str:
    """Write each cell after its column's name, since a row may be found without its table."""
    names = header if len(header) == len(cells) else [""] * len(cells)
    filled = ((name, cell) for name, cell in zip(names, cells, strict=True) if cell)
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in filled)


def _html(path: Path) -> Iterator[Paragraph]:
    return _paragraphs_in_html(read_whole(path), _subject(path))


def _paragraphs_in_html(html: str, subject: str) -> Iterator[Paragraph]:
    import bs4

    with warnings.catch_warnings(action="ignore"):
        page = bs4.BeautifulSoup(html, "html.parser")
    outline = Outline(page.title.get_text(" ", strip=True) if page.title else subject)
    for element in page.find_all(NOT_CONTENT):
        element.extract()
    for line_break in page.find_all("br"):
        line_break.replace_with(" ")
    # A table that holds another only lays the page out.
    for table in (table for table in page.find_all("table") if not table.find("table")):
        rows = [row.find_all(("th", "td")) for row in table.find_all("tr")]
        texts = [[cell.get_text(" ", strip=True) for cell in row] for row in rows]
        header = texts.pop(0) if len(rows) > 1 and {c.name for c in rows[0]} == {"th"} else []
        if rows:
            table.clear()
            table.extend([page.new_tag("p", string=_table_row(header, row)) for row in texts])

    def block_of(text: Any) -> tuple[int, str]:
        block = text.find_parent(BLOCKS)
        return id(block), block.name if block else ""

    for (_, tag), together in groupby((page.find("main") or page).strings, block_of):
        if tag in HEADINGS:
            outline.enter(int(tag[1]), "".join(together))
        else:
            yield outline.paragraph("".join(together))


def _word(path: Path) -> Iterator[Paragraph]:
    import mammoth

    with path.open("rb") as stream:
        if stream.peek().startswith(OLD_OFFICE_MAGIC):
            raise UnreadableError("it is encrypted, or in Word's old format")
        with opened_archive(path, path.name):  # This refuses one that unpacks to far too much.
            no_image = mammoth.images.img_element(lambda _: {})
            html = mammoth.convert_to_html(stream, convert_image=no_image).value
    return _paragraphs_in_html(html, _subject(path))


def _pdf(path: Path) -> Iterator[Paragraph]:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        is_locked = "password" in str(error) or "security" in str(error)
        raise UnreadableError("it is encrypted" if is_locked else "it is damaged") from None
    with closing(document):
        for number, page in enumerate(document, start=1):
            # These two characters stand for the hyphen of a word that runs over a line's end.
            text = re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_bounded())
            yield Paragraph(f"page {number}", _subject(path), text)


READERS: Mapping[str, Callable[[Path], Iterator[Paragraph]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _text),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    **dict.fromkeys((".docx", ".doc"), _word),
    ".pdf": _pdf,
}
NEEDING_THE_EXTRA = (_html, _word, _pdf)


def read_paragraphs(path: Path) -> list[Paragraph]:
    """Return a document's paragraphs, or raise an UnreadableError."""
    reader = READERS[path.suffix.lower()]
    try:
        paragraphs = [paragraph for paragraph in reader(path) if paragraph.text.strip()]
    except UnreadableError:
        raise
    except InputError as error:
        is_text = reader is not _word
        cause = f"it is not readable text: {error}" if is_text else "it is damaged"
        raise UnreadableError(cause.replace(f"{path}, ", "").partition(". ")[0]) from None
    except Exception:  # These libraries have no common type for their errors.
        raise UnreadableError("it is damaged") from None
    if not paragraphs:
        raise UnreadableError(
            "it has no text, so it may be a scan" if reader is _pdf else "it is empty"
        )
    return paragraphs
