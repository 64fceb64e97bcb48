"""Collecting the signals that take further calls: samples, a stated confidence and P(True).

A guarantee holds for signals like those that it was tested on. So each is asked for as `generate`
asked for the training rows', by the settings that those rows recorded.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from knowwhen.calibrator.calibrator import UNREAD
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.pipeline import Case
from knowwhen.chat.apis.interface import (
    KNOWWHEN_FIELD,
    ChatApi,
    Json,
    Prompt,
    ReplyChoice,
    Unscored,
)
from knowwhen.chat.reading import fitted_setting
from knowwhen.chat.scoring import Scoring
from knowwhen.chat.upstream import Upstream
from knowwhen.chat.usage import Usage
from knowwhen.errors import count, setting, tell, warn
from knowwhen.evidence.signals import COLUMN, FROM_TOP_LOGPROBS, NAMED_SIGNAL, describe, signals_of
from knowwhen.generation import DEFAULT_SAMPLE_TEMPERATURE
from knowwhen.generation.answers import Answer
from knowwhen.generation.prompts import CONFIDENCE_REQUESTS, question_prompt
from knowwhen.generation.protocol import SAMPLES, AnswerProtocol
from knowwhen.generation.rows import judgement_fields
from knowwhen.generation.sample_prompts import SamplePrompt, SamplePrompter
from knowwhen.generation.token_signals import P_TRUE
from knowwhen.models.interface import Request
from knowwhen.records.actions import calls_as_text
from knowwhen.records.completions import TOP_TOKENS, Completion
from knowwhen.records.record import Record, Row
from knowwhen.storage.fingerprints import fingerprint

Collected = TypeVar("Collected")

SAMPLE_CALLS = "sample_calls"  # The field that counts a chat's further calls.
STATED, VERDICT = "stated_confidence", NAMED_SIGNAL + P_TRUE
NOT_IN_A_REPLY = ("samples", STATED, NAMED_SIGNAL, COLUMN)
KEPT_ANSWERS = "sample_max_tokens"  # Only `generate --keep-answers` records this setting.
OWN_PROMPT = ("template", "system", "examples")
CONTEXT_SHOWN = "context_shown"  # False where further calls did not see the row's context.
# The log keeps these, so that a calibrator that is fitted on it has its signals asked for alike.
SETTINGS_OF_CALLS = (
    *("sample_temperature", "sample_model", "params", "confidence", "confidence_model"),
    *("p_true", "p_true_model", *OWN_PROMPT),
)


def calls_needed(manifest: Manifest) -> dict[str, int]:
    """Return the signals that each chat must make calls for, with the number of calls for each.

    They are the fewest with which a threshold is certified. A calibrator that has seen no label
    has nothing else to go by, so it gets all that it uses.
    """
    can_ask = {
        "samples": manifest.usual_samples,
        STATED: str(fitted_setting(manifest, "confidence")) in CONFIDENCE_REQUESTS,
        VERDICT: fitted_setting(manifest, "p_true") is True,
    }
    calls = {name: int(n) for name, n in can_ask.items() if n and name in manifest.signals}
    if not manifest.calibrated:
        return calls
    certified = []
    if (guarantee := manifest.guarantee) and guarantee.missing is not None:
        patterns = (guarantee, *guarantee.other_patterns)
        certified = [pattern.missing or () for pattern in patterns if pattern.has_threshold]
    if lenient := manifest.part_guarantee or manifest.loss_guarantee:
        # These pass with any signals, by keeping less. So they get the usual ones.
        certified = [test.missing for test in lenient.tests[:1] if test.threshold] or certified
    enough = ({name: n for name, n in calls.items() if name not in lacked} for lacked in certified)
    return min(enough, key=lambda needed: sum(needed.values()), default={})


def announce_calls(manifest: Manifest) -> None:
    """Say which further calls each chat takes, and warn of the signals that none supplies."""
    if needed := calls_needed(manifest):
        tell(
            f"The {'guarantee' if manifest.decides else 'calibrator'} needs {describe(needed)}, "
            f"so each chat takes {count(sum(needed.values()), 'more call')}, unless it gives that "
            f"in '{KNOWWHEN_FIELD}'."
        )
    wanted = (name for name in manifest.signals if name not in {*needed, *FROM_TOP_LOGPROBS})
    if lacking := [name for name in wanted if name.startswith(NOT_IN_A_REPLY)]:
        remedy = "Fit on rows without it"
        if "samples" in lacking:
            remedy += f", or with {setting('cascade')} to have samples drawn"
        warn(
            f"The calibrator uses {describe(lacking)}, which no single reply has. Unless "
            f"requests give that in '{KNOWWHEN_FIELD}', answers are scored from the rest, and "
            f"are guaranteed only if a threshold is certified for such rows. {remedy}."
        )


class NoSignalError(Exception):
    """A reply came, but it holds nothing to read."""


class Collector:
    """The further calls of one chat. `read` turns a reply to the client's request into a record."""

    def __init__(
        self,
        api: ChatApi,
        request: Json,
        prompt: Prompt,
        upstream: Upstream,
        scoring: Scoring,
        read: Callable[[ReplyChoice], Record | Unscored],
    ) -> None:
        self._api, self._request, self._prompt = api, request, prompt
        self._upstream, self._scoring, self._read = upstream, scoring, read
        self._manifest = scoring.manifest
        self.calls = 0
        self.usage: list[Usage] = []

    async def with_signals(self, records: list[Record]) -> list[Record]:
        """Add the signals that are needed and not given. The choices of a chat share samples."""
        given = signals_of(records[0], ())
        needed = {name: n for name, n in calls_needed(self._manifest).items() if name not in given}
        if not needed:
            return records
        samples = [self._sample(records[0], n + 1) for n in range(needed.pop("samples", 0))]
        judgements = [self._judgement(record, name) for record in records for name in needed]
        calls: list[Awaitable[str | Row]] = [*samples, *judgements]
        results = await self._scoring.gather(list(map(self._tried, calls)))
        drawn = [sample for sample in results[: len(samples)] if isinstance(sample, str)]
        judged, completed = iter(results[len(samples) :]), []
        for record in records:
            for _ in needed:
                if isinstance(fields := next(judged), dict):
                    record = _with_fields(record, fields)
            completed.append(record.with_samples(drawn) if drawn else record)
        return completed

    async def run_cascade(self, cases: Sequence[Case]) -> None:
        """Draw samples while a cascade is in doubt. The choices of one chat share them.

        A failure ends the drawing: the upstream may be overloaded, and the client has its answer.
        """
        while doubtful := [case for case in cases if case.in_doubt]:
            number = 1 + (doubtful[0].samples_used or 0)
            if (sample := await self._tried(self._sample(doubtful[0].record, number))) is None:
                return
            for case in doubtful:
                case.add(sample)

    def with_its_calls(self, record: Record) -> Record:
        """Return a record as it is logged: with the count of calls, and how they were made."""
        row, fitted = dict(record.row), self._manifest.generation_settings
        if self._manifest.cascade or self.calls:
            row[SAMPLE_CALLS] = self.calls
        used = {name: value for name in SETTINGS_OF_CALLS if (value := self._fitted(name))}
        if KEPT_ANSWERS in fitted:
            used[KEPT_ANSWERS] = self._fitted(KEPT_ANSWERS)
        if not self._shows_context and record.context:
            used[CONTEXT_SHOWN] = False
        if self.calls and used:
            row["generation_settings"] = {**record.generation_settings, **used}
        return replace(record, row=row)

    async def _tried(self, call: Awaitable[Collected]) -> Collected | None:
        """Make one call. If it fails, warn and return None."""
        self.calls += 1
        try:
            collected = await call
        except Exception as error:
            collected = None
            warn(
                "A sample or another signal could not be drawn "
                f"({type(error).__name__}: {str(error)[:200]}). No guarantee covers an answer "
                "that lacks a signal which it needs."
            )
        self._scoring.count_sample(is_drawn=collected is not None)
        return collected

    async def _sample(self, record: Record, number: int) -> str:
        temperature = fitted_setting(
            self._manifest, "sample_temperature", DEFAULT_SAMPLE_TEMPERATURE
        )
        request = self._further_request(number, temperature, "sample_model")
        if (asking := self._written_prompt(record)) is None:
            reading = self._read(await self._first_choice(request))
            if isinstance(reading, Unscored):
                raise NoSignalError(reading.reason)
            return calls_as_text(reading.tool_calls) if reading.tool_calls else reading.answer
        heard = {SAMPLES: [await self._completion(request, asking.request())]}
        if not (answers := asking.protocol.answers(record, heard, SAMPLES)):
            raise NoSignalError("a filter stopped the reply")
        return answers[0].text

    def _written_prompt(self, record: Record) -> SamplePrompt | None:
        """Return the prompt that `generate --keep-answers` writes for want of a log's own.

        None means that the training rows' samples were asked for as their answers were.
        """
        is_kept = KEPT_ANSWERS in self._manifest.generation_settings
        if not is_kept or any(map(self._fitted, OWN_PROMPT)):
            return None
        prompter = SamplePrompter(
            AnswerProtocol(),
            lambda row, cot, _: question_prompt(row, (), cot=cot),
            has_template=False,
            has_examples=False,
            max_tokens=None,
        )
        asking = prompter.prompt_for(self._as_shown(record))
        return None if asking.history else asking

    async def _judgement(self, record: Record, signal: str) -> Row:
        """Ask the model how sure it is of an answer, or whether the answer is right."""
        name = "confidence" if signal == STATED else "p_true"
        protocol = AnswerProtocol(system=self._system_message(), **{name: self._fitted(name)})
        answer = Answer(record.answer, record.reasoning if self._fitted("cot") else "")
        ((purpose, asked),) = protocol.judgement_calls(self._as_shown(record), answer)
        takes_temperature = "temperature" not in (self._fitted("rejected") or ())
        takes_temperature &= fitted_setting(self._manifest, "sample_temperature", 1) is not None
        request = self._further_request(0, 0 if takes_temperature else None, f"{name}_model")
        heard = {purpose: [await self._completion(request, asked)]}
        return judgement_fields(protocol, heard, answer)

    def _further_request(self, number: int, temperature: float | None, model_setting: str) -> Json:
        """Return the client's request, with the sampling and the model of the training rows."""
        params = self._fitted("params") or {}
        request = self._api.for_a_sample(self._request, number, temperature, params)
        model = self._fitted(model_setting)
        return self._api.with_model(request, model) if model else request

    async def _completion(self, request: Json, asked: Request) -> Completion:
        """Put one of `generate`'s prompts in place of the client's turns, and read the reply."""
        request = self._api.with_messages(request, asked.as_messages())
        if asked.logprobs:
            request = self._api.with_logprobs(request, TOP_TOKENS) or request
        completion = (await self._first_choice(request)).completion
        if isinstance(completion, Unscored):
            raise NoSignalError(completion.reason)
        return completion

    async def _first_choice(self, request: Json) -> ReplyChoice:
        reply = await self._upstream.sample(request)
        self.usage.append(Usage.of("signal", request, reply))
        if not (choices := self._api.read_reply(reply)):
            raise NoSignalError("the reply could not be read")
        return choices[0]

    @property
    def _shows_context(self) -> bool:
        return "context" in self._manifest.signals and self._fitted(CONTEXT_SHOWN) is not False

    def _as_shown(self, record: Record) -> Record:
        """Leave out the chat's other turns, unless the training rows' calls had a context too."""
        if self._shows_context:
            return record
        return replace(record, context=(), row={**record.row, "context": None})

    def _system_message(self) -> str | None:
        """Return the chat's system message, if it is the one that `generate` was given."""
        turns = (turn["content"] for turn in self._prompt.chat.get("context", ()))
        return next((text for text in turns if fingerprint(text) == self._fitted("system")), None)

    def _fitted(self, name: str) -> Any:
        return fitted_setting(self._manifest, name)


def _with_fields(record: Record, fields: Row) -> Record:
    if "signals" in fields:
        fields = fields | {"signals": {**record.signals, **fields["signals"]}}
    return Record.from_row({**record.row, **fields}, record.place, UNREAD)
