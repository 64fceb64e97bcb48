import pytest
from records.importers.made_logs import (
    batch_request,
    batch_result,
    column,
    completion,
    read,
    request,
    save,
    save_all,
    turn,
)

from knowwhen import InputError, KnowwhenWarning

REQUESTS = [batch_request("a", "Capital of Peru?"), batch_request("b", "Capital of Chad?")]
RESULTS = [batch_result("b", completion("Abuja")), batch_result("a", completion("Lima"))]
JOINED = [("b", "Capital of Chad?", "Abuja"), ("a", "Capital of Peru?", "Lima")]


def triples(rows):
    return [(row["id"], row.get("question"), row.get("answer")) for row in rows]


def test_a_batch_is_joined_by_id_from_its_output_or_its_folder(tmp_path):
    save_all(tmp_path, {"in.jsonl": REQUESTS, "out.jsonl": RESULTS})

    assert triples(read(tmp_path / "out.jsonl")) == JOINED
    assert triples(read(tmp_path)) == JOINED
    assert column(read(tmp_path / "in.jsonl"), "context") == [[turn("system", "Be brief.")]] * 2


def test_requests_elsewhere_have_to_be_named(tmp_path):
    output = save(tmp_path / "out.jsonl", RESULTS)
    requests = save(tmp_path / "sent" / "in.jsonl", REQUESTS)
    others = save(tmp_path / "sent" / "other.jsonl", [batch_request("z", "Why?")])

    with pytest.warns(KnowwhenWarning, match="no request was found for 2 responses"):
        read(output)
    with pytest.raises(InputError, match="none of its custom_id values"):
        read(output, requests=others)
    assert triples(read(output, requests=requests)) == JOINED


def test_batches_with_the_same_ids_are_told_apart_by_name_or_not_at_all(tmp_path):
    others = [batch_request(key, "Why?") for key in "ab"]
    files = {"geo_input.jsonl": REQUESTS, "art_input.jsonl": others}
    save_all(tmp_path, files | {"geo_output.jsonl": RESULTS, "out.jsonl": RESULTS})

    assert triples(read(tmp_path / "geo_output.jsonl")) == JOINED
    with pytest.raises(InputError, match="in several files beside it"):
        read(tmp_path / "out.jsonl")


def test_failed_and_missing_responses_are_counted(tmp_path):
    results = [
        {"custom_id": "c", "response": None, "error": {"code": "batch_expired"}},
        batch_result("d", {"error": {"message": "Too long"}}, 400),
        batch_result("a", completion("Lima")),
    ]
    save(tmp_path / "in.jsonl", [batch_request(key, "Why?") for key in "abcd"])

    with pytest.warns(KnowwhenWarning, match="3 rows: 2 failed, 1 among the requests but not"):
        assert column(read(save(tmp_path / "out.jsonl", results)), "id") == ["a"]


def test_a_completion_gives_its_likelihood_and_other_choices_as_samples(tmp_path):
    body = completion("Lima", "Cusco", logprobs=[-0.5, -0.25])
    body["choices"][0]["message"]["reasoning_content"] = "It is on the coast."
    for entry, token in zip(body["choices"][0]["logprobs"]["content"], ["Li", "ma"], strict=True):
        entry["token"] = token
    call = {"request": request("Capital of Peru?"), "response": body, "correct": True, "team": "x"}

    assert read(save(tmp_path / "log.jsonl", [call])) == [
        {"id": "c1", "question": "Capital of Peru?", "context": [turn("system", "Be brief.")]}
        | {"answer": "Lima", "reasoning": "It is on the coast.", "samples": ["Cusco"]}
        | {"token_logprobs": [-0.5, -0.25], "finish_reason": "stop", "model": "m"}
        | {"correct": True, "team": "x"}
    ]


@pytest.mark.parametrize(
    "added", [{"question": "Where?"}, {"prompt": "Where?"}, {"messages": [turn("user", "Where?")]}]
)
def test_a_question_can_be_added_to_a_completion(tmp_path, added):
    rows = read(save(tmp_path / "log.json", completion("Lima", **added)))

    assert triples(rows) == [("c1", "Where?", "Lima")]


def test_the_responses_and_completions_endpoints_are_read_too(tmp_path):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    text = {"type": "output_text", "text": "Lima", "logprobs": [{"token": "Lima", "logprob": -0.5}]}
    old = {"text": "Quito", "logprobs": {"token_logprobs": [-1.0, -2.0]}}
    calls = [
        {
            "request": {"instructions": "Be brief.", "input": "Peru?"},
            "response": {"object": "response", "output": [thought, turn("assistant", [text])]},
        },
        {
            "request": {"prompt": "Chad?"},
            "response": {"object": "text_completion", "choices": [old]},
        },
    ]

    rows = read(save(tmp_path / "log.jsonl", calls))

    assert column(rows, "question") == ["Peru?", "Chad?"]
    assert column(rows, "answer") == ["Lima", "Quito"]
    assert column(rows, "reasoning") == ["Hm.", None]
    assert column(rows, "token_logprobs") == [[-0.5], [-1.0, -2.0]]


def test_a_refusal_is_an_answer_and_a_nameless_call_is_none(tmp_path):
    refusal, call = completion(None), completion(None)
    refusal["choices"][0]["message"]["refusal"] = "I cannot."
    call["choices"][0]["message"]["tool_calls"] = [{"id": "1"}]

    with pytest.warns(KnowwhenWarning, match="1 with no answer"):
        rows = read(save(tmp_path / "log.json", {"object": "list", "data": [refusal, call]}))

    assert column(rows, "answer") == ["I cannot."]
