"""A chat on its way from a client to a model and back, through a policy.

The proxy and `wrap` both run this, each with its own way to call the model and to score.
"""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol, TypeVar

from cachetools import TTLCache

from knowwhen.calibrator.calibrator import Calibrator, manifest_of, pipeline_of
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.verdicts import Verdict, score_fields
from knowwhen.calibrator.watch import unknown_value
from knowwhen.chat.apis.interface import (
    KNOWWHEN_FIELD,
    ChatApi,
    Json,
    Outcome,
    ReplyChoice,
    Unscored,
)
from knowwhen.chat.policies import MESSAGE, Policy, action_for, check_fits, may_withhold, phrase_for
from knowwhen.chat.reading import ChatReader, fitted_setting
from knowwhen.errors import setting, warn
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL, describe
from knowwhen.generation import DEFAULT_SAMPLE_TEMPERATURE
from knowwhen.generation.token_signals import MARGINS
from knowwhen.models.interface import TOP_TOKENS
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.records.record import Record, Row

SAMPLE_CALLS = "sample_calls"  # The field that counts the calls made for a cascade.
MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED = 256, 600
FROM_TOP_LOGPROBS = frozenset(NAMED_SIGNAL + name for name in MARGINS)
NOT_IN_A_REPLY = ("samples", "stated_confidence", NAMED_SIGNAL, COLUMN)

Chunks = AsyncGenerator[Json]
ReplyOrChunks = TypeVar("ReplyOrChunks", Json, Chunks)


class Upstream(Protocol):
    """The way to the model, for one client's request."""

    async def complete(self, request: Json) -> Json:
        """Return the reply that the client may get."""

    async def sample(self, request: Json) -> Json:
        """Return a reply of which the client is to see nothing, not even its headers."""

    async def stream(self, request: Json) -> Chunks:
        """Return once the reply has begun, so that a refusal of the request is raised here."""

    def api_error(self, error: Exception) -> ApiError | None:
        """Return what an exception says, if it is the endpoint's refusal of a request."""

    def cut_off(self) -> Exception:
        """Return the exception for a stream that ended before its answer did."""


class Scoring:
    """How one request's records are scored. The service adds batching, a log and counters."""

    def __init__(self, calibrator: Calibrator) -> None:
        self.pipeline, self.manifest = pipeline_of(calibrator), manifest_of(calibrator)

    async def score(self, records: Sequence[Record]) -> list[Case]:
        """Score records from what they have. A cascade may then want samples."""
        return self.pipeline.score(records)

    async def keep(self, cases: Sequence[Case]) -> list[Row]:
        """Keep account of finished cases, and return each one's receipt from the log, if any."""
        return [{} for _ in cases]

    def count_action(self, note: Json) -> None:
        """Note what was done with an answer."""

    def count_sample(self, is_drawn: bool) -> None:
        """Note a call for a cascade's sample."""


class Relay:
    """What the chats of a proxy or of a wrapped client share: a policy, a reader and a memory."""

    def __init__(self, policy: Policy, reader: ChatReader) -> None:
        self.policy, self.reader = policy, reader
        # It is by kind of request, so that one client's settings cost no other its signal.
        self._refused: TTLCache[int, bool] = TTLCache(MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED)
        self._lock = threading.Lock()  # Threads may share a wrapped client.

    def was_refused_logprobs(self, kind: int) -> bool:
        with self._lock:
            return kind in self._refused

    def remember_refusal(self, kind: int) -> None:
        with self._lock:
            self._refused[kind] = True

    def check(self, calibrator: Calibrator) -> None:
        """Refuse a calibrator that the policy cannot use, and warn of what chats will lack."""
        check_fits(self.policy, calibrator)
        manifest = manifest_of(calibrator)
        if (column := manifest.by_column) not in (None, "model") and not self.reader.finds(column):
            warn(
                f"The calibrator was fitted {setting('by', column)}, so each request must give "
                f'that: extra_body={{"{KNOWWHEN_FIELD}": {{"{column}": ...}}}}.'
            )
        wanted = (name for name in manifest.signals if name not in FROM_TOP_LOGPROBS)
        if lacking := [name for name in wanted if name.startswith(NOT_IN_A_REPLY)]:
            remedy = "Fit on rows without it"
            if "samples" in lacking:
                remedy += f", or with {setting('cascade')} to have samples drawn"
            warn(
                f"The calibrator uses {describe(lacking)}, which no single reply has. Unless "
                f"requests give that in '{KNOWWHEN_FIELD}', answers are scored from the rest, and "
                f"no guarantee covers them. {remedy}."
            )


class Exchange:
    """One client's request, from the call to the model until the policy has been applied.

    A faulty request raises InputError here, before any call is paid for.
    """

    def __init__(
        self, relay: Relay, api: ChatApi, request: Json, upstream: Upstream, scoring: Scoring
    ) -> None:
        self._relay, self._api, self._upstream, self._scoring = relay, api, upstream, scoring
        self._policy, self._manifest = relay.policy, scoring.manifest
        self._request = dict(request)
        given = self._request.pop(KNOWWHEN_FIELD, None) or {}
        self.prompt = api.read_request(self._request)
        self._fields = relay.reader.prompt_fields(self.prompt, given, self._manifest)
        self._has_added_logprobs = False
        self._sample_calls = 0

    async def whole(self) -> Json:
        """Return the reply that the client gets."""
        reply = await self._call(self._upstream.complete)
        outcomes = await self._judge(reply)
        if stronger := self._escalation(outcomes):
            return _annotated(await self._upstream.complete(stronger), outcomes)
        return _annotated(self._api.rewrite(self._as_asked_for(reply), outcomes), outcomes)

    async def streamed(self) -> Chunks:
        """Yield the chunks that the client gets.

        They pass as they come until a choice ends, and the rest wait for the score. If the policy
        may withhold an answer, all of them wait.
        """
        stream, held, is_holding = self._api.new_stream(), [], may_withhold(self._policy)
        async with aclosing(await self._call(self._upstream.stream)) as chunks:
            async for chunk in chunks:
                is_holding |= stream.add(chunk)
                if is_holding:
                    held.append(self._as_asked_for(chunk))
                else:
                    yield self._as_asked_for(chunk)
        if (reply := stream.whole()) is None:
            raise self._upstream.cut_off()
        outcomes = await self._judge(reply)
        if not (stronger := self._escalation(outcomes)):
            for chunk in stream.rewrite(held, outcomes):
                yield _annotated(chunk, outcomes)
            return
        stream = self._api.new_stream()
        async with aclosing(await self._upstream.stream(stronger)) as chunks:
            async for chunk in chunks:
                stream.add(chunk)
                yield _annotated(chunk, outcomes)
        if stream.whole() is None:
            raise self._upstream.cut_off()

    async def _call(self, send: Callable[[Json], Awaitable[ReplyOrChunks]]) -> ReplyOrChunks:
        """Send the request, asking for log-probabilities if they are of use and can be had."""
        signals = self._manifest.signals
        top_tokens = TOP_TOKENS if FROM_TOP_LOGPROBS & signals.keys() else 1
        extended = self._api.with_logprobs(self._request, top_tokens)
        kind = hash((self._api.route, repr(self._api.kind_of(self._request))))
        if not extended or "likelihood" not in signals or self._relay.was_refused_logprobs(kind):
            return await send(self._request)
        self._has_added_logprobs = True
        try:
            return await send(extended)
        except Exception as error:
            api_error = self._upstream.api_error(error)
            if not api_error or not self._api.refuses_logprobs(api_error):
                raise
        reply = await send(self._request)
        self._relay.remember_refusal(kind)
        warn("The endpoint refuses log-probabilities for some requests, which are scored without.")
        return reply

    def _as_asked_for(self, body: Json) -> Json:
        return self._api.without_logprobs(body) if self._has_added_logprobs else body

    def _escalation(self, outcomes: Sequence[Outcome]) -> Json | None:
        """Return the request to the stronger model, if that is to answer."""
        model = self._policy.escalate_to
        if model and any(outcome.note["action"] == "escalated" for outcome in outcomes):
            return self._api.with_model(self._request, model)
        return None

    async def _judge(self, reply: Json) -> list[Outcome]:
        """Score each choice of a reply, and decide what becomes of it."""
        choices = self._api.read_reply(reply)
        readings = [self._read(choice) for choice in choices]
        results = iter(await self._score([item for item in readings if isinstance(item, Record)]))
        notes = [
            self._note(choice, next(results) if isinstance(reading, Record) else reading)
            for choice, reading in zip(choices, readings, strict=True)
        ]
        # If another choice is good enough, no call is spent.
        is_mixed = len({note["action"] for note in notes}) > 1
        for note in notes:
            if is_mixed and note["action"] == "escalated":
                note["action"] = "abstained"
            self._scoring.count_action(note)
        return [self._outcome(note) for note in notes]

    def _read(self, choice: ReplyChoice) -> Record | Unscored:
        if isinstance(completion := choice.completion, Unscored):
            return completion
        try:
            reader = self._relay.reader
            return reader.record(self._fields, self.prompt.model, completion, self._manifest)
        except Exception as error:
            return Unscored.because_of(error)

    async def _score(self, records: list[Record]) -> Sequence[tuple[Verdict, Row] | Unscored]:
        if not records:
            return []
        try:
            cases = await self._scoring.score(records)
            if remark := unknown_value(self._manifest, records[0]):
                warn(f"A request: {remark}")
            if self._manifest.cascade:
                await self._draw_samples(cases)
            receipts = await self._scoring.keep(cases)
            return [(case.verdict, receipt) for case, receipt in zip(cases, receipts, strict=True)]
        except Exception as error:
            return [Unscored.because_of(error)] * len(records)

    async def _draw_samples(self, cases: Sequence[Case]) -> None:
        """Draw samples while a cascade is in doubt. The choices of one chat share them.

        A failure ends the drawing: the upstream may be overloaded, and the client has its answer.
        """
        while doubtful := [case for case in cases if case.in_doubt]:
            self._sample_calls += 1
            try:
                sample = await self._sample(number=1 + (doubtful[0].samples_used or 0))
            except Exception as error:
                self._scoring.count_sample(is_drawn=False)
                warn(
                    f"A sample could not be drawn ({type(error).__name__}: {str(error)[:200]}). "
                    "The answer stays in doubt, and no guarantee covers it."
                )
                break
            self._scoring.count_sample(is_drawn=True)
            for case in doubtful:
                case.add(sample)
        for case in cases:
            row = {**case.record.row, SAMPLE_CALLS: self._sample_calls}
            case.record = replace(case.record, row=row)

    async def _sample(self, number: int) -> str:
        """Ask as the client did, but sample as the calibrator's rows were sampled."""
        manifest = self._manifest
        temperature = fitted_setting(manifest, "sample_temperature", DEFAULT_SAMPLE_TEMPERATURE)
        params = fitted_setting(manifest, "params") or {}
        request = self._api.for_a_sample(self._request, number, temperature, params)
        choices = self._api.read_reply(await self._upstream.sample(request))
        reading = self._read(choices[0]) if choices else Unscored("the reply could not be read")
        if isinstance(reading, Unscored):
            raise NoSampleError(reading.reason)
        return reading.answer

    def _note(self, choice: ReplyChoice, result: tuple[Verdict, Row] | Unscored) -> Json:
        """Return a choice's `knowwhen` object, which has the action that the policy takes."""
        if isinstance(result, Unscored):
            action = action_for(self._policy, None) if result.is_answer else "answered"
            return {"confidence": None, "action": action, "unscored": result.reason}
        verdict, receipt = result
        action = action_for(self._policy, verdict)
        if choice.is_refusal and not choice.has_content:
            action = "answered"
        elif choice.is_refusal and action == "escalated":  # No other model is to get round it.
            action = "abstained"
        note: Json = {
            "confidence": verdict.confidence,
            "decision": verdict.decision,
            "action": action,
        }
        note |= score_fields(verdict)
        if self._manifest.cascade:
            note[SAMPLE_CALLS] = self._sample_calls
        # Feedback on what the client sees instead would mislabel the logged answer.
        return note | receipt if action == "answered" else note

    def _outcome(self, note: Json) -> Outcome:
        if note["action"] != "answered":
            message = MESSAGE if self._policy.message is None else self._policy.message
            return Outcome(note, replacement=message, as_refusal=self.prompt.is_structured)
        if note["confidence"] is None or self.prompt.is_structured:
            return Outcome(note)
        phrase = phrase_for(self._policy, note["confidence"])
        return Outcome(note, suffix=f"\n\n{phrase}" if phrase else "")


class NoSampleError(Exception):
    """A reply came, but it holds no answer to compare."""


def _annotated(body: Json, outcomes: Sequence[Outcome]) -> Json:
    """Add the first choice's `confidence` and `knowwhen` to a reply or a chunk."""
    no_choice = {"confidence": None, "unscored": "the reply has no choice"}
    note = outcomes[0].note if outcomes else no_choice
    confidence = note["confidence"] if note.get("action") == "answered" else None
    return body | {"confidence": confidence, KNOWWHEN_FIELD: note}
