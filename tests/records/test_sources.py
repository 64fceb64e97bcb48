import gzip
import json
import random

import datasets
import numpy as np
import pandas as pd
import pytest
from helpers import record, warned, write_jsonl
from workbooks import old_excel, open_document, saved

from knowwhen import InputError, KnowwhenWarning
from knowwhen.records.sources import read_records

ROWS = [
    {"question": "Où?", "answer": "007", "references": ["a", "b"], "correct": True, "topic": "x"},
    {"question": "Two\nlines", "answer": "NA", "references": ["c"], "correct": False, "topic": "y"},
]
CSV = (
    'question,answer,references,correct,topic\nOù?,007,"[""a"", ""b""]",TRUE,x\n'
    '"Two\nlines",NA,c,0,y\n'
)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CELLS = [list(ROWS[0]), *([str(c) if type(c) is list else c for c in r.values()] for r in ROWS)]
FILES = {
    "a.jsonl": LINES.encode(),
    "blank-lines.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "a.json": json.dumps(ROWS, indent=2).encode(),
    "wrapped.json": json.dumps({"records": ROWS}).encode(),
    "lines.json": LINES.encode(),
    "by-column.json": pd.DataFrame(ROWS).to_json().encode(),
    "table.txt": CSV.encode("utf-16"),
    "a.xlsx": saved(lambda stream: pd.DataFrame(ROWS).to_excel(stream, index=False)),
    "a.xls": old_excel(CELLS),
    "a.ods": open_document({"Sheet": CELLS}),
    "a.parquet": saved(pd.DataFrame(ROWS).to_parquet),
    "a.feather": saved(pd.DataFrame(ROWS).to_feather),
    "a.csv": CSV.encode(),
    "headers.CSV": CSV.replace("question,answer", " Question ,ANSWER").encode("utf-8-sig"),
    "semicolons.csv": pd.DataFrame(ROWS).to_csv(sep=";", index=False).encode(),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.tsv": pd.DataFrame(ROWS).to_csv(sep="\t", index=False).encode(),
}


def essentials(source):
    return [
        (r.question, r.answer, r.references, r.correct, r.row["topic"])
        for r in read_records(source)
    ]


EXPECTED = [("Où?", "007", ("a", "b"), True, "x"), ("Two\nlines", "NA", ("c",), False, "y")]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_records(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert essentials(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    "make",
    [
        list,
        iter,
        pd.DataFrame,
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
        lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
    ],
)
def test_data_in_memory_gives_the_same_records(make):
    assert essentials(make(ROWS)) == EXPECTED


def test_every_null_of_a_data_frame_is_missing():
    frame = pd.DataFrame(
        {
            "question": ["a", "b"],
            "answer": [42, np.nan],
            "correct": pd.array([True, pd.NA], dtype="boolean"),
            "stated_confidence": [0.5, np.nan],
        }
    )
    found = [(r.answer, r.correct, r.stated_confidence) for r in read_records(frame)]
    assert found == [("42", True, 0.5), ("", None, None)]


GOOD = '{"question": "q", "answer": "a"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "a.jsonl has no rows"),
        ("a.json", "[]", "has no rows"),
        ("a.csv", "question,answer\n", "has no rows"),
        ("a.jsonl", GOOD + "{oops}\n" + GOOD, "row 2: this is not JSON.*Mend"),
        ("a.jsonl", GOOD + GOOD[:20], "row 2: .*cut off"),
        ("a.json", f"[{GOOD},\n{GOOD[:20]}", "line 3: this is not JSON"),
        ("a.jsonl", GOOD + "[1, 2]\n", r"row 2: \[1, 2\] is not a record"),
        ("a.jsonl", "[" * 100_000, "row 1: .*nested too deeply"),
        ("a.jsonl", '{"ask": "q", "answer": "a"}', "no 'question' column.*'ask', 'answer'.*`map="),
        ("a.csv", "question,said\nq,a\n", "no 'answer' column"),
        ("a.csv", "<!DOCTYPE html><p>Sign in", "is no file of records"),
        ("a.csv", "a;b,c\n1;2,3\n", "both ',' and ';' .*`delimiter`"),
        ("a.csv", "question,output,response\nq,a,b\n", "could each be the answer.*map={'answer'"),
        ("a.csv", "question,answer,correct\nq,a,0.7\n", "a score and not a grade.*`label_thresh"),
        ("a.csv", "question;answer;token_logprobs\nq;a;-1,234\n", "not a list of numbers"),
        ("a.jsonl", GOOD + '{"answer": "a"}', "row 2: 'question' is empty"),
        ("a.csv", 'question,answer\nq,a\nq,"cut', "row 3: a quoted cell does not close"),
        ("a.csv", "question,answer,correct\nq,a,1\nq,a", "row 3: it has 2 cells.*cut off"),
        ("a.csv", "question,answer,Answer\nq,a,b\n", "two columns are named 'answer'"),
        ("a.csv", "question,answer,correct\nq,a,maybe\n", "row 2: 'correct' is 'maybe'.*true or"),
        ("a.csv", "question,answer,stated_confidence\nq,a,85\n", "outside 0 to 1.*by 100"),
        ("a.csv", "question,answer,token_logprobs\nq,a,[0.9]\n", "above 0.*logarithms"),
        ("a.jsonl", '{"question": "q", "answer": {"text": "a"}}', "'answer' .* not text"),
        ("a.jsonl", '{"question": "q", "answer": "a", "samples": [[1]]}', "not a list of texts"),
        ("a.csv", b"question,answer\nq,\xc3\xa9\nq,caf\xe9\n", "line 3: the text is not UTF-8"),
        ("a.jsonl.gz", gzip.compress(GOOD.encode() * 50)[:-12], "cut off or damaged"),
        ("a.xlsx", "PK", "is damaged"),
        ("a.xlsx", b"PK\x03\x04", "cut off or damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "damaged, encrypted or no workbook"),
        ("a.parquet", b"PAR1", "cut off or damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_the_file_the_row_and_the_cause(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message) as error:
        list(read_records(path))
    assert str(error.value).startswith(str(path))


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        list(read_records(tmp_path / "absent.jsonl"))
    with pytest.raises(InputError, match="is a folder"):
        list(read_records(tmp_path))


def test_a_dataset_with_several_splits_asks_for_one():
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(ROWS))
    with pytest.raises(InputError, match="one split"):
        list(read_records(splits))


@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_gives_records_or_a_clear_error(tmp_path, name):
    rng, path, refused = random.Random(name), tmp_path / name, 0
    for _ in range(100):
        content = bytearray(FILES[name])
        start = rng.randrange(len(content))
        content[start : start + rng.choice([0, 1, 500])] = rng.choice(
            [b"", b'"', b"\n", b",", b"\x00", b"[", rng.randbytes(2)]
        )
        path.write_bytes(content)
        try:
            with warned():
                assert all(r.question for r in read_records(path))
        except InputError:
            refused += 1
    assert refused > 10


def test_unread_fields_are_carried_but_not_checked(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"question": "q", "answer": "a", "correct": "eh"}])
    (found,) = read_records(path, unread={"correct"})
    assert (found.correct, found.row["correct"]) == (None, "eh")


@pytest.mark.parametrize("logprobs", [None, [], [None], [None, 0.0], [float("nan")], ""])
def test_null_logprobs_are_missing_and_never_certain(logprobs):
    assert record(token_logprobs=logprobs).likelihood is None


def test_lists_as_numpy_prints_them_keep_their_items():
    texts, values = np.array(["New York", "it's", "NYC"] * 9), np.array([-0.5, -1e-5, 0])
    found = record(references=str(texts), token_logprobs=str(values))
    assert (found.references, found.token_logprobs) == (tuple(texts), tuple(values))


def test_passages_may_be_a_retrievers_objects():
    passages = [{"title": "Emma", "text": "A novel.", "score": 3}, {"page_content": "By Austen."}]
    assert record(context=passages).context == ("Emma\nA novel.", "By Austen.")


def test_a_stray_quote_that_swallows_rows_is_warned_of(tmp_path):
    (tmp_path / "a.tsv").write_text('question\tanswer\nq\t"Weird Al\nq\tb\nq\t12"\n')
    with pytest.warns(KnowwhenWarning, match="row 2: a quotation mark seems to join"):
        list(read_records(tmp_path / "a.tsv"))


def test_likelihood_is_the_geometric_mean():
    assert record(token_logprobs=np.log([0.5, 0.125]).tolist()).likelihood == pytest.approx(0.25)
