"""Escalating to a stronger model: the guarantee, and the figures."""

import numpy as np
import openai
import pytest
from fake_endpoint import choice, reply
from helpers import analysed, invoke, warned, without, write_jsonl
from marked_answers import name

import knowwhen
from knowwhen import InputError, Policy
from knowwhen.stats.risk_control import lowest_threshold_within

STRONGER = 0.9


def two_models(size, seed):
    """The first model is right as often as its likelihood says, and the stronger 90%."""
    rng = np.random.default_rng(seed)
    return [
        {
            "question": f"Who rules {name(rng)} {name(rng)}?",
            "answer": name(rng),
            "answer_probability": (likelihood := float(rng.uniform(0.2, 1))),
            "correct": bool(rng.random() < likelihood),
            "fallback_correct": bool(rng.random() < STRONGER),
        }
        for _ in range(size)
    ]


@pytest.fixture(scope="module")
def router():
    return knowwhen.fit(two_models(1500, 0), method="likelihood", max_loss=0.05)


@pytest.fixture(scope="module")
def routed(router):
    with warned():
        return list(router.score_rows(two_models(2000, 1)))


@pytest.mark.parametrize("repeats", [1, 4])
def test_the_loss_passes_its_limit_no_more_often_than_delta(repeats):
    rng, limit, delta, losses = np.random.default_rng(0), 0.04, 0.2, []
    for _ in range(150):
        confidence = rng.uniform(0, 1, 400)
        loss = (rng.random(400) < STRONGER).astype(float) - (rng.random(400) < confidence)
        rows = (np.repeat(each, repeats) for each in (confidence, loss, np.arange(400)))
        threshold = lowest_threshold_within(*rows, limit, delta) or 1
        losses.append(STRONGER * (1 - threshold) - (1 - threshold**2) / 2)
    assert np.mean(np.array(losses) > limit) <= delta
    assert np.median(losses) > 0  # It does not simply escalate everything.


def test_decisions_keep_the_promise_and_read_no_label(router, routed, tmp_path):
    escalation = knowwhen.evaluate(routed, prices=(1, 10)).escalation
    assert escalation.loss.value < 0.05
    assert 0.3 < escalation.escalated.value < 0.8
    assert escalation.decided.cost == pytest.approx(1 + 10 * escalation.escalated.value)
    assert escalation.gap_won.low < 0.83 < escalation.gap_won.high
    router.save(tmp_path)
    with warned():
        blind = knowwhen.load(tmp_path).score_rows(without(two_models(2000, 1), "fallback_correct"))
        assert [row["decision"] for row in blind] == [row["decision"] for row in routed]
    assert "within a 5-point loss" in " ".join(router.summary().split())


def test_the_curve_by_hand_with_ties_and_answers_to_grade():
    rows = [
        {"question": f"Q{n}", "confidence": confidence, "answer": first, "fallback_answer": second}
        | {"references": ["yes"]}
        for n, (confidence, first, second) in enumerate(
            [(0.1, "no", "yes"), (0.5, "no", "yes"), (0.5, "yes", "yes"), (0.9, "yes", "yes")]
        )
    ]
    escalation = knowwhen.evaluate(rows).escalation
    assert [point.accuracy for point in escalation.curve[::5]] == [0.5, 0.75, 0.875, 1, 1]
    assert (escalation.gap_won.value, escalation.decided) == (0.75, None)


def test_the_commands_draw_the_curve(routed, tmp_path):
    file = write_jsonl(tmp_path / "scored.jsonl", routed[:300])
    assert "of asking only the stronger model" in " ".join(
        invoke("evaluate", file, "--prices", "1,10").output.split()
    )
    assert "takes two numbers" in str(invoke("evaluate", file, "--prices", "$1").exception)
    found = analysed(routed[:300], prices=(1, 10)).systems[0].escalation
    assert found.curve == knowwhen.evaluate(file, prices=(1, 10)).escalation.curve


def test_what_cannot_carry_the_guarantee_is_refused_or_taken_at_its_worst(router):
    rows, settings = two_models(600, 0), {"method": "likelihood", "max_loss": 0.1}
    for given, more, message in [
        (without(rows, "fallback_correct"), {}, "where the stronger model is right"),
        ([rows[0] | {"fallback_correct": "perhaps"}, *rows[1:]], {}, "Row 1.*'fallback_correct'"),
        (rows, {"max_risk": 0.1}, "cannot go with"),
        (rows, {"features": ["fallback_correct"]}, "names a label"),
    ]:
        with pytest.raises(InputError, match=message):
            knowwhen.fit(given, **settings, **more)
    with warned() as messages:
        sparse = knowwhen.fit(rows[:1] + without(rows[1:], "fallback_correct"), **settings)
    assert "taken to be right" in messages[0]
    assert sparse.loss_guarantee.tests[0].fallback_accuracy > 0.99
    with pytest.raises(InputError, match="unless answers are escalated"):
        knowwhen.wrap(openai.OpenAI(api_key="k"), router, "abstain")


def test_a_policy_escalates_by_the_certified_threshold(router, fake):
    client = openai.OpenAI(base_url=fake.url, api_key="k")
    client = knowwhen.wrap(client, router, Policy("escalate", escalate_to="big"))
    for logprob, action in ((-0.01, "answered"), (-1.2, "escalated")):
        fake.script = lambda _, p=logprob: reply(choice("Bakoma", tokens=[("Bakoma", p)]))
        turns = [{"role": "user", "content": "Who rules Lemuria Minor?"}]
        note = client.chat.completions.create(model="small", messages=turns).knowwhen
        assert (note["action"], note["guaranteed"]) == (action, True)


@pytest.mark.parametrize("stronger_fails_too", [True, False])
def test_a_hard_end_of_the_log_matters_only_if_the_stronger_model_does_better_there(
    stronger_fails_too,
):
    rows = two_models(900, 2)
    for row in rows[-120:]:
        row |= {"correct": False, "fallback_correct": not stronger_fails_too}
    fitted = knowwhen.fit(rows, method="likelihood", max_loss=0.05)
    assert (fitted.loss_guarantee.tests[0].reserved > 250) == stronger_fails_too
    assert ("worse than the rest" in " ".join(fitted.summary().split())) != stronger_fails_too
