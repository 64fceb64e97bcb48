"""However reasoning arrives, the answer and its likelihood exclude it."""

from itertools import pairwise

import pytest
from fake_endpoint import choice, error, reply
from helpers import questions, warned
from hypothesis import given
from hypothesis import strategies as st

from knowwhen import generate
from knowwhen.models.remote.responses import read_response
from knowwhen.records.completions import Piece, read_completion

# The thinking names the answer too, so that a search for its text would find the wrong tokens.
THINKING = [("Paris", -3.0), (" or", -3.0), (" Lyon", -3.0)]
ANSWER = [("Par", -0.1), ("is", -0.2)]
OPEN, CLOSE, END = [("<think>", -4.0)], [("</think>", -4.0), ("\n\n", -4.0)], [("<|end|>", -5.0)]
CHANNEL = [("<|channel|>", -4.0), ("final", -4.0), ("<|message|>", -4.0)]
PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Paris or Lyon"}]},
    {"type": "text", "text": "Paris"},
]
FORMS = {
    "tags": choice(
        "<think>Paris or Lyon</think>\n\nParis", tokens=OPEN + THINKING + CLOSE + ANSWER
    ),
    "closing tag": choice("Paris or Lyon</think>\n\nParis", tokens=THINKING + CLOSE + ANSWER + END),
    "field, with its tokens": choice(
        "Paris", reasoning_content="Paris or Lyon", tokens=OPEN + THINKING + CLOSE + ANSWER + END
    ),
    "field, with untagged tokens": choice(
        "Paris", reasoning="Paris or Lyon", tokens=THINKING + END + CHANNEL + ANSWER + END
    ),
    "field, without its tokens": choice("Paris", reasoning="Paris or Lyon", tokens=ANSWER + END),
    "typed parts": choice(PARTS, tokens=ANSWER),
}
CUT_OFF = {
    "open tag": reply(choice("<think>Paris or", "length")),
    "field": reply(choice(None, "length", reasoning_content="Paris or")),
    "stop sequence": reply(choice("", "stop", reasoning="Let me restate the")),
    "hidden": reply(choice("", "length"), completion_tokens_details={"reasoning_tokens": 50}),
    "half an answer": reply(choice("<think>Paris or Lyon</think>Pa", "length")),
    "error": error(400, "Could not finish the message because max_tokens was reached."),
}


@pytest.mark.parametrize("form", FORMS)
def test_thinking_is_kept_apart(fake, out, form):
    fake.script = lambda _: reply(FORMS[form])
    with warned():
        (row,) = generate(questions(1), out, model=fake.model()).rows
    assert (row["answer"], row["reasoning"]) == ("Paris", "Paris or Lyon")
    assert row["token_logprobs"] == [-0.1, -0.2]


@pytest.mark.parametrize("form", CUT_OFF)
def test_a_model_cut_off_in_thought_is_given_a_budget_from_then_on(fake, out, form):
    fake.script = lambda a: CUT_OFF[form] if a.body["max_tokens"] == 50 else reply(FORMS["tags"])
    with warned() as messages:
        run = generate(questions(5), out, model=fake.model(concurrency=1))
        assert generate(questions(6), out, model=fake.model()).calls == 1
    assert [row["answer"] for row in run.rows] == ["Paris"] * 5
    assert [asked.body["max_tokens"] for asked in fake.asked] == [50] + [4146] * 6
    assert "stop" not in fake.asked[-1].body
    assert len(messages) == 1


def test_thinking_that_outlasts_its_budget_fails_the_row_until_there_is_more(fake, out):
    def script(asked):
        is_cut = asked.item == 1 and asked.body["max_tokens"] < 1000
        return CUT_OFF["open tag"] if is_cut else reply(FORMS["tags"])

    fake.script = script
    with warned():
        run = generate(questions(3), out, model=fake.model(thinking_tokens=100))
    assert [row["id"] for row in run.rows] == ["q0", "q2"]
    assert "raise `thinking_tokens`" in run.failures[0].reason
    again = generate(questions(3), out, model=fake.model(thinking_tokens=1000))
    assert (again.calls, len(again.rows)) == (1, 3)


def test_unmarked_thinking_that_passed_for_an_answer_is_asked_again(fake, out):
    def script(asked):
        is_cut = asked.item == 0 and asked.body["max_tokens"] == 50
        return reply(choice("Okay, the user asks", "length") if is_cut else FORMS["closing tag"])

    fake.script = script
    with warned():
        run = generate(questions(2), out, model=fake.model(concurrency=1))
    assert [row["answer"] for row in run.rows] == ["Paris", "Paris"]


def test_samples_and_the_confidence_reply_lose_their_thinking_too(fake, out):
    def script(asked):
        said = "70%" if asked.prompt.endswith("Confidence:") else "Paris"
        return reply(*[choice(f"<think>I am 10% sure</think>{said}")] * asked.body.get("n", 1))

    fake.script = script
    model = fake.model(thinking_tokens=100)
    (row,) = generate(questions(1), out, model=model, samples=2, confidence="percent").rows
    assert (row["samples"], row["stated_confidence"]) == (["Paris", "Paris"], 0.7)


@pytest.mark.parametrize(
    "text", ["Wrap it in <think> and </think>.", "It ends with </think> in R1.", "`</think>`"]
)
def test_an_answer_about_the_tags_is_no_thinking(text):
    completion = read_completion(text, "stop")
    assert (completion.text, completion.thought) == (text, "none")


def test_an_empty_block_is_no_thinking():
    completion = read_completion("<think>\n\n</think>Paris", "stop")
    assert (completion.text, completion.thought) == ("Paris", "none")


def test_an_answer_that_is_asked_again_loses_the_follow_ups_of_the_old_one(fake, out):
    def script(asked):
        if asked.prompt.endswith("Confidence:"):
            return reply(choice("99%" if "Answer: Paris" in asked.prompt else "5%"))
        if "Given that reasoning" in asked.prompt:
            return reply(choice("a guess"))
        if asked.body["max_tokens"] == 512:
            return reply(choice("Okay, the user asks", "length"))
        return reply(choice("Hm.</think>It is in France.\nAnswer: Paris"))

    fake.script = script
    settings = {"cot": True, "confidence": "percent"}
    (before,) = generate(questions(1), out, model=fake.model(), **settings).rows
    (after,) = generate(questions(1), out, model=fake.model(thinking_tokens=900), **settings).rows
    assert (before["answer"], before["stated_confidence"]) == ("a guess", 0.05)
    assert (after["answer"], after["stated_confidence"]) == ("Paris", 0.99)
    assert after["generation_settings"]["thinking_tokens"] == 900


def test_a_budget_beyond_the_context_gives_way_to_what_is_left_of_it(fake, out):
    message = "This model's maximum context length is 4096 tokens. However, you requested 4166."
    fake.script = lambda a: error(400, message) if "max_tokens" in a.body else reply(FORMS["tags"])
    run = generate(questions(2), out, model=fake.model(thinking_tokens=4096))
    assert [row["answer"] for row in run.rows] == ["Paris", "Paris"]


def test_tokens_that_end_before_the_answer_does_give_no_likelihood():
    completion = read_completion("The Fr", "stop", [Piece(b"The", -1.0)])
    assert (completion.tokens_of(0, 3)[0].logprob, completion.tokens_of(0, 6)) == (-1.0, ())


WORDS = st.text("ab é東😊\n", min_size=1, max_size=12).filter(str.strip)


@given(WORDS, WORDS, st.data())
def test_the_answers_tokens_are_found_however_its_bytes_are_split(thinking, answer, data):
    def pieces(text, logprob):
        whole = text.encode()
        cuts = data.draw(st.sets(st.integers(0, len(whole)))) | {0, len(whole)}
        return [Piece(whole[a:b], logprob) for a, b in pairwise(sorted(cuts))]

    answer = answer.strip()
    of_the_answer = pieces(answer, -1.0)
    sent = [
        *pieces(f"<think>{thinking}</think>\n", -2.0),
        *of_the_answer,
        *pieces(f"\n{answer}", -3.0),
    ]
    completion = read_completion(answer, "stop", sent, thinking=thinking)
    assert [token.logprob for token in completion.tokens_of(0, len(answer))] == [-1.0] * len(
        of_the_answer
    )


KEYS = "choices message content text logprobs token bytes logprob finish_reason usage tokens"
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
)


@given(JSON, JSON, JSON)
def test_no_shape_of_body_breaks_the_reader(body, logprobs, usage):
    sound = {"message": {"content": "Paris"}, "logprobs": {"content": logprobs}}
    read = read_response({"choices": [body, sound], "usage": usage})
    assert read.completions[-1].text == "Paris"
