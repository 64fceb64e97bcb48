import pytest
import torch
from helpers import record
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from knowwhen.methods.apricot import DEFAULT_BACKBONE, INPUTS
from knowwhen.methods.apricot.inputs import InputFormat, share_budget, usual_inputs
from knowwhen.methods.apricot.network import input_tokenizer_for, part_masks
from knowwhen.models.batches import padded


@pytest.fixture(scope="module")
def read():
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_BACKBONE)

    def read(inputs, max_tokens=64, **fields):
        (tokens,) = input_tokenizer_for(tokenizer, tuple(inputs), max_tokens).tokens(
            [record(**fields)]
        )
        assert len(tokens) <= max_tokens
        return " ".join(tokenizer.convert_ids_to_tokens(tokens))

    return read


ROW = {
    "question": "who",
    "answer": "anne",
    "reasoning": "think",
    "confidence_request": "how sure",
    "confidence_reply": "very high",
    "stated_confidence": 1,
    "references": ["secret"],
}


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("question", "who"),
        ("question answer", "who [SEP] anne"),
        ("question reasoning answer", "who [SEP] think [SEP] anne"),
        ("question answer confidence", "who [SEP] anne [SEP] how sure [SEP] very high"),
    ],
)
def test_each_input_of_the_ablation_reads_its_parts_and_no_others(read, inputs, expected):
    assert read(inputs.split(), **ROW) == f"[CLS] {expected} [SEP]"


def test_a_figure_stands_in_for_a_missing_reply_and_an_option_for_its_letter(read):
    row = {"answer": "B", "choices": ["mars", "venus"], "stated_confidence": 0.85}
    assert read(["answer", "confidence"], **row) == "[CLS] venus [SEP] [SEP] 85 % [SEP]"


def test_truncation_keeps_the_answer_the_reply_and_the_end_of_the_reasoning(read):
    long = dict.fromkeys(("question", "context", "confidence_request"), "word " * 5000)
    row = ROW | long | {"answer": "the battle of the red river", "reasoning": "so " * 900 + "done"}
    text = read(INPUTS, 48, **row)
    assert "done [SEP] the battle of the red river [SEP]" in text
    assert text.endswith("[SEP] very high [SEP]")


def test_a_runaway_answer_keeps_both_its_ends_and_some_of_the_question(read):
    text = read(["question", "answer"], 32, question="who", answer=f"first {'so ' * 900} last")
    assert text.startswith("[CLS] who [SEP] first so")
    assert text.endswith("so last [SEP]")


def test_a_separator_in_a_users_text_is_only_text(read):
    assert read(["question"], question="a [SEP] b") == "[CLS] a [ sep ] b [SEP]"


@given(st.lists(st.integers(0, 300), min_size=1, max_size=7), st.integers(1, 200), st.booleans())
def test_room_is_used_in_full_and_never_exceeded(lengths, room, has_answer):
    shares = share_budget(lengths, room, 0 if has_answer else None)
    assert sum(shares) == min(room, sum(lengths))
    assert all(0 <= share <= length for share, length in zip(shares, lengths, strict=True))
    if has_answer and lengths[0] <= room // 2:
        assert shares[0] == lengths[0]


def test_reasoning_is_read_where_enough_rows_have_it():
    assert usual_inputs([record(reasoning="so")] * 10) == ("question", "reasoning", "answer")
    assert usual_inputs([record(reasoning="so")] * 9 + [record()] * 50) == ("question", "answer")


def test_the_head_tells_the_parts_apart_and_ignores_padding():
    inputs = ("question", "reasoning", "answer")
    form = InputFormat(inputs=inputs, max_tokens=16, opening=(1,), separator=(2,), closing=(2,))
    ids, mask = map(torch.from_numpy, padded([[1, 7, 2, 2, 8, 9, 2], [1] * 8]))
    assert part_masks(ids, mask, form)[0].tolist() == [
        [1, 1, 1, 0, 0, 0, 0, 0],
        [0, 0, 0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 1, 1, 0],
    ]
