from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowwhen.text.thinking import split_thinking

MARKS = [
    ("<think>", "</think>"),
    ("<THINKING>\n", "\n</THINKING>\n\n"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>\n"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
    ("<|channel>thought\n", "<channel|>"),
]
MARKS_THAT_NEED_AN_ANSWER = [
    ("<analysis>", "</analysis>"),
    ('<details type="reasoning" done="true">', "</details>\n"),
    ("```thinking\n", "\n```\n"),
    ("Thinking...\n", "\n...done thinking.\n\n"),
    ("Here is my thought process: ", " Here is my response: "),
    ("Thinking: ", "\n\n"),
    ("Thinking: ", "\nSignature: c2lnbmVk\n\n"),
]


@pytest.mark.parametrize(("opening", "closing"), MARKS + MARKS_THAT_NEED_AN_ANSWER)
def test_thinking_is_separated_whatever_marks_it(opening, closing):
    reply = f"{opening}Oslo?\n\nOr Bergen.{closing}It is Oslo."
    split = split_thinking(reply)
    assert (split.thinking, split.answer) == ("Oslo?\n\nOr Bergen.", "It is Oslo.")
    assert (split.start, split.end, split.marking) == (len(reply) - 11, len(reply), "marked")


@pytest.mark.parametrize(("opening", "closing"), MARKS)
def test_a_lone_mark_shows_which_side_is_thinking(opening, closing):
    cut_off = split_thinking(f"{opening}It may be Oslo")
    assert (cut_off.thinking, cut_off.answer, cut_off.marking) == ("It may be Oslo", "", "marked")
    unopened = split_thinking(f"Bergen?{closing}Oslo")
    assert (unopened.thinking, unopened.answer, unopened.marking) == ("Bergen?", "Oslo", "unopened")


@pytest.mark.parametrize(
    ("reply", "thinking"),
    [
        ("<think>\n\n</think>\n\nOslo", ""),
        ("<think>a</think> <think>b</think>Oslo", "a\nb"),
        ("<think>a</think>\n<answer> Oslo </answer>\n", "a"),
        (
            "<|begin_of_thought|>a<|end_of_thought|><|begin_of_solution|>Oslo<|end_of_solution|>",
            "a",
        ),
        ("Let me see.\n<think>a</think>\nOslo", "a"),
        ("<answer>Oslo</answer><reasoning>a</reasoning>", "a"),
    ],
)
def test_blocks_may_be_empty_several_or_late_and_the_answer_may_be_wrapped(reply, thinking):
    split = split_thinking(reply)
    assert (split.thinking, split.answer) == (thinking, "Oslo")
    assert split.marking == ("marked" if thinking else "none")


@pytest.mark.parametrize(
    "reply",
    [
        " I think it is Oslo. ",
        "Thinking: Fast and Slow",
        "The model writes `</think>` when it is done.",
        "It puts its thoughts between <think> and </think> tags.",
        "<analysis>The report itself.</analysis>",
        "Like this:\n```xml\n<reasoning>why</reasoning>\n```",
    ],
)
def test_a_reply_that_only_speaks_of_thinking_is_all_answer(reply):
    split = split_thinking(reply)
    assert (split.answer, split.thinking, split.marking) == (reply, "", "none")


def test_the_offsets_pick_out_the_answers_tokens():
    tokens = ["◁think▷", "Oslo", "?", "◁/think▷", "\n", "Os", "lo"]
    split = split_thinking("".join(tokens))
    ends = accumulate(map(len, tokens))
    kept = [t for t, end in zip(tokens, ends, strict=True) if split.start < end <= split.end]
    assert kept == ["Os", "lo"]


PIECES = [mark for pair in MARKS + MARKS_THAT_NEED_AN_ANSWER for mark in pair]


@given(st.lists(st.sampled_from([*PIECES, "<answer>", "</answer>", "a.", " ", "\n"]), max_size=8))
def test_the_answer_is_always_the_span_that_the_offsets_give(pieces):
    reply = "".join(pieces)
    split = split_thinking(reply)
    assert 0 <= split.start <= split.end <= len(reply)
    assert split.answer == reply[split.start : split.end]
