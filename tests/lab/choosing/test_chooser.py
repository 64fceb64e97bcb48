"""Choosing with real models: tiny random ones for the plumbing, and flan-t5-small for sense."""

import json
import math
import random

import pytest
from fake_endpoint import choice, reply
from helpers import invoke, read_jsonl, warned, without, write_jsonl
from plain_scores import plain_score

import knowwhen
from knowwhen import Chooser, InputError, LocalModel, Paraphrasing
from knowwhen.lab.choosing import fine_tuning, scoring
from knowwhen.lab.translation import BackTranslator
from knowwhen.models.torch.likelihoods import LikelihoodModel

pytestmark = pytest.mark.usefixtures("shared_tokenizers")
SMALL = "google/flan-t5-small"
COLOURS = ["red", "green", "blue"]
PASSAGE = "Ada Lovelace was born in London in 1815. She wrote about the Analytical Engine."
CORPUS = [
    {
        "title": "Zorbia",
        "text": "The capital of Zorbia is Plinth. It is old. It is wet. It is far.",
    },
    {"title": "Cats", "text": "Cats purr."},
]


def quiz(size, start=0, right=None):
    rng = random.Random(start)
    return [
        {
            "question": f"Item {n}?",
            "choices": rng.sample(COLOURS, 3),
            "references": [right or rng.choice(COLOURS)],
        }
        for n in range(start, start + size)
    ]


def of(rows, field="confidence"):
    return [
        {candidate["text"]: candidate[field] for candidate in row["candidates"]} for row in rows
    ]


def assert_same(rows, others):
    assert of(rows) == [pytest.approx(shares, abs=1e-4) for shares in of(others)]


@pytest.fixture
def t5(tiny_writer):
    return tiny_writer("t5")


def test_a_real_model_picks_an_option_a_span_and_an_answer_of_its_own():
    rows = [
        {
            "question": "Which is a fruit?",
            "choices": ["hammer", "apple"],
            "references": ["B"],
            "samples": ["x"],
        },
        {"question": "Where was Ada born?", "context": PASSAGE, "references": ["London"]},
        {"question": "What is 1 + 1?", "note": "kept"},
        {"question": "Who wrote about the engine?", "context": PASSAGE, "references": ["Babbage"]},
    ]
    chosen = Chooser(SMALL).choose(rows)
    option, span, free, missed = chosen.rows
    assert [(row["answer"], row["correct"]) for row in (option, span)] == [
        ("apple", True),
        ("London", True),
    ]
    assert all(text in PASSAGE for text in of([span])[0])
    assert (len(span["candidates"]), free["note"], "correct" in free, "samples" in option) == (
        5,
        "kept",
        False,
        False,
    )
    assert [sum(shares.values()) for shares in of(chosen.rows)] == pytest.approx([1] * 4, abs=1e-4)
    assert (missed["correct"], chosen.coverage) == (False, pytest.approx(2 / 3))
    assert "hold the reference in 66.7%" in chosen.summary


def test_a_retrieved_passage_gives_the_answer_and_is_saved_with_the_chooser(tmp_path):
    Chooser(SMALL, corpus=CORPUS).save(tmp_path / "kept")
    rows = [{"question": "What is the capital of Zorbia?"}, {"question": "Why?"}]
    with warned() as messages:
        found, unmatched = Chooser.load(tmp_path / "kept").choose(rows).rows
    assert found["retrieved"] == "Zorbia: The capital of Zorbia is Plinth. It is old. It is wet."
    assert (found["answer"], "retrieved" in unmatched) == ("Plinth", False)
    assert messages[0].startswith("Row 2: no passage of the corpus")


def test_label_words_add_up_and_no_label_reaches_a_score(t5):
    labels = {"positive": ["great", "good"], "negative": "bad"}
    chooser = Chooser(t5, template="Review: {text} It was", labels=labels)
    with warned() as messages:
        (row,) = chooser.choose([{"text": "Fine {text}.", "references": ["Negative"]}]).rows
        assert_same(chooser.choose([{"text": "Fine {text}."}]).rows, [row])
    assert messages[0].startswith("Row 1: the prompt has characters")  # T5 has no braces.
    reader = chooser._reader
    prompt = reader.prompt_ids("Review: Fine {text}. It was")
    great, good, bad = (
        math.exp(plain_score(reader.model, prompt, reader.answer_ids(w)))
        for w in ("great", "good", "bad")
    )
    assert of([row])[0]["negative"] == pytest.approx(bad / (great + good + bad), abs=1e-4)
    assert (row["question"], of([row], "correct")) == (
        "Review: Fine {text}. It was",
        [{"positive": False, "negative": True}],
    )
    for column in ("references", "candidates"):
        with pytest.raises(InputError, match="could give the model the answer"):
            Chooser(t5, template=f"{{text}} {{{column}}}")


def test_averaging_over_orders_makes_the_order_given_irrelevant(tiny_writer):
    rows = [{"question": "q", "choices": order} for order in (COLOURS, COLOURS[1:] + COLOURS[:1])]
    first, second = of(Chooser(tiny_writer("bart")).choose(rows).rows, "logprob")
    assert first != pytest.approx(second, abs=1e-3)
    first, second = of(Chooser(tiny_writer("bart"), orders=4).choose(rows).rows, "logprob")
    assert first == pytest.approx(second, abs=1e-4)


def test_faulty_choices_are_handled_and_each_kind_gives_one_warning(t5):
    rows = [
        {"question": "q", "choices": ["a", "", "b"], "references": ["C"]},
        {"question": "q", "choices": ["a", "a ", "b"], "references": ["a"]},
        {"question": "q", "choices": ["a"]},
        {"question": "q", "choices": ["a", "b"], "references": ["zebra"]},
        {"question": "q", "choices": ["a", "猫"]},
    ]
    with warned() as messages:
        found = Chooser(t5).choose(rows).rows
    assert of(found[:2], "correct") == [{"a": False, "b": True}, {"a": True, "b": False}]
    assert (found[2]["confidence"], found[3]["correct"]) == (1, False)
    causes = [
        "1: a choice is empty",
        "2: a choice is repeated",
        "3: there is only one",
        "5: a choice has characters",
        "4: the reference 'zebra'",
    ]
    assert [text[4:].startswith(cause) for text, cause in zip(messages, causes, strict=True)] == [
        True
    ] * 5


@pytest.mark.parametrize("kind", ["gpt2", "bart"])
def test_a_long_passage_is_read_whole_in_windows_and_a_long_question_is_refused(kind, tiny_writer):
    chooser, seen = Chooser(tiny_writer(kind)), []
    context = " ".join(f"w{number}" for number in range(150))
    read = chooser._reader.read
    chooser._reader.read = lambda prompts: seen.extend(prompts) or read(prompts)
    with warned() as messages:
        (row,) = chooser.choose([{"question": "Which?", "context": context}]).rows
    assert (row["windows"], len(row["candidates"])) == (len(seen), 5)
    assert set(context.split()) <= set(
        " ".join(chooser._reader.tokenizer.batch_decode(seen, skip_special_tokens=True)).split()
    )
    assert "read in overlapping parts" in messages[0]
    with pytest.raises(
        InputError, match=r"Row 1: the question and its choices leave no room in the 128"
    ):
        chooser.choose([{"question": context, "choices": COLOURS}])


@pytest.mark.parametrize("kind", ["t5", "mamba"])
def test_a_model_without_positions_reads_an_overlong_prompt_and_choice_whole(kind, tiny_writer):
    chooser, choices = Chooser(tiny_writer(kind)), ["river " * 12 + end for end in ("red", "blue")]
    reader = chooser._reader
    reader.window = 10
    with pytest.warns(knowwhen.KnowwhenWarning, match="is read whole"):
        (found,) = of(chooser.choose([{"question": "q", "choices": choices}]).rows, "logprob")
    prompt = reader.prompt_ids("Question: q\nOptions:\n- {}\n- {}\nAnswer:".format(*choices))
    assert found == pytest.approx(
        {text: plain_score(reader.model, prompt, reader.answer_ids(text)) for text in choices},
        abs=1e-3,
    )


def test_a_retrieved_passage_that_leaves_no_room_is_shortened_with_a_warning(tiny_writer):
    text = "item" + " word" * 200
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 1: the passage from the corpus is too"):
        (row,) = Chooser(tiny_writer("gpt2"), corpus=[text]).choose(quiz(1)).rows
    assert text.startswith(f"{row['retrieved']} ")
    assert 80 < len(row["retrieved"].split()) < 128


def test_a_reference_must_name_a_choice_and_not_just_contain_one(t5):
    references = ["New York", "york.", "(A)", "A) York", "the York"]
    rows = [{"question": "q", "choices": ["York", "Bath"], "references": r} for r in references]
    with pytest.warns(knowwhen.KnowwhenWarning, match="'New York' is none of the choices"):
        found = of(Chooser(t5).choose(rows).rows, "correct")
    assert [marks["York"] for marks in found] == [False, True, True, True, True]


def test_choose_and_grade_agree_where_the_choices_are_letters(t5):
    rows = [
        {"question": "Which element?", "choices": choices, "references": [reference]}
        for choices in (["C", "D", "A", "B"], ["C", "A", "O"], ["A", "B", "C"])
        for reference in choices
    ]
    found = Chooser(t5).choose(rows).rows
    assert sum(row["correct"] for row in found) == 3
    assert [row["correct"] for row in knowwhen.grade(found, regrade=True)] == [
        row["candidates"][0]["text"] == row["references"][0] for row in found
    ]
    assert found[-1]["answer"] in "ABC"
    lettered = [rows[4] | {"answer": letter} for letter in "AC"]
    assert [row["correct"] for row in knowwhen.grade(lettered)] == [True, False]


def test_what_a_row_has_and_the_model_does_not_get_is_said(t5):
    rows = [
        {"text": "a", "choices": COLOURS, "answer": "gold"},
        {"text": " ", "choices": COLOURS},
        {"text": "a", "context": "Paris", "options": COLOURS},
    ]
    with warned() as messages:
        found = Chooser(t5, template="{text}").choose(rows).rows
    assert found[0]["earlier_answer"] == "gold"
    causes = [
        "Row 1: there is an 'answer' already",
        "Row 2: there is nothing to put in the {text}",
        "Row 3: the model proposes its own answers. If 'options'",
        "Row 3: the model will not see 'context'",
        "Row 3: only one candidate was found",
    ]
    assert [text[: len(cause)] for text, cause in zip(messages, causes, strict=True)] == causes


def test_calibrating_on_one_kind_of_candidate_and_using_another_gives_a_warning(t5):
    span = {"question": "Who?", "context": "Ada wrote", "references": ["Ada"]}
    with warned() as messages:
        Chooser(t5).calibrate(quiz(10)).choose([span])
        Chooser(t5).calibrate([*quiz(10), span])
    assert messages[0].startswith("Row 1: the temperature was fitted on choices, and may mislead")
    assert messages[1].startswith("The data mixes choices and spans")


def test_a_row_that_was_fitted_on_is_known_again_as_output(t5):
    rows = [{"text": f"Item {n}", "references": "ab"[n % 2]} for n in range(10)]
    chooser = Chooser(t5, template="{text} is", labels=["a", "b"]).calibrate(rows)
    with warned() as messages:
        chooser.choose(without(chooser.choose(rows).rows, "answer"))
    assert ["this question was fitted on" in text for text in messages] == [True, True]


def test_what_would_fail_after_fine_tuning_fails_before_it(tiny_writer, tmp_path, monkeypatch):
    train = write_jsonl(tmp_path / "train.jsonl", quiz(12))
    long = write_jsonl(tmp_path / "long.jsonl", [{"question": "word " * 200}])
    line = ["--model", tiny_writer("gpt2"), "--fine-tune", "margin", "--train-on", train]
    line += ["-o", tmp_path / "a.jsonl"]
    monkeypatch.setattr(fine_tuning, "fine_tune", None)
    assert "leave no room" in str(invoke("choose", long, *line).exception)
    with warned():
        failed = invoke("choose", train, *line, "--calibrate-on", train)
    assert "leaves 0 questions" in str(failed.exception)


def test_a_model_that_lora_cannot_adapt_is_explained(tiny_writer):
    with pytest.raises(InputError, match="Leave out `lora`"):
        Chooser(tiny_writer("mamba")).fine_tune(quiz(1), lora=True)


@pytest.mark.parametrize("method", ["temperature", "tree"])
def test_calibration_tames_a_model_that_knows_nothing_and_is_saved(method, tiny_writer, tmp_path):
    chooser, test = Chooser(tiny_writer("gpt2")), quiz(40, start=500)
    raw = chooser.choose(test).rows
    rows = chooser.calibrate(quiz(100), method=method).choose(test).rows
    assert max(row["confidence"] for row in rows) < 0.55 < max(row["confidence"] for row in raw)
    assert of(rows, "probability") == of(raw)
    chooser.save(tmp_path / "kept")
    loaded = Chooser.load(tmp_path / "kept")
    assert_same(loaded.choose(without(test, "references")).rows, rows)
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 1: this question was fitted on"):
        loaded.choose(quiz(2))


@pytest.mark.parametrize(
    ("kind", "loss", "lora"), [("t5", "margin", False), ("gpt2", "softmax", True)]
)
def test_fine_tuning_learns_resumes_after_a_kill_and_is_saved(
    kind, loss, lora, tiny_writer, tmp_path, monkeypatch
):
    test = quiz(6, start=500)
    wanted = min(COLOURS, key=of(Chooser(tiny_writer(kind)).choose(test).rows)[0].get)
    train, settings = (
        quiz(16, right=wanted),
        {"loss": loss, "lora": lora, "steps": 10, "learning_rate": 0.03},
    )
    whole = Chooser(tiny_writer(kind)).fine_tune(train, **settings).choose(test).rows
    assert {row["answer"] for row in whole} == {wanted}

    learn, steps = fine_tuning._learn, []

    def dying(*arguments):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        learn(*arguments)

    monkeypatch.setattr(fine_tuning, "_learn", dying)
    monkeypatch.setattr(fine_tuning, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    chooser = Chooser(tiny_writer(kind), checkpoints=tmp_path / "work")
    with pytest.raises(KeyboardInterrupt):
        chooser.fine_tune(train, **settings)
    chooser.fine_tune(train, **settings).save(tmp_path / "kept")
    assert len(steps) == 11
    (weights,) = (tmp_path / "kept").glob("weights-*.safetensors")
    assert (weights.stat().st_size < 100_000) == lora
    found = Chooser.load(tmp_path / "kept").choose(test).rows
    assert of(found, "logprob") == [pytest.approx(row, abs=1e-3) for row in of(whole, "logprob")]
    with warned() as messages, pytest.raises(InputError, match="leaves 0 questions to calibrate"):
        chooser.calibrate(train)
    assert "this question is among those to fine-tune on" in messages[0]


def test_the_reference_joins_the_candidates_for_fine_tuning_only(t5):
    row = {"question": "Who?", "context": PASSAGE, "references": ["Babbage"]}
    chooser = Chooser(t5).fine_tune([row], steps=1)
    assert chooser._fitted.tuned.questions == 1
    assert chooser.choose([row | {"question": "Who else?"}]).coverage == 0


def test_scoring_goes_on_where_it_stopped(t5, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "QUESTIONS_AT_ONCE", 4)
    whole = Chooser(t5, checkpoints=tmp_path).choose(quiz(12)).rows
    _, lost, torn = sorted(tmp_path.glob("candidates-*.json"))
    lost.unlink()
    torn.write_text("[{")
    read, seen = LikelihoodModel.read, []
    monkeypatch.setattr(
        LikelihoodModel, "read", lambda self, prompts: seen.extend(prompts) or read(self, prompts)
    )
    with pytest.warns(knowwhen.KnowwhenWarning, match="is damaged"):
        assert Chooser(t5, checkpoints=tmp_path).choose(quiz(12)).rows == whole
    assert len(seen) == 8


def test_a_real_model_translates_there_and_back():
    route = Paraphrasing(LocalModel(SMALL), beams=2)
    (trips,) = BackTranslator(route).round_trips(["The house is very big."]).values()
    assert 1 < len(trips) <= 4
    assert all("house" in trip.lower() or "home" in trip.lower() for trip in trips)


def test_a_saved_choosers_translator_runs_as_its_model_does(t5, tmp_path):
    Chooser(t5, paraphrase=Paraphrasing(LocalModel(t5))).save(tmp_path / "kept")
    loaded = Chooser.load(tmp_path / "kept", device="cpu", batch_size=3)
    assert loaded._translator._back == LocalModel(t5, device="cpu", batch_size=3)


def test_paraphrases_from_an_endpoint_add_up_are_cached_and_need_its_address_again(
    t5, fake, tmp_path
):
    words = {"red": "rot", "rot": "crimson", "blue": "blau", "blau": "blue"}
    fake.script = lambda asked: reply(choice(words[asked.prompt.split()[-1]]))
    rows = [{"question": "q", "choices": ["red", "blue"]}]
    chooser = Chooser(t5, paraphrase=Paraphrasing(fake.model(), beams=2))
    (found,), (plain,) = (of(each.choose(rows).rows, "logprob") for each in (chooser, Chooser(t5)))
    reader = chooser._reader
    prompt = reader.prompt_ids("Question: q\nOptions:\n- red\n- blue\nAnswer:")
    crimson = plain_score(reader.model, prompt, reader.answer_ids("crimson"))
    assert found == pytest.approx(
        plain | {"red": math.log(math.exp(plain["red"]) + math.exp(crimson))}, abs=1e-4
    )

    chooser.save(tmp_path / "kept")
    with pytest.raises(InputError, match="as `translator_url`"):
        Chooser.load(tmp_path / "kept")
    fake.script = lambda _: reply(choice("never asked"))
    loaded = Chooser.load(tmp_path / "kept", translator_url=fake.model().base_url)
    assert of(loaded.choose(rows).rows, "logprob") == [found]


def test_the_command_fits_saves_and_feeds_the_other_commands(t5, tmp_path):
    train, test = (write_jsonl(tmp_path / f"{n}.jsonl", quiz(60, start=n)) for n in (0, 500))
    flags = ["--calibrate-on", train, "--fine-tune", "margin", "--steps", 2, "--orders", 2]
    done = invoke("choose", test, "--model", t5, *flags, "-o", tmp_path / "a.jsonl")
    assert done.exit_code == 0, done.exception
    assert "margin loss on 45 questions" in " ".join(done.stdout.split())
    assert {path.name for path in tmp_path.glob("a.*")} == {"a.jsonl", "a.jsonl.chooser"}
    again = ["choose", test, "--model", tmp_path / "a.jsonl.chooser", "-o", tmp_path / "b.jsonl"]
    assert invoke(*again).exit_code == 0
    rows = read_jsonl(tmp_path / "a.jsonl")
    assert_same(read_jsonl(tmp_path / "b.jsonl"), rows)
    assert "saved with its own --orders" in str(invoke(*again, "--orders=3").exception)
    assert knowwhen.evaluate(rows).accuracy.value == sum(row["correct"] for row in rows) / 60
    with warned():
        assert "signals.order_agreement" in knowwhen.fit(rows, encoder=None).summary()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model BERT", "does not write text"),
        ("--lora", "--lora does nothing without --fine-tune"),
        ("--fine-tune margin", "without --calibrate-on or --train-on"),
        ("--fine-tune hinge --train-on q.jsonl", "no loss named 'hinge'"),
        ("--calibrate-on q.jsonl", "leaves 3 questions to calibrate on"),
        ("--calibrate-on bare.jsonl", "bare.jsonl: no row has 'references'"),
        ("--calibrate-on q.jsonl --method platt", "no method named 'platt'"),
        ("--labels yes", "--labels needs two or more"),
        ("--template {text}", "q.jsonl has no 'text' column"),
        ("--template {question} --corpus q.jsonl", "has no {context}"),
        ("--corpus q.jsonl", "q.jsonl has no 'text' column"),
        ("--template plain.txt", "has no place such as {question}"),
        ("--template plain.txt -o plain.txt", "would be overwritten"),
        ("--template {question} --orders 2", "has no {choices} for --orders"),
        ("--labels a=x,a=y,b=x", "each with words of its own"),
        ("--fine-tune margin --calibrate-on q.jsonl --seed -1", "--seed is -1"),
        ("--fine-tune margin --calibrate-on q.jsonl", "The quarter of q.jsonl that is not"),
        ("--paraphrase --languages German", "--languages takes two"),
        ("--orders 0", "--orders is 0"),
        ("--save q.jsonl", "would be overwritten"),
        ("--model newer", "has format 2, which is newer"),
    ],
)
def test_bad_input_is_explained(flags, message, t5, tiny_bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "q.jsonl", quiz(3))
    write_jsonl(tmp_path / "bare.jsonl", without(quiz(3), "references"))
    (tmp_path / "plain.txt").write_text("Pick one:")
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer" / "chooser.json").write_text(json.dumps({"format_version": 2}))
    line = f"choose q.jsonl -o a.jsonl --model {t5} {flags}".replace("BERT", str(tiny_bert))
    error = invoke(*line.split()).exception
    assert (type(error), message in str(error)) == (InputError, True), error
    assert not list(tmp_path.glob("a.*"))
