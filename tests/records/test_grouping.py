import pytest
from helpers import record
from hypothesis import given
from hypothesis import strategies as st

from knowwhen.records.grouping import bare_questions, group_numbers, possible_keys
from knowwhen.records.wrappers import plain_form


def test_repeats_of_a_question_share_a_group_however_they_are_typed():
    rows = [record(question=text) for text in ("Who is Zoë?", "Other", " who is  zoe")]
    assert group_numbers(rows).tolist() == [0, 1, 0]


def test_a_real_question_joins_conversations_whatever_came_before_it():
    rows = [record(question="Who wrote Emma?", context=f"I am user {n}", chat=n) for n in range(3)]
    assert group_numbers(rows, "chat").tolist() == [0, 0, 0]


def test_a_template_is_told_apart_by_its_context():
    rows = [record(question="Summarise the ticket.", context=f"Ticket {n}") for n in range(30)]
    assert group_numbers(rows * 2).tolist() == [*range(30)] * 2


def test_a_follow_up_joins_two_conversations_only_in_the_same_context():
    rows = [
        record(question="Why?", context="story one", chat=1),
        record(question="Who?", context="story one", chat=1),
        record(question="Why?", context="story two", chat=2),
        record(question="Who?", context="story one", chat=3),
        record(question="When?", chat=None),
        record(question="Where?", chat=None),
    ]
    assert group_numbers(rows, "chat").tolist() == [0, 0, 1, 0, 2, 3]


def groups_of(*questions):
    return group_numbers([record(question=question) for question in questions]).tolist()


ASKED = [
    "Who wrote the novel Middlemarch?",
    "How long does a refund usually take?",
    "Can I export my invoices as a spreadsheet?",
    "What is the boiling point of ethanol?",
    "Why was my card declined yesterday?",
    "Where does the Danube reach the sea?",
]


@pytest.mark.parametrize(
    "wrapper",
    [
        "Ticket 482913: {}",
        "[#10442] {}",
        "SUP-22913 - {}",
        "{} (ref 7731902)",
        "2026-03-14T09:30:07Z {}",
        "Hello team,\n\n{}",
        "Good morning! I'm Dana. {}",
        "你好，{}",
        "{} Thanks, Dana",
        "{}\n\nKind regards,\nDana Whitfield\nAcme Ltd",
        "Hi, quick question: {} Sent from my phone",
    ],
)
def test_a_known_wrapper_is_ignored_and_can_be_looked_through_in_one_new_row(wrapper):
    assert groups_of(ASKED[0], ASKED[1], wrapper.format(ASKED[0])) == [0, 1, 0]
    assert bare_questions(ASKED)[0] in possible_keys(wrapper.format(ASKED[0]))


def test_a_wrapper_on_no_list_is_learned_from_the_log():
    names = ["Aroha", "Benedikt", "Chidi", "Dagny", "Emeka", "Farid"]
    wrapped = [f"{name} from billing needs this: {q}" for name, q in zip(names, ASKED, strict=True)]
    assert groups_of(*ASKED, *wrapped) == [*range(6)] * 2


@pytest.mark.parametrize("typed", ["boilnig point", "boilling point", "boilingpoint"])
def test_a_typo_is_ignored(typed):
    assert groups_of(*ASKED, ASKED[3].replace("boiling point", typed))[-1] == 3


@pytest.mark.parametrize(
    "questions",
    [
        [f"What is the capital of {name}?" for name in ("Iran", "Iraq", "Peru", "Chad", "Mali")],
        [f"{name}: what is its capital?" for name in ("Peru", "Chad", "Mali", "Cuba", "Laos")],
        [f"Ticket {number}: is it closed?" for number in range(10_001, 10_031)],
        ["What is 9 + 2?", "What is 9 - 2?", "What is 9 * 2?", "What is 9 + 3?"],
        ["Who was the wife of Henry VI?", "Who was the wife of Henry VII?"],
        ["In 1990, who won the World Cup?", "In 1994, who won the World Cup?"],
        ["How do I sort a list in C++?", "How do I sort a list in C#?"],
    ],
)
def test_questions_that_only_share_a_template_stay_apart(questions):
    assert len(set(groups_of(*questions))) == len(questions)


def test_letters_added_at_the_end_are_no_typo():
    assert groups_of("Solve it for x", "Solve it for x y", "Solve it for x y z") == [0, 1, 2]


def test_the_demos_questions_stay_apart(answers):
    questions = [row["question"] for row in answers]
    assert len(set(bare_questions(questions))) == len(set(map(plain_form, questions)))


ALIKE = st.lists(st.sampled_from(["a", "b", "ab", "ba", "aab"]), min_size=3, max_size=5).map(
    " ".join
)


@given(st.lists(st.text() | st.sampled_from(ASKED) | ALIKE, min_size=1, max_size=30), st.randoms())
def test_any_texts_get_the_same_keys_in_any_order(questions, rng):
    shuffled = rng.sample(questions, len(questions))
    keys = dict(zip(questions, bare_questions(questions), strict=True))
    assert bare_questions(shuffled) == [keys[question] for question in shuffled]
