"""A cascade, and calibration by a column, in service."""

import math

import openai
import pytest
from fake_endpoint import choice, error, reply
from helpers import read_jsonl, warned
from service_process import eventually, service
from simulated_logs import by_topic, cascade

import knowwhen

CHAT = {"model": "fake", "messages": [{"role": "user", "content": "What is item 1?"}]}


def answering(chance, sample):
    first = choice("Paris", tokens=[("Paris", math.log(chance))])
    return lambda asked: (
        sample if asked.body.get("temperature") == 0.8 else reply(*[first] * asked.body.get("n", 1))
    )


def wrapped(fake, calibrator):
    client = openai.OpenAI(base_url=fake.url, api_key="k", max_retries=0)
    return knowwhen.wrap(client, calibrator, "abstain").chat.completions


def replayed(chance, sample):
    return cascade().score(
        "What is item 1?", "Paris", answer_probability=chance, draw=lambda: sample
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("chance", "sample", "action"),
    [(0.999, "Lyon", "answered"), (0.5, "Paris", "answered"), (0.5, "Lyon", "abstained")],
)
def test_it_draws_what_the_library_would(fake, stream, chance, sample, action):
    fake.script = answering(chance, reply(choice(f"Answer: {sample}")))
    response = wrapped(fake, cascade()).create(**CHAT, stream=stream)
    note, verdict = (list(response)[-1] if stream else response).knowwhen, replayed(chance, sample)
    assert (note["confidence"], note["action"]) == (verdict.confidence, action)
    assert (
        note["sample_calls"] == note["samples_used"] == verdict.samples_used == len(fake.asked) - 1
    )
    assert bool(verdict.samples_used) == (chance == 0.5)


def test_choices_share_samples_that_the_clients_settings_do_not_narrow(fake):
    fake.script = answering(0.3, reply(choice("Paris")))
    wrapped(fake, cascade()).create(**CHAT, n=2, seed=5, top_p=0.1, extra_body={"top_k": 1})
    draws = range(1, replayed(0.3, "Paris").samples_used + 1)
    assert len(draws) > 1
    expected = [CHAT | {"temperature": 0.8, "seed": 5 + number} for number in draws]
    assert [asked.body for asked in fake.asked[1:]] == expected


def test_the_proxy_counts_its_calls_and_withholds_an_answer_whose_draw_failed(fake, tmp_path):
    cascade().save(tmp_path / "c")
    log, used = tmp_path / "log.jsonl", replayed(0.5, "Paris").samples_used
    flags = "--upstream", fake.url, "--policy", "abstain", "--log", log, "--audit-share", 1
    with service(tmp_path / "c", *flags) as running:
        create = running.sdk().chat.completions.with_raw_response.create
        fake.script = answering(0.5, reply(choice("Paris")))
        assert create(**CHAT).parse().choices[0].message.content == "Paris"
        high = cascade().guarantee.threshold + 0.01
        fake.script = answering(high, error(429, "Slow down.", {"retry-after": "9"}))
        failed = create(**CHAT | {"messages": [{"role": "user", "content": "What is item 2?"}]})
        note = failed.parse().knowwhen
        assert (note["action"], note["in_doubt"], note["sample_calls"]) == ("abstained", True, 1)
        assert "retry-after" not in failed.headers
        assert "Slow down." in running.said()
        calls = [running.metric("sample_calls_total", outcome=name) for name in ("done", "failed")]
        assert (calls, running.metric("rows_in_doubt_total")) == ([used, 1], 1)
        assert running.metric("audited_rows") == 1
        rows = read_jsonl(log)
        assert [(row["sample_calls"], row["in_doubt"]) for row in rows] == [
            (used, False),
            (1, True),
        ]
        again = running.score(rows, trial=True)
        assert again == [
            {name: row[name] for name in new} for row, new in zip(rows, again, strict=True)
        ]

        by_topic().save(tmp_path / "c")
        eventually(lambda: running.http.get("/health").json()["by"] == "topic")
        row = {"question": "Who?", "answer": "Paris", "answer_probability": 0.6}
        results = running.score([row | {"topic": topic} for topic in ("history", "law", "new")])
        assert [result["decision"] for result in results] == ["answer", "abstain", "abstain"]
        bad = running.http.post("/v1/score", json={"records": [row | {"topic": ["law"]}]})
        assert (bad.status_code, "records[0]: 'topic'" in bad.text) == (422, True)


def test_a_chat_is_decided_by_the_value_that_it_gives(fake):
    fake.script = answering(0.6, None)
    with warned() as said:
        create = wrapped(fake, by_topic()).create
        given = ({"topic": "history"}, {"topic": "law"}, {})
        notes = [create(**CHAT, extra_body={"knowwhen": fields}).knowwhen for fields in given]
    assert [note["action"] for note in notes] == ["answered", "abstained", "abstained"]
    assert ["each request must give" in said[0], "there is no 'topic'" in said[1]] == [True, True]
