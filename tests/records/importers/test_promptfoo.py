import json

import pytest
from records.importers.made_logs import (
    column,
    promptfoo_file,
    promptfoo_result,
    read,
    save,
    turn,
)

from knowwhen import KnowwhenWarning


@pytest.mark.parametrize("name", ["results.json", "results.jsonl"])
def test_a_failed_assertion_is_a_wrong_answer_and_no_error(tmp_path, name):
    result = promptfoo_result("Quito", False, error="Expected Lima", failureReason=1)
    path = save(tmp_path / name, [result] if name.endswith("l") else promptfoo_file(result))

    assert read(path) == [
        {"question": "Capital of Peru?", "answer": "Quito", "references": ["Lima"]}
        | {"model": "openai:m", "token_logprobs": [-0.5], "correct": False}
    ]


def test_only_a_check_that_ran_gives_a_label(tmp_path):
    broken = {"componentResults": [{"metadata": {"graderError": True}}]}
    results = [
        promptfoo_result(gradingResult={"pass": True, "reason": "No assertions"}),
        promptfoo_result(success=False, gradingResult=broken),
        promptfoo_result(success=False, response={"error": "429"}, failureReason=2),
        promptfoo_result("[output stripped]"),
        promptfoo_result(),
    ]

    with pytest.warns(KnowwhenWarning, match="1 ended in an error, 1 exported without the output"):
        rows = read(save(tmp_path / "results.json", promptfoo_file(*results)))

    assert column(rows, "correct") == [None, None, True]


def test_a_named_metric_can_be_the_label(tmp_path):
    result = promptfoo_result(success=False, namedScores={"facts": 1, "length": 0})

    rows = read(save(tmp_path / "results.json", promptfoo_file(result)), scorer="facts")

    assert column(rows, "correct") == [True]


def test_patterns_and_rubrics_are_no_references(tmp_path):
    values = {"regex": "L.ma", "llm-rubric": "Polite", "not-equals": "Quito", "equals": "file://x"}
    checks = [{"type": kind, "value": value} for kind, value in values.items()]

    rows = read(save(tmp_path / "results.jsonl", [promptfoo_result(checks=checks)]))

    assert column(rows, "references") == [None]


def test_the_prompt_is_the_question_where_several_variables_make_it(tmp_path):
    chat = json.dumps([turn("system", "Translate."), turn("user", "Into French: cat")])
    results = [
        promptfoo_result(variables={"query": "Peru?", "context": "Lima is.", "answer": "Lima"}),
        promptfoo_result(variables={"input": "cat", "language": "French"}, prompt={"raw": chat}),
    ]

    rows = read(save(tmp_path / "results.jsonl", results))

    assert column(rows, "question") == ["Peru?", "Into French: cat"]
    assert column(rows, "context") == [["Lima is."], [turn("system", "Translate.")]]
