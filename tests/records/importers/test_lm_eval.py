import json
import math

import pytest
from records.importers.made_logs import (
    column,
    harness_choice,
    harness_line,
    harness_sums,
    read,
    save,
    save_all,
    scored_part,
)

from knowwhen import InputError, KnowwhenWarning

DATE = "2025-01-02T03-04-05.678"
TOTALS = {"results": {}, "configs": {}, "versions": {}, "n-shot": {}, "model_name": "tiny"}
# Per character, the longer choice is the likelier: ln(0.1)/12 against ln(0.3)/4.
WET = {"sand": math.log(0.3), "running rain": math.log(0.1)}


def test_the_answer_is_the_choice_that_the_chosen_metric_judged(tmp_path):
    path = save(tmp_path / "log.jsonl", [harness_choice(WET, 1, acc=0.0, acc_norm=1.0)])

    (plain,), (by_length,) = read(path, scorer="acc"), read(path, scorer="acc_norm")

    assert (plain["answer"], plain["correct"]) == ("sand", False)
    assert (by_length["answer"], by_length["correct"]) == ("running rain", True)
    assert (plain["question"], plain["references"]) == ("Which is wet?", ["running rain"])
    assert column([plain, by_length], "answer_probability") == pytest.approx([0.75, 0.25])
    assert plain["signals"] == pytest.approx(
        {"choice_logprob": -1.203973, "choice_margin": 1.098612, "choice_entropy": 0.562335}
    )


def test_a_right_choice_that_is_always_last_does_not_show(tmp_path):
    lines = [
        harness_choice({"sand": -2.0, "water": -1.0}, 1, acc=1.0),
        harness_choice({"water": -1.0, "sand": -2.0}, 1, acc=0.0),
    ]

    right, wrong = scored_part(read(save(tmp_path / "log.jsonl", lines)))

    assert right == wrong


@pytest.mark.parametrize("letters", [("A", "B"), ("(A)", "(B)")])
def test_letters_are_given_their_meaning_in_their_order(tmp_path, letters):
    doc = {"question": "Which is wet?", "choices": ["water", "sand"]}
    prompt = "Which is wet?\nA. water\nB. sand\nAnswer:"
    line = harness_choice(dict(zip(letters, [-3, -1], strict=True)), 0, doc, prompt, acc=0.0)

    (row,) = read(save(tmp_path / "log.jsonl", [line]))

    assert row["choices"] == ["water", "sand"]
    assert (row["answer"], row["references"]) == (letters[1], [letters[0]])


def test_a_question_field_that_is_only_a_category_is_passed_over(tmp_path):
    doc = {"premise": "It is wet.", "question": "cause"}
    line = harness_choice({"it rained": -1, "it is noon": -2}, 0, doc, "It is wet because", acc=1)

    assert column(read(save(tmp_path / "log.jsonl", [line])), "question") == ["It is wet because"]


def test_choices_that_end_the_prompt_fill_a_blank(tmp_path):
    requests = [(f"An example.\n\nAnn paid Amy, so {name}", " is rich.") for name in ("Ann", "Amy")]
    pairs = [["-4", "False"], ["-1", "False"]]
    line = harness_line({}, " is rich.", requests, pairs, pairs, {"acc": 1.0})

    (row,) = read(save(tmp_path / "log.jsonl", [line]))

    assert (row["question"], row["answer"]) == ("Ann paid Amy, so _ is rich.", "Amy")


def test_requests_without_the_question_are_no_further_choices(tmp_path):
    requests = [(prompt, text) for prompt in ("Which?", "") for text in (" sand", " water")]
    pairs = [[str(logprob), "False"] for logprob in (-1, -2, -1, -5)]
    line = harness_line({}, 1, requests, pairs, pairs, {"acc": 0.0, "acc_mutual_info": 1.0})

    (row,) = read(save(tmp_path / "log.jsonl", [line]), scorer="acc_mutual_info")

    assert (row["choices"], row["answer"]) == (["sand", "water"], "water")


def test_a_grade_that_the_likelihoods_do_not_explain_is_pointed_out(tmp_path):
    with pytest.warns(KnowwhenWarning, match="in 1 row, the likeliest choice"):
        read(save(tmp_path / "log.jsonl", [harness_choice(WET, 1, acc=1.0)]))


@pytest.mark.parametrize(
    ("scorer", "answers", "labels"),
    [
        ("strict", ["[invalid]", "7"], [False, True]),
        ("exact_match,loose", ["4", "7"], [True, True]),
        ("none", ["Two and two make 4.", "That is 7.\n#### 7"], [None, None]),
    ],
)
def test_each_question_comes_once_under_the_chosen_filter(tmp_path, scorer, answers, labels):
    rows = read(save(tmp_path / "log.jsonl", harness_sums()), scorer=scorer)

    assert column(rows, "question") == ["2+2?", "3+4?"]
    assert column(rows, "references") == [["4"], ["7"]]
    assert (column(rows, "answer"), column(rows, "correct")) == (answers, labels)


@pytest.mark.parametrize("scorer", [None, "exact_match", "lose"])
def test_the_user_has_to_choose_among_filters(tmp_path, scorer):
    with pytest.raises(InputError, match="`scorer`: strict, loose, or none"):
        read(save(tmp_path / "log.jsonl", harness_sums()), scorer=scorer)


def test_older_logs_have_lists_of_arguments_and_unnamed_filters(tmp_path):
    lines = harness_sums()
    for line in lines:
        del line["filter"], line["metrics"]
        line["arguments"] = [list(own.values()) for own in line["arguments"].values()]

    rows = read(save(tmp_path / "log.json", lines), scorer="filter-2")

    assert column(rows, "answer") == ["4", "7"]


@pytest.mark.parametrize("totals", ["results", "my_run"])
def test_in_a_folder_each_task_takes_the_first_scorer_that_it_has(tmp_path, totals):
    files = {
        f"samples_rain_{DATE}.jsonl": [harness_choice(WET, 1, acc=0.0, acc_norm=1.0)],
        f"samples_sums_{DATE}.jsonl": harness_sums(),
        f"{totals}_{DATE}.json": TOTALS,
    }

    rows = read(save_all(tmp_path, files), scorer="acc_norm,acc,strict")

    assert column(rows, "id") == ["rain/0", "sums/0", "sums/1"]
    assert column(rows, "correct") == [True, False, True]
    assert column(rows, "model") == ["tiny"] * 3


def test_totals_alone_say_how_to_get_the_samples(tmp_path):
    with pytest.raises(InputError, match="--log_samples"):
        read(save(tmp_path / "results.json", TOTALS))


def test_the_likelihood_of_a_given_text_is_no_answer(tmp_path):
    pairs = [["-1", "True"]]
    line = harness_line({}, " end", [("The", " end")], [pairs], pairs, {"acc": 1})

    with (
        pytest.warns(KnowwhenWarning, match="1 with only the likelihood"),
        pytest.raises(InputError, match="no rows"),
    ):
        read(save(tmp_path / "log.jsonl", [line]))


def test_the_order_of_keys_does_not_matter(tmp_path):
    line = harness_choice({f"choice {number}": -abs(number - 2) for number in range(12)}, 2, acc=1)
    line = json.loads(json.dumps(line, sort_keys=True))

    assert column(read(save(tmp_path / "log.jsonl", [line])), "answer") == ["choice 2"]
