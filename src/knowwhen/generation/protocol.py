"""How answers are collected: which calls a question takes, and what is read from them."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.generation import DEFAULT_MAX_TOKENS, DEFAULT_SAMPLE_TEMPERATURE
from knowwhen.generation.answers import SERVER_STOPS, Answer, answer_in, plain_answer, whole_answer
from knowwhen.generation.ledger import Heard
from knowwhen.generation.prompts import (
    CONFIDENCE_REQUESTS,
    confidence_prompt,
    final_answer_prompt,
    p_true_prompt,
)
from knowwhen.models.interface import Request
from knowwhen.records.completions import Completion
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import fingerprint

# The purposes of calls, as a journal names them.
ANSWER, SAMPLES, VERDICT = "answer", "samples", "verdict"
CONFIDENCE = {"percent": "confidence", "scale": "confidence in words"}
FOLLOW_UP_TOKENS, VERDICT_TOKENS = 50, 4
MOST_SAMPLES = 128

Calls = Iterator[tuple[str, Request]]  # Each call's purpose, and its request.


@dataclass(frozen=True, slots=True)
class AnswerProtocol:
    """The settings of `generate` that decide which calls a question takes."""

    cot: bool = False
    confidence: str | None = None
    samples: int = 0
    sample_temperature: float = DEFAULT_SAMPLE_TEMPERATURE
    temperature: float = 0.0
    max_tokens: int = DEFAULT_MAX_TOKENS
    stop: tuple[str, ...] = ()
    system: str | None = None
    seed: int = 0
    margins: bool = False
    p_true: bool = False
    whole_replies: bool = False  # A reply is the answer as it stands, with nothing cut from it.

    def __post_init__(self) -> None:
        if self.confidence is not None:
            look_up(f"{setting('confidence')} style", self.confidence, CONFIDENCE_REQUESTS)
        check_range(setting("samples"), self.samples, 0, MOST_SAMPLES)
        # At zero, every sample would be the answer again, and look like agreement.
        check_range(setting("sample_temperature"), self.sample_temperature, 0.01, math.inf)
        check_range(setting("temperature"), self.temperature, 0, math.inf)
        check_range(setting("max_tokens"), self.max_tokens, 1, math.inf)
        if not all(self.stop):
            raise InputError(
                f"{setting('stop')} is empty, which would end every answer at once. Give a text."
            )

    def settings(self) -> dict[str, Any]:
        """Return what a journal and a row record of it."""
        settings = asdict(self)
        # Older journals lack these, and must still match.
        for name in ("margins", "p_true", "whole_replies"):
            if not settings[name]:
                del settings[name]
        system = self.system and fingerprint(self.system)
        return settings | {"stop": list(self.stop) or None, "system": system}

    def request(self, prompt: str) -> Request:
        """Return the request that an answer and its samples have in common."""
        stop = () if self.whole_replies else self.stop or SERVER_STOPS
        return Request(prompt, self.max_tokens, self.system, stop=stop, seed=self.seed)

    def plan(self, record: Record, prompt: str, heard: Heard) -> Calls:
        """Yield the purpose and request of each call that a row needs, given what it has heard."""
        request = self.request(prompt)
        with_logprobs = replace(request, logprobs=True, top_logprobs=self.margins)
        yield ANSWER, replace(with_logprobs, temperature=self.temperature)
        yield from self._conclusion_calls(record, heard, ANSWER)
        answers = self.answers(record, heard, ANSWER)
        if answers and answers[0].text and not heard[ANSWER][0].is_withheld:
            yield from self.judgement_calls(record, answers[0])
            yield from self.sample_calls(record, request, heard, SAMPLES)

    def judgement_calls(self, record: Record, answer: Answer) -> Calls:
        """Yield the calls that ask how sure the model is of an answer, and whether it is right."""
        if self.confidence:
            asked = confidence_prompt(record, answer.steps, answer.text, self.confidence)
            yield _follow_up(CONFIDENCE[self.confidence], answer), self._brief_request(asked)
        if self.p_true:
            request = self._brief_request(p_true_prompt(record, answer.steps, answer.text))
            request = replace(request, max_tokens=VERDICT_TOKENS, logprobs=True, top_logprobs=True)
            yield _follow_up(VERDICT, answer), request

    def sample_calls(self, record: Record, request: Request, heard: Heard, purpose: str) -> Calls:
        """Yield the call that draws the samples, and any that ask for their final answers."""
        if self.samples:
            yield purpose, replace(request, temperature=self.sample_temperature, n=self.samples)
            yield from self._conclusion_calls(record, heard, purpose)

    def answers(self, record: Record, heard: Heard, purpose: str) -> list[Answer]:
        """Return a row's answer or its samples, with any final answers that were asked for."""
        answers = []
        for completion in heard.get(purpose, ()):
            if purpose != ANSWER and completion.ending == "filtered":
                continue
            said = self._answer_in(record, completion)
            if concluded := heard.get(_follow_up(purpose, said)):
                final = plain_answer(concluded[0], (), lettered=bool(record.choices))
                said = replace(final, steps=said.steps)
            answers.append(said)
        return answers

    def confidence_reply(self, heard: Heard, answer: Answer) -> str | None:
        """Return what the model said when asked how sure it is of this answer."""
        replies = self.confidence and heard.get(_follow_up(CONFIDENCE[self.confidence], answer))
        return replies[0].text if replies else None

    def verdict(self, heard: Heard, answer: Answer) -> Completion | None:
        """Return what the model said when asked whether this answer is right."""
        replies = self.p_true and heard.get(_follow_up(VERDICT, answer))
        return replies[0] if replies else None

    def _conclusion_calls(self, record: Record, heard: Heard, purpose: str) -> Calls:
        """Ask for the final answer of each chain of thought that ended without one."""
        for completion in heard.get(purpose, ()):
            said = self._answer_in(record, completion)
            if said.steps and not said.text:
                request = self._brief_request(final_answer_prompt(record, said.steps))
                if purpose == ANSWER:
                    request = replace(request, logprobs=True, top_logprobs=self.margins)
                yield _follow_up(purpose, said), request

    def _brief_request(self, prompt: str) -> Request:
        return replace(self.request(prompt), max_tokens=FOLLOW_UP_TOKENS, stop=SERVER_STOPS)

    def _answer_in(self, record: Record, completion: Completion) -> Answer:
        if self.whole_replies and not completion.is_withheld:
            return whole_answer(completion)
        return answer_in(completion, self.stop, cot=self.cot, lettered=bool(record.choices))


def _follow_up(purpose: str, answer: Answer) -> str:
    """Name a follow-up call after the answer that it is about, so a new answer gets its own."""
    return f"{purpose} after {fingerprint(answer.steps, answer.text)}"
