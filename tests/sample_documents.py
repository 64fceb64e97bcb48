"""A small help centre, with a document in each format."""

import zipfile

WORD_XML = """<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<w:body>{}</w:body></w:document>"""


def write_pdf(path, *pages, trailer=""):
    """Write a PDF with one line of text on each page. A reader rebuilds the table of offsets."""
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
    ]
    for text in pages:
        drawn = f"BT /F 9 Tf 20 700 Td ({text}) Tj ET"
        page = f"/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources {font}"
        objects.append(f"<< {page} /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream")
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, start=1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n")


def write_word(path, heading, text):
    paragraphs = (
        f'<w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>{heading}</w:t></w:r></w:p>'
        f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("word/document.xml", WORD_XML.format(paragraphs))


def write_help_centre(folder):
    (folder / "shop").mkdir(parents=True)
    (folder / "shop" / "returns.md").write_text(
        "---\ntitle: Returns\n---\n# Refunds\n\nA refund takes **14 days**.\n\n## Postage\n\n"
        "| Parcel | Postage |\n|--|--|\n| Bicycle | 35 euros |\n"
    )
    (folder / "hours.html").write_text(
        "<title>Visits</title><nav>Home</nav><script>var hidden;</script>"
        "<h2>Opening hours</h2><p>The café opens at <b>7</b> on Sundays.</p>",
        encoding="cp1252",
    )
    (folder / "parking.txt").write_text("The car park has 240 spaces.\n", encoding="utf-16")
    write_pdf(folder / "guide.pdf", "Welcome to our guide.", "The warranty lasts 36 months.")
    write_word(folder / "staff.docx", "Founder", "The company was founded by Ingrid Solberg.")
    return folder
