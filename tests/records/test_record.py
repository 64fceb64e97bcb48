import pytest

from knowwhen.records.record import Record


def test_an_empty_answer_or_reply_differs_from_none():
    empty = Record.from_row({"answer": "", "confidence_reply": ""})
    absent = Record.from_row({"question": "Why?", "confidence_reply": None})

    assert (empty.has_answer, empty.has_confidence_reply) == (True, True)
    assert (absent.has_answer, absent.has_confidence_reply) == (False, False)


def test_empty_samples_and_passages_keep_their_places():
    record = Record.from_row({"samples": '["a", "", "b"]', "context": ["", "Rain fell."]})

    assert (record.samples, record.all_samples) == (("a", "b"), ("a", "", "b"))
    assert (record.context, record.all_passages) == (("Rain fell.",), ("", "Rain fell."))
    redrawn = record.with_samples(["", "c"])
    assert (redrawn.samples, redrawn.all_samples) == (("c",), ("", "c"))


def test_columns_that_commands_write_are_typed():
    row = {"answer_status": "refused", "grader": "judge", "in_doubt": "TRUE"}
    record = Record.from_row(row | {"Audit": "FALSE", "Calibrator": "c1"})

    assert (record.answer_status, record.grader, record.in_doubt) == ("refused", "judge", True)
    assert (record.audit, record.is_volunteered, record.served_by) == (False, True, "c1")
    assert Record.from_row({"audit": True}).audit is None


@pytest.mark.parametrize("cell", [7.5, ["x"], {"by": "me"}, None])
def test_a_users_column_of_such_a_name_is_not_refused(cell):
    names = ("answer_status", "grader", "in_doubt", "audit", "calibrator")
    record = Record.from_row(dict.fromkeys(names, cell))

    assert (record.answer_status, record.grader, record.in_doubt) == ("", "", False)
    assert record.audit is None
