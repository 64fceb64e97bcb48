"""Confidence for tool calls, JSON, SQL and whole runs."""

import json

import openai
import pytest
from fake_endpoint import Events, choice, reply
from helpers import analysed, confidences, record, warned, without
from hypothesis import given
from hypothesis import strategies as st
from made_up_actions import TOOLS, call, call_row, json_row, rows_of, run_row, sql_row
from service_process import service

import knowwhen
from knowwhen.chat.policies import MESSAGE
from knowwhen.evidence.actions.schemas import violations
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.sources.structured import StructureSource
from knowwhen.labelling.exhibit import Exhibit
from knowwhen.labelling.store import key_of
from knowwhen.records.actions import MOST_ITEMS
from knowwhen.records.importers.messages import from_messages

ASKED = "Book a hotel in Oslo for 3 nights."


@pytest.fixture(scope="module")
def of_calls():
    return knowwhen.fit(rows_of(call_row, 300, 0), encoder=None, max_risk=0.1, parts=True)


@pytest.fixture(scope="module")
def of_runs():
    return knowwhen.fit(rows_of(run_row, 120, 0), encoder=None)


def evaluated(fitted, make):
    return knowwhen.evaluate(list(fitted.score_rows(rows_of(make, 80, 1))))


@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize("make", [call_row, json_row, sql_row, run_row])
def test_each_kind_of_action_is_told_right_from_wrong(make, labels):
    fitted = knowwhen.fit(rows_of(make, 90, 0), encoder=None, labels=labels)
    assert evaluated(fitted, make).auroc.value > 0.9


def test_the_doubtful_argument_is_named_by_its_path(of_calls):
    verdict = of_calls.score(ASKED, None, tools=TOOLS, tool_calls=[call("Oslo", 43)])
    assert {part.path: part.doubtful for part in verdict.parts} == {
        "tool_calls[0].name": False,
        "tool_calls[0].arguments.city": False,
        "tool_calls[0].arguments.nights": True,
    }
    assert (verdict.decision, verdict.guaranteed) == ("abstain", True)
    figures = evaluated(of_calls, call_row).parts
    assert (figures.noun, figures.auroc.value > 0.95, figures.ece.value < 0.05) == (
        "field",
        True,
        True,
    )


def test_fields_of_json_are_learned_from_labels_on_the_whole_and_never_cut():
    rows = without(knowwhen.grade(rows_of(json_row, 200, 0)), "references")
    fitted = knowwhen.fit(rows, encoder=None, max_part_risk=0.15)
    scored = list(fitted.score_rows(rows_of(json_row, 80, 1)))
    assert [part["path"] for part in scored[0]["parts"]] == ["answer.city", "answer.nights"]
    assert knowwhen.evaluate(scored).parts.auroc.value > 0.95
    assert {row["trimmed_answer"] == row["answer"] for row in scored if row["trimmed_answer"]} == {
        True
    }


def test_samples_agree_by_structure_whatever_their_order_and_spelling():
    calls = [call("Oslo", 3), call("Rome", 4)]
    samples = [[call("rome", 4), call("OSLO", 3)], json.dumps([call("Oslo", 3), call("Rome", 9)])]
    parsed = ParsedRecord(record(tool_calls=calls, samples=samples), ["samples"])
    cues = StructureSource().measure([parsed]).cues[0]["sampled_structure"]
    assert (cues["same_least"], cues["same_mean"]) == pytest.approx((0.5, 5.5 / 6))


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_calls": [{"name": "book_hotel", "arguments": '{"city": "Os'}]},
        {"tool_calls": [call("Oslo", 3, tool="invented")]},
        {"tool_calls": [call("Oslo", "three hundred")]},
    ],
)
def test_a_faulty_call_is_evidence_and_no_error(of_calls, fields):
    sound = of_calls.score(ASKED, "", tools=TOOLS, tool_calls=[call("Oslo", 3)])
    assert of_calls.score(ASKED, "", tools=TOOLS, **fields).confidence < sound.confidence - 0.1


JSON = st.recursive(
    st.sampled_from(
        [None, True, 1.5, 10**400, float("nan"), "", "object", "#", "(", "\ud800", "Oslo"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["type", "properties", "required", "$ref", "items", "pattern", "city"]),
            inner,
        )
    ),
    max_leaves=8,
)


@given(JSON, JSON)
def test_any_arguments_and_any_schema_get_a_confidence(of_calls, arguments, schema):
    fields = {
        "tools": [{"name": "f", "parameters": schema}],
        "tool_calls": [{"name": "f", "arguments": arguments}],
    }
    assert 0 <= of_calls.score(ASKED, "", **fields).confidence <= 1


def test_a_schema_fetches_nothing_and_cannot_stall(fake):
    fetched = []
    fake.verify_request = lambda *_: fetched.append(True)
    assert violations({}, {"$ref": f"{fake.url}/schema.json"}) is None
    assert not fetched
    doubling = {f"s{n}": {"allOf": [{"$ref": f"#/$defs/s{n + 1}"}] * 2} for n in range(60)}
    assert violations({}, {"$defs": doubling | {"s60": {}}, "$ref": "#/$defs/s0"}) is None
    assert violations("a" * 60 + "!", {"pattern": "^(a|aa)+$"}) != []


def test_limits_are_stated_and_a_users_own_column_is_left_alone():
    with pytest.raises(knowwhen.InputError, match="'steps' has 2,001 items"):
        record(steps=[{"role": "tool"}] * (MOST_ITEMS + 1))
    deep = json.loads("[" * 150 + "]" * 150)
    with pytest.raises(knowwhen.InputError, match="nest over 100 levels"):
        record(tool_calls=[{"name": "f", "arguments": deep}])
    own = record(steps=7, tools="hammer")
    assert (own.steps, own.tools, own.row["steps"]) == ((), (), 7)


def test_a_calibrator_of_prose_does_not_vouch_for_a_call(calibrator, new):
    with warned():
        plain, calling = calibrator.score_rows([new[0], new[0] | {"tool_calls": [call("Oslo", 3)]}])
    assert (plain["confidence"], plain["guaranteed"]) == (calling["confidence"], True)
    assert not calling["guaranteed"]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet"])
def test_calls_survive_a_table(of_calls, tmp_path, extension):
    rows, path = rows_of(call_row, 9, 1), tmp_path / f"calls.{extension}"
    knowwhen.write(rows, path)
    assert confidences(of_calls, path).tolist() == confidences(of_calls, rows).tolist()
    assert [row["correct"] for row in knowwhen.grade(path)] == [
        r["correct"] for r in knowwhen.grade(rows)
    ]


@pytest.mark.parametrize(
    ("made", "wanted", "correct"),
    [
        ([call("Oslo", 3), call("Rome", 4)], [call("rome", "4"), call("Oslo", 3.0)], True),
        ([{"name": "book_hotel", "arguments": '{"city": "Oslo"}'}], [call("Oslo", 1)], True),
        ([{"name": "book_hotel", "arguments": {"city": "Oslo"}}], [call("Oslo", 2)], False),
        ([call("Oslo", 3)], [call("Oslo", 3), call("Rome", 4)], False),
        ([call("Oslo", 3), call("Oslo", 3)], [call("Oslo", 3)], False),
        ([call("Oslo", 3)], [[call("Rome", 3)], [call("Oslo", 3)]], True),
        ([call("Oslo", 3)], ["[]"], False),
        ([], ["[]"], True),
    ],
)
def test_calls_are_graded_against_reference_calls(made, wanted, correct):
    row = {
        "question": ASKED,
        "answer": "",
        "tools": TOOLS,
        "tool_calls": made,
        "references": wanted,
    }
    assert knowwhen.grade([row])[0]["correct"] is correct


def openai_call(made):
    function = {"name": made["name"], "arguments": json.dumps(made["arguments"])}
    return {"index": 0, "id": "c1", "type": "function", "function": function}


@pytest.mark.parametrize(
    "calling",
    [
        {"role": "assistant", "content": None, "tool_calls": [openai_call(call("Oslo", 3))]},
        {
            "role": "assistant",
            "content": [
                {"type": "tool_use", "name": "book_hotel", "input": call("Oslo", 3)["arguments"]}
            ],
        },
        {"type": "function_call", **openai_call(call("Oslo", 3))["function"]},
        {
            "type": "ai",
            "content": "",
            "tool_calls": [{"name": "book_hotel", "args": call("Oslo", 3)["arguments"]}],
        },
    ],
)
def test_a_chat_of_any_provider_gives_its_calls_and_steps(calling):
    chat = [{"role": "user", "content": ASKED}, calling]
    assert from_messages(chat) == {"question": ASKED, "answer": "", "tool_calls": [call("Oslo", 3)]}
    run = from_messages(
        [*chat, {"role": "tool", "content": "Booked."}, {"role": "ai", "content": "Done."}]
    )
    assert list(map(str, record(**run).steps)) == ['book_hotel(city="Oslo", nights=3)', "Booked."]


def streamed(made):
    """Send a call as servers do, with its arguments in pieces."""
    whole = openai_call(made)
    text, opening = (
        whole["function"]["arguments"],
        whole | {"function": {"name": made["name"], "arguments": ""}},
    )
    pieces = [
        opening,
        *({"index": 0, "function": {"arguments": part}} for part in (text[:9], text[9:])),
    ]
    deltas = [{"delta": {"role": "assistant", "tool_calls": [piece]}} for piece in pieces]
    deltas.append({"delta": {}, "finish_reason": "tool_calls"})
    head = {"id": "x", "object": "chat.completion.chunk", "model": "m", "created": 0}
    return Events([head | {"choices": [delta | {"index": 0}]} for delta in deltas])


def agent_loop(client, model, stream):
    """Run tools until the model stops calling them. Return what was booked, and the last words."""
    messages, booked = [{"role": "user", "content": ASKED}], []
    while True:
        request = {"model": model, "messages": messages, "tools": TOOLS}
        if stream:
            with client.chat.completions.stream(**request) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return booked, message.content
        messages.append(message.to_dict())
        for made in message.tool_calls:
            booked.append(json.loads(made.function.arguments)["nights"])
            messages.append({"role": "tool", "tool_call_id": made.id, "content": "Booked."})


def model_behind(asked):
    if asked.body["messages"][-1]["role"] == "tool":
        return reply(choice("Done."))
    made = call("Oslo", 43 if asked.body["model"] == "careless" else 3)
    if asked.body.get("stream"):
        return streamed(made)
    return reply(choice(None, "tool_calls", tool_calls=[openai_call(made)]))


def test_an_agents_loop_runs_sound_calls_and_stops_at_a_doubtful_one(of_calls, fake, tmp_path):
    of_calls.save(tmp_path)
    fake.script = model_behind
    with service(tmp_path, "--upstream", fake.url, "--policy", "abstain") as running:
        for stream in (False, True):
            assert agent_loop(running.sdk(), "careful", stream)[0] == [3]
            assert agent_loop(running.sdk(), "careless", stream) == ([], MESSAGE)
        forced = running.sdk().chat.completions.create(
            model="careless",
            messages=[{"role": "user", "content": ASKED}],
            tools=TOOLS,
            tool_choice="required",
        )
    assert (forced.choices[0].message.refusal, forced.choices[0].message.tool_calls) == (
        MESSAGE,
        None,
    )


def test_a_doubtful_call_is_escalated_and_a_runs_last_reply_is_scored(of_calls, of_runs, fake):
    fake.script, client = model_behind, openai.OpenAI(base_url=fake.url, api_key="k")
    policy = knowwhen.Policy("escalate", escalate_to="careful")
    assert agent_loop(knowwhen.wrap(client, of_calls, policy), "careless", stream=False)[0] == [3]
    watching = knowwhen.wrap(client, of_runs, knowwhen.Policy("abstain", threshold=0.5))
    assert agent_loop(watching, "careful", stream=False) == ([3], "Done.")
    assert agent_loop(watching, "careless", stream=False) == ([43], MESSAGE)


def test_a_labeller_sees_the_calls_and_steps_and_each_gets_its_own_verdict():
    run, calling = (
        record(**rows_of(run_row, 1, 0)[0]),
        record(tools=TOOLS, tool_calls=[call("Oslo", 3)]),
    )
    assert [step.role for step in Exhibit.of(run).steps] == ["assistant", "tool"]
    assert Exhibit.of(calling).answer == 'book_hotel(city="Oslo", nights=3)'
    assert key_of(calling) != key_of(record(tool_calls=[call("Oslo", 4)]))


def test_the_report_shows_calls_and_slices_by_tool(of_calls):
    report = analysed(list(of_calls.score_rows(rows_of(call_row, 200, 1))))
    accuracy = {b.label: b.metrics["accuracy"].value for b in report.systems[0].buckets["tool"]}
    assert min(accuracy.values()) == 0 < 0.5 < accuracy["book_hotel"]
    shown = {each.title: each for each in report.datasets[0].examples[0].outputs[0].passages}
    assert "(city=" in shown["Calls"].text
    assert (len(shown["Fields"].sentences), report.systems[0].parts.noun) == (3, "field")
