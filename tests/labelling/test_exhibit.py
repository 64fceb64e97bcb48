"""What a person is shown of a row."""

import pytest

from knowwhen.labelling.exhibit import ChatMessage, Exhibit
from knowwhen.records.sources import read_records

CHAT = [
    {"role": "user", "content": "I bought a tent."},
    {"role": "assistant", "content": "How can I help?"},
    {"role": "user", "content": "Can I return it?"},
    {"role": "assistant", "content": "Yes."},
]


@pytest.mark.parametrize("passages", [[], ["Returns take 30 days."]])
def test_the_earlier_chat_is_shown_with_or_without_passages(passages):
    (record,) = read_records([{"messages": CHAT} | ({"context": passages} if passages else {})])
    shown = Exhibit.of(record)
    assert shown.conversation == [ChatMessage(turn["role"], turn["content"]) for turn in CHAT[:2]]
    assert (shown.question, shown.passages) == ("Can I return it?", passages)
