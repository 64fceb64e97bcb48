import logging

import pytest
from helpers import write_lines

import knowwhen
from knowwhen import InputError, KnowwhenWarning

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Who wrote Emma?"},
    {"role": "assistant", "content": "Austen"},
]


def one(row, **options):
    (found,) = knowwhen.read([row], **options)
    return found


@pytest.mark.parametrize(
    ("field", "names"),
    [
        ("question", ["prompt", "input", "query"]),
        ("answer", ["response", "output", "prediction"]),
        ("references", ["gold", "expected", "ground_truth"]),
        ("correct", ["is_correct"]),
        ("context", ["retrieved_contexts"]),
    ],
)
def test_the_usual_names_are_recognised_and_the_choice_is_told(caplog, field, names):
    value = {"references": ["a"], "context": ["a"], "correct": True}.get(field, "a")
    for name in names:
        with caplog.at_level(logging.INFO, "knowwhen"):
            assert one({name: value, "topic": "x"}) == {field: value, "topic": "x"}
        assert f"{name!r} as {field}" in caplog.text


def test_a_fields_own_name_wins_and_the_other_column_is_kept():
    row = {"question": "q", "prompt": "p", "answer": "a", "correct": True}
    assert one(row) == row


def test_an_answer_that_may_be_the_gold_one_is_pointed_out():
    row = {"question": "q", "answer": "gold", "prediction": "guess"}
    with pytest.warns(
        KnowwhenWarning, match="map={'answer': 'prediction', 'references': 'answer'}"
    ):
        one(row)
    mapped = one(row, map={"answer": "prediction", "references": "answer"})
    assert mapped == {"question": "q", "references": ["gold"], "answer": "guess"}


def test_label_is_a_grade_only_where_it_cannot_be_a_class():
    assert one({"question": "q", "answer": "Rome", "label": 1})["correct"] is True
    assert "correct" not in one({"question": "q", "answer": "yes", "label": "yes"})
    assert "correct" not in one({"question": "q", "answer": "Rome", "label": "geography"})


def test_a_map_reaches_into_objects_lists_and_json_in_a_cell():
    row = {
        "a.b": "q",
        "reply": '{"choices": [{"text": "first"}, {"text": "last"}]}',
        "found": [{"page": {"text": "one"}}, {"page": {"text": "two"}}],
        "model": "a car",
    }
    paths = {"question": "a.b", "answer": "reply.choices[-1].text", "context": "found.*.page.text"}
    found = one(row, map=paths | {"model": ""})
    assert [found[field] for field in paths] == ["q", "last", ["one", "two"]]
    assert (found["original_model"], "model" in found) == ("a car", False)


@pytest.mark.parametrize(
    ("mapping", "message"),
    [({"answer": "reply.txt"}, "nothing at 'reply.txt'.*'reply.text'"), ({"anser": "x"}, "answer")],
)
def test_a_wrong_map_says_what_there_is(mapping, message):
    with pytest.raises(InputError, match=message):
        one({"question": "q", "reply": {"text": "a"}}, map=mapping)


@pytest.mark.parametrize("row", [{"messages": CHAT}, {"messages": repr(CHAT)}, {"input": CHAT}])
def test_a_chat_becomes_question_context_and_answer(row):
    assert one(row) == {"question": "Who wrote Emma?", "context": CHAT[:1], "answer": "Austen"}


def test_a_score_becomes_a_label_only_through_a_threshold(tmp_path):
    path = write_lines(tmp_path / "a.csv", ["question,stars", "q,1", 'q,"3,5"', "q,4", "q,"])
    with pytest.raises(InputError, match=r"row 3: .*`label_threshold`"):
        list(knowwhen.read(path, map={"correct": "stars"}))
    rows = list(knowwhen.read(path, map={"correct": "stars"}, label_threshold=3.5))
    assert [row["correct"] for row in rows] == [False, True, True, None]
    assert [row.get("graded_score") for row in rows] == [1, 3.5, 4, None]


def test_a_label_under_another_name_never_reaches_a_score(calibrator, new):
    def renamed(label):
        others = {"question": "prompt", "answer": "response"}
        rows = ({others.get(n, n): v for n, v in row.items() if n != "correct"} for row in new[:50])
        return [row | {"is_correct": label} for row in rows]

    expected = [row["confidence"] for row in calibrator.score_rows(new[:50])]
    for label in (True, False, "nonsense"):
        assert [row["confidence"] for row in calibrator.score_rows(renamed(label))] == expected


def test_calls_are_found_under_a_typed_header_and_a_users_own_steps_are_left_alone(tmp_path):
    call = {"name": "f", "arguments": {"a": 1}}
    row = {"Question": "Why?", "Tool Calls": [call], "Steps": "1. Ask", "offered": [{"name": "f"}]}
    knowwhen.write([row], tmp_path / "calls.csv")
    (found,) = knowwhen.read(tmp_path / "calls.csv", map={"tools": "offered"})
    assert found == {
        "question": "Why?",
        "tool_calls": [call],
        "Steps": "1. Ask",
        "tools": [{"name": "f"}],
    }
