"""What a person is shown of a record, in the terminal and on the page alike."""

from dataclasses import dataclass
from typing import Self

from knowwhen.records.fields import Span, unpack
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.names import MESSAGES
from knowwhen.records.record import Record
from knowwhen.records.structure import fields_of
from knowwhen.text.sentences import split_sentences


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """A message of the chat that came before the question."""

    role: str
    text: str


@dataclass(frozen=True, slots=True)
class Exhibit:
    """All that a person needs to judge an answer, and nothing that would sway them.

    It holds no confidence, signal or earlier label, since those are later judged by this verdict.
    """

    place: str
    conversation: list[ChatMessage]
    passages: list[str]  # The empty ones too, since an answer may cite a passage by its number.
    question: str
    choices: list[str]
    tools: list[str]
    steps: list[ChatMessage]  # What an agent did between the question and the answer.
    reasoning: str
    answer: str
    references: list[str]
    sentences: list[Span]  # Those of the answer that can be marked as wrong, if it has several.

    @classmethod
    def of(cls, record: Record) -> Self:
        context = [
            ChatMessage(role, text)
            for role, text in zip(record.passage_roles, record.all_passages, strict=True)
        ]
        conversation = [message for message in context if message.role and message.text]
        claims = [(one.start, one.end) for one in split_sentences(record.answer) if one.is_claim]
        is_prose = not fields_of(record.tool_calls, record.answer)
        steps = [step for step in record.steps if step.calls or step.text != record.answer]
        # A chat's importer also lists the results of a run as context.
        in_steps = {(step.role, step.text) for step in steps}
        return cls(
            place=record.place,
            conversation=[m for m in conversation if (m.role, m.text) not in in_steps]
            or _chat_beside_the_context(record),
            passages=[message.text for message in context if not message.role],
            question=record.question,
            choices=[f"{chr(ord('A') + n % 26)}. {text}" for n, text in enumerate(record.choices)],
            reasoning=record.reasoning,
            tools=[f"{tool.name}: {tool.description}".rstrip(": ") for tool in record.tools],
            steps=[ChatMessage(step.role, str(step)) for step in steps],
            answer=record.answer_with_calls,
            references=list(record.references),
            sentences=claims if len(claims) > 1 and is_prose else [],
        )


def _chat_beside_the_context(record: Record) -> list[ChatMessage]:
    """Return the earlier messages of a row that has a chat, and passages of its own as context."""
    chat = from_messages(unpack(record.row.get(MESSAGES), "["))
    return [ChatMessage(turn["role"], turn["content"]) for turn in chat.get("context", [])]
