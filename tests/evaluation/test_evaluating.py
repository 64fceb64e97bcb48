import pytest
from helpers import without

import knowwhen

ROWS = [
    {"confidence": 0.9, "correct": True, "decision": "answer"},
    {"confidence": 0.8, "correct": False, "decision": "answer"},
    {"confidence": 0.7, "correct": True, "decision": "answer"},
    {"confidence": 0.1, "correct": False, "decision": "abstain"},
]


def test_figures_by_hand():
    figures = knowwhen.evaluate(ROWS).to_dict()
    assert figures.pop("n") == 4
    assert all(f["low"] <= f["value"] <= f["high"] for f in figures.values())
    del figures["smece"]
    assert {name: figure["value"] for name, figure in figures.items()} == pytest.approx(
        {
            "accuracy": 0.5,
            "brier": (0.01 + 0.64 + 0.09 + 0.01) / 4,
            "ece": (0.1 + 0.8 + 0.3 + 0.1) / 4,
            "auroc": 0.75,
            "aurc": 1 / 3,
            "coverage": 0.75,
            "risk": 1 / 3,
        }
    )


def test_one_class_has_a_calibration_error_but_no_auroc():
    figures = knowwhen.evaluate([{"confidence": 0.8, "correct": True}] * 5).to_dict()
    assert figures["ece"]["value"] == pytest.approx(0.2)
    assert figures["auroc"] == {"value": None, "low": None, "high": None}
    assert "coverage" not in figures


def test_rows_that_all_share_a_question_still_get_intervals():
    with pytest.warns(knowwhen.KnowwhenWarning, match="share one question"):
        result = knowwhen.evaluate([row | {"question": "Same?"} for row in ROWS])
    assert result == knowwhen.evaluate(ROWS)


def test_abstaining_on_everything_leaves_the_risk_undefined():
    result = knowwhen.evaluate([row | {"decision": "abstain"} for row in ROWS])
    assert (result.coverage.value, result.risk.value) == (0, None)


def test_rows_with_only_references_are_graded(scored):
    assert knowwhen.evaluate(without(scored[:99], "correct")) == knowwhen.evaluate(scored[:99])


@pytest.mark.parametrize("partial", [{"confidence": 0.5}, {"correct": True}])
def test_rows_that_cannot_count_are_left_out_aloud(partial):
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 5: .* left out: 1 of 5"):
        assert knowwhen.evaluate([*ROWS, partial]).n == 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS, {"confidence": 1.01, "correct": True}], "Row 5: 'confidence' is 1.01.*outside"),
        ([{"confidence": -0.1, "correct": True}], "outside 0 to 1"),
        (without(ROWS, "confidence"), "no 'confidence' column.*knowwhen score"),
        ([{"confidence": None, "correct": True}], "every 'confidence' is blank"),
        (without(ROWS, "correct"), "no row has a 'correct' label"),
        ([{"confidence": 0.5, "references": ["a"]}], "no 'answer' column"),
    ],
)
def test_bad_rows_are_explained(rows, message):
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.evaluate(rows)
