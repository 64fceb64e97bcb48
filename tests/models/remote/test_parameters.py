"""Endpoints that reject, demand or ignore parameters. The wordings are those of real servers."""

import json

import pytest
from fake_endpoint import Raw, choice, error, reply
from helpers import questions, warned

from knowwhen import InputError, generate

REJECTIONS = {
    "OpenAI": lambda name: error(
        400, f"Unsupported parameter: '{name}' is not supported with this model.", param=name
    ),
    "LiteLLM": lambda name: error(500, f"ollama does not support parameters: ['{name}']"),
    "FastAPI": lambda name: Raw(
        json.dumps(
            {"detail": [{"loc": ["body", name], "msg": "Extra inputs", "input": "temperature"}]}
        ),
        422,
    ),
    "Ollama": lambda name: Raw(json.dumps({"error": f"invalid option: {name}"}), 400),
}


def rejecting(*names, style="OpenAI"):
    return lambda asked: next((REJECTIONS[style](n) for n in names if n in asked.body), None)


def with_logprobs(value):
    def script(asked):
        answer = choice("Paris France") | {"logprobs": value}
        return reply({name: part for name, part in answer.items() if part != "absent"})

    return script


def entries(*logprobs):
    return choice("Paris France", tokens=zip(("Paris", " France"), logprobs, strict=True))[
        "logprobs"
    ]


@pytest.mark.parametrize(
    "script",
    [
        with_logprobs(None),
        with_logprobs("absent"),
        with_logprobs({"content": None}),
        with_logprobs({"content": []}),
        with_logprobs({"content": [None, "junk"]}),
        with_logprobs(entries(0.0, 0.0)),
        with_logprobs(entries(-9999.0, -9999.0)),
        with_logprobs(entries(-0.1, -9999.0)),
        with_logprobs(entries(None, -0.1)),
        with_logprobs(entries(float("nan"), float("-inf"))),
        with_logprobs(entries(0.9, 0.8)),
        with_logprobs(choice("of another text")["logprobs"]),
        *(rejecting("logprobs", style=style) for style in REJECTIONS),
        lambda asked: (
            "logprobs" in asked.body
            and error(403, "You are not allowed to request logprobs from this model")
        ),
        lambda asked: "logprobs" in asked.body and error(400, "Bad request"),
    ],
)
def test_without_real_logprobs_it_goes_on_and_says_so_once(fake, out, script):
    fake.script = script
    with warned() as messages:
        run = generate(questions(12), out, model=fake.model())
    assert len(run.rows) == 12
    assert not any({"token_logprobs", "answer_probability"} & row.keys() for row in run.rows)
    assert len(messages) == 1
    assert "log-probabilities" in messages[0]
    assert len(fake.asked) <= 13


def test_a_certain_answer_among_others_keeps_its_zeros(fake, out):
    fake.script = lambda asked: asked.item == 0 and reply(choice("B", tokens=[("B", 0.0)]))
    rows = generate(questions(2), out, model=fake.model()).rows
    assert [row["answer_probability"] for row in rows] == [1, pytest.approx(0.60653)]


@pytest.mark.parametrize(
    "script",
    [
        rejecting("top_logprobs"),
        lambda asked: (
            "top_logprobs" not in asked.body
            and error(400, "When using `logprobs`, `top_logprobs` must be set.")
        ),
    ],
)
def test_logprobs_arrive_whether_top_logprobs_is_demanded_or_rejected(fake, out, script):
    fake.script = script
    rows = generate(questions(3), out, model=fake.model()).rows
    assert [row["token_logprobs"] for row in rows] == [[-0.5, -0.5]] * 3


@pytest.mark.parametrize("style", REJECTIONS)
def test_a_reasoning_model_is_asked_wrongly_only_once_for_each_parameter(fake, out, style):
    fake.script = rejecting("max_tokens", "temperature", "stop", style=style)
    with warned() as messages:
        rows = generate(questions(20), out, model=fake.model()).rows
    assert len(fake.asked) == 23
    assert len({json.dumps(asked.body) for asked in fake.asked}) == 23
    assert fake.asked[-1].body["max_completion_tokens"] == 50
    assert len(messages) == 2
    for row in rows:
        settings = row["generation_settings"]
        assert (settings["temperature"], settings["max_tokens"]) == (None, 50)
        assert settings["rejected"] == ["stop", "temperature"]


def test_a_rejected_stop_sequence_still_ends_the_answer(fake, out):
    fake.script = lambda asked: rejecting("stop")(asked) or reply(choice("Paris; and more"))
    with warned():
        (row,) = generate(questions(1), out, model=fake.model(), stop=[";"]).rows
    assert (row["answer"], row["token_logprobs"]) == ("Paris", [-0.5])


def test_with_no_limit_accepted_the_rows_record_none(fake, out):
    fake.script = rejecting("max_tokens", "max_completion_tokens")
    with warned() as messages:
        (row,) = generate(questions(1), out, model=fake.model()).rows
    assert row["generation_settings"]["max_tokens"] is None
    assert "no limit" in messages[0]


def test_one_rejected_temperature_leaves_the_other_alone(fake, out):
    message = "Input validation error: `temperature` must be strictly positive"
    fake.script = lambda asked: asked.body.get("temperature") == 0 and error(422, message)
    with warned():
        run = generate(questions(1), out, model=fake.model(), samples=2, sample_temperature=0.7)
    settings = run.rows[0]["generation_settings"]
    assert (settings["temperature"], settings["sample_temperature"]) == (None, 0.7)
    assert fake.asked[-1].body["temperature"] == 0.7


@pytest.mark.parametrize(
    "refusal",
    [
        None,
        error(400, "n_cmpl cannot be greater than the number of slots, please increase -np"),
        error(400, "'n' : number must be at most 1"),
        error(400, "Bad request"),
    ],
)
def test_without_n_each_sample_takes_a_call_with_its_own_seed(fake, out, refusal):
    def script(asked):
        if "n" in asked.body and refusal:
            return refusal
        return "seed" in asked.body and reply(choice(f"draw {asked.body['seed']}"))

    fake.script = script
    with warned() as messages:
        run = generate(questions(3), out, model=fake.model(), samples=4)
    assert [len(set(row["samples"])) for row in run.rows] == [4, 4, 4]
    assert run.calls == 15
    assert len(messages) == 1


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' is too large: 50. This model's maximum context length is 512 tokens",
        "Invalid prompt: 'at what temperature do we stop?'",
    ],
)
def test_one_rows_bad_request_changes_no_parameter_and_is_not_repeated(fake, out, message):
    fake.script = lambda asked: asked.item == 1 and error(400, message)
    with warned():
        run = generate(questions(4), out, model=fake.model(concurrency=1))
    assert [failure.id for failure in run.failures] == ["q1"]
    assert len(fake.about(1)) == 1
    assert fake.asked[-1].body.keys() == fake.asked[0].body.keys()


def test_a_wrong_guess_about_an_unexplained_error_is_not_kept(fake, out):
    fake.script = lambda asked: asked.item == 0 and error(400, "Bad request")
    with warned():
        run = generate(questions(3), out, model=fake.model(concurrency=1))
    assert [row["token_logprobs"] for row in run.rows] == [[-0.5, -0.5]] * 2


def test_params_and_the_system_message_reach_the_endpoint(fake, out):
    model = fake.model(params={"reasoning_effort": "low"})
    (row,) = generate(questions(1), out, model=model, system="Be exact.").rows
    assert fake.asked[0].body["reasoning_effort"] == "low"
    assert fake.asked[0].body["messages"][0] == {"role": "system", "content": "Be exact."}
    assert row["generation_settings"]["params"] == {"reasoning_effort": "low"}


def test_a_rejected_param_or_system_message_stops_the_run_at_once(fake, out):
    fake.script = rejecting("reasoning_effort")
    with pytest.raises(InputError, match="rejects `params` reasoning_effort"):
        generate(questions(9), out, model=fake.model(params={"reasoning_effort": "low"}))
    fake.script = lambda _: error(400, "System role not supported")
    with pytest.raises(InputError, match="rejects `system`"):
        generate(questions(9), out, model=fake.model(), system="Be exact.")
    assert len(fake.asked) == 2


def test_a_text_completion_has_its_own_route_and_form_of_logprobs(fake, out):
    logprobs = {"tokens": ["▁Par", "is", "</s>"], "token_logprobs": [-1, -2, -3]}
    fake.script = lambda _: reply({"text": " Paris", "finish_reason": "stop", "logprobs": logprobs})
    (row,) = generate(questions(1), out, model=fake.model(chat=False)).rows
    assert fake.asked[0].path == "/v1/completions"
    assert (row["answer"], row["token_logprobs"]) == ("Paris", [-1, -2])
