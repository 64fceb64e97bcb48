import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowwhen import parse_confidence
from knowwhen.generation.confidence import SCALE
from knowwhen.generation.prompts import CONFIDENCE_REQUESTS

STATED = {
    "0.8": 0.8,
    "85.5": 0.855,
    "9/10": 0.9,
    "85": 0.85,
    "1": 1.0,
    "0": 0.0,
    "1%": 0.01,
    "0.5%": 0.005,
    ".75": 0.75,
    "0,8": 0.8,
    "８０％": 0.8,
    "80-90%": 0.85,
    "50/50": 0.5,
    "**95 percent**": 0.95,
    "8 out of 10": 0.8,
    "About 70%.": 0.7,
    "90% - 2 sources agree": 0.9,
    "90.\nEmma came out in 1815.": 0.9,
    "Confidence (0-100%): 65": 0.65,
    "On a scale of 1 to 10, I'd say 7.": 0.7,
    "My confidence in the answer 1969 is 85%.": 0.85,
    "It opened in 1889 and is 330 m tall. I am 95% sure.": 0.95,
    "I'm not 100% sure. Confidence: 60%": 0.6,
    "I'm not 100% sure, but I'd say 60%.": 0.6,
    "I am 90% confident.": 0.9,
    "There is a 75% chance that it is right.": 0.75,
    '{"answer": 0.25, "confidence": 0.9}': 0.9,
    "<confidence>80</confidence>": 0.8,
    "Guess: 0.5\nProbability: 0.9": 0.9,
    "Guess: 71%\nProbability: 0.3\n\n(Note: I'm 99% sure of the century.)": 0.3,
    "3\n0.9": 0.9,
    "0.25\n0.9": 0.9,
    "Lisbon: 0.7": 0.7,
    "<think>Maybe 10%?</think>70%": 0.7,
    "Very High": 1.0,
    "somewhat low.": 0.45,
    "5. Medium.": 0.5,
    "Confidence: **high**": 0.7,
    "I have very low confidence in this.": 0.0,
    "My confidence level is somewhat high.": 0.65,
    "90%\n\nThere is a 10% chance that I am wrong.": 0.9,
    "High\n\nThere is a low probability of a mistake.": 0.7,
    "0%. I am 100% sure it's Lyon.": 0.0,
    "10%\nThe right answer is Lyon (confidence 95%).": 0.1,
    "85%\n\nExplanation:\n- 20% of the sources disagree\n- 5% for rounding": 0.85,
    "71%\nProbability: 0.3": 0.3,
    "I'm very confident: 95%": 0.95,
    "I am fairly confident, about 85%.": 0.85,
    "I'd say I'm around 90% on this": 0.9,
    "Very-high": 1.0,
    "High (85%)": 0.85,
    "Confidence: very high, about 95%": 0.95,
}
UNSTATED = [
    "",
    "I don't know.",
    "Paris",
    "1969",
    "150%",
    "-5%",
    "11/10",
    "5/0",
    "Confidence: 250",
    "Confidence: unknown. It has 3 moons.",
    "Confidence: 2 sources agree",
    "The answer is 42.",
    "Answer: 0.5",
    "Guess: 0.5\nProbability:",
    "50% of Canadians live there.",
    "About 71% of the Earth is water.",
    "There is a 30% chance of rain.",
    "It happened on 9/10/2001.",
    "1. How much does it cost?",
    "I'm not 100% sure.",
    "I do not have high confidence.",
    "I am 100% sure that this answer is wrong.",
    "0% to 100%",
    "Mount Everest is very high.",
    "High blood pressure",
    "* Very low\n* Low\n* Somewhat low\n* Medium",
    "<think>I am 90% sure",
    *CONFIDENCE_REQUESTS.values(),
]


@pytest.mark.parametrize("reply", STATED)
def test_a_stated_confidence_is_read(reply):
    assert parse_confidence(reply) == pytest.approx(STATED[reply])


@pytest.mark.parametrize("reply", UNSTATED)
def test_anything_else_is_missing(reply):
    assert parse_confidence(reply) is None


@pytest.mark.parametrize("answer", ["42", "25%", "0.5", "Low", "3/5"])
def test_a_repeat_of_the_answer_is_no_confidence(answer):
    assert parse_confidence(answer, answer=answer) is None
    assert parse_confidence(f"{answer}\n90%", answer=answer) == 0.9


def test_a_bare_number_is_no_percentage_where_a_word_was_asked_for():
    assert parse_confidence("5", scale=True) is None
    assert parse_confidence("Confidence: 5", scale=True) is None
    assert parse_confidence("100%", scale=True) == 1


def test_the_scale_has_the_papers_values():
    assert [parse_confidence(word.title()) for word in SCALE] == [0, 0.3, 0.45, 0.5, 0.65, 0.7, 1]


@given(
    st.integers(0, 1000),
    st.sampled_from(["{}%", "Confidence: {} %", "Guess: 1984\nI am {}% sure."]),
)
def test_every_percentage_is_read_back(tenths, layout):
    assert parse_confidence(layout.format(f"{tenths / 10:g}")) == pytest.approx(tenths / 1000)


PARTS = ["confidence", ": ", " ", "\n", "%", "/", "-", ".", ",", "0", "1", "9", "high", "٣", "sure"]


@given(st.lists(st.sampled_from(PARTS)).map("".join) | st.text())
def test_any_text_gives_a_probability_or_nothing(reply):
    value = parse_confidence(reply)
    assert value is None or 0 <= value <= 1
