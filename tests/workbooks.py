"""Spreadsheets in the formats that knowwhen reads but does not write."""

import io
import zipfile
from xml.sax.saxutils import escape

import xlwt

SPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text")
)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def old_excel(rows):
    """A cell may be a pair of a number and its format."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for number, row in enumerate(rows):
        for position, cell in enumerate(row):
            value, form = cell if isinstance(cell, tuple) else (cell, "General")
            sheet.write(number, position, value, xlwt.easyxf(num_format_str=form))
    return saved(book.save)


def open_document(sheets):
    """A row or cell that is bytes is taken as XML."""
    tables = "".join(
        f'<table:table table:name="{title}">{"".join(map(_row, rows))}</table:table>'
        for title, rows in sheets.items()
    )
    content = f"<office:document-content {SPACES}>{tables}</office:document-content>"
    return zipped({"content.xml": content})


def zipped(parts):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _row(cells):
    if isinstance(cells, bytes):
        return cells.decode()
    return f"<table:table-row>{''.join(map(_cell, cells))}</table:table-row>"


def _cell(value):
    if isinstance(value, bytes):
        return value.decode()
    kind = 'value-type="string"'
    if isinstance(value, bool):
        kind = f'value-type="boolean" office:boolean-value="{str(value).lower()}"'
    elif not isinstance(value, str):
        number, value = value if isinstance(value, tuple) else (value, value)
        kind = f'value-type="float" office:value="{number}"'
    lines = "".join(f"<text:p>{escape(line)}</text:p>" for line in str(value).split("\n"))
    return f"<table:table-cell office:{kind}>{lines}</table:table-cell>"
