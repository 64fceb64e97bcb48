"""A chat on its way from a client to a model and back, through a policy.

The proxy and `wrap` both run this, each with its own way to call the model and to score.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from cachetools import TTLCache

from knowwhen.calibrator.calibrator import Calibrator, manifest_of, pipeline_of
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.scope import Standing, samples_to_draw
from knowwhen.calibrator.verdicts import Verdict, score_fields
from knowwhen.calibrator.watch import Watch, unknown_value
from knowwhen.chat.apis.interface import (
    KNOWWHEN_FIELD,
    ChatApi,
    Json,
    Outcome,
    ReplyChoice,
    Unscored,
)
from knowwhen.chat.policies import (
    ESCALATED,
    MESSAGE,
    UNSCORED,
    Policy,
    action_for,
    check_fits,
    may_withhold,
    phrase_for,
    under_policy,
)
from knowwhen.chat.reading import ChatReader, fitted_setting
from knowwhen.errors import count, setting, tell, warn
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL, describe
from knowwhen.generation import DEFAULT_SAMPLE_TEMPERATURE
from knowwhen.generation.token_signals import MARGINS
from knowwhen.models.interface import TOP_TOKENS
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.records.record import Record, Row

SAMPLE_CALLS = "sample_calls"  # The field that counts the calls made for samples.
MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED = 256, 600
FROM_TOP_LOGPROBS = frozenset(NAMED_SIGNAL + name for name in MARGINS)
SAMPLING_SETTINGS = ("sample_temperature", "sample_model", "params")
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


@dataclass(frozen=True, slots=True)
class Finished:
    """A scored answer whose verdict is final."""

    record: Record
    standing: Standing
    verdict: Verdict

    @classmethod
    def of(cls, case: Case) -> "Finished":
        return cls(case.record, case.standing, case.verdict)

    def reply_fields(self, *, explain: bool = False) -> Json:
        """Return what a client is told: the fields of a scored row, and what the row lacked."""
        fields = score_fields(self.verdict, explain=explain)
        if self.verdict.not_guaranteed_because:  # A policy's threshold needs no decision.
            fields["guaranteed"] = False
        if missing := self.standing.missing_signals:
            fields["missing_signals"] = sorted(missing)
        return fields

    def show_to(self, watch: Watch) -> None:
        request = replace(self.record, place="A request")
        watch.add(request, self.standing, in_doubt=self.verdict.in_doubt)


class Scoring:
    """How records are scored. The service adds batching, a log and counters."""

    def __init__(self, calibrator: Calibrator) -> None:
        self.pipeline, self.manifest = pipeline_of(calibrator), manifest_of(calibrator)
        self._watch, self._watch_lock = Watch(self.manifest), threading.Lock()

    async def score(self, records: Sequence[Record]) -> list[Case]:
        """Score records from what they have. A cascade may then want samples."""
        return self.pipeline.score(records)

    async def keep(self, answers: Sequence[Finished]) -> list[Row]:
        """Keep account of answers, and return each one's receipt from the log, if any."""
        with self._watch_lock:
            for answer in answers:
                answer.show_to(self._watch)
            self._watch.warn_of_missing_signals()
        return [{} for _ in answers]

    async def gather(self, calls: Sequence[Awaitable[str | None]]) -> list[str | None]:
        """Wait for several calls for samples, which are made at the same time."""
        return await asyncio.gather(*calls)

    def count_action(self, note: Json) -> None:
        """Note what was done with an answer."""

    def count_sample(self, is_drawn: bool) -> None:
        """Note a call for a sample."""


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
        supplied = set(FROM_TOP_LOGPROBS)
        if samples := samples_to_draw(manifest):
            supplied.add("samples")
            tell(
                f"The guarantee needs samples, so each chat takes {count(samples, 'more call')}, "
                f"unless it gives 'samples' in '{KNOWWHEN_FIELD}'."
            )
        wanted = (name for name in manifest.signals if name not in supplied)
        if lacking := [name for name in wanted if name.startswith(NOT_IN_A_REPLY)]:
            remedy = "Fit on rows without it"
            if "samples" in lacking:
                remedy += f", or with {setting('cascade')} to have samples drawn"
            warn(
                f"The calibrator uses {describe(lacking)}, which no single reply has. Unless "
                f"requests give that in '{KNOWWHEN_FIELD}', answers are scored from the rest, and "
                f"are guaranteed only if a threshold is certified for such rows. {remedy}."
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
            if note["action"] == "escalated":
                note |= _not_guaranteed(ESCALATED)
            if (
                note.get("guaranteed")
                and (guarantee := self._manifest.guarantee)
                and guarantee.judge
            ):
                note["judge"] = guarantee.judge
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

    async def _score(self, records: list[Record]) -> Sequence[tuple[Finished, Row] | Unscored]:
        if not records:
            return []
        try:
            cases = await self._scoring.score(await self._with_samples(records))
            if remark := unknown_value(self._manifest, records[0]):
                warn(f"A request: {remark}")
            if self._manifest.cascade:
                await self._run_cascade(cases)
            answers = list(map(self._finished, cases))
            return list(zip(answers, await self._scoring.keep(answers), strict=True))
        except Exception as error:
            return [Unscored.because_of(error)] * len(records)

    def _finished(self, case: Case) -> Finished:
        row, manifest = dict(case.record.row), self._manifest
        if manifest.cascade or self._sample_calls:
            row[SAMPLE_CALLS] = self._sample_calls
        sampling = {name: fitted_setting(manifest, name) for name in SAMPLING_SETTINGS}
        used = {name: value for name, value in sampling.items() if value is not None}
        if self._sample_calls and used:  # So that a refit on the log has its samples drawn alike.
            row["generation_settings"] = {**case.record.generation_settings, **used}
        record = replace(case.record, row=row)
        return Finished(record, case.standing, under_policy(self._policy, case.verdict))

    async def _with_samples(self, records: list[Record]) -> list[Record]:
        """Draw the samples that the guarantee needs, if any. The choices of one chat share them."""
        wanted = samples_to_draw(self._manifest)
        if not wanted or records[0].all_samples:
            return records
        self._sample_calls = wanted
        drawn = await self._scoring.gather([self._draw(n) for n in range(1, wanted + 1)])
        samples = [sample for sample in drawn if sample is not None]
        return [record.with_samples(samples) for record in records] if samples else records

    async def _run_cascade(self, cases: Sequence[Case]) -> None:
        """Draw samples while a cascade is in doubt. The choices of one chat share them.

        A failure ends the drawing: the upstream may be overloaded, and the client has its answer.
        """
        while doubtful := [case for case in cases if case.in_doubt]:
            self._sample_calls += 1
            if (sample := await self._draw(1 + (doubtful[0].samples_used or 0))) is None:
                return
            for case in doubtful:
                case.add(sample)

    async def _draw(self, number: int) -> str | None:
        """Make one call for a sample. If it fails, warn and return None."""
        try:
            sample = await self._sample(number)
        except Exception as error:
            sample = None
            warn(
                f"A sample could not be drawn ({type(error).__name__}: {str(error)[:200]}). "
                "No guarantee covers an answer that lacks samples which it needs."
            )
        self._scoring.count_sample(is_drawn=sample is not None)
        return sample

    async def _sample(self, number: int) -> str:
        """Ask as the client did, but sample as the calibrator's rows were sampled."""
        manifest = self._manifest
        temperature = fitted_setting(manifest, "sample_temperature", DEFAULT_SAMPLE_TEMPERATURE)
        params = fitted_setting(manifest, "params") or {}
        request = self._api.for_a_sample(self._request, number, temperature, params)
        if model := fitted_setting(manifest, "sample_model"):
            request = self._api.with_model(request, model)
        choices = self._api.read_reply(await self._upstream.sample(request))
        reading = self._read(choices[0]) if choices else Unscored("the reply could not be read")
        if isinstance(reading, Unscored):
            raise NoSampleError(reading.reason)
        return reading.answer

    def _note(self, choice: ReplyChoice, result: tuple[Finished, Row] | Unscored) -> Json:
        """Return a choice's `knowwhen` object, which has the action that the policy takes."""
        if isinstance(result, Unscored):
            action = action_for(self._policy, None) if result.is_answer else "answered"
            unscored = {"confidence": None, "action": action, "unscored": result.reason}
            return unscored | _not_guaranteed(UNSCORED) if self._manifest.guarantee else unscored
        answer, receipt = result
        verdict = answer.verdict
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
        note |= answer.reply_fields()
        if self._manifest.cascade or self._sample_calls:
            note[SAMPLE_CALLS] = self._sample_calls
        # Feedback on what the client sees instead would mislabel the logged answer.
        return note | receipt if action == "answered" else note

    def _outcome(self, note: Json) -> Outcome:
        if note["action"] != "answered":
            message = MESSAGE if self._policy.message is None else self._policy.message
            return Outcome(note, replacement=message, as_refusal=self.prompt.is_structured)
        if note["confidence"] is None or self.prompt.is_structured:
            return Outcome(note)
        phrase = phrase_for(self._policy, note["confidence"], calibrated=self._manifest.calibrated)
        return Outcome(note, suffix=f"\n\n{phrase}" if phrase else "")


class NoSampleError(Exception):
    """A reply came, but it holds no answer to compare."""


def _not_guaranteed(reason: str) -> Json:
    return {"guaranteed": False, "not_guaranteed_because": reason}


def _annotated(body: Json, outcomes: Sequence[Outcome]) -> Json:
    """Add the first choice's `confidence` and `knowwhen` to a reply or a chunk."""
    no_choice = {"confidence": None, "unscored": "the reply has no choice"}
    note = outcomes[0].note if outcomes else no_choice
    confidence = note["confidence"] if note.get("action") == "answered" else None
    return body | {"confidence": confidence, KNOWWHEN_FIELD: note}
