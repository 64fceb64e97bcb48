"""The cells of an OpenDocument spreadsheet.

Libraries such as python-calamine give a number but not the text that its cell shows, so that 007
becomes 7, and they do not say which cells are merged.
"""

import zipfile
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

from knowwhen.records.fields import FormattedNumber
from knowwhen.records.formats.tables import Numbered, Sheets, Spans

OFFICE, TABLE, TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
MOST_ROWS, MOST_COLUMNS, MOST_SPACES = 2**24, 2**14, 2**15
MOST_REPEATED_CELLS = 10**7
NUMBERS = ("float", "percentage", "currency")
MARKS = {f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n", f"{TEXT}s": " "}


def open_document_sheets(archive: zipfile.ZipFile) -> Sheets:
    titles = dict.fromkeys(title for title, _ in _row_elements(archive))
    return {title: partial(_rows, archive, title) for title in titles}


def _row_elements(archive: zipfile.ZipFile) -> Iterator[tuple[str, Element]]:
    """Yield the XML of each row, with the title of its sheet."""
    title = ""
    with archive.open("content.xml") as stream:
        for event, element in iterparse(stream, ("start", "end")):
            if (event, element.tag) == ("start", f"{TABLE}table"):
                title = element.get(f"{TABLE}name", "")
            elif (event, element.tag) == ("end", f"{TABLE}table-row"):
                yield title, element
                element.clear()


def _rows(archive: zipfile.ZipFile, wanted: str, spans: Spans) -> Iterator[Numbered]:
    number, repeated = 1, 0
    for row in (row for title, row in _row_elements(archive) if title == wanted):
        cells, heights = _cells(row)
        spans |= {number: heights} if heights else {}
        times = _times(row, f"{TABLE}number-rows-repeated", MOST_ROWS)
        repeated += times * len(cells) - len(row)
        if repeated > MOST_REPEATED_CELLS:
            raise ValueError(f"it repeats over {MOST_REPEATED_CELLS:,} cells")
        yield from ((number + copy, cells) for copy in range(times if cells else 0))
        number += times


def _cells(row: Element) -> tuple[list[object], dict[int, int]]:
    """Return a row's values, and the heights of the merged cells that start in it."""
    cells: list[object] = []
    heights = {}
    blanks = 0  # They are spelled out only if something follows them.
    for cell in row:
        value, times = _value(cell), _times(cell, f"{TABLE}number-columns-repeated", MOST_COLUMNS)
        if (height := _times(cell, f"{TABLE}number-rows-spanned", MOST_ROWS)) > 1:
            heights[len(cells) + blanks] = height
        if value == "":
            blanks += times
        elif len(cells) + blanks + times > MOST_COLUMNS:
            raise ValueError("it has too many columns")
        else:
            cells += [""] * blanks + [value] * times
            blanks = 0
    return cells, heights


def _value(cell: Element) -> object:
    shown = "\n".join(map(_text, cell.findall(f"{TEXT}p")))
    kind = cell.get(f"{OFFICE}value-type")
    if kind == "boolean":
        return cell.get(f"{OFFICE}boolean-value") == "true"
    if kind == "date":
        return cell.get(f"{OFFICE}date-value", shown).replace("T", " ").removesuffix(" 00:00:00")
    if kind not in NUMBERS:
        return shown
    number = float(cell.get(f"{OFFICE}value", ""))
    is_plain = number.is_integer() and shown in ("", str(int(number)))
    return int(number) if is_plain else FormattedNumber(number, shown or str(number))


def _text(element: Element) -> str:
    if element.tag in MARKS:
        return MARKS[element.tag] * _times(element, f"{TEXT}c", MOST_SPACES)
    return (element.text or "") + "".join(_text(part) + (part.tail or "") for part in element)


def _times(element: Element, attribute: str, most: int) -> int:
    """Return how often an element is repeated, within a limit."""
    if not 0 < (times := int(element.get(attribute, 1))) <= most:
        raise ValueError(f"it repeats something {times:,} times")
    return times
