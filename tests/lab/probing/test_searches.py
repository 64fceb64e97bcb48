"""Each search finds what was planted for it, resumes, and gives a file that `probe` can use."""

import numpy as np
import pytest
import torch
from fact_samples import CAPITAL_OF, CAPITALS, CITIES, facts, same_object, shares
from fake_endpoint import choice, error, reply
from helpers import invoke, questions, read_jsonl, warned, write_jsonl, write_lines

import knowwhen
from knowwhen import InputError, LocalModel, probe
from knowwhen.lab.probing import selection
from knowwhen.lab.probing.cloze import ClozeModel
from knowwhen.models.specs import Control

pytestmark = pytest.mark.usefixtures("shared_tokenizers")
REAL = "distilbert/distilbert-base-uncased"
NOISE = [{"template": f"[X] {word} [Y] ."} for word in ("eats", "likes", "or")]
FOUR_CITIES = {"vocab": ["Paris", "Rome", "Oslo", "Berlin"]}


@pytest.fixture
def bert(tiny_masked):
    return tiny_masked("bert")


def templates(found):
    return [row["template"] for row in found.rows]


@pytest.mark.parametrize(
    "settings", [{"method": "top-1"}, {"race": True, "backward": True}], ids=["top-1", "both ways"]
)
def test_selection_finds_the_template_that_a_real_model_understands(out, monkeypatch, settings):
    monkeypatch.setattr(selection, "FINALISTS", 2)
    shared = {"model": REAL, "template": NOISE[0]["template"]}
    pool = [*NOISE, {"template": CAPITAL_OF}]
    found = knowwhen.select_prompts(facts(), out, prompts=pool, **shared, **settings)
    assert templates(found)[0] == CAPITAL_OF
    assert len(found.rows) == (2 if "race" in settings else 4)
    assert any("backward_weight" in row for row in found.rows) == ("backward" in settings)
    new = facts({"Portugal": "Lisbon", "Cuba": "Havana", "Peru": "Lima", "Italy": "Rome"})
    with warned() as messages:
        tested = probe(new, prompts=out, **shared)
    assert tested.gain.value >= 0.5
    assert ["Row 4: the prompts were searched" in message for message in messages] == [True]


def test_prompts_from_one_model_are_tested_on_another(bert, tiny_masked, out):
    knowwhen.select_prompts(facts(), out, model=bert, prompts=NOISE, method="top-k", top_k=2)
    assert [row["weight"] for row in read_jsonl(out)] == [0.5, 0.5, 0]
    tested = probe(same_object(3, "Rome"), model=tiny_masked("roberta"), prompts=out, **FOUR_CITIES)
    assert len(tested.relations["capital"].prompts) == 2


def test_a_stopped_search_goes_on_from_the_last_relation(bert, out, tmp_path, monkeypatch):
    rows, learned, select = facts() + facts(relation="seat"), [], selection._select

    def stop_at_the_second(*arguments):
        learned.append(arguments[3].relation)
        if len(learned) == 2:
            raise KeyboardInterrupt
        return select(*arguments)

    settings = {"model": bert, "prompts": NOISE, "vocab": CITIES}
    whole = knowwhen.select_prompts(rows, tmp_path / "whole.jsonl", **settings)
    monkeypatch.setattr(selection, "_select", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        knowwhen.select_prompts(rows, out, **settings)
    assert not out.exists()
    assert knowwhen.select_prompts(rows, out, **settings).rows == whole.rows
    assert learned == ["capital", "seat", "seat"]
    assert not list(tmp_path.glob("*.checkpoints"))


def test_autoprompt_raises_the_objects_probability_without_naming_it(bert, out):
    def likelihood(**settings):
        rows = probe(same_object(5, start=50), model=bert, vocab=["Oslo"], **settings).rows
        return np.mean([row["answer_probability"] for row in rows])

    found = knowwhen.autoprompt(same_object(15), out, model=bert, triggers=3, steps=9)
    (triggers,) = (row["triggers"] for row in found.rows)
    assert not [token for token in triggers if token[0].isupper() or token[0] == "["]
    masks = [{"template": "[X] [T] [T] [T] [Y] .", "triggers": ["[MASK]"] * 3}]
    assert likelihood(prompts=out) > 3 * likelihood(prompts=masks)
    knowwhen.autoprompt(same_object(15), out, model=bert, template=CAPITAL_OF, steps=6)
    assert read_jsonl(out)[0]["template"] == "[T] [T] [T] [X] [T] [Y] [T]"
    assert likelihood(prompts=out) > likelihood(template=CAPITAL_OF)


def test_autoprompt_finds_label_tokens_that_classify_new_texts(out):
    def reviews(things):
        moods = {"pro": ("wonderful", "great"), "con": ("terrible", "awful")}
        pairs = ((label, word) for label, words in moods.items() for word in words)
        return [{"text": f"The {t} was {w}.", "label": n} for n, w in pairs for t in things]

    train, template = reviews(["film", "meal", "room", "song"]), "[X] It was [Y] ."
    found = knowwhen.autoprompt(train, out, model=REAL, template=template, steps=5, tries=2)
    assert {name: len(words) for name, words in found.rows[0]["labels"].items()} == {
        "con": 3,
        "pro": 3,
    }
    assert probe(reviews(["book", "trip"]), model=REAL, prompts=out).micro_accuracy >= 0.75


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_vectors_start_as_the_manual_template(tiny_masked, out, kind):
    shared = {"model": tiny_masked(kind), "template": "[X]'s seat (in [Y]).", **FOUR_CITIES}
    knowwhen.tune_prompts(same_object(5, "Rome"), out, epochs=1, learning_rate=1e-9, **shared)
    new = same_object(1, "Rome", start=9)
    expected = shares(probe(new, **shared).rows[0])
    assert shares(probe(new, prompts=out, **shared).rows[0]) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("control", [None, "random-weights"])
def test_tuned_vectors_learn_and_a_control_is_tested_on_its_own_model(bert, tmp_path, control):
    out, shared = tmp_path / "tuned.csv", {"model": bert, "template": CAPITAL_OF, "vocab": CITIES}
    knowwhen.tune_prompts(
        same_object(20), out, vectors=4, learning_rate=0.1, control=control, **shared
    )
    tested = probe(same_object(8, start=50), prompts=out, **shared)
    frozen = probe(
        same_object(8, start=50),
        **shared | {"vocab": ["Oslo"]},
        prompts=[{"template": CAPITAL_OF, "control": control and "weights"}],
    )
    tuned = probe(same_object(8, start=50), prompts=out, **shared | {"vocab": ["Oslo"]})
    assert tuned.rows[0]["answer_probability"] > frozen.rows[0]["answer_probability"]
    assert tested.control == (control and "weights")


def test_a_control_draws_the_same_weights_for_a_seed_and_only_those_it_names(bert):
    def weights(control):
        return dict(ClozeModel(LocalModel(bert), control).model.named_parameters())

    trained, first, again = weights(None), *(weights(Control("weights", 1)) for _ in range(2))
    assert all(torch.equal(first[name], again[name]) for name in first)
    assert not any(torch.equal(first[n], trained[n]) for n in first if first[n].dim() > 1)
    table = weights(Control("embeddings", 1))
    changed = [name for name in table if not torch.equal(table[name], trained[name])]
    assert changed == ["bert.embeddings.word_embeddings.weight"]


def test_a_prefix_teaches_a_causal_model_to_fill_the_blank(tiny_writer, out, bert):
    shared = {"model": tiny_writer("gpt2"), "template": CAPITAL_OF}
    knowwhen.tune_prompts(
        same_object(20), out, learning_rate=0.01, vocab=["Oslo", "Rome"], **shared
    )
    for words in ({"vocab": ["Oslo"]}, {"candidates": ["Oslo"]}):
        frozen, tuned = (
            probe(same_object(1, start=50), prompts=file, **shared, **words).rows[0]["signals"]
            for file in (None, out)
        )
        assert tuned["candidate_log_mass"] > frozen["candidate_log_mass"] + 0.5
    with pytest.raises(InputError, match="a prefix is for a generator"):
        probe(facts(), model=bert, prompts=out)


@pytest.mark.parametrize("model", ["distilbert/distilgpt2", "google/flan-t5-small"])
def test_generate_answers_as_a_prefix_has_learned_to(tmp_path, out, model):
    rows = [row | {"references": ["blue"]} for row in questions(8)]
    rows[-1]["question"] = "And what is this much longer item, which pads the others?"
    tuned, spec = tmp_path / "tuned.jsonl", LocalModel(model)
    found = knowwhen.tune_prompts(
        rows[:5], tuned, model=spec, template="Q: {question} A:", epochs=12, learning_rate=3e-3
    )
    assert (found.held_out["manual"], found.held_out["prefix"]) == (0, 1)
    run = knowwhen.generate(rows[5:], out, model=spec, prompts=tuned, max_tokens=4)
    assert [row["answer"] for row in run.rows] == ["blue"] * 3


def test_question_templates_are_chosen_for_an_endpoint_and_no_call_is_paid_twice(
    fake, tmp_path, out
):
    def knows_if_asked_nicely(asked):
        (country,) = (name for name in CAPITALS if name in asked.prompt)
        return reply(choice(CAPITALS[country] if "Please" in asked.prompt else "No idea"))

    fake.script = lambda asked: (
        error(400, "no") if len(fake.asked) == 5 else knows_if_asked_nicely(asked)
    )
    pool = write_lines(tmp_path / "pool.txt", ["Capital of [X]?", r"Please:\nthe capital of [X]?"])
    train, best = write_jsonl(tmp_path / "facts.jsonl", facts()), tmp_path / "best.jsonl"
    arguments = ["prompts", "select", train, "--prompts", pool, "-o", best, *fake.flags()]
    assert "goes on from them" in str(invoke(*arguments, "--concurrency=1").exception)
    assert "top-1 weights" in invoke(*arguments).stdout
    assert len(fake.asked) == 2 * 12 + 1
    assert not list((tmp_path / "cache" / "journals").iterdir())

    fake.script = knows_if_asked_nicely
    run = knowwhen.generate([{"question": "Japan"}], out, model=fake.model(), prompts=best)
    assert (fake.asked[-1].prompt, run.rows[0]["answer"]) == (
        "Please:\nthe capital of Japan?",
        "Tokyo",
    )
    votes = [{"template": f"{word} [X]?"} for word in ("Please", "Please, do", "Now")]
    (row,) = probe(facts()[:1], model=fake.model(), prompts=votes).rows
    assert (row["answer"], row["correct"], row["confidence"]) == ("Paris", True, 0.666667)


def test_a_question_template_cannot_show_the_object(fake):
    with pytest.raises(InputError, match="could give the model the answer"):
        probe(facts(), model=fake.model(), template="Is {object} the capital of [X]?")


@pytest.mark.parametrize(
    ("search", "model", "settings", "message"),
    [
        ("autoprompt", "gpt2", {}, "takes a masked model"),
        ("autoprompt", "bert", {"triggers": 5, "steps": 3}, "`steps` is 3"),
        ("select_prompts", "gpt2", {"prompts": NOISE, "backward": True}, "takes a masked model"),
        ("select_prompts", "bert", {"prompts": NOISE, "method": "oracle"}, "no method named"),
        ("tune_prompts", "gpt2", {}, "'capital' has no template"),
        ("tune_prompts", "bert", {"control": "random"}, "no control named"),
        ("tune_prompts", "bert", {"facts": facts()[:3]}, "too few training facts"),
    ],
)
def test_bad_input_is_explained(bert, tiny_writer, out, search, model, settings, message):
    name = bert if model == "bert" else tiny_writer(model)
    with pytest.raises(InputError, match=message):
        getattr(knowwhen, search)(**{"facts": facts(), "output": out, "model": name, **settings})
    assert not out.exists()
