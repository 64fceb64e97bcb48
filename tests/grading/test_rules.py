import pytest
from helpers import record
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import knowwhen
from knowwhen.grading.rules.overlap import rouge_l
from knowwhen.grading.rules.registry import GRADERS


def verdict(grader, answer, reference, **fields):
    return GRADERS[grader](record(answer=answer, references=[reference], **fields))


@pytest.mark.parametrize(
    ("grader", "answer", "reference", "expected"),
    [
        ("exact", "the  Beatles!", "Beatles", True),
        ("exact", "1,000", "1000", True),
        ("exact", "It is Paris", "Paris", False),
        ("exact", "-5", "5", False),
        ("exact", "3.5", "3 5", False),
        ("exact", "C", "C++", False),
        ("exact", "A", "The", False),
        ("rouge", "George Bush", "George Washington", True),
        ("rouge", "a b c x x x x x x x", "a b c y y y y y y y", True),
        ("rouge", "a b c x x x x x x x x", "a b c y y y y y y y", False),
        ("rouge", "Well, if you ask me, it must surely be Paris", "Paris", True),
        ("rouge", "1984", "8", False),
        ("rouge", "unknown", "no", False),
        ("rouge", "anything", "?", False),
        ("rouge", "Москва", "москва", True),
        ("rouge", "答えは東京です", "東京", True),
        ("number", "She makes $1,200.00.", "1200", True),
        ("number", "First 18, and so 20", "18", False),
        ("number", "The answer is 18, after 3 steps", "18", True),
        ("number", "3 * 6 = 18 eggs", "18", True),
        ("number", "0.333", "1/3", True),
        ("number", "3.14159", "3.14", True),
        ("number", "1000001", "1000000", False),
        ("number", "-4", "4", False),
        ("number", "no idea", "4", False),
        ("auto", "It was Wilhelm Roentgen.", "Wilhelm Conrad Röntgen", True),
        ("auto", "Stallone", "Sylvester Stallone", True),
        ("auto", "It is by Austen, I believe", "Jane Austen", True),
        ("auto", "It is nonpartisan", "non-partisan", True),
        ("auto", "It is in Munich, Germany", "Munich, Bavaria", True),
        ("auto", "seven episodes", "7", True),
        ("auto", "He came third", "3", True),
        ("auto", "July 4th, 1776", "4 July 1776", True),
        ("auto", "Yes, there is no doubt.", "yes", True),
        ("auto", "答えは東京です", "東京", True),
        ("auto", "July 2, 1776", "4 July 1776", False),
        ("auto", "George Bush", "George Washington", False),
        ("auto", "Dennis Wilson", "Carl Wilson", False),
        ("auto", "Ireland", "Iceland", False),
        ("auto", "Austria", "Australia", False),
        ("auto", "Virginia", "West Virginia", False),
        ("auto", "South America", "North America", False),
        ("auto", "5 ft 5 in", "5 ft 6 in", False),
        ("auto", "Apollo 12", "Apollo 11", False),
        ("auto", "Lyon, not Paris", "Paris", False),
        ("auto", "Yes, there is no doubt.", "no", False),
        ("auto", "That is not true.", "True", False),
        ("auto", "I have no idea.", "no", False),
        ("auto", "1984", "8", False),
        ("auto", "C", "C++", False),
        ("auto", "", "Paris", False),
        ("auto", "5 miles", "5 km", False),
        ("auto", "Five kilometres, or 3 miles", "5 km", True),
        ("auto", "100 degrees Fahrenheit", "100 degrees Celsius", False),
        ("auto", "44 AD", "44 BC", False),
        ("auto", "Vitamin C", "Vitamin A", False),
        ("auto", "Elizabeth II", "Elizabeth I", False),
        ("auto", "Belgium, Netherlands, Germany", "Belgium, Netherlands, Luxembourg", False),
        ("auto", "yellow, red and blue", "red, blue and yellow", True),
        ("auto", "Robert F. Kennedy", "John F. Kennedy", False),
        ("auto", "John Kennedy", "John F. Kennedy", True),
        ("auto", "not positive", "positive", False),
        ("auto", "Canberra is not the capital; Sydney is.", "Canberra", False),
        ("auto", "12/25/1776", "July 4, 1776", False),
        ("auto", "4/7/1776", "July 4, 1776", True),
        ("auto", "A pear has no air pockets. So the answer is yes.", "yes", True),
        ("auto", "A pear has no air pockets, so yes.", "no", False),
        ("auto", "No it is not", "no", True),
        ("auto", "It isn't true.", "false", True),
        ("auto", "I am not certain, it is Jane Austen.", "Jane Austen", True),
        ("auto", "It has 1 moon, not 2", "2", False),
        ("auto", "1. Look up.\n2. It has one.", "2", False),
        ("number", "50%", "0.5", True),
        ("number", "0.5", "50%", True),
        ("number", "50", "50%", True),
        ("number", "50", "0.5", False),
        ("number", "The answer is 12 * 12, which is 144.", "144", True),
        ("number", "144. Let me know if you have another one!", "144", True),
        ("number", r"\boxed{1{,}500}", "1500", True),
        ("number", "3 1/2", "3.5", True),
        ("number", "0.67", "2/3", True),
        ("number", "0.014", "0.01", False),
        ("number", "negative five", "–5", True),
        ("number", "minus 5", "5", False),
    ],
)
def test_verdicts(grader, answer, reference, expected):
    assert verdict(grader, answer, reference) is expected


@pytest.mark.parametrize("grader", ["auto", "number"])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("49 divided by 7 is 7", True),
        ("7 is 49 divided by 7", True),
        ("49 divided by 7 is 8", False),
        ("49 / 7 = 8", False),
    ],
)
def test_a_number_copied_from_the_question_is_not_the_answer(grader, answer, expected):
    assert verdict(grader, answer, "7", question="What is 49 divided by 7?") is expected


@pytest.mark.parametrize("grader", ["auto", "choice"])
@pytest.mark.parametrize("reference", ["B", "Mars"])
def test_letters_and_option_texts_are_interchangeable(grader, reference):
    answers = ["B", "Mars", "The answer is (B).", "A", "Venus", "Mars or Venus", ""]
    verdicts = [verdict(grader, a, reference, choices=["Venus", "Mars"]) for a in answers]
    assert verdicts == [True, True, True, False, False, False, False]


@pytest.mark.parametrize("reference", ["18", "18 apples"])
def test_a_calculation_is_judged_by_where_it_ends(reference):
    question = "Tom has 3 bags of 6 apples. How many apples has he?"
    right = "3 bags times 6 apples is 18. So Tom has 18 apples in 3 bags."
    assert verdict("auto", right, reference, question=question)
    assert not verdict("auto", "He had 18 apples. Now he has 9.", reference, question=question)


def test_an_index_for_a_reference_is_refused_rather_than_guessed():
    with pytest.raises(knowwhen.InputError, match="Give the right option's letter"):
        verdict("auto", "B", "1", choices=["Venus", "Mars"])


def test_options_may_stand_in_the_question():
    question = "Which is red? A) Venus B) Mars"
    assert not verdict("auto", "A planet like that must be (B)", "A", question=question)
    assert verdict("auto", "A planet like that must be (B)", "B", question=question)
    assert verdict("auto", "Mars", "B", question=question)
    assert verdict("auto", "B", "Mars", question=question)


@given(*[st.lists(st.sampled_from(["ab", "cd", "ef", "12"]), max_size=12)] * 2)
def test_rouge_l_matches_the_reference_implementation(answer, reference):
    expected = RougeScorer(["rougeL"]).score(" ".join(reference), " ".join(answer))["rougeL"]
    assert rouge_l(answer, reference) == pytest.approx(expected.fmeasure)


@pytest.mark.parametrize("grader", ["auto", "exact"])
@given(text=st.text(min_size=1).filter(str.strip))
def test_a_reference_is_a_right_answer_and_silence_is_not(grader, text):
    assert verdict(grader, text, text)
    assert not verdict(grader, "", text)
