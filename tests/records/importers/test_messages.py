import pytest
from records.importers.made_logs import (
    read,
    save,
    turn,
)

from knowwhen.records.importers.messages import from_messages, is_messages

CHAT = [("system", "Be brief."), ("user", "Peru?"), ("assistant", "Lima")]
SHAPES = {
    "OpenAI": [turn(role, text) for role, text in CHAT],
    "parts": [turn(role, [{"type": "text", "text": text}]) for role, text in CHAT],
    "pairs": [list(pair) for pair in CHAT],
    "ShareGPT": [
        {"from": role, "value": text}
        for role, (_, text) in zip(["system", "human", "gpt"], CHAT, strict=True)
    ],
    "Gemini": [
        {"role": role, "parts": [{"text": text}]}
        for role, (_, text) in zip(["system", "user", "model"], CHAT, strict=True)
    ],
    "LangChain": [
        {"type": role, "data": {"content": text}}
        for role, (_, text) in zip(["system", "human", "ai"], CHAT, strict=True)
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_chat_gives_the_same_record(tmp_path, shape):
    rows = read(save(tmp_path / "chats.jsonl", [{"messages": SHAPES[shape], "correct": True}]))

    assert rows == [
        {"question": "Peru?", "context": [turn("system", "Be brief.")], "answer": "Lima"}
        | {"correct": True}
    ]


def test_the_last_user_turn_is_the_question_even_after_a_tool_spoke_in_its_name():
    thought, text = {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Lima"}
    chat = [
        *(turn("user", "Chad?"), turn("assistant", "Abuja"), turn("user", "And Peru?")),
        turn("assistant", [{"type": "tool_use", "name": "atlas"}]),
        turn("user", [{"type": "tool_result", "content": "Lima is."}]),
        turn("assistant", [thought, text]),
    ]

    assert from_messages(chat) == {
        "question": "And Peru?",
        "context": [turn("user", "Chad?"), turn("assistant", "Abuja"), turn("tool", "Lima is.")],
        "answer": "Lima",
        "reasoning": "Hm.",
        "steps": [
            turn("assistant", "") | {"tool_calls": [{"name": "atlas", "arguments": {}}]},
            turn("tool", "Lima is."),
        ],
    }


def test_a_chat_that_ends_in_a_tool_call_has_no_answer():
    chat = [turn("user", "Peru?"), turn("assistant", None, tool_calls=[{"id": "1"}])]

    assert from_messages(chat) == {"question": "Peru?"}


@pytest.mark.parametrize(
    "value", [[], "user", ["user", "hello"], [{"role": "admin", "content": "x"}], [{"text": "x"}]]
)
def test_other_lists_are_no_chats(value):
    assert not is_messages(value)
