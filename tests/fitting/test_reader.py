"""The second reader, as a real small model on this machine and behind a server."""

from functools import cache

import numpy as np
import pytest
import torch
from fake_endpoint import error
from helpers import confidences, invoke, record, warned, write_jsonl
from scipy.special import expit
from transformers import AutoModelForCausalLM, AutoTokenizer

import knowwhen
from knowwhen.calibrator import second_reader
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.plausibility import PROBE, WITH_QUESTIONS, gist_of
from knowwhen.fitting import second_reading
from knowwhen.models.reading import Continuation
from knowwhen.models.remote.reading import RemoteReader
from knowwhen.stats.metrics import auroc

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CAPITALS = """France Paris Italy Rome Spain Madrid Japan Tokyo Egypt Cairo Russia Moscow
    Germany Berlin
    Greece Athens China Beijing Ireland Dublin Austria Vienna Portugal Lisbon Norway Oslo Peru Lima
    Poland Warsaw Cuba Havana Kenya Nairobi Sweden Stockholm Thailand Bangkok Hungary Budapest"""
CAPITALS = list(zip(_CAPITALS.split()[::2], _CAPITALS.split()[1::2], strict=True))
FORMS = "What is the capital of {}?", "Which city is {}'s seat of government?", "{}: capital city?"
# Every city is right as often as it is wrong, so only knowledge tells them apart.
ROWS = [
    {"question": form.format(country), "answer": CAPITALS[n - shift][1], "correct": not shift}
    for shift_of_the_wrong, form in enumerate(FORMS, start=1)
    for n, (country, _) in enumerate(CAPITALS)
    for shift in (0, shift_of_the_wrong)
]
TRAIN, NEW = ROWS[:80], ROWS[80:]
LABELS = np.array([row["correct"] for row in NEW])
open_once = cache(second_reader.open_reader)


@pytest.fixture(autouse=True)
def _one_copy_of_the_model(monkeypatch):
    def opened(name, url, anew=second_reader.open_reader):
        return open_once(name, None) if name == SMALL and not url else anew(name, url)

    for module in (second_reader, second_reading):
        monkeypatch.setattr(module, "open_reader", opened)


def as_vllm(asked):
    """Echo each prompt with the real model's log-probabilities, and write one more token."""
    choices = []
    for index, prompt in enumerate(asked.body["prompt"]):
        lead, _, text = prompt.rpartition("Answer:")
        (tokens,) = open_once(SMALL, None).read("", [Continuation(f"{lead}Answer:", text)])
        texts = [text[token.start : token.end] for token in tokens]
        top = [
            dict(t.alternatives) | {said: t.logprob} for t, said in zip(tokens, texts, strict=True)
        ]
        logprobs = {
            "tokens": ["<s>", *texts, "Q"],
            "token_logprobs": [None, *(token.logprob for token in tokens), -1.0],
            "top_logprobs": [None, *top, {"Q": -1.0}],
        }
        choices.append({"index": index, "text": f"{prompt}Q", "logprobs": logprobs})
    return {"choices": choices[::-1]}


def as_a_quick_server(asked, right=-0.2):
    """Stand in for a reader that knows the capitals, where a test is about faults."""
    choices = []
    for index, prompt in enumerate(asked.body["prompt"]):
        last = prompt.rpartition("\n\n")[2]
        is_known = any(country in last and city in last for country, city in CAPITALS)
        values = [None, right if is_known or "harbour" in last else -6.0, -0.1, -1.0]
        tokens = ["<s>", last.rpartition("Answer:")[2][:-1], "\n", "Q"]
        choices.append({"index": index, "logprobs": {"tokens": tokens, "token_logprobs": values}})
    return {"choices": choices}


def test_eight_bits_and_a_shared_opening_give_what_a_plain_pass_gives():
    tokenizer = AutoTokenizer.from_pretrained(SMALL)
    model = AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32)
    ids = tokenizer(WITH_QUESTIONS + PROBE.lead + PROBE.text, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        plain = model(ids).logits[0, :-1].log_softmax(1).gather(1, ids[0, 1:, None]).flatten()
    others = [Continuation("Question: Why is that so, and since when?\nAnswer:", " é😊\n")]
    alone, beside = (
        open_once(SMALL, None).read(WITH_QUESTIONS, [PROBE, *more])[0] for more in ([], others)
    )

    assert "".join(PROBE.text[token.start : token.end] for token in alone) == PROBE.text
    ours = np.array([token.logprob for token in alone])
    assert np.abs(ours - plain[-len(ours) :].numpy()).mean() < second_reader.LARGEST_DRIFT * 0.75
    assert [token.logprob for token in beside] == pytest.approx(ours, abs=0.3)


def test_a_reader_knows_what_the_text_cannot_show_and_a_fit_resumes(tmp_path, monkeypatch):
    fitted = knowwhen.fit(TRAIN, reader=SMALL, encoder=None)
    fitted.save(tmp_path / "c")
    assert auroc(confidences(knowwhen.load(tmp_path / "c"), NEW), LABELS) > 0.9
    assert "Held out, it adds 0." in " ".join(fitted.summary().split())
    verdict = fitted.score(NEW[1]["question"], NEW[1]["answer"], explain=True)
    assert verdict.drivers[0].evidence == second_reader.EVIDENCE
    monkeypatch.setattr(second_reader, "plausibility_cues", None)  # Nothing is read again.
    ranking = knowwhen.fit(TRAIN, reader=SMALL, labels=False, parts=True)
    with warned():
        scored = list(ranking.score_rows(TRAIN))
    labels = np.array([row["correct"] for row in TRAIN])
    assert auroc(np.array([row["parts"][0]["confidence"] for row in scored]), labels) > 0.8


def test_a_server_gives_what_the_model_gives_here(fake):
    fake.script, asked = as_vllm, [PROBE, Continuation("Question: Who?\nAnswer:", " Jane Austen\n")]
    theirs = RemoteReader(SMALL, fake.url).read(WITH_QUESTIONS, asked)
    for remote, local in zip(
        theirs, open_once(SMALL, None).read(WITH_QUESTIONS, asked), strict=True
    ):
        assert [token[:2] for token in remote] == [token[:2] for token in local]
        assert [t.logprob for t in remote] == pytest.approx([t.logprob for t in local], abs=0.5)
        assert remote[0].alternatives[0].text in dict(local[0].alternatives)


@pytest.fixture
def served(fake, tmp_path, monkeypatch):
    monkeypatch.setattr(second_reading, "SHARE_OF_THE_GAIN", 0)  # Or else it would read every row.
    fake.script = as_a_quick_server
    log = write_jsonl(
        tmp_path / "log.jsonl",
        ROWS + [r | {"question": f"Say: {r['question'][::-1]} {r['question']}"} for r in ROWS],
    )
    flags = "--reader", "big", "--reader-url", fake.url, "--quality", "fast", "--max-risk", 0.3
    assert invoke("fit", log, "-o", tmp_path / "c", *flags).exit_code == 0
    return tmp_path / "c"


UNSEEN = [
    row | {"question": f"Name the main city of {CAPITALS[n // 2][0]}."}
    for n, row in enumerate(ROWS[:40])
]


def test_under_a_guarantee_only_rows_in_doubt_are_read(served, fake, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-reader")
    calibrator = knowwhen.load(served)
    fake.asked.clear()
    with warned():
        list(calibrator.score_rows(ROWS))
    prompts = [prompt for asked in fake.asked for prompt in asked.body["prompt"]]
    assert 0 < sum("Question" in prompt for prompt in prompts) < 0.75 * len(ROWS)
    assert "not-for-the-reader" not in str([dict(asked.headers) for asked in fake.asked])


def test_while_the_reader_is_down_nothing_is_guaranteed(served, fake, monkeypatch):
    fake.script = lambda _: error(400, "Overloaded.")
    with warned() as messages:
        calibrator = knowwhen.load(served)
        during = list(calibrator.score_rows(UNSEEN))
        fake.script = as_a_quick_server
        monkeypatch.setattr(second_reader, "SECONDS_BETWEEN_TRIES", 0)
        after = list(calibrator.score_rows(UNSEEN))
    assert sum("reader is down" in message for message in messages) == 1
    assert {(row["decision"], row["not_guaranteed_because"]) for row in during} == {
        ("abstain", "the second reader is down")
    }
    assert any(row["guaranteed"] and row["decision"] == "answer" for row in after)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda asked: as_a_quick_server(asked, right=-3), "is not the model that the calibrator"),
        (lambda _: error(404, "No such model."), "does not serve the reader big"),
        (
            lambda _: {"choices": [{"logprobs": {"content": []}}]},
            "no log-probabilities for a prompt",
        ),
    ],
)
def test_a_changed_or_missing_reader_is_an_error(served, fake, script, message):
    fake.script = script
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.load(served)


def test_a_fit_stops_clearly_without_its_reader(fake, tiny_bert):
    fake.script = lambda _: error(400, "Overloaded.")
    for settings, message in (
        ({"reader": "big", "reader_url": fake.url}, "The reader is down"),
        ({"reader": "big", "reader_url": "http://me:secret@localhost/v1"}, "no plain web address"),
        ({"reader_url": fake.url}, "needs the model's name"),
        ({"reader": tiny_bert}, "no causal language model"),
    ):
        with pytest.raises(knowwhen.InputError, match=message):
            knowwhen.fit(TRAIN, encoder=None, **settings)


@pytest.mark.parametrize(
    ("question", "answer", "gist"),
    [
        ("Who wrote Emma?", "Jane Austen.", "Jane Austen"),
        ("Who wrote Emma?", "The novel Emma was written by Jane Austen in 1815.", "Jane Austen"),
        ("When was Emma written?", "The novel Emma was written by Jane Austen in 1815.", "1815"),
        ("Which colour scores most?", "The colour that scores the most is gold.", "gold"),
        ("Which film won?", 'The film that won that year was "the artist".', "the artist"),
        ("What is 6 times 7?", "First add 6 to itself, seven times over. The answer is 42.", "42"),
    ],
)
def test_the_reader_is_shown_what_an_answer_comes_down_to(question, answer, gist):
    assert gist_of(ParsedRecord(record(question=question, answer=answer))) == gist


@pytest.mark.parametrize(("known_before", "least", "most"), [(3.0, 0.4, 0.5), (0.05, 0.75, 1)])
def test_the_more_a_reader_adds_the_more_rows_it_reads(known_before, least, most):
    own, added = np.random.default_rng(0).normal(size=(2, 4000))
    before, after = expit(known_before * own / 1.3), expit(known_before * own + 1.5 * added)
    low, high = second_reading._band_in_doubt(before, after, max_risk=0.25)
    assert least <= np.mean((low <= before) & (before <= high)) <= most
