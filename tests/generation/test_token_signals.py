"""Margins and P(True), worked out by hand."""

from math import log

import pytest
from fake_endpoint import choice, error, reply
from helpers import questions, warned

from knowwhen import generate


def said(*steps, chat=True):
    """Each step gives the top tokens' probabilities. Its first token is the one written."""
    tops = [{text: log(p) if p else -9999.0 for text, p in step.items()} for step in steps]
    written = [next(iter(top.items())) for top in tops]
    tokens, logprobs = zip(*written, strict=True)
    if not chat:
        lists = {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": tops}
        return reply({"text": "".join(tokens), "logprobs": lists})
    completion = choice("".join(tokens), tokens=written)
    for entry, top in zip(completion["logprobs"]["content"], tops, strict=True):
        entry["top_logprobs"] = [{"token": t, "logprob": p} for t, p in reversed(top.items())]
    return reply(completion)


def signals(fake, out, model=None, **settings):
    (row,) = generate(questions(1), out, model=model or fake.model(), **settings).rows
    return row.get("signals")


@pytest.mark.parametrize(("chat", "parameter"), [(True, "top_logprobs"), (False, "logprobs")])
def test_margins_are_those_of_the_answer_alone(fake, out, chat, parameter):
    label = {"Answer:": 0.3, "It": 0.29}
    steps = label, {" New": 0.5, " Old": 0.125, " Bos": 0.25}, {" York": 1, " Delhi": 0}
    fake.script = lambda _: said(*steps, chat=chat)
    found = signals(fake, out, fake.model(chat=chat), margins=True)
    expected = {"margin_min": 0.25, "margin_mean": 0.625, "entropy_mean": 1.75 * log(2) / 2}
    assert found == pytest.approx(expected, abs=1e-4)
    assert [asked.body[parameter] for asked in fake.asked] == [5]
    assert signals(fake, out, fake.model(chat=chat), margins=True) == found
    assert len(fake.asked) == 1


def test_the_written_token_is_not_its_own_alternative_under_another_spelling(fake, out):
    body = said({"Rome": 0.7, "Oslo": 0.2})
    body["choices"][0]["logprobs"]["content"][0]["top_logprobs"][1]["token"] = "token_id:7"
    fake.script = lambda _: body
    assert signals(fake, out, margins=True)["margin_min"] == pytest.approx(0.5)


def test_a_sampled_token_behind_an_alternative_has_a_negative_margin(fake, out):
    fake.script = lambda _: said({"Rome": 0.2, "Oslo": 0.7})
    assert signals(fake, out, margins=True, temperature=1)["margin_min"] == pytest.approx(-0.5)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([{"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.1}], 0.75),
        ([{"**": 0.9, "Yes": 0.1}, {"No": 0.9, "Yes": 0.1}], 0.1),
        ([{"The": 0.5, "True": 0.1, "False": 0.3}], 0.25),
        ([{"\n": 0.5, " No": 0.1, " Yes": 0.3}, {"Is": 0.9, "The": 0.1}], 0.75),
        ([{"Yes": 0.45, "No": 0.45}], 0.5),
        ([{"Yes": 0.8, "Sure": 0.05}], 0.8 / 0.85),
        ([{"No": 0.9, "Wrong": 0.09}], 0.01 / 0.91),
        ([{"Not": 0.9, "Never": 0.1}, {" true": 0.9, " so": 0.1}], None),
    ],
)
def test_p_true_is_the_share_of_yes_at_the_first_word(fake, out, steps, expected):
    fake.script = lambda asked: "Proposed answer: thing 0" in asked.prompt and said(*steps)
    found = signals(fake, out, p_true=True)
    assert found == (expected and {"p_true": pytest.approx(expected)})


def test_an_endpoint_with_one_top_token_keeps_its_likelihoods(fake, out):
    def script(asked):
        if asked.body["top_logprobs"] > 1:
            return error(400, "top_logprobs must be at most 1")
        return said({"Yes" if "Proposed" in asked.prompt else "Rome": 0.8})

    fake.script = script
    with warned() as messages:
        rows = generate(questions(3), out, model=fake.model(), margins=True, p_true=True).rows
    assert [(row["answer_probability"], row["signals"]) for row in rows] == [
        (0.8, {"p_true": 0.8})
    ] * 3
    assert (len(fake.asked), ["no top log-prob" in message for message in messages]) == (7, [True])


def test_without_real_logprobs_there_are_no_margins_and_the_word_gives_p_true(fake, out):
    fake.script = lambda asked: (
        reply(choice("No.", tokens=[])) if "Proposed" in asked.prompt else said({"A": 1, "B": 1})
    )
    with warned():
        assert signals(fake, out, margins=True, p_true=True) == {"p_true": 0}
