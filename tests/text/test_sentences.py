"""Sentences as people write them, and answers without some of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowwhen.text.citations import without_citations
from knowwhen.text.sentences import split_sentences, without_sentences


def claims(text):
    return [sentence.text for sentence in split_sentences(text) if sentence.is_claim]


def without(text, *words):
    dropped = (s for s in split_sentences(text) if any(word in s.text for word in words))
    return without_sentences(text, {sentence.start for sentence in dropped})


@pytest.mark.parametrize(
    "sentences",
    [
        ["Go to Hall No. 4 at noon.", "Prof. Ek teaches there, e.g. on Dec. 24."],
        ["It weighs approx. 3.5 kg.", "J. R. R. Tolkien owned one."],
        ["It opens at nine. [1]", "It closes at five [2][3]."],
        ['She said "Stop. Now."', "He left."],
        ["Call `os.path.join` with both.", "See https://example.org/a.b?c=d for more."],
        ["Das ist z. B. am 3. Oktober so.", "Die Stadt ist nicht mit der Bahn zu erreichen."],
        ["पुल नदी पर है।", "बाज़ार बंद है।"],
        ["پل دریا پر ہے۔", "بازار بند ہے۔"],
        ["Կամուրջը հին է։", "Շուկան փակ է։"],
        ["桥很旧。", "市场关门了。"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(sentences):
    assert claims(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "empty",
    [
        "Hi! I'm happy to help.",
        "Thanks for reaching out.",
        "Great question!",
        "Feel free to ask if anything is unclear.",
        "Have a wonderful day! 😊",
        "Would you like more details?",
        "Bonjour !",
        "Source: guide.pdf, p. 14",
    ],
)
def test_courtesies_and_references_claim_nothing(empty):
    assert claims(f"It opens at nine.\n{empty}") == ["It opens at nine."]


@pytest.mark.parametrize(
    "claim",
    [
        "Thanks to the new bridge, the trip takes ten minutes.",
        "Sorry, we are closed on Mondays.",
        "Feel free to call 555 0100.",
        "Of course, children enter free.",
        "## Tickets cost 30 euros",
        "Sources: beans and beef",
    ],
)
def test_a_fact_in_polite_dress_is_a_claim(claim):
    assert claims(f"{claim}\nIt opens at nine.")[0] == claim.removeprefix("## ")


def test_a_courtesy_that_is_all_of_the_answer_may_mean_yes():
    assert (claims("Of course!"), claims("Hello!")) == (["Of course!"], [])


def test_layout_is_not_part_of_a_claim():
    text = "## Hours\nHere are the times:\n1. Open at 9.\n- Shut at 5\n\n"
    text += "| Day | Price |\n|--|--|\n| Mon | 3 |\n"
    code = "```python\nx = 1. \n\ny = 2\n```"
    assert claims(text + code) == ["Open at 9.", "Shut at 5", "| Mon | 3 |", code]


@pytest.mark.parametrize(
    "citation",
    [
        "[1]",
        "[1][2]",
        "[doc1]",
        "[guide](https://a.org/77)",
        "[ID:7]",
        "(Source: a.pdf, p. 14)",
        "([Lund, 2019](https://a.org/7))",
    ],
)
def test_a_citation_is_not_what_a_sentence_says(citation):
    assert (
        without_citations(f"Children enter free {citation}.").rstrip(" .") == "Children enter free"
    )


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("It is old. It is BAD. It is big.", "It is old. It is big."),
        ("It is old.\n\nIt is BAD.\n\nIt is big.", "It is old.\n\nIt is big."),
        (
            "1. Mix it.\n2. BAD step.\n3. Bake it.\n4. Eat it.",
            "1. Mix it.\n2. Bake it.\n3. Eat it.",
        ),
        ("a) BAD step.\nb) Bake it.", "a) Bake it."),
        (
            "1. BAD one.\n2. Mix it.\n\nThen rest.\n\n1. Bake it.",
            "1. Mix it.\n\nThen rest.\n\n1. Bake it.",
        ),
        ("- BAD item.\n    - It is old.\n- It is big.", "- It is old.\n- It is big."),
        ("|a|b|\n|-|-|\n|1|BAD|\n|2|3|", "|a|b|\n|-|-|\n|2|3|"),
        ("It is old.\n\n|a|b|\n|-|-|\n|1|BAD|", "It is old."),
        ("It is old.\n\nHere are the steps:\n- BAD step.", "It is old."),
        ("# Age\nIt is old.\n# Size\nIt is BAD.", "# Age\nIt is old."),
        ("It is old.\n```\nBAD\n```\nIt is big.", "It is old.\nIt is big."),
        (
            "It is BAD [1]. It is old [2].\n\nSources:\n[1] a.pdf\n[2] b.pdf",
            "It is old [2].\n\nSources:\n[2] b.pdf",
        ),
        ("Hello! It is BAD. Have a nice day!", ""),
    ],
)
def test_what_is_left_is_well_formed(text, left):
    assert without(text, "BAD") == left


PIECES = [
    "It is old.",
    "Dr. Ek",
    "é😊",
    "Hi!",
    " ",
    "\n",
    "\n\n",
    "\r\n",
    "- ",
    "1. ",
    "2. ",
    "b) ",
    "    ",
]
PIECES += ["|", "|-|", "```", "# ", "**", ":", "[1]", "Sources:", "$$", "。", "\ud800", '"', "> "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(TEXTS)
def test_sentences_are_stretches_of_the_text_in_order(text):
    position = 0
    for sentence in split_sentences(text):
        assert position <= sentence.start < sentence.end
        assert text[sentence.start : sentence.end] == sentence.text
        position = sentence.end


@given(st.lists(st.tuples(TEXTS, st.booleans()), max_size=4))
def test_no_dropped_sentence_is_left(stretches):
    text = "".join(before + ("It is BAD." if bad else "") for before, bad in stretches)
    assert "BAD" not in without(text, "BAD")
    assert without(text) == text
