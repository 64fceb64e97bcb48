"""Whoever sees a decision also sees whether the guarantee covers it."""

import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from fake_endpoint import choice, error, reply
from helpers import invoke, read_jsonl, warned, without
from playwright.sync_api import expect
from service_process import eventually, service
from simulated_logs import fit, sampled_rows, topical_rows

import knowwhen
from knowwhen import InputError, Policy

CHAT = {"model": "weak", "messages": [{"role": "user", "content": "What is item new?"}]}
ROW = {"question": "What is item new?", "answer": "Paris", "answer_probability": 0.99}
BARE = {"question": "What is item other?", "answer": "Paris"}
ROWS = topical_rows(600, 0, {"art": 0.0})


@pytest.fixture(scope="module")
def judged():
    labels = {"grader": "judge", "judge_settings": {"model": "lenient-1"}}
    with warned():
        return fit([row | labels for row in ROWS], max_risk=0.2)


@pytest.fixture(scope="module")
def ranking():
    return knowwhen.fit(without(ROWS[:100], "correct"), labels=False)


def said(chance):
    return reply(choice("Paris", tokens=[("Paris", math.log(chance))]))


def chat(fake, calibrator, policy, **fields):
    client = openai.OpenAI(base_url=fake.url, api_key="k", max_retries=0)
    return knowwhen.wrap(client, calibrator, policy).chat.completions.create(**CHAT | fields)


def tried(page, likelihood):
    page.get_by_label("The model's likelihood").fill(likelihood)
    page.get_by_role("button").click()
    return page.locator("#result")


def test_the_service_says_it_in_replies_log_metrics_and_page(
    tmp_path, out, judged, ranking, browser
):
    judged.save(folder := tmp_path / "c")
    with service(folder, "--log", out, "--log-fields", "question,answer") as running:
        assert "lenient-1" in running.http.get("/health").json()["promise"]
        (bare,) = running.score([BARE])
        assert "missing here: likelihood" in running.said()
        body = running.http.post("/v1/score", json={"records": [ROW] + [BARE] * 1100}).json()
        assert running.said().count("missing here") == 1
        assert (body["judge"], body["results"][0]["guaranteed"]) == ("lenient-1", True)
        assert (bare["guaranteed"], bare["missing_signals"]) == (False, ["likelihood"])
        schema = running.http.get("/openapi.json").json()["components"]["schemas"]["ScoreResult"]
        assert bare.keys() <= schema["properties"].keys()
        first, second, *_ = read_jsonl(out)
        assert first["not_guaranteed_because"] == bare["not_guaranteed_because"]
        assert (first["guaranteed"], second["guaranteed"]) == (False, True)
        assert running.metric("not_guaranteed_total") == 1101

        page = browser.new_page()
        page.goto(running.url)
        page.get_by_label("Question").fill(ROW["question"])
        page.get_by_label("Answer", exact=True).fill("Paris")
        page.get_by_text("Passages and signals").click()
        expect(tried(page, "0.99")).to_contain_text("at most 20% are wrong")
        expect(page.locator("#promise")).to_contain_text("lenient-1")
        expect(tried(page, "")).to_contain_text(bare["not_guaranteed_because"])
        expect(page.locator("#result")).not_to_contain_text("at most")
        expect(page.locator("#mark")).to_be_hidden()

        with warned():
            ranking.save(folder)
        eventually(lambda: "not yet probabilities" in running.said())
        assert str(folder / "previous") in running.said()
        assert running.score([ROW])[0]["calibrated"] is False
        expect(tried(page, "0.99")).to_contain_text("not yet a probability")
        expect(page.locator("#result")).not_to_contain_text("%")
        running.process.terminate()
        assert "lenient-1" in running.process.stdout.read()
    restart = invoke("serve", folder, "--upstream", running.url, "--policy", "abstain")
    assert str(folder / "previous") in str(restart.exception)


def test_a_policys_own_threshold_is_not_guaranteed_in_the_reply_or_the_log(
    tmp_path, out, fake, judged
):
    judged.save(folder := tmp_path / "c")
    fake.script = lambda _: said(0.99)
    flags = ["--policy", "abstain", "--threshold", judged.guarantee.threshold, "--log", out]
    with service(folder, "--upstream", fake.url, *flags) as running:
        note = running.sdk().chat.completions.create(**CHAT).knowwhen
        assert running.metric("not_guaranteed_total", decision="answer") == 1
    for fields in (note, *read_jsonl(out)):
        assert (fields["guaranteed"], "policy" in fields["not_guaranteed_because"]) == (False, True)


@pytest.mark.parametrize(
    ("first", "action", "reason"),
    [
        (said(0.99), "answered", None),
        (said(0.01), "escalated", "the stronger model's"),
        (reply(choice(None, audio={"transcript": "Lyon"})), "escalated", "the stronger model's"),
    ],
)
def test_only_the_answer_that_was_scored_is_guaranteed(fake, judged, first, action, reason):
    fake.script = lambda _: first
    note = chat(fake, judged, Policy("escalate", escalate_to="strong")).knowwhen
    assert (note["action"], note["guaranteed"]) == (action, reason is None)
    assert reason in note["not_guaranteed_because"] if reason else note["judge"] == "lenient-1"


def test_a_policy_goes_by_the_decision_and_not_by_one_threshold(fake):
    rows = [row | {"correct": n % 4 > 0 or row["correct"]} for n, row in enumerate(ROWS)]
    calibrator = fit(rows, method="platt", max_risk=0.3)
    fake.script = lambda _: said(0.99)
    note = chat(fake, calibrator, "abstain", extra_body={"knowwhen": {"question": "x" * 9999}})
    assert note.knowwhen["confidence"] > calibrator.guarantee.threshold
    assert (note.knowwhen["action"], note.knowwhen["guaranteed"]) == ("abstained", False)


def test_wrap_warns_of_missing_passages_at_once_and_once(fake):
    rows = [row | {"context": "Paris." if row["correct"] else "Lyon."} for row in ROWS[:80]]
    calibrator, plain = fit(rows, method="stacked", encoder=None), {"api_key": "k"}
    client = knowwhen.wrap(openai.OpenAI(base_url=fake.url, **plain), calibrator)
    fake.script = lambda _: said(0.9)
    with warned() as messages:
        for _ in range(3):
            note = client.with_options(timeout=60).chat.completions.create(**CHAT).knowwhen
            assert (note["missing_signals"], len(messages)) == (["context"], 1)
    assert "unfaithful" in messages[0]


def test_ranks_are_not_worded_as_probabilities(fake, ranking):
    for chance, word in ((0.999, "high"), (0.001, "low")):
        fake.script = lambda _, chance=chance: said(chance)
        with pytest.warns(knowwhen.KnowwhenWarning, match="not yet probabilities"):
            response = chat(fake, ranking, "say")
        text = response.choices[0].message.content
        assert f"scores {word} on a check that is not yet calibrated" in text
        assert response.knowwhen["calibrated"] is False
    with pytest.raises(InputError, match="not yet probabilities"):
        chat(fake, ranking, Policy("say", phrases={0: "{percent} sure."}))


def test_samples_that_the_guarantee_needs_are_drawn_at_the_same_time(fake):
    calibrator = fit(sampled_rows(600, 2), method="agreement", max_risk=0.15)
    together = threading.Barrier(5, timeout=30)

    def script(asked):
        if asked.body.get("temperature") == 0.8:
            together.wait()
        return error(500, "Busy.") if asked.body.get("seed") == 101 else said(0.9)

    async def asynchronously():
        client = knowwhen.wrap(openai.AsyncOpenAI(base_url=fake.url, api_key="k"), calibrator)
        return await client.chat.completions.create(**CHAT)

    fake.script = script
    with ThreadPoolExecutor() as thread:  # A browser's event loop may be running in this one.
        ends = [thread.submit(asyncio.run, asynchronously()).result()]
    expected = calibrator.score(ROW["question"], "Paris", samples=["Paris"] * 5).confidence
    for end in (*ends, chat(fake, calibrator, "abstain")):
        note = end.knowwhen
        assert (end.confidence, note["guaranteed"], note["sample_calls"]) == (expected, True, 5)
    with pytest.warns(knowwhen.KnowwhenWarning, match="could not be drawn"):
        assert chat(fake, calibrator, "abstain", seed=100).knowwhen["guaranteed"] is False
    before = len(fake.asked)
    given = chat(fake, calibrator, "abstain", extra_body={"knowwhen": {"samples": ["Lyon"] * 5}})
    assert (given.knowwhen["action"], len(fake.asked)) == ("abstained", before + 1)


def test_monitor_tests_the_promise_on_guaranteed_rows_and_names_the_judge(judged):
    fresh = topical_rows(400, 7, {"art": 0.0})
    sound = knowwhen.monitor(judged, fresh)
    # Rows that it was fitted on are outside the guarantee, however wrong they are.
    rows = fresh + [row | {"correct": False} for row in ROWS]
    with warned():
        scored = list(judged.score_rows(rows))
    seen = [row for row in scored if not row["guaranteed"]]
    kept = scored[:400] + seen
    for data in (kept, without(kept, "guaranteed", "decision"), without(kept, "confidence")):
        drift = knowwhen.monitor(judged, data)
        assert (drift.labelled, drift.wrong) == (sound.labelled, sound.wrong)
        assert drift.not_guaranteed == len(seen) > 100
    claimed = knowwhen.monitor(judged, [row | {"guaranteed": True} for row in kept])
    assert [alarm.kind for alarm in claimed.alarms] == ["errors"]
    assert "lenient-1" in drift.summary()
