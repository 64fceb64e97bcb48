import csv
import stat

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knowwhen import InputError
from knowwhen.records.sources import read_records
from knowwhen.records.writing import write_rows

TEXT = st.text(st.sampled_from("'=+-@\"\t\r\n ,;\\[]1aé中\u2028"), min_size=1).filter(str.strip)
ROW = st.fixed_dictionaries(
    {
        "question": TEXT,
        "answer": TEXT,
        "references": st.lists(TEXT, min_size=1, max_size=3),
        "correct": st.booleans(),
        "token_logprobs": st.lists(st.floats(-50, 0), min_size=1, max_size=3),
        "confidence": st.floats(0, 1).map(lambda share: round(share, 15)),  # Excel keeps no more.
        "confidence_drivers": st.lists(st.fixed_dictionaries({"evidence": TEXT}), max_size=2),
        "least_supported": st.fixed_dictionaries({"sentence": TEXT, "passage": st.integers(1, 3)}),
        "=note": TEXT,
    }
)


@pytest.mark.parametrize(
    "suffix", [".jsonl", ".jsonl.gz", ".json", ".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"]
)
@settings(max_examples=40)
@given(rows=st.lists(ROW, min_size=1, max_size=3))
def test_written_rows_read_back_equal(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"round-trip{suffix}"
    write_rows(path, rows)
    assert [found.row for found in read_records(path)] == rows


def test_a_spreadsheet_sees_text_and_numbers_but_no_formula(tmp_path):
    cells = ["=1+1", "+235", "-x", "@SUM(A1)", "-2+3", "-5", -0.5]
    write_rows(tmp_path / "a.csv", [{"answer": cell} for cell in cells])
    with (tmp_path / "a.csv").open() as stream:
        written = [row["answer"] for row in csv.DictReader(stream)]
    assert written == ["'=1+1", "'+235", "'-x", "'@SUM(A1)", "'-2+3", "-5", "-0.5"]


def test_a_workbook_holds_text_as_text(tmp_path):
    cells = ["=1+1", "+235", "-5", "@A1", "007", "https://example.org", "<r><t>x</t></r>", "a\x01b"]
    cells += ["_x000D_", " padded "]
    write_rows(tmp_path / "a.xlsx", [{"question": "q", "answer": cell} for cell in cells])
    _, *written = openpyxl.load_workbook(tmp_path / "a.xlsx").active["B"]
    assert {(cell.data_type, cell.hyperlink) for cell in written} == {("s", None)}
    assert [found.answer for found in read_records(tmp_path / "a.xlsx")] == cells


def test_a_text_too_long_for_excel_is_refused_and_never_cut(tmp_path):
    with pytest.raises(InputError, match="'answer' in row 3 has over 32,767 characters"):
        write_rows(tmp_path / "a.xlsx", [{"answer": "a"}, {"answer": "a" * 40_000}])
    assert not list(tmp_path.iterdir())


def test_parquet_has_plain_types_where_it_can_and_loses_nothing_where_it_cannot(tmp_path):
    rows = [
        {"question": "q", "answer": "a", "samples": [], "mixed": 1, "signals": {"a": 0.5}},
        {"question": "q", "answer": "b", "samples": ["x"], "mixed": "1", "late": 2**60},
    ]
    write_rows(tmp_path / "a.parquet", rows)
    assert [list(own) for own in pd.read_parquet(tmp_path / "a.parquet").samples] == [[], ["x"]]
    assert [found.row for found in read_records(tmp_path / "a.parquet")] == rows


def test_a_column_that_only_late_rows_have_is_kept(tmp_path):
    write_rows(tmp_path / "a.csv", [{"a": 1}, {"a": 2, "b": 3}])
    assert (tmp_path / "a.csv").read_text() == "a,b\n1,\n2,3\n"


def test_half_a_surrogate_pair_passes_through(tmp_path):
    write_rows(tmp_path / "a.jsonl", [{"question": "cut \ud83d", "answer": "a"}])
    (found,) = read_records(tmp_path / "a.jsonl")
    assert (found.row["question"], found.question) == ("cut \ud83d", "cut ?")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.json.gz", "a.xlsx", "a.parquet"])
def test_an_interrupted_write_leaves_the_earlier_file_alone(tmp_path, name):
    def rows():
        yield {"question": "q"}
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_rows(tmp_path / name, rows())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "earlier")]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    target, link = tmp_path / "target.jsonl", tmp_path / "link.jsonl"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write_rows(link, [{"a": 1}])
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ('{"a": 1}\n', 0o600)


def test_impossible_outputs_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for path, message in [
        (tmp_path, "is a folder"),
        (tmp_path / "file" / "a.jsonl", "is a file"),
        (tmp_path / "a.ods", "cannot be written as .ods"),
        (tmp_path / "a.xlsx.gz", "cannot be written as .xlsx.gz"),
    ]:
        with pytest.raises(InputError, match=message):
            write_rows(path, [{"a": 1}])


def test_excel_gets_its_accents_wrapped_text_and_a_paragraph_for_each_passage(tmp_path):
    passages = ["Le café ouvre à neuf heures. " * 3, "Il ferme à midi."]
    row = {"question": "When?", "answer": "At nine", "context": passages}
    write_rows(tmp_path / "plain.csv", [row | {"context": "Nine"}])
    assert (tmp_path / "plain.csv").read_bytes().startswith(b"question")
    for name in ("accents.csv", "accents.xlsx"):
        write_rows(tmp_path / name, [row])
        assert [list(record.context) for record in read_records(tmp_path / name)] == [passages]
    assert (tmp_path / "accents.csv").read_bytes().startswith(b"\xef\xbb\xbfquestion")
    cell = openpyxl.load_workbook(tmp_path / "accents.xlsx").active["C2"]
    assert cell.alignment.wrap_text
    assert cell.value == f'["{passages[0]}",\n\n"{passages[1]}"]'
