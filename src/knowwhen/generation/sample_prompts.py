"""Ask for samples of the same form as a logged answer, whose prompt may be unknown.

Samples are evidence only by agreeing or not with the answer. An essay beside a name, or a name
beside an essay, would disagree for no reason. A journal finds samples by their prompt, so other
wording would make a resumed run pay again.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from knowwhen.generation import DEFAULT_MAX_TOKENS, DEFAULT_MAX_TOKENS_WITH_REASONING
from knowwhen.generation.answers import LONGEST_BARE_ANSWER, SERVER_STOPS
from knowwhen.generation.prompts import BE_BRIEF, PICK_A_LETTER, posed, question_text
from knowwhen.generation.protocol import AnswerProtocol
from knowwhen.models.interface import Message, Request
from knowwhen.records.record import Record
from knowwhen.text.thinking import split_thinking

IN_ONE_SENTENCE = "Answer the question in one sentence."
IN_SO_MANY_WORDS = "Answer the question in about {words} words."
IN_ITS_LANGUAGE = "Use the language of the question."
LONGEST_SENTENCE = 30  # In words.
# Thai, Chinese and Japanese leave no spaces, so two of their characters count as a word.
UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")
# A prompt that names no length may get a long reply where the logged one was short.
FEWEST_TOKENS_FOR_ANY_LENGTH, MOST_TOKENS = 256, 4096
CHAT_ROLES = ("system", "user", "assistant")

# Writes `generate`'s prompt for a record, with or without a chain of thought, from a seed.
PromptWriter = Callable[[Record, bool, int], str]


@dataclass(frozen=True, slots=True)
class SamplePrompt:
    """What a row's samples are asked with, and the protocol that reads the replies."""

    prompt: str
    protocol: AnswerProtocol
    history: tuple[Message, ...] = ()

    def request(self) -> Request:
        request = replace(self.protocol.request(self.prompt), history=self.history)
        has_a_system_turn = any(message.role == "system" for message in self.history)
        return replace(request, system=None) if has_a_system_turn else request


@dataclass(frozen=True, slots=True)
class SamplePrompter:
    """Chooses each row's prompt from that row alone, so that a log may grow between runs."""

    protocol: AnswerProtocol
    write_prompt: PromptWriter
    has_template: bool
    has_examples: bool
    max_tokens: int | None  # None: it follows from each row.

    def prompt_for(self, record: Record) -> SamplePrompt:
        protocol, stored = self.protocol_for(record), record.generation_settings
        answer = logged_answer(record)
        if is_generated(record):
            seed = stored["seed"] if isinstance(stored.get("seed"), int) else protocol.seed
            tokens = self.max_tokens or stored["max_tokens"] or MOST_TOKENS
            prompt = self.write_prompt(record, protocol.cot, seed)
            return SamplePrompt(prompt, replace(protocol, max_tokens=tokens))
        if protocol.cot or self._seems_reasoned(record):
            tokens = self._budget(record.reasoning + answer, DEFAULT_MAX_TOKENS_WITH_REASONING)
            prompt = self.write_prompt(record, True, protocol.seed)
            return SamplePrompt(prompt, replace(protocol, cot=True, max_tokens=tokens))
        if self._is_prompt_known(record):
            protocol = replace(
                protocol,
                max_tokens=self._budget(answer, FEWEST_TOKENS_FOR_ANY_LENGTH),
                whole_replies=self.is_whole_reply(record),
            )
            if self.has_template or self.has_examples:
                return SamplePrompt(self.write_prompt(record, False, protocol.seed), protocol)
            return _replayed(record, protocol)
        # A long reply may well have a line with "Answer:", so only another question ends it.
        stop = protocol.stop or (() if _is_brief(record) else SERVER_STOPS)
        protocol = replace(protocol, stop=stop, max_tokens=self._budget(answer, DEFAULT_MAX_TOKENS))
        return SamplePrompt(f"{posed(record, _instruction(record))}\nAnswer:", protocol)

    def protocol_for(self, record: Record) -> AnswerProtocol:
        """Return the run's protocol, with what the row says of how its answer was read."""
        protocol, stored = self.protocol, record.generation_settings
        stop = stored["stop"] if isinstance(stored.get("stop"), list) else ()
        return replace(
            protocol,
            cot=protocol.cot or stored.get("cot") is True,
            stop=protocol.stop or tuple(text for text in stop if text and isinstance(text, str)),
        )

    def is_whole_reply(self, record: Record) -> bool:
        """Tell whether a logged answer is all of its reply, as far as anything shows."""
        protocol = self.protocol_for(record)
        if is_generated(record) or record.served_by is not None:  # These say how they were read.
            return record.generation_settings.get("whole_replies") is True
        is_cut = protocol.cot or protocol.stop or self.has_examples
        return not is_cut and not self._seems_reasoned(record)

    def _is_prompt_known(self, record: Record) -> bool:
        is_given = self.has_template or self.has_examples or self.protocol.system
        return bool(is_given) or any(message.role in CHAT_ROLES for message in messages_of(record))

    def _seems_reasoned(self, record: Record) -> bool:
        """Tell a short answer that reasoning led to. Without any, samples would be guesses."""
        return bool(record.reasoning) and _is_brief(record) and not self._is_prompt_known(record)

    def _budget(self, text: str, spare: int) -> int:
        """Return the tokens for about twice a text's length, at four bytes a token, and more."""
        return self.max_tokens or min(len(text.encode()) // 2 + spare, MOST_TOKENS)


def is_generated(record: Record) -> bool:
    """Tell whether `generate` wrote a row's answer, and so recorded how it asked."""
    stored = record.generation_settings
    return "local" in stored and isinstance(stored.get("max_tokens", ""), int | None)


def logged_answer(record: Record) -> str:
    """Return a row's answer, without any thinking that the log left in it."""
    return split_thinking(record.answer).answer.strip()


def length_of(text: str) -> int:
    """Count a text's words, roughly, in any script."""
    return len(WORD.findall(text))


def messages_of(record: Record) -> list[Message]:
    """Return a row's context as messages. A plain passage has no role."""
    parts = zip(record.passage_roles, record.all_passages, strict=True)
    return [Message(role, text) for role, text in parts if text]


def _replayed(record: Record, protocol: AnswerProtocol) -> SamplePrompt:
    """Send a chat again. Passages and tools' results go before the question, in the last turn."""
    messages = messages_of(record)
    history = tuple(message for message in messages if message.role in CHAT_ROLES)
    passages = tuple(message.content for message in messages if message.role not in CHAT_ROLES)
    if not passages:
        return SamplePrompt(question_text(record), protocol, history)
    return SamplePrompt(posed(replace(record, context=passages, row={})), protocol, history)


def _is_brief(record: Record) -> bool:
    answer = logged_answer(record)
    return answer in record.choices or length_of(answer) <= LONGEST_BARE_ANSWER


def _instruction(record: Record) -> str:
    """Ask for an answer about as long as the logged one."""
    answer = logged_answer(record)
    if _is_brief(record) and record.choices:
        return PICK_A_LETTER
    if _is_brief(record):
        instruction = BE_BRIEF
    elif (words := length_of(answer)) <= LONGEST_SENTENCE:
        instruction = IN_ONE_SENTENCE
    else:
        instruction = IN_SO_MANY_WORDS.format(words=round(words, -1))
    # An instruction in English draws an answer in English.
    is_ascii = all(char.isascii() for char in record.question + answer if char.isalpha())
    return instruction if is_ascii else f"{instruction} {IN_ITS_LANGUAGE}"
