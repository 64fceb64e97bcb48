import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowwhen.generation.answers import plain_answer, reasoned_answer
from knowwhen.records.completions import Piece, read_completion


def completion(text, ending="stop"):
    """Each token's log-probability is minus its place, which shows the tokens that were kept."""
    tokens = re.findall(r"\s*(?:\w+|\S)", text)
    return read_completion(text, ending, [Piece(t.encode(), -n) for n, t in enumerate(tokens)])


@pytest.mark.parametrize(
    ("text", "answer", "places"),
    [
        (" Paris\n\nQuestion: And Peru?\nAnswer: Lima", "Paris", [0]),
        ("Paris Q: And Peru?", "Paris", [0]),
        ("Paris\nAnswer: Paris\nA: Paris", "Paris", [0]),
        ("Answer: Paris", "Paris", [2]),
        ("A: Paris", "Paris", [2]),
        ("**Answer:** Paris", "Paris", [6]),
        ("**Answer: Paris**", "Paris", [4]),
        ("**Paris**.", "Paris", [2]),
        ("Question: Where?\nAnswer: Paris", "Paris", [6]),
        ("Here it is:\n\nAnswer: Paris", "Paris", [6]),
        ("USA: see FAQ: 2", "USA: see FAQ: 2", [0, 1, 2, 3, 4, 5]),
        ("Vitamin A: retinol", "Vitamin A: retinol", [0, 1, 2, 3]),
        ("**a** or **b**", "**a** or **b**", list(range(11))),
    ],
)
def test_a_plain_answer_and_its_own_tokens(text, answer, places):
    found = plain_answer(completion(text), (), lettered=False)
    assert (found.text, [-value for value in found.logprobs]) == (answer, places)


def test_an_option_keeps_its_letter():
    assert plain_answer(completion("A: Paris"), (), lettered=True).text == "A: Paris"
    repeated = completion("Question: Which?\nA. x\nB. y\nAnswer: B")
    assert plain_answer(repeated, (), lettered=True).text == "B"


def test_stop_sequences_replace_the_default_marks():
    found = plain_answer(completion("Ask it. Q: why? END more"), ("END",), lettered=False)
    assert found.text == "Ask it. Q: why?"


def test_an_answer_is_truncated_only_if_the_limit_cut_the_answer_itself():
    assert plain_answer(completion("It is in", "length"), (), lettered=False).truncated
    assert not plain_answer(completion("Paris\nQ: An", "length"), (), lettered=False).truncated


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("2 and 2 make 4.\nAnswer: 4", "4"),
        ("It is in France. Answer: Paris", "Paris"),
        ("So far.\n\n**Final Answer:**\n**J. K. Rowling**\n\nI hope that helps!", "J. K. Rowling"),
        ("The answer is not 3.\nAnswer: 4\nThis answer is right.", "4"),
        ("Add them, so the answer is 4. That was easy.", "4."),
        ("Halve it.\nAnswer: $\\boxed{\\frac{1}{2}}$", "\\frac{1}{2}"),
        ("Add them.\n#### 1,200", "1,200"),
        ("Think. <answer>Paris</answer>", "Paris"),
        ("Answer: Let's think step by step.\nAdd them.\nThe answer is 4", "4"),
        ("Answer: Paris\nIt is the capital.", "Paris"),
        ("Add.\nAnswer: 4\n\nQuestion: And 3 + 3?\nAnswer: 6", "4"),
        ("9*2=18.\n\n**Final Answer:**\n\\[\n\\boxed{18}\n\\]", "18"),
        ("Add.\nAnswer:\n$$\n18\n$$", "18"),
        ("Add.\nAnswer:\n```text\n18\n```", "18"),
        ("Add.\n### Final Answer:\nShe makes:\n\n\\[ \\boxed{18} \\]", "18"),
        ("Answer: The correct option is:\nB", "B"),
        ("So.\nAnswer: Warner Bros. Pictures", "Warner Bros. Pictures"),
        ("So.\n**Answer: B** (Paris)", "B"),
        ("Add them.\nA: 4", "4"),
        ("Go through them.\nA: Wrong, as it is cold.\nB: This fits the question.", ""),
        ("It is 55%. The answer is not among the choices.", ""),
        ("Paris", "Paris"),
        ("Answer: Let's think step by step.\nAdd them.", ""),
        ("France has many cities, and the largest of them is on the Seine.", ""),
        ("Add them.\nAnswer:", ""),
    ],
)
def test_the_final_answer_of_a_chain_of_thought(text, answer):
    found = reasoned_answer(completion(text), ())
    assert found.text == answer
    assert answer or found.steps == text


@pytest.mark.parametrize(
    "text",
    [
        "#### Step 2: Money",
        "To find the answer: subtract.\nThen",
        "The answer is 4 or",
        "Answer: Pa",
    ],
)
def test_reasoning_that_was_cut_off_gives_no_answer(text):
    found = reasoned_answer(completion(text, "length"), ())
    assert (found.text, found.steps) == ("", text)


def test_reasoning_and_its_tokens_stay_out_of_the_answer():
    found = reasoned_answer(completion("2 and 2 make 4.\nAnswer: 4"), ())
    assert (found.steps, found.logprobs) == ("2 and 2 make 4.", [-8])


PARTS = ["Answer:", "Q:", "A:", "\n", " ", "**", "`", "4", ".", "the answer is", "\\boxed{", "}"]


@given(st.lists(st.sampled_from(PARTS)).map("".join), st.sampled_from(["stop", "length"]))
def test_an_answer_is_always_the_models_own_words_with_their_tokens(text, ending):
    said = completion(text, ending)
    for found in (plain_answer(said, (), lettered=False), reasoned_answer(said, ())):
        assert found.text in text
        assert found.text == found.text.strip()
        assert bool(found.logprobs) == bool(found.text)
