import pytest

import knowwhen

ROWS = [
    {"question": "q", "answer": "Paris", "references": ["Lyon", "Paris"], "note": [1]},
    {"question": "q", "answer": "Rome", "references": ["Paris"], "correct": True},
]


def test_labels_stay_unless_regraded():
    assert knowwhen.grade(ROWS) == [ROWS[0] | {"correct": True, "grader": "auto"}, ROWS[1]]
    regraded = knowwhen.grade(ROWS, grader="exact", regrade=True)
    assert regraded[1] == ROWS[1] | {"correct": False, "grader": "exact"}


def test_a_row_with_only_empty_references_stays_ungraded():
    blank = {"question": "q", "answer": "a", "references": ["", " "]}
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 3: .* stay ungraded: 1 of 3"):
        assert knowwhen.grade([*ROWS, blank])[2] == blank


@pytest.mark.parametrize(
    ("rows", "grader", "message"),
    [
        ([{"question": "q", "answer": "a"}], "auto", "no row has a 'correct' label or"),
        (ROWS, "fuzzy", "no grader named 'fuzzy'.*auto, exact"),
        (ROWS, "number", "Row 1: no reference holds a number"),
        (ROWS, "choice", "Row 1: the reference 'Lyon' names none of the choices"),
    ],
)
def test_what_cannot_be_graded_is_an_error(rows, grader, message):
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.grade(rows, grader=grader)
