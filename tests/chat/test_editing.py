"""The policies `mark` and `trim`, and parts on request."""

import openai
import pytest
from fake_endpoint import choice, reply
from helpers import warned
from marked_answers import MIXED, PASSAGES, QUESTION, RIGHT, WRONG
from service_process import service

import knowwhen
from knowwhen import InputError, Policy
from knowwhen.chat.policies import MESSAGE
from knowwhen.records.importers.replies import reply_fields

CHAT = {"model": "m", "messages": [{"role": "user", "content": QUESTION}]}
OWN = {"knowwhen": {"context": PASSAGES, "parts": True}}


@pytest.fixture
def ask(fake, trimming):
    def text_and_note(policy, said, stream=False, own=OWN, **fields):
        fake.script = lambda _: reply(said if isinstance(said, dict) else choice(said))
        client = knowwhen.wrap(openai.OpenAI(base_url=fake.url, api_key="k"), trimming, policy)
        response = client.chat.completions.create(**CHAT, **fields, stream=stream, extra_body=own)
        if not stream:
            return response.choices[0].message.content, response.knowwhen
        chunks = list(response)
        deltas = (part.delta.content or "" for chunk in chunks for part in chunk.choices)
        return "".join(deltas), chunks[-1].knowwhen

    return text_and_note


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("policy", "text", "action", "parts", "guaranteed"),
    [
        ("annotate", MIXED, "answered", [RIGHT[0], WRONG, RIGHT[1]], None),
        (
            "mark",
            MIXED.replace(WRONG, f"{WRONG} [unverified]"),
            "answered",
            [RIGHT[0], WRONG, RIGHT[1]],
            None,
        ),
        ("trim", " ".join(RIGHT), "trimmed", list(RIGHT), True),
    ],
)
def test_each_policy_gives_the_parts_of_its_text(
    ask, stream, policy, text, action, parts, guaranteed
):
    got, note = ask(policy, MIXED, stream)
    assert (got, note["action"], note.get("guaranteed")) == (text, action, guaranteed)
    assert [got[part["start"] : part["end"]] for part in note["parts"]] == parts


def test_a_sound_answer_passes_and_one_with_nothing_left_is_withheld(ask):
    text, note = ask("trim", RIGHT[0], own={"knowwhen": {"context": PASSAGES}})
    assert (text, note["action"], "parts" in note) == (RIGHT[0], "answered", False)
    text, note = ask("trim", WRONG)
    assert (text, note["action"], "parts" in note) == (MESSAGE, "abstained", False)


def test_nothing_of_a_trimmed_sentence_reaches_the_client(fake, trimming):
    fake.script = lambda _: reply(choice(f"Answer: {MIXED}", "length", reasoning_content=WRONG))
    client = knowwhen.wrap(openai.OpenAI(base_url=fake.url, api_key="k"), trimming, "trim")
    with warned():
        response = client.chat.completions.create(**CHAT, extra_body=OWN)
    assert "55 crowns" not in response.to_json(warnings=False)
    assert (response.choices[0].finish_reason, response.confidence) == ("length", None)


def test_json_is_never_cut_or_marked(ask):
    said, form = f'{{"a": "{WRONG}"}}', {"type": "json_object"}
    assert ask("mark", said, response_format=form)[0] == said
    assert ask("trim", said, response_format=form)[1]["action"] == "abstained"


def test_a_mark_has_the_users_words_and_stays_inside_a_table(ask):
    policy = Policy("mark", phrases={0: "(?)", 0.999999: ""})
    text, _ = ask(policy, f"| a |\n|---|\n| {WRONG} |")
    assert text == f"| a |\n|---|\n| {WRONG} (?) |"


def test_a_threshold_of_ones_own_forgoes_the_guarantee(ask):
    with warned() as messages:
        text, note = ask(Policy("trim", threshold=0), MIXED)
    assert (text, note["guaranteed"], len(messages)) == (MIXED, False, 1)


def test_a_calibrator_without_parts_is_refused_before_any_call(fake, calibrator):
    client = openai.OpenAI(base_url=fake.url, api_key="k")
    with warned(), pytest.raises(InputError, match="works on sentences"):
        knowwhen.wrap(client, calibrator, "trim")
    with warned(), pytest.raises(InputError, match="asks for 'parts'"):
        knowwhen.wrap(client, calibrator).chat.completions.create(**CHAT, extra_body=OWN)
    assert not fake.asked


def test_the_service_scores_parts_and_its_proxy_trims(fake, trimming, tmp_path, browser):
    trimming.save(tmp_path)
    fake.script = lambda _: reply(choice(MIXED))
    with service(tmp_path, "--upstream", fake.url, "--policy", "trim") as running:
        (result,) = running.score([{"question": QUESTION, "answer": MIXED, "context": PASSAGES}])
        response = running.sdk().chat.completions.create(**CHAT, extra_body=OWN)
        assert "still hold a wrong one" in " ".join(
            running.http.get("/health").json()["promise"].split()
        )
        page = browser.new_page()
        page.goto(running.url)
        page.click("summary")
        for name, text in (
            ("question", QUESTION),
            ("answer", MIXED),
            ("context", " ".join(PASSAGES)),
        ):
            page.fill(f"[name={name}]", text)
        page.click("#score")
        assert page.locator("#parts .doubtful").text_content().startswith(WRONG)
    assert result["trimmed_answer"] == response.choices[0].message.content == " ".join(RIGHT)


def test_a_logged_reply_of_several_sentences_keeps_where_its_tokens_are():
    words = [f" {word}" for word in MIXED.split()]
    logprobs = {"content": [{"token": word, "logprob": -0.5} for word in words]}
    row = reply_fields(f"<think>Hm.</think>\n{MIXED}", logprobs=logprobs)
    starts = row["token_offsets"]
    assert [row["answer"][start:].split()[0] for start in starts] == MIXED.split()
