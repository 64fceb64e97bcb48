"""Asking facts, checked against Transformers' own pipeline and plain forward passes."""

import json
import re

import pytest
import torch
import transformers
from fact_samples import CAPITAL_OF, CAPITALS, CITIES, facts, shares
from helpers import invoke, read_jsonl, warned, write_jsonl, write_lines

import knowwhen
from knowwhen import InputError, LocalModel, probe
from knowwhen.lab.probing.cloze import ClozeModel

pytestmark = pytest.mark.usefixtures("shared_tokenizers")
FOUR = facts(list(CAPITALS.items())[:4])
LONG = ["Paris", "Ouagadougou", "New York", "Rome"]


@pytest.fixture
def bert(tiny_masked):
    return tiny_masked("bert")


def asked(model, rows=FOUR, **settings):
    defaults = {"template": CAPITAL_OF} | ({} if "candidates" in settings else {"vocab": CITIES})
    return probe(rows, model=model, **defaults | settings)


def plain(name, kind, text):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    with torch.no_grad():
        return tokenizer, ids[0], kind.from_pretrained(name)(ids).logits[0].log_softmax(1)


def masked_mean(name, text, word):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    wanted = tokenizer(word, add_special_tokens=False)["input_ids"]
    text = text.replace("_", "[MASK]" * len(wanted))
    _, ids, logprobs = plain(name, transformers.AutoModelForMaskedLM, text)
    return logprobs[ids == tokenizer.mask_token_id][range(len(wanted)), wanted].mean()


def normalised(words, scores):
    return pytest.approx(
        dict(zip(words, torch.stack(scores).softmax(0).tolist(), strict=True)), abs=1e-4
    )


def test_a_real_model_knows_capitals_from_a_spreadsheet(tmp_path):
    lines = ["Subject,Relation,Object", *(f"{s},capital,{o}" for s, o in CAPITALS.items())]
    file, out = write_lines(tmp_path / "facts.csv", lines), tmp_path / "out.jsonl"
    relations = write_lines(
        tmp_path / "relations.csv", ["relation,template", f"capital,{CAPITAL_OF}"]
    )
    model = "distilbert/distilbert-base-uncased"
    result = invoke("probe", file, "--relations", relations, "--model", model, "--json", "-o", out)
    figures = json.loads(result.stdout)
    assert figures["micro_accuracy"] == figures["relations"]["capital"]["macro_accuracy"] > 0.6
    assert figures["majority_accuracy"] == pytest.approx(1 / 12)
    assert knowwhen.evaluate(out).accuracy.value == pytest.approx(figures["micro_accuracy"])
    shown = invoke(
        "probe", "--prompt", "The capital of Germany is [MASK].", "--model", model, "--top=2"
    )
    assert re.fullmatch(r" +\d+\.\d%  (berlin|bonn)\n.*\n", shown.stdout)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_predictions_equal_those_of_the_fill_mask_pipeline(tiny_masked, kind):
    name, cities = tiny_masked(kind), CITIES[:5]
    pipeline = transformers.pipeline("fill-mask", name)
    rows = facts({"France": "Paris", "the far Kingdom of Spain": "Madrid"})
    for row in asked(name, rows, vocab=cities).rows:
        text = CAPITAL_OF.replace("[X]", row["subject"]).replace(
            "[Y]", pipeline.tokenizer.mask_token
        )
        targets = [pipeline.tokenizer.tokenize(f" {city}")[0] for city in cities]
        found = {p["token_str"].strip(): p["score"] for p in pipeline(text, targets=targets)}
        assert shares(row) == pytest.approx(
            {c: p / sum(found.values()) for c, p in found.items()}, abs=1e-4
        )
        assert row["answer_probability"] == pytest.approx(max(found.values()), rel=1e-3)


def test_a_long_candidate_gets_the_mean_over_as_many_masks(bert):
    (row,) = asked(bert, facts({"Burkina Faso": "Ouagadougou"}), candidates=LONG).rows
    scores = [masked_mean(bert, "The capital of Burkina Faso is _ .", word) for word in LONG]
    assert shares(row) == normalised(LONG, scores)
    (row,) = probe([facts()[0] | {"choices": LONG[:2]}], model=bert, template=CAPITAL_OF).rows
    assert set(shares(row)) == set(LONG[:2])


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_causal_model_scores_the_next_token_or_the_whole_sentence(tiny_writer, kind):
    name, causal = str(tiny_writer(kind)), transformers.AutoModelForCausalLM
    tokenizer, _, logprobs = plain(name, causal, "The capital of France is")
    scores = [logprobs[-1, tokenizer(f" {city}")["input_ids"][0]] for city in CITIES[:4]]
    assert shares(asked(name, vocab=CITIES[:4]).rows[0]) == normalised(CITIES[:4], scores)

    scores = []
    for word in LONG:
        _, ids, logprobs = plain(name, causal, f"So {word} rules France.")
        scores.append(logprobs[range(len(ids) - 1), ids[1:]].sum())
    for _ in ("computed", "cached"):
        found = asked(name, FOUR[:1], template="So [Y] rules [X].", candidates=LONG)
        assert shares(found.rows[0]) == normalised(LONG, scores)


def test_an_ensemble_weighs_log_probabilities_forward_and_backward(bert):
    prompts = [
        {"template": "[X] has [Y] .", "weight": 3, "backward_weight": 2},
        {"template": "[Y] is in [X] .", "weight": 5},
        {"template": "[X] never [Y] .", "weight": 0.01},
    ]
    found = asked(bert, facts({"Burkina Faso": "Paris"}), vocab=CITIES[:3], prompts=prompts)
    scores = [
        0.3 * masked_mean(bert, "Burkina Faso has _ .", city)
        + 0.2 * masked_mean(bert, f"_ has {city} .", "Burkina Faso")
        + 0.5 * masked_mean(bert, "_ is in Burkina Faso .", city)
        for city in CITIES[:3]
    ]
    assert shares(found.rows[0]) == normalised(CITIES[:3], scores)
    assert len(found.relations["capital"].prompts) == 2


def test_figures_are_means_over_relations_and_unknown_objects_are_counted(bert):
    rows = facts({"a": "Oslo", "b": "Oslo", "c": "Oslo", "d": "Rome", "e": "Ouagadougou"}, "many")
    rows += facts({"f": "Rome"}, "few")
    said = {
        row["subject"]: row["answer"] for row in asked(bert, rows[:4], vocab=["Oslo", "Rome"]).rows
    }
    with warned() as messages:
        found = asked(bert, rows, vocab=["Oslo", "Rome"])
    oslo, rome = sum(said[name] == "Oslo" for name in "abc"), said["d"] == "Rome"
    few = found.relations["few"].micro_accuracy
    assert found.micro_accuracy == pytest.approx(((oslo + rome) / 4 + few) / 2)
    assert found.macro_accuracy == pytest.approx(((oslo / 3 + rome) / 2 + few) / 2)
    assert (found.majority_accuracy, found.n, found.left_out) == (0.875, 5, 1)
    assert ["Row 5: 'Ouagadougou'" in text and "1 of 6" in text for text in messages] == [True]
    assert [row["in_vocabulary"] for row in found.rows] == [True] * 4 + [False, True]


def test_no_object_reaches_a_score_and_neither_does_the_batch(bert, monkeypatch, tmp_path):
    before = asked(bert, facts()).rows
    monkeypatch.setenv("KNOWWHEN_CACHE", str(tmp_path / "other"))
    after = asked(LocalModel(bert, batch_size=1), facts(dict.fromkeys(CAPITALS, "Oslo"))).rows
    assert list(map(shares, after)) == [pytest.approx(shares(row), abs=1e-4) for row in before]


def test_scores_are_cached_by_model_template_and_fact(bert, tiny_masked, monkeypatch):
    read, states = [], ClozeModel.states
    monkeypatch.setattr(ClozeModel, "states", lambda s, c, *a: read.extend(c) or states(s, c, *a))
    first = asked(bert).rows
    assert (asked(bert).rows, len(read)) == (first, 4)
    asked(bert, facts()[:5], vocab=CITIES[:6])
    assert len(read) == 5
    asked(bert, template="[X] has [Y] .")
    asked(bert, prompts=[{"template": CAPITAL_OF, "control": "weights"}])
    assert len(read) == 13


def test_a_damaged_cache_costs_only_time(bert, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "scores.sqlite").write_text("no database" * 100)
    with warned() as messages:
        assert asked(bert).n == 4
    assert ["cannot be kept" in text for text in messages] == [True]


def test_a_subject_that_spells_a_slot_or_a_mask_is_text(bert):
    rows = asked(bert, facts({"[MASK]": "Rome", "[ MASK ]": "Rome", "[Y]": "Rome"})).rows
    assert shares(rows[0]) == shares(rows[1])
    assert rows[2]["question"] == "The capital of [Y] is ___ ."


def test_uhn_and_a_limit_narrow_the_facts(bert):
    rows = [*facts({"Rome Airport": "Rome", "Italy": "Rome"}), facts()[0] | {"uhn": "false"}]
    assert [row["subject"] for row in asked(bert, rows, uhn=True).rows] == ["Italy"]
    few, more = ({row["subject"] for row in asked(bert, facts(), limit=n).rows} for n in (3, 6))
    assert (len(few), few < more) == (3, True)


def test_published_prompts_load_as_they_are_and_the_oracle_is_marked(bert, tmp_path):
    published = [
        {"relation": "capital", "template": "[X] , [Y] .", "source": "mined", "weight": 1.0},
        {"relation": "capital", "template": "[Y] of [X].", "source": "other", "weight": None},
    ]
    file = write_jsonl(tmp_path / "prompts.jsonl", published)
    each = [asked(bert, facts(), prompts=file, sources=[name]) for name in ("mined", "other")]
    both = asked(bert, facts(), prompts=file, oracle=True)
    assert both.rows == each[0].rows
    any_right = [
        a["correct"] or b["correct"] for a, b in zip(*(run.rows for run in each), strict=True)
    ]
    assert both.oracle_accuracy == pytest.approx(sum(any_right) / 12)
    assert "only a diagnostic" in " ".join(both.summary().split())


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("bert", {"template": "The capital is [Y] ."}, r"0 \[X\] and 1 \[Y\]"),
        ("bert", {"template": "[X] [Y] [Y]"}, r"1 \[X\] and 2 \[Y\]"),
        ("bert", {"template": "Where is [X]?"}, r"has no \[Y\]"),
        ("gpt2", {"template": "[X] is in"}, "make it a question"),
        ("gpt2", {"template": "[Y] rules [X]"}, "left to right"),
        ("bert", {"template": "[X] [T] [Y]"}, "0 triggers"),
        (
            "bert",
            {"template": None, "relations": [{"relation": "x", "template": CAPITAL_OF}]},
            "Row 1: the relation 'capital' has no template",
        ),
        ("bert", {"prompts": [{"template": CAPITAL_OF, "weight": -1}]}, "Row 1: 'weight' is -1"),
        ("bert", {"prompts": [{"template": "[X] [T] [Y]", "vectors": "AAAA"}]}, "damaged"),
        ("bert", {"prompts": [{"template": "[X] [T] [Y]", "triggers": ["Ġx"]}]}, "no token 'Ġx'"),
        ("bert", {"prompts": [{"template": CAPITAL_OF, "format_version": 2}]}, "Upgrade"),
        ("bert", {"only": ["river"]}, "no relation named 'river'"),
        ("bert", {"vocab": ["Oslo"]}, "Nor is any other object"),
        ("bert", {"rows": [{"subject": "France"}]}, "Row 1: there is no 'object'"),
        ("bert", {"rows": facts({"far " * 600: "Rome"})}, "reads 512"),
        ("t5", {}, "writes its answers freely"),
        ("headless", {}, "BertModel, which predicts no words"),
    ],
)
def test_bad_input_is_explained(bert, tiny_writer, tiny_bert, model, settings, message):
    name = {"bert": bert, "headless": tiny_bert}.get(model) or tiny_writer(model)
    with pytest.raises(InputError, match=message):
        asked(str(name), **settings)


def test_the_records_can_be_fitted_on(bert, tmp_path):
    rows = facts({f"Land {n}": CITIES[n % 2] for n in range(120)})
    out = write_jsonl(tmp_path / "facts.jsonl", asked(bert, rows, vocab=CITIES[:2]).rows)
    with warned():
        calibrator = knowwhen.fit(out, encoder=None)
    assert "signals.candidate_margin" in calibrator.summary()
    assert read_jsonl(out)[0]["references"] == ["Paris"]
