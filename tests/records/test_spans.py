"""`wrong_spans`, as people and their tools write it."""

import pytest

import knowwhen
from knowwhen.calibrator.calibrator import UNREAD
from knowwhen.records.record import Record
from knowwhen.records.sources import read_records

ROW = {"question": "Who wrote Emma?", "answer": "Austen wrote Emma. She was French. It sold."}
BOTH = ((0, 6), (19, 34))


@pytest.mark.parametrize(
    ("cell", "spans"),
    [
        ([[19, 34], [0, 6]], BOTH),
        ("[[0, 6], [19, 34]]", BOTH),
        ("[(0, 6), (19, 34)]", BOTH),
        ("[array([0, 6]) array([19, 34])]", BOTH),
        ([{"start": 0, "end": 6, "text": "Austen"}, {"start": 19.0, "end": "34"}], BOTH),
        ("0-6; 19–34;", BOTH),
        ("0:6, 19 to 34", BOTH),
        ([19, 34], ((19, 34),)),
        ("(19, 34)", ((19, 34),)),
        ([], ()),
        (" [] ", ()),
        ("", None),
        (None, None),
    ],
)
def test_spans_are_read_however_they_are_written(cell, spans):
    record = Record.from_row(ROW | {"wrong_spans": cell})

    assert record.wrong_spans == spans
    assert record.correct == (None if spans is None else not spans)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("She was French.", "not a list of spans"),
        (";", "not a list of spans"),
        ([[0, 6, 9]], "not a list of spans"),
        ([[-1, 6]], "not a list of spans"),
        ([[0.5, 6]], "not a list of spans"),
        ([[0, float("inf")]], "not a list of spans"),
        ([[False, True]], "not a list of spans"),
        (7, "not a list of spans"),
        ([[19, 15]], r"\[19, 15\] holds no text"),
        ([[19, 44]], "past the end of the answer, at 43"),
    ],
)
def test_a_bad_span_is_refused_with_its_row_and_cause(cell, cause):
    with pytest.raises(knowwhen.InputError, match=f"a.csv, row 2: 'wrong_spans' is .*{cause}"):
        Record.from_row(ROW | {"wrong_spans": cell}, "a.csv, row 2")


def test_a_given_label_outranks_the_spans():
    assert Record.from_row(ROW | {"wrong_spans": [], "correct": False}).correct is False


def test_scoring_reads_no_span():
    record = Record.from_row(ROW | {"wrong_spans": [[0, 999]]}, unread=UNREAD)

    assert (record.wrong_spans, record.correct) == (None, None)


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "jsonl"])
def test_spans_survive_every_format(extension, tmp_path):
    path = tmp_path / f"marked.{extension}"
    knowwhen.write([ROW | {"wrong_spans": cell} for cell in ([], [[0, 6], [19, 34]], None)], path)

    assert [record.wrong_spans for record in read_records(path)] == [(), BOTH, None]
