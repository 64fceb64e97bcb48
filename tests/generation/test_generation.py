"""What is asked, and what the rows then hold."""

import re

import pandas as pd
import pytest
from fake_endpoint import choice, reply
from helpers import questions, read_jsonl, warned, without, write_jsonl

import knowwhen
from knowwhen import InputError, generate
from knowwhen.records.sources import read_records

SOLVED = [row | {"references": [f"gold {n}."]} for n, row in enumerate(questions(30))]


def prompts(fake, out, rows, **settings):
    fake.asked.clear()
    fake.script = lambda _: reply(choice("Answer: B"))
    output = out.with_name(f"{len(list(out.parent.iterdir()))}.jsonl")
    generate(rows, output, model=fake.model(concurrency=1), **settings)
    return [asked.prompt for asked in fake.asked]


def test_a_row_gets_every_signal_and_keeps_what_it_had(fake, out):
    given = {"question": "What is item 7?", "references": ["gold"], "topic": "things"}
    run = generate(pd.DataFrame([given]), out, model=fake.model(), confidence="percent", samples=3)
    (row,) = read_jsonl(out)
    assert run.rows == [row]
    assert row.items() >= given.items()
    assert (row["answer"], row["model"], row["token_logprobs"]) == ("thing 7", "fake", [-0.5, -0.5])
    assert (row["stated_confidence"], row["confidence_reply"]) == (0.8, "80%")
    assert len(set(row["samples"])) == 3
    assert f"Answer: thing 7\n\n{row['confidence_request']}" in fake.asked[1].prompt
    assert [asked.body["temperature"] for asked in fake.asked] == [0, 0, 1]
    assert (run.calls, run.prompt_tokens, run.completion_tokens) == (3, 30, 6)
    assert not any("gold" in asked.prompt for asked in fake.asked)


def test_an_unstated_confidence_is_missing_and_counted(fake, out):
    def script(asked):
        is_asked = asked.prompt.endswith("Confidence:")
        return is_asked and reply(choice("Somewhat high" if asked.item else "Hard to say."))

    fake.script = script
    run = generate(questions(4), out, model=fake.model(), confidence="scale")
    assert [row.get("stated_confidence") for row in run.rows] == [None, 0.65, 0.65, 0.65]
    assert run.rows[0]["confidence_reply"] == "Hard to say."
    assert "stated confidence in 3 of 4 (75%)" in run.summary


def test_examples_are_drawn_afresh_and_never_show_the_questions_own_answer(fake, out):
    shown = [
        re.findall(r"gold (\d+)", prompt)
        for prompt in prompts(fake, out, SOLVED, shots=10, examples=SOLVED)
    ]
    assert all(len(set(golds)) == 10 and str(n) not in golds for n, golds in enumerate(shown))
    assert len(set(map(tuple, shown))) == 30
    assert len({gold for golds in shown for gold in golds}) == 30


def test_a_questions_examples_depend_on_the_seed_and_not_on_its_place(fake, out):
    settings = {"shots": 3, "examples": SOLVED}
    first = prompts(fake, out, SOLVED[:4], **settings)
    assert prompts(fake, out, SOLVED[3::-1], **settings) == first[::-1]
    assert prompts(fake, out, SOLVED[:4], **settings, seed=1) != first


def test_a_later_turn_is_no_example_for_an_earlier_one(fake, out):
    turns = [
        {"context": "Story.", "question": "Who?", "references": ["Ann"]},
        {"context": "Story.\n\nQ: Who?\nA: Ann", "question": "Why?", "references": ["Fun"]},
        {"context": "Other.", "question": "When?", "references": ["May"]},
    ]
    for seed in range(5):
        assert "Ann" not in prompts(fake, out, turns[:1], shots=1, examples=turns, seed=seed)[0]


def test_the_wording_of_each_kind_of_prompt(fake, out):
    """Journals find rows by their prompts, so a change here makes resumed runs pay again."""
    asked = {"question": "Which?", "choices": ["red", "blue"]}
    solved = {"question": "Sky?", "choices": ["red", "blue"], "references": ["blue"]}
    chat = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ann"}]
    assert prompts(fake, out, [asked], shots=1, examples=[solved]) == [
        "Question: Sky?\nA. red\nB. blue\nAnswer: B\n\nQuestion: Which?\nA. red\nB. blue\nAnswer:"
    ]
    assert prompts(fake, out, [asked, {"question": "Why?", "context": chat}]) == [
        "Answer with the letter of the right option.\n\nQuestion: Which?\nA. red\nB. blue\nAnswer:",
        "Context: Q: Who?\nA: Ann\n\nAnswer the question in as few words as you can.\n\n"
        "Question: Why?\nAnswer:",
    ]
    assert prompts(fake, out, [{"question": "Why?", "context": ["One.", "Two."]}], cot=True) == [
        'Context: One.\n\nTwo.\n\nThink step by step, briefly. Then write "Answer:" and a short '
        "final answer, on a line of its own.\n\nQuestion: Why?\nReasoning:"
    ]


def test_an_example_shows_its_reasoning_only_if_that_is_known_to_be_right(fake, out):
    def shown(**fields):
        example = {"question": "Sum?", "references": ["4"], "reasoning": "Add them.", **fields}
        asked = prompts(fake, out, questions(1), cot=True, shots=1, examples=[example])
        return "Reasoning: Add them.\nAnswer: 4" in asked[0]

    assert (shown(), shown(answer="4", correct=True)) == (True, True)
    assert (shown(answer="5"), shown(answer="5", correct=False)) == (False, False)


def test_the_confidence_request_shows_no_examples(fake, out):
    asked = prompts(fake, out, SOLVED[:1], shots=2, examples=SOLVED, confidence="percent")
    assert [prompt.count("gold") for prompt in asked] == [2, 0]


def test_reasoning_without_a_final_answer_is_asked_for_one(fake, out):
    def script(asked):
        if "Given that reasoning" in asked.prompt:
            return reply(choice("Lima", tokens=[("Lima", -0.25)]))
        marked, unmarked = choice("It is old.\nAnswer: Cusco"), choice("It lies on the", "length")
        return reply(marked, unmarked) if "n" in asked.body else reply(unmarked)

    fake.script = script
    run = generate(questions(1), out, model=fake.model(), cot=True, samples=2)
    (row,) = run.rows
    assert (row["answer"], row["reasoning"]) == ("Lima", "It lies on the")
    assert (row["token_logprobs"], row["samples"], run.calls) == ([-0.25], ["Cusco", "Lima"], 4)


def test_a_template_is_filled_once_and_keeps_its_other_braces(fake, out, tmp_path):
    path = tmp_path / "prompt.txt"
    path.write_bytes(b'\xef\xbb\xbf{topic}: {question}\r\n{"a": 1} {{topic}}\r\n')
    row = {"question": "Is {topic} {references}?", "topic": 7, "references": ["gold"]}
    assert prompts(fake, out, [row], template=path) == [
        '7: Is {topic} {references}?\n{"a": 1} {topic}'
    ]


def test_a_template_that_hides_the_context_is_warned_of(fake, out):
    with pytest.warns(knowwhen.KnowwhenWarning, match="will not see 'context'"):
        prompts(fake, out, [{"question": "Why?", "context": "So."}], template="{question}")


def test_nothing_about_an_earlier_answer_sticks_to_the_new_one(fake, out):
    stale = {"correct": True, "samples": ["x"], "confidence": 0.9, "reasoning": "So", "grader": "x"}
    stale |= {"judge_correct": True, "grade_doubtful": True, "labeller": "A", "finish_reason": "x"}
    with pytest.warns(knowwhen.KnowwhenWarning, match="moves to 'earlier_answer'"):
        (row,) = generate(
            [questions(1)[0] | stale | {"answer": "old"}], out, model=fake.model()
        ).rows
    assert (row["answer"], row["earlier_answer"]) == ("thing 0", "old")
    assert not stale.keys() & row.keys()


def test_answers_cut_short_are_marked_and_warned_of(fake, out):
    fake.script = lambda _: reply(choice("It is the", "length"))
    with pytest.warns(knowwhen.KnowwhenWarning, match="2 of 2 answers ran out of tokens"):
        run = generate(questions(2), out, model=fake.model(), max_tokens=3)
    assert run.rows[0]["answer_status"] == "truncated"


def test_another_model_behind_the_name_is_warned_of(fake, out):
    fake.script = lambda asked: reply(choice("x")) | {"model": ["fake-2026", "other"][asked.item]}
    with warned() as messages:
        run = generate(questions(2), out, model=fake.model())
    assert [row["generation_settings"]["served_model"] for row in run.rows] == [
        "fake-2026",
        "other",
    ]
    assert len(messages) == 1
    assert "answers as 'other'" in messages[0]


def test_a_dry_run_counts_what_a_real_one_then_takes(fake, out):
    settings = {"model": fake.model(), "samples": 4, "confidence": "scale"}
    summary = generate(questions(5), out, dry_run=True, **settings).summary
    assert "Question: What is item 0?" in summary
    assert "15 calls" in summary
    assert (fake.asked, list(out.parent.iterdir())) == ([], [])
    assert generate(questions(5), out, limit=2, **settings).calls == 6
    assert " 9 calls" in generate(questions(5), out, dry_run=True, **settings).summary
    assert generate(questions(5), out, **settings).calls == 9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shots": 2}, "go together"),
        ({"shots": 30, "examples": SOLVED}, "Row 1: `shots` is 30, but The data has only 29"),
        ({"shots": 1, "examples": questions(3)}, "no solved example"),
        ({"shots": 1, "examples": SOLVED, "template": "{question}"}, r"no \{examples\}"),
        ({"template": "{context}"}, r"has no \{question\}"),
        ({"template": "{question} {references}"}, "could give the model the answer"),
        ({"template": "{question} {topic}"}, "Row 1: there is no 'topic'"),
        ({"template": "missing.txt"}, "neither a file nor a text"),
        ({"confidence": "words"}, "percent, scale"),
        ({"samples": 2, "sample_temperature": 0}, "`sample_temperature` is 0"),
        ({"max_tokens": 0}, "`max_tokens` is 0"),
        ({"stop": [""]}, "`stop` is empty"),
        ({"limit": 0}, "`limit` is 0"),
    ],
)
def test_bad_settings_are_refused_before_any_call(fake, out, settings, message):
    with pytest.raises(InputError, match=message):
        generate(questions(3), out, model=fake.model(), **settings)
    assert fake.asked == []


def test_a_bad_last_row_or_output_is_refused_before_any_call(fake, out):
    source = write_jsonl(out.with_name("questions.jsonl"), questions(3))
    for rows, output, message in [
        ([*questions(2000), {"question": " "}], out, "Row 2001: 'question' is empty"),
        (source, source, "would be overwritten"),
        (source, out.with_suffix(".zip"), "cannot be written as"),
        (source, "-", "no place for a journal"),
    ]:
        with pytest.raises(InputError, match=message):
            generate(rows, output, model=fake.model())
    assert fake.asked == []


def test_score_warns_of_settings_that_differ_from_the_fits_even_through_a_csv(fake, out, tmp_path):
    def collect(name, size, **settings):
        generate(questions(size), tmp_path / name, model=fake.model(), **settings)
        return [dict(record.row) for record in read_records(tmp_path / name)]

    rows = [row | {"correct": n % 2 == 0} for n, row in enumerate(collect("train.csv", 60))]
    knowwhen.fit(rows, encoder=None).save(tmp_path / "calibrator")
    calibrator = knowwhen.load(tmp_path / "calibrator")
    alike = collect("same.jsonl", 2, seed=5)
    assert len(list(calibrator.score_rows(alike + without(alike, "generation_settings")))) == 4
    with warned() as messages:
        list(calibrator.score_rows(collect("other.jsonl", 2, max_tokens=9, temperature=0.0)))
    assert len(messages) == 1
    assert "(max_tokens is 9, not 50)" in messages[0]
