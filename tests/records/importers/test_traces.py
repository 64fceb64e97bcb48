import csv
import json
import re

import pytest
from records.importers.made_logs import (
    column,
    completion,
    langfuse_score,
    langfuse_trace,
    observation,
    read,
    save,
    save_all,
    smith_run,
    smith_trace,
    turn,
)

from knowwhen import InputError, KnowwhenWarning

ASKED = [turn("user", "Capital of Peru?")]


def as_blob(row):
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in row.items()}


def as_cells(row):
    return {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()}


def test_a_trace_is_one_record_by_the_call_that_wrote_its_answer(tmp_path):
    calls = [
        observation("1", "SPAN"),
        observation("2", "RETRIEVER", "Peru", ["Lima is."], "1"),
        observation("3", "GENERATION", ASKED, completion("Lima", logprobs=[-0.5]), "1"),
        observation("4", "GENERATION", "Is it polite?", "yes", "1", model="guard"),
    ]
    twice_encoded = json.dumps(json.dumps([turn("system", "Be brief."), *ASKED]))
    download = {"trace": langfuse_trace(input=twice_encoded), "observations": calls}

    (row,) = read(save(tmp_path / "trace.json", download))

    assert (row["id"], row["question"], row["answer"]) == ("t1", "Capital of Peru?", "Lima")
    assert row["context"] == [turn("system", "Be brief."), turn("context", "Lima is.")]
    assert (row["model"], row["token_logprobs"]) == ("m", [-0.5])


def test_a_score_is_a_label_only_when_it_is_named(tmp_path):
    scores = [langfuse_score("right", 1), langfuse_score("right", 0.5)]
    scores += [langfuse_score("verdict", 1, dataType="CATEGORICAL", stringValue="wrong")]
    path = save(tmp_path / "api.json", {"data": [langfuse_trace(scores=scores)], "meta": {}})

    (mean,) = read(path, scorer="right", label_threshold=0.7)

    assert (mean["correct"], mean["graded_score"]) == (True, 0.75)
    assert column(read(path), "correct") == [None]
    assert column(read(path, scorer="verdict"), "correct") == [False]
    with pytest.warns(KnowwhenWarning, match="no score named 'rihgt'.*right, verdict"):
        read(path, scorer="rihgt")


def test_a_table_export_has_a_column_for_each_score(tmp_path):
    rows = [langfuse_trace("t1", right=[1], tags=["x"]), langfuse_trace("t2", output="1.10")]
    with (tmp_path / "traces.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(map(as_cells, rows))

    found = read(tmp_path / "traces.csv", scorer="right")

    assert (column(found, "answer"), column(found, "correct")) == (["Lima", "1.10"], [True, None])


def test_a_blob_storage_export_gives_each_trace_once_with_its_score(tmp_path):
    calls = [
        observation("1", "SPAN", "Where?", "Lima", ""),
        observation("2", "SPAN", "a", "b", "1"),
    ]
    of_a_session = {"id": "s", "name": "right", "value": 1, "dataType": "NUMERIC"}
    files = {
        "observations_v2/1.jsonl": calls,
        "observations/1.jsonl": calls,
        "traces/1.jsonl": [langfuse_trace()],
        "scores/2.jsonl": [of_a_session, langfuse_score("right", 0)],
        "manifests/1.jsonl": [{"files": []}],
    }
    save_all(tmp_path, {name: list(map(as_blob, rows)) for name, rows in files.items()})

    (row,) = read(tmp_path, scorer="right")
    assert (row["question"], row["answer"], row["correct"]) == ("Where?", "Lima", False)

    save(tmp_path / "scores/2.jsonl", [as_blob(langfuse_score("right", 1))])
    assert column(read(tmp_path, scorer="right"), "correct") == [True]


def test_what_an_evaluator_read_and_wrote_is_left_out(tmp_path):
    calls = [
        observation("1", "SPAN"),
        observation("2", "GENERATION", ASKED, "Quito", "1"),
        observation("3", "EVALUATOR", parent="1"),
        observation("4", "GENERATION", "Is Quito Lima?", "incorrect", "3"),
        observation("5", "GENERATION", "Same?", "no", trace="t2"),
    ]
    calls[-1]["environment"] = "langfuse-llm-as-a-judge"

    with pytest.warns(KnowwhenWarning, match="1 from evaluators"):
        rows = read(save(tmp_path / "calls.jsonl", calls))

    assert (column(rows, "question"), column(rows, "answer")) == (["Capital of Peru?"], ["Quito"])


def test_of_several_outermost_calls_only_the_models_are_answers(tmp_path):
    calls = [
        observation("1", "SPAN", "Peru", "A map."),
        observation("2", "GENERATION", ASKED, "Lima"),
    ]

    assert column(read(save(tmp_path / "calls.jsonl", calls)), "answer") == ["Lima"]


@pytest.mark.parametrize(
    ("inputs", "question"),
    [
        ({"land": "Peru", "expected_city": "Lima"}, "Peru"),
        (
            {"item": {"land": "Peru", "year": 1, "answer": "Lima"}},
            '{"item": {"land": "Peru", "year": 1}}',
        ),
    ],
)
def test_labels_in_values_of_unknown_shape_do_not_reach_scoring(tmp_path, inputs, question):
    run = smith_run("1", "chain", inputs, {"city": "Quito", "is_correct": False})

    (row,) = read(save(tmp_path / "runs.jsonl", [run]))

    assert (row["question"], row["answer"]) == (question, '{"city": "Quito"}')


def nested_runs():
    *children, root = smith_trace()
    return [root | {"child_runs": children}]


def uploaded_runs():
    posts = [run | {"outputs": {}} for run in smith_trace()]
    kept = ("id", "trace_id", "parent_run_id", "outputs")
    return {"post": posts, "patch": [{key: run[key] for key in kept} for run in smith_trace()]}


def queried_runs():
    newer = {"parent_run_id": None, "status": "SUCCESS"}
    return [run | newer | {"run_type": run["run_type"].upper()} for run in smith_trace()]


@pytest.mark.parametrize(
    "runs", [smith_trace(), nested_runs(), uploaded_runs(), queried_runs(), "parquet"]
)
def test_langsmith_runs_give_one_record_in_every_layout(tmp_path, runs):
    if runs == "parquet":
        from pyarrow import Table, parquet

        cells = [as_cells({"feedback_stats": None} | run) for run in smith_trace()]
        parquet.write_table(Table.from_pylist(cells), tmp_path / "runs.parquet")
    else:
        save(tmp_path / "runs.json", runs)

    assert read(tmp_path, scorer="right") == [
        {"id": "1", "question": "Capital of Peru?", "context": ["Lima is."], "answer": "Lima"}
        | {"model": "m", "token_logprobs": [-0.25], "finish_reason": "stop", "correct": True}
        | {"trace_id": "1", "timestamp": "2025-01-01T1"}
    ]


def test_a_trace_that_is_split_over_files_is_not_doubled(tmp_path):
    call, *rest = smith_trace()
    other = smith_run("7", "chain", {"question": "Chad?"}, {"output": "Abuja"})
    save_all(tmp_path, {"day1.jsonl": rest, "day2.jsonl": [call, other]})

    with pytest.warns(KnowwhenWarning, match="1 from traces whose outermost call is not"):
        assert column(read(tmp_path), "answer") == ["Lima", "Abuja"]


def test_in_an_export_of_model_calls_each_one_that_worked_is_a_record(tmp_path):
    def message(kind, text):
        return {"type": "constructor", "id": ["langchain", kind], "kwargs": {"content": text}}

    inputs = {"messages": [[message("HumanMessage", "Chad?")]]}
    outputs = {"generations": [[{"text": "Abuja", "message": message("AIMessage", "Abuja")}]]}
    runs = [smith_trace()[0], smith_run("4", "llm", inputs, outputs, "1")]
    runs += [smith_run("5", "llm", inputs, None, "1", error="Timeout")]

    with pytest.warns(KnowwhenWarning, match="1 failed"):
        rows = read(save(tmp_path / "runs.jsonl", runs))

    assert column(rows, "question") == ["Use this.", "Chad?"]
    assert column(rows, "answer") == ["Lima", "Abuja"]


def test_pages_of_an_api_are_read_and_one_without_texts_says_how_to_get_them(tmp_path):
    run = {"id": "r", "dotted_order": "1r", "inputs": {"question": "Q"}, "outputs": {"answer": "A"}}
    bare = {"id": "o", "traceId": "t", "startTime": "2026", "type": "GENERATION"}
    for name, pages in {
        "smith": [{"items": [run], "next_cursor": "c"}, {"items": [], "next_cursor": None}],
        "fuse": [
            {"data": [bare | {"input": "Q", "output": "A"}], "meta": {}},
            {"data": [], "meta": {}},
        ],
    }.items():
        (tmp_path / name).mkdir()
        for number, page in enumerate(pages):
            save(tmp_path / name / f"{number}.json", page)
        assert column(read(tmp_path / name), "answer") == ["A"]
    with pytest.raises(InputError, match="`io` among the `fields`"):
        read(save(tmp_path / "bare.json", {"data": [bare], "meta": {}}))
