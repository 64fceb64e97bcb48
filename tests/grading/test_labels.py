import pytest
from helpers import read_jsonl, write_jsonl
from typer.testing import CliRunner

import knowwhen
from knowwhen.cli.application import app
from knowwhen.grading.labels import is_doubtful, labelled
from knowwhen.labelling.job import LabellingJob
from knowwhen.records.sources import read_records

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


SURE = {"question": "How much?", "answer": "It has 8 MB.", "references": ["8 GB"]}
UNSURE = {"question": "Where?", "answer": "In a bridal shop.", "references": ["dress shop"]}


def test_a_verdict_that_the_rules_are_unsure_of_is_given_and_marked():
    sure, unsure = knowwhen.grade([SURE, UNSURE])
    assert sure == SURE | {"correct": False, "grader": "auto"}
    assert unsure == UNSURE | {"correct": False, "grader": "auto", "grade_doubtful": True}


def test_the_mark_and_the_explanation_go_with_the_label_that_they_were_about():
    graded = knowwhen.grade([UNSURE], explain=True)
    assert knowwhen.grade(graded) == graded
    regraded = knowwhen.grade(graded, grader="exact", regrade=True)
    assert regraded == [UNSURE | {"correct": False, "grader": "exact"}]


def test_rows_that_are_graded_for_fitting_get_no_column_that_knows_the_references():
    [graded] = labelled(read_records([UNSURE]), "rows")
    assert graded.row == UNSURE | {"correct": False, "grader": "auto"}


@pytest.mark.parametrize("name", ["graded.jsonl", "graded.csv", "graded.xlsx"])
def test_the_command_explains_and_its_marks_are_read_back(name, tmp_path):
    rows, output = write_jsonl(tmp_path / "rows.jsonl", [SURE, UNSURE]), tmp_path / name
    done = CliRunner().invoke(app, ["grade", str(rows), "-o", str(output), "--explain"])
    assert "unsure of 1 verdict," in " ".join(done.output.split())
    sure, unsure = read_records(output)
    assert (is_doubtful(sure), is_doubtful(unsure)) == (False, True)
    assert sure.row["graded_answer"] == "8 MB"
    assert sure.row["grade_explanation"] == 'Compared with "8 GB" as a quantity.'
    assert (
        "Doubtful: the reply has some of the reference's words" in unsure.row["grade_explanation"]
    )


def test_a_person_can_be_asked_about_the_doubtful_rows_first(tmp_path):
    bare = [{"question": f"Why {n}?", "answer": "Because."} for n in range(9)]
    rows, output = write_jsonl(tmp_path / "rows.jsonl", [*bare, SURE, UNSURE]), tmp_path / "o.jsonl"
    job = LabellingJob(rows, output, seed=0, doubtful=True)
    assert job.session.current.answer == UNSURE["answer"]
    job.session.mark(True)
    assert job.session.current.answer == "Because."
    job.finish()
    assert read_jsonl(output)[-2:] == [
        SURE | {"correct": False, "grader": "auto"},
        UNSURE | {"correct": True, "grader": "person", "label_sample": "doubtful"},
    ]
