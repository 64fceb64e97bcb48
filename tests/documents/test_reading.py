"""From a folder of documents to passages, and their index."""

import bm25s
import numpy as np
import pytest
from helpers import warned
from hypothesis import given
from hypothesis import strategies as st
from sample_documents import write_help_centre, write_pdf

from knowwhen import InputError
from knowwhen.documents import collection
from knowwhen.documents.bm25 import Bm25
from knowwhen.documents.collection import read_documents
from knowwhen.documents.cutting import LONGEST_PASSAGE, Paragraph, passages_of
from knowwhen.documents.index import DocumentIndex
from knowwhen.lab.choosing.retrieval import Corpus

KEY = f"<{'1' * 64}>"
LOCKED = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -1 /O {KEY} /U {KEY} >>"


def texts(source):
    return {p.source: p.text for document in read_documents(source) for p in document.passages}


def test_each_format_gives_its_text_with_its_page_or_heading(tmp_path):
    assert texts(write_help_centre(tmp_path)) == {
        "guide.pdf, page 1": "Welcome to our guide.",
        "guide.pdf, page 2": "The warranty lasts 36 months.",
        "hours.html, “Opening hours”": "The café opens at 7 on Sundays.",
        "parking.txt": "The car park has 240 spaces.",
        "shop/returns.md, “Refunds”": "A refund takes 14 days.",
        "shop/returns.md, “Postage”": "Parcel: Bicycle; Postage: 35 euros",
        "staff.docx, “Founder”": "The company was founded by Ingrid Solberg.",
    }


def test_a_row_of_a_table_in_html_names_its_columns(tmp_path):
    rows = "<tr><th>Plan</th><th>Price</th></tr><tr><td>Pro</td><td>9<br>euros</td></tr>"
    (tmp_path / "a.htm").write_text(f"<table>{rows}</table>")
    assert texts(tmp_path) == {"a.htm": "Plan: Pro; Price: 9 euros"}


def test_records_name_their_source():
    rows = [{"URL": "https://a.org", "text": "One."}, {"title": "Two", "text": "Two."}, "Three."]
    assert list(texts(rows).values()) == ["One.", "Two.", "Three."]
    assert list(texts(rows))[:2] == ["https://a.org", "Two"]
    with pytest.raises(InputError, match="no 'text' column"):
        texts([{"question": "Who?", "answer": "Austen"}])


def test_what_cannot_be_read_is_named_and_skipped_and_links_out_are_not_followed(tmp_path):
    folder = write_help_centre(tmp_path / "help")
    write_pdf(folder / "scan.pdf", "")
    write_pdf(folder / "locked.pdf", "Secret.", trailer=LOCKED)
    (folder / "locked.docx").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    for name in ("broken.pdf", "broken.docx", ".hidden.md", "logo.png"):
        (folder / name).write_text("Secret.")
    (tmp_path / "private.md").write_text("Secret.")
    (folder / "file.md").symlink_to(tmp_path / "private.md")
    (folder / "up").symlink_to(tmp_path)
    with warned() as messages:
        found = texts(folder)

    assert (len(found), "Secret." in found.values()) == (7, False)
    (message,) = messages
    for said in (
        "skipped 7 files",
        "scan.pdf (it has no text, so it may be a scan)",
        "locked.pdf (it is encrypted)",
        "locked.docx (it is encrypted",
        "broken.pdf (it is damaged)",
        "broken.docx (it is damaged)",
        "up (it is a link that leads out",
    ):
        assert said in message


def test_an_empty_folder_a_missing_one_and_a_huge_document_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="has no text to look anything up in"):
        texts(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        texts(tmp_path / "absent")
    monkeypatch.setattr(collection, "LARGEST_FILE", 300)
    with pytest.raises(InputError, match=r"guide\.pdf has over .* Split it"):
        texts(write_help_centre(tmp_path))


@given(
    st.lists(
        st.lists(st.sampled_from(["It is old. ", "x" * 700, "桥" * 500, " ", "\n"])).map("".join)
    )
)
def test_cutting_loses_no_text_and_keeps_passages_short(paragraphs):
    passages = list(passages_of("a", [Paragraph("", "", text) for text in paragraphs]))
    assert "".join("".join(p.text for p in passages).split()) == "".join(
        "".join(paragraphs).split()
    )
    assert all(0 < len(passage.text) <= LONGEST_PASSAGE for passage in passages)


def test_scores_are_those_of_bm25s():
    rng = np.random.default_rng(0)
    passages = [list(map(str, rng.zipf(1.5, rng.integers(1, 30)))) for _ in range(50)]
    theirs = bm25s.BM25()
    theirs.index(passages, show_progress=False)
    ours = Bm25.build(passages)
    assert ours.scores(["1", "3", "absent"]) == pytest.approx(
        theirs.get_scores(["1", "3"]), abs=1e-6
    )
    assert ours.rarity("absent") > ours.rarity("3") > ours.rarity("1") > 0


def test_the_same_documents_give_the_same_index_which_choose_can_search(tmp_path):
    folder = write_help_centre(tmp_path / "help")
    first, second = (DocumentIndex.build(read_documents(folder), tmp_path / n) for n in "ab")
    assert first.path.name == second.path.name
    assert not first.bm25.weights.flags.owndata
    for source in (folder, tmp_path / "a"):
        assert Corpus.read(source).best("warranty") == "guide: The warranty lasts 36 months."
