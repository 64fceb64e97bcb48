"""Files as pandas, R and evaluation tools save them, and as people join them."""

import gzip
import json
import time

import pandas as pd
import pytest
import xlwt
from helpers import record, write_jsonl, write_lines
from workbooks import open_document, saved

import knowwhen
from knowwhen import InputError, KnowwhenWarning
from knowwhen.records.sources import read_records

ROWS = [{"question": f"Q{n // 2}", "answer": f"A{n}"} for n in range(4)]


def read(tmp_path, content, **options):
    (tmp_path / "a").write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(knowwhen.read(tmp_path / "a", **options))


def essentials(rows):
    return [{"question": row["question"], "answer": row["answer"]} for row in rows]


def merged_old_excel():
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    for top, bottom, text in [(0, 0, "question"), (1, 2, "Q0"), (3, 5, "Q1")]:
        sheet.write_merge(top, bottom, 0, 0, text)
    for number, text in enumerate(["answer", "A0", "A1", "A2", "A3"]):
        sheet.write(number, 1, text)
    return saved(book.save)


def merged_open_document():
    span = b'<table:table-cell table:number-rows-spanned="2"><text:p>%s</text:p></table:table-cell>'
    covered = b"<table:covered-table-cell/>"
    rows = [[span % b"Q0", "A0"], [covered, "A1"], [span % b"Q1", "A2"], [covered, "A3"]]
    return open_document({"S": [["question", "answer"], *rows]})


def two_levels():
    frame = pd.DataFrame(ROWS).assign(model="m")
    names = [("input", "question"), ("output", "answer"), ("output", "model")]
    return frame.set_axis(pd.MultiIndex.from_tuples(names), axis=1)


EXPORTS = {
    "merged xlsx": lambda: saved(
        pd.DataFrame(ROWS).assign(n=1).set_index(["question", "answer"]).to_excel
    ),
    "merged xls": merged_old_excel,
    "merged ods": merged_open_document,
    "two levels xlsx": lambda: saved(two_levels().to_excel),
    "two levels csv": lambda: two_levels().to_csv(),
    "split": lambda: pd.DataFrame(ROWS).to_json(orient="split"),
    "table": lambda: pd.DataFrame(ROWS).to_json(orient="table"),
    "index": lambda: pd.DataFrame(ROWS).to_json(orient="index"),
    "named index": lambda: pd.DataFrame(ROWS, list("wxyz")).to_json(orient="index"),
    "named columns": lambda: pd.DataFrame(ROWS, list("wxyz")).to_json(),
    "lists": lambda: json.dumps(pd.DataFrame(ROWS).to_dict("list")),
    "spaces": lambda: 'question, answer\nQ0, A0\nQ0, "A1"\nQ1, A2\nQ1, A3\n',
    "markdown": lambda: (
        "| question | answer |\n|:--|--:|\n"
        + "".join("| {question} | {answer} |\n".format(**row) for row in ROWS)
    ),
    "joined": lambda: b"".join(
        pd.DataFrame(part).to_csv(index=False).encode("utf-8-sig") for part in (ROWS[:2], ROWS[2:])
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_each_row_once_and_whole(tmp_path, name):
    assert essentials(read(tmp_path, EXPORTS[name]())) == ROWS


def test_the_zero_that_xlsxwriter_saves_for_a_formula_is_no_answer(tmp_path):
    frame = pd.DataFrame([{"question": "q", "answer": "=1+1"}])
    with pytest.warns(KnowwhenWarning, match="no saved result"):
        (row,) = read(tmp_path, saved(lambda stream: frame.to_excel(stream, engine="xlsxwriter")))
    assert row["answer"] == "=1+1"


@pytest.mark.parametrize(
    "cell",
    [
        "('a', 'b')",
        'c("a", "b")',
        "[np.str_('a'), np.str_('b'), nan]",
        "{'text': array(['a', 'b'], dtype=object), 'answer_start': array([1, 5], dtype=int32)}",
    ],
)
def test_a_printed_list_gives_its_items(cell):
    assert record(references=cell).references == ("a", "b")


@pytest.mark.parametrize("cell", ["(1, 2)", "('a')", "[1,000]", "[0, inf]", '{"text": ["a"]}'])
def test_an_answer_that_only_resembles_a_list_stays_whole(cell):
    assert record(references=cell).references == (cell,)


def test_numbers_in_a_list_of_texts_stay_as_written():
    assert record(references="[1.10, 2]").references == ("1.10", "2")


def test_what_cannot_be_read_is_found_out_quickly(tmp_path):
    start, cell = time.process_time(), "[" + "\\'" * 60_000
    assert record(references=cell).references == (cell,)
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path, gzip.compress(b"\n" * 2**22) * 20)
    assert time.process_time() - start < 5


def test_a_row_of_totals_is_no_record(tmp_path):
    content = "question,answer,correct\nSum,12,1\nQ,a,0\nTotal,,1\n"
    with pytest.raises(InputError, match="row 4: it holds totals"):
        read(tmp_path, content)
    with pytest.warns(KnowwhenWarning, match="Skipped 1 bad row"):
        assert len(read(tmp_path, content, bad_rows=tmp_path / "bad")) == 2


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("question,correct\nq,1\nq,5\n", {}, "a score and not a grade"),
        ("question,correct\nq,80%\n", {"label_threshold": 50}, "`label_threshold` 0.5"),
        ("question,answer\nq,a\nanswer,question\na,q\n", {}, "row 3 .* another order"),
        ("question,ok\nq,1\n", {"map": {"correct": "ok", "context": "ok"}}, "cannot be both"),
    ],
)
def test_a_fault_of_the_whole_file_cannot_be_skipped(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, bad_rows=tmp_path / "bad", **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('question,answer,correct\nq,"a,1\nq,b,0\nq,5",1\n', "seems to join several rows"),
        ("question,answer,response,correct\nq,gold,guess,1\n", "map={'answer': 'response'"),
    ],
)
def test_a_likely_misreading_is_warned_of(tmp_path, content, message):
    with pytest.warns(KnowwhenWarning, match=message):
        read(tmp_path, content)


def test_rows_beyond_the_first_keep_their_own_names_or_are_warned_of(tmp_path):
    late = [ROWS[0], {"prompt": "q", "response": "a", "answer": "b", "is_correct": True}]
    path = write_jsonl(tmp_path / "a.jsonl", [{"prompt": "q", "response": "a"}] * 1000 + late)
    with pytest.warns(KnowwhenWarning, match="row 1002: 'is_correct' is not read as 'correct'"):
        *_, own, both = knowwhen.read(path)
    assert (own, both["answer"], both["original_answer"]) == (ROWS[0], "a", "b")


def test_the_ideal_passages_of_deepeval_are_no_context():
    (row,) = knowwhen.read([{"input": "q", "context": ["ideal"], "retrieval_context": ["found"]}])
    assert (row["context"], row["original_context"]) == (["found"], ["ideal"])


@pytest.mark.parametrize("column", ["gold", "is_correct", "graded_score"])
def test_a_label_that_is_asked_for_as_a_feature_is_warned_of(tmp_path, column):
    path = write_lines(tmp_path / "a.csv", [f"question,answer,{column}", "q,a,1"])
    with pytest.warns(KnowwhenWarning, match="seems to hold labels"):
        list(read_records(path, columns=["question", column]))
