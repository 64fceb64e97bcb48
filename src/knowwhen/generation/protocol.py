"""How answers are collected: which calls a question takes, and what is read from them."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.generation import DEFAULT_MAX_TOKENS, DEFAULT_SAMPLE_TEMPERATURE
from knowwhen.generation.answers import SERVER_STOPS, Answer, answer_in, plain_answer
from knowwhen.generation.ledger import Heard
from knowwhen.generation.prompts import (
    CONFIDENCE_REQUESTS,
    confidence_prompt,
    final_answer_prompt,
    p_true_prompt,
)
from knowwhen.models.interface import Completion, Request
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import fingerprint

# The purposes of calls, as a journal names them.
ANSWER, SAMPLES, VERDICT = "answer", "samples", "verdict"
CONFIDENCE = {"percent": "confidence", "scale": "confidence in words"}
FOLLOW_UP_TOKENS, VERDICT_TOKENS = 50, 4
MOST_SAMPLES = 128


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
        for name in ("margins", "p_true"):  # Older journals lack these, and must still match.
            if not settings[name]:
                del settings[name]
        system = self.system and fingerprint(self.system)
        return settings | {"stop": list(self.stop) or None, "system": system}

    def plan(self, record: Record, prompt: str, heard: Heard) -> Iterator[tuple[str, Request]]:
        """Yield the purpose and request of each call that a row needs, given what it has heard."""
        stop = self.stop or SERVER_STOPS
        first = Request(prompt, self.max_tokens, self.system, stop=stop, seed=self.seed)
        brief = replace(first, max_tokens=FOLLOW_UP_TOKENS, stop=SERVER_STOPS)
        with_logprobs: dict[str, Any] = {"logprobs": True, "top_logprobs": self.margins}

        def conclusions(purpose: str) -> Iterator[tuple[str, Request]]:
            """Ask for the final answer of each chain of thought that ended without one."""
            for completion in heard.get(purpose, ()):
                said = self._answer_in(record, completion)
                if said.steps and not said.text:
                    asked = final_answer_prompt(record, said.steps)
                    wanted = with_logprobs if purpose == ANSWER else {}
                    yield _follow_up(purpose, said), replace(brief, prompt=asked, **wanted)

        yield ANSWER, replace(first, temperature=self.temperature, **with_logprobs)
        yield from conclusions(ANSWER)
        answers = self.answers(record, heard, ANSWER)
        if not answers or not answers[0].text or heard[ANSWER][0].is_withheld:
            return
        answer = answers[0]
        if self.confidence:
            asked = confidence_prompt(record, answer.steps, answer.text, self.confidence)
            yield _follow_up(CONFIDENCE[self.confidence], answer), replace(brief, prompt=asked)
        if self.p_true:
            asked = p_true_prompt(record, answer.steps, answer.text)
            request = replace(brief, prompt=asked, max_tokens=VERDICT_TOKENS)
            yield _follow_up(VERDICT, answer), replace(request, logprobs=True, top_logprobs=True)
        if self.samples:
            yield SAMPLES, replace(first, temperature=self.sample_temperature, n=self.samples)
            yield from conclusions(SAMPLES)

    def answers(self, record: Record, heard: Heard, purpose: str) -> list[Answer]:
        """Return a row's answer or its samples, with any final answers that were asked for."""
        answers = []
        for completion in heard.get(purpose, ()):
            if purpose == SAMPLES and completion.ending == "filtered":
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

    def _answer_in(self, record: Record, completion: Completion) -> Answer:
        return answer_in(completion, self.stop, cot=self.cot, lettered=bool(record.choices))


def _follow_up(purpose: str, answer: Answer) -> str:
    """Name a follow-up call after the answer that it is about, so a new answer gets its own."""
    return f"{purpose} after {fingerprint(answer.steps, answer.text)}"
