"""No write of rows loses anything that a file held."""

import gzip
import json
import os

import openpyxl
import pytest
from helpers import invoke, read_jsonl, warned, write_jsonl, write_lines
from openpyxl.chart import BarChart
from openpyxl.comments import Comment

import knowwhen
from knowwhen import InputError
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.serving.score_log import ScoreLog

ROWS = [{"question": f"Question {n}?", "answer": "Oslo", "references": "Oslo"} for n in range(3)]
TABLE = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
CSV = [",".join(cells) for cells in TABLE]
CHAT = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Austen"}]
BATCH = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions"}


def workbook(change):
    def make(path):
        book = openpyxl.Workbook()
        for cells in TABLE:
            book.active.append(cells)
        change(book, book.active)
        book.save(path)

    return make


def titled(_, sheet):
    sheet.insert_rows(1)
    sheet["A1"] = "Review of May"


def read_only(path):
    write_jsonl(path, ROWS).chmod(0o444)


HOLDING_MORE = {
    "some of its sheets": (".xlsx", workbook(lambda book, _: book.create_sheet().append(["x"]))),
    "rows above": (".xlsx", workbook(titled)),
    "formulas": (".xlsx", workbook(lambda _, sheet: sheet.cell(2, 4, "=LEN(A2)"))),
    "comments": (".xlsx", workbook(lambda _, s: setattr(s["A2"], "comment", Comment("Hm", "")))),
    "hyperlinks": (".xlsx", workbook(lambda _, s: setattr(s["A2"], "hyperlink", "other.xlsx"))),
    "charts": (".xlsx", workbook(lambda _, sheet: sheet.add_chart(BarChart()))),
    "above its header": (".csv", lambda path: write_lines(path, ["Review of May", *CSV])),
    "the rows above": (
        ".csv.gz",
        lambda path: path.write_bytes(gzip.compress("\n".join(["sep=,", "May", *CSV]).encode())),
    ),
    "'owner'": (".json", lambda path: path.write_text(json.dumps({"owner": 1, "records": ROWS}))),
    "Batch": (".jsonl", lambda path: write_jsonl(path, [BATCH | {"body": {"messages": CHAT}}])),
    "is read-only": (".jsonl", read_only),
}


@pytest.mark.parametrize("named", HOLDING_MORE)
def test_a_file_that_holds_more_than_records_is_never_replaced(tmp_path, saved, named):
    suffix, make = HOLDING_MORE[named]
    make(path := tmp_path / f"mine{suffix}")
    before, other = path.read_bytes(), write_jsonl(tmp_path / "other.jsonl", ROWS)
    (soft := tmp_path / "soft.csv").symlink_to(path)
    os.link(path, hard := tmp_path / f"hard{suffix}")
    for output in (path, soft, hard):
        for command in (["grade", path], ["score", saved, path], ["convert", other]):
            assert named in str(invoke(*command, "-o", output).exception)
        with pytest.raises(InputError, match=named):
            knowwhen.write(ROWS, output)
        assert output.read_bytes() == before


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".csv", ".tsv.gz", ".xlsx", ".parquet"])
def test_plain_records_are_updated_in_place(tmp_path, suffix):
    knowwhen.write([row | {"sum": "=1+1"} for row in ROWS], path := tmp_path / f"a{suffix}")
    assert invoke("grade", path, "-o", path).exit_code == 0
    knowwhen.write(knowwhen.read(path), path)
    assert [(row["correct"], row["sum"]) for row in knowwhen.read(path)] == [(True, "=1+1")] * 3


def test_an_empty_sheet_is_no_loss(tmp_path):
    workbook(lambda book, _: book.create_sheet())(path := tmp_path / "a.xlsx")
    assert invoke("grade", path, "-o", path).exit_code == 0


def test_what_reading_leaves_out_is_not_dropped_in_place(tmp_path):
    chats = write_jsonl(tmp_path / "chats.jsonl", [{"messages": CHAT}])
    bad = write_jsonl(tmp_path / "bad.jsonl", [*ROWS, [1]])
    table = write_lines(tmp_path / "a.csv", ["question,answer,note", *CSV])
    for source, message in [
        (knowwhen.read(chats), "its chats"),
        (knowwhen.read(bad, bad_rows=tmp_path / "aside.jsonl"), r"1 bad row \(.*row 4"),
        (knowwhen.read(table, header_row=2), "rows above its header"),
    ]:
        with pytest.raises(InputError, match=message):
            checked_output(tmp_path / source.path, source)
        with warned():
            for _ in range(2):
                knowwhen.write(source, tmp_path / "copy.csv")


def test_a_row_that_only_this_command_finds_bad_is_not_dropped_in_place(out, saved):
    write_jsonl(out, rows := [ROWS[0], ROWS[1] | {"stated_confidence": 85}])
    with warned():
        refused = invoke("score", saved, out, "-o", out, "--skip-bad-rows")
        assert ("1 bad row" in str(refused.exception), read_jsonl(out)) == (True, rows)
        write_jsonl(out, ROWS)
        assert invoke("score", saved, out, "-o", out, "--skip-bad-rows").exit_code == 0


def test_a_file_among_several_inputs_is_replaced_only_if_the_others_have_its_rows(tmp_path, out):
    first, second = (write_jsonl(tmp_path / f"{name}.jsonl", ROWS) for name in "ab")
    damaged = write_lines(tmp_path / "c.jsonl", ["{oops", json.dumps(ROWS[0])])
    for output in (first, damaged):
        with pytest.raises(InputError, match="among the files"):
            knowwhen.write(tmp_path, output)
    damaged.unlink()
    for _ in range(2):
        assert invoke("convert", tmp_path, "-o", out).exit_code == 0
    second.unlink()
    assert "among the files" in str(invoke("convert", tmp_path, "-o", out).exception)
    assert len(read_jsonl(out)) == 6


def test_rows_that_another_program_adds_meanwhile_are_kept(out):
    def rows():
        yield ROWS[0]
        with out.open("a") as stream:
            stream.write(f"{json.dumps(ROWS[1])}\n")

    with pytest.raises(InputError, match="another program"):
        write_rows(write_jsonl(out, ROWS[:1]), rows())
    assert read_jsonl(out) == ROWS[:2]


def test_a_live_log_is_no_output_under_any_name(tmp_path, out):
    log, other = ScoreLog(out), write_jsonl(tmp_path / "other.jsonl", ROWS)
    log.append(ROWS, "c")
    (soft := tmp_path / "soft.jsonl").symlink_to(out)
    for source, output in [(out, out), (other, out), (out, soft)]:
        assert "running service" in str(invoke("grade", source, "-o", output).exception)
    with pytest.raises(InputError, match="Another service"):
        ScoreLog(soft)
    os.link(out, hard := tmp_path / "hard.jsonl")
    assert "service's log" in str(invoke("grade", out, "-o", hard).exception)
    hard.unlink()
    del log  # Its lock goes with it.
    assert invoke("grade", out, "-o", out).exit_code == 0


def test_half_a_row_is_passed_over_in_a_live_log_and_reported_anywhere_else(tmp_path, out):
    log = ScoreLog(out)
    log.append([ROWS[0], ROWS[1] | {"answer": "中文é"}], "c")
    whole = out.read_bytes()
    for end in range(whole.index(b"\n") + 1, len(whole)):
        out.write_bytes(whole[:end])
        assert len(list(knowwhen.read(out))) == 1 + (end == len(whole) - 1)
    (copy := tmp_path / "copy.jsonl").write_bytes(whole[:-20])
    with pytest.warns(knowwhen.KnowwhenWarning, match="half a row"):
        assert len(list(knowwhen.read(copy))) == 1
    copy.write_bytes(write_jsonl(copy, ROWS).read_bytes()[:-20])
    with pytest.raises(InputError, match="cut off"):
        list(knowwhen.read(copy))
