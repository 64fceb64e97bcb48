"""Tables as people save and type them."""

import csv
import gzip
import io
import json
import random

import openpyxl
import pytest
from workbooks import old_excel, open_document, saved, zipped

import knowwhen
from knowwhen import InputError, KnowwhenWarning
from knowwhen.records import limits

TEXTS = ["NA", "None", "007", "1.10", "1,5", "TRUE", "50%", "café", 'a "b"', "x;y", "a\nb", "€ 5"]
NAMES = {
    "question": ["question", " Question ", "PROMPT", "User Query"],
    "answer": ["answer", "ANSWER ", "Response", "modelOutput"],
    "references": ["references", "Ground Truth", "gold", "EXPECTED"],
    "correct": ["correct", "is_correct", "Correct?"],
    "stated_confidence": ["stated_confidence", "Stated Confidence"],
}
GRADES = [("TRUE", "FALSE"), ("yes", "no"), ("1", "0"), ("1.0", "0.0"), ("pass", "fail")]
GRADES += [("Correct", "Incorrect"), ("1,0", "0,0")]
SHARES = [str, "{:.0%}".format, lambda n: f"{100 * n:.1f} %", lambda n: str(n).replace(".", ",")]


def clean_rows(rng):
    return [
        {
            "question": f"{rng.choice(TEXTS)}?",
            "answer": rng.choice(TEXTS),
            "references": rng.sample(TEXTS, rng.randint(1, 3)),
            "correct": rng.random() < 0.5,
            "stated_confidence": rng.randrange(101) / 100,
        }
        for _ in range(rng.randint(1, 6))
    ]


def typed_cells(rows, rng):
    (right, wrong), share = rng.choice(GRADES), rng.choice(SHARES)
    forms = {
        "references": rng.choice([json.dumps, repr]),
        "correct": lambda label: right if label else wrong,
        "stated_confidence": share,
    }
    fields = rng.sample(list(NAMES), len(NAMES))
    table = [[rng.choice(NAMES[field]) for field in fields]]
    table += [[forms.get(field, str)(row[field]) for field in fields] for row in rows]
    for _ in range(rng.randrange(3)):
        gap = rng.randint(0, len(fields))
        table = [[*cells[:gap], "", *cells[gap:]] for cells in table]
    width = len(table[0])
    if rng.random() < 0.5:
        table.insert(0, ["Answers of May, by hand", *[""] * rng.choice([0, width - 1])])
    for _ in range(rng.randrange(3)):
        table.insert(rng.randint(0, len(table)), [""] * rng.choice([0, width]))
    return table


def as_text(table, rng):
    ending, quoting = (
        rng.choice(["\n", "\r\n", "\r"]),
        rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    delimiter, lines = rng.choice(",;\t"), []
    for cells in table:
        csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(cells)
        lines.append(line.getvalue().removesuffix("\r\n"))
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
    return (ending.join(lines) + rng.choice(["", ending])).encode(encoding)


def excel(sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, start=1):
            for position, cell in enumerate(row, start=1):
                value, form = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(number, position, value).number_format = form
    return saved(book.save)


SAVERS = {
    "a.csv": (400, as_text),
    "a.xlsx": (25, lambda table, _: excel({"Sheet": table})),
    "a.xls": (25, lambda table, _: old_excel(table)),
    "a.ods": (50, lambda table, _: open_document({"Sheet": table})),
}


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(knowwhen.read(tmp_path / name, **options))


@pytest.mark.parametrize("name", SAVERS)
def test_any_way_of_saving_and_typing_gives_the_clean_records(tmp_path, name):
    runs, save = SAVERS[name]
    for seed in range(runs):
        rows = clean_rows(rng := random.Random(seed))
        content = save(typed_cells(rows, rng), rng)
        assert read(tmp_path, name, content) == rows, seed


def test_a_number_in_a_text_field_is_what_its_cell_shows(tmp_path):
    header = ["answer", "stated_confidence"]
    formats = [header, [(7, "000"), (0.854, "0%")], [(1.1, "0.00"), 1], [1999, 0.5]]
    shown = [header, [(7, "007"), (0.854, "85%")], [(1.1, "1.10"), 1], [1999, 0.5]]
    files = {"a.xlsx": excel({"S": formats}), "a.xls": old_excel(formats)}
    for name, content in (files | {"a.ods": open_document({"S": shown})}).items():
        found = [tuple(row.values()) for row in read(tmp_path, name, content)]
        assert found == [("007", 0.854), ("1.10", 1), ("1999", 0.5)]


@pytest.mark.parametrize("save", [excel, open_document])
def test_of_several_sheets_the_only_table_is_read_and_otherwise_the_user_chooses(tmp_path, save):
    def table(answer):
        return [["question", "answer"], ["q", answer]]

    notes = {"Notes": [["Exported in May"]], "Empty": [], "May": table("a")}
    assert read(tmp_path, "a", save(notes)) == [{"question": "q", "answer": "a"}]
    both = save(notes | {"June": table("b")})
    with pytest.raises(InputError, match=r"several sheets: 'May', 'June'. Name one with `sheet`"):
        read(tmp_path, "a", both)
    assert read(tmp_path, "a", both, sheet="June")[0]["answer"] == "b"


def test_a_formula_that_was_never_computed_is_not_read_as_a_blank(tmp_path):
    with pytest.warns(KnowwhenWarning, match="cell B2: a formula has no saved result"):
        (row,) = read(tmp_path, "a.xlsx", excel({"S": [["question", "answer"], ["q", "=1+1"]]}))
    assert row["answer"] == "=1+1"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b,c\n1;2,3\n", {"delimiter": ";"}, {"a": "1", "b,c": "2,3"}),
        ("sep=|\na|b\n1,2|3\n", {}, {"a": "1,2", "b": "3"}),
        ("x,y\na,b\n1,2\n", {"header_row": 2}, {"a": "1", "b": "2"}),
        ("answer\nМосква\n".encode("cp1251"), {"encoding": "cp1251"}, {"answer": "Москва"}),
        ("answer;n\n1,234;1,234\n", {"decimal": ","}, {"answer": "1,234", "n": "1.234"}),
        ("answer;n\n1,234;1,234\n", {"decimal": "."}, {"answer": "1,234", "n": "1234"}),
    ],
)
def test_a_flag_settles_what_the_file_leaves_open(tmp_path, content, options, expected):
    assert read(tmp_path, "a.csv", content, **options) == [expected]


REPEATED = b"""<table:table-row table:number-rows-repeated="1000000"><table:table-cell
    table:number-columns-repeated="16000">%s</table:table-cell></table:table-row>"""
LAUGHS = '<!DOCTYPE a [<!ENTITY b "ha"><!ENTITY c "&b;&b;&b;">]><a>&c;</a>'


def test_the_blanks_that_pad_a_sheet_cost_nothing(tmp_path):
    content = open_document({"S": [["question", "answer"], ["q", "a"], REPEATED % b""]})
    assert len(read(tmp_path, "a.ods", content)) == 1


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.jsonl", lambda: "x" * 60_000, "line 1: it has over 50,000 characters"),
        ("a.csv", lambda: 'a,b\n1,"' + "x\n" * 30_000, "row 2: .*limit"),
        ("a.json", lambda: "[\n" + '{"a": 1},\n' * 300_000, "has over 2 MB"),
        ("a.jsonl", lambda: '{"a": ' + "[" * 101 + "]" * 101 + "}", "over 100 levels"),
        ("a.jsonl.gz", lambda: gzip.compress((" " * 999 + "\n").encode() * 9999), "unpacks to"),
        ("a.xlsx", lambda: zipped({"xl/workbook.xml": " " * 1_500_000}), "unpacks to over 100"),
        ("a.ods", lambda: open_document({"S": [REPEATED % b"<text:p>x</text:p>"]}), "repeats"),
        ("a.ods", lambda: zipped({"content.xml": LAUGHS}), "damaged"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, name, make, message):
    lower = {"LONGEST_ROW": 50_000, "LARGEST_DOCUMENT": 2**21, "ANY_SHRINKING_UP_TO": 2**20}
    for limit, value in (lower | {"MOST_SHRINKING": 100}).items():
        monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, make())
