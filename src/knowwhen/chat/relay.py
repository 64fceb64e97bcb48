"""A chat on its way from a client to a model and back, through a policy.

The proxy and `wrap` both run this, each with its own way to call the model and to score.
"""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import TypeVar

from cachetools import TTLCache

from knowwhen.calibrator.calibrator import Calibrator, manifest_of
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.parts import part_fields
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.watch import unknown_value
from knowwhen.chat.apis.interface import (
    KNOWWHEN_FIELD,
    ChatApi,
    Json,
    Outcome,
    ReplyChoice,
    Unscored,
)
from knowwhen.chat.collecting import SAMPLE_CALLS, Collector, announce_calls
from knowwhen.chat.editing import located_in, marked, trimmed
from knowwhen.chat.policies import (
    ESCALATED,
    MESSAGE,
    UNSCORED,
    WITHHOLDING,
    Policy,
    action_for,
    check_fits,
    may_withhold,
    phrase_for,
    under_policy,
)
from knowwhen.chat.reading import ChatReader
from knowwhen.chat.scoring import Finished, Scoring
from knowwhen.chat.upstream import Chunks, Upstream
from knowwhen.errors import InputError, setting, tell, warn
from knowwhen.evidence.signals import FROM_TOP_LOGPROBS
from knowwhen.records.completions import TOP_TOKENS
from knowwhen.records.details import DETAIL_FIELDS
from knowwhen.records.record import Record, Row

MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED = 256, 600

ReplyOrChunks = TypeVar("ReplyOrChunks", Json, Chunks)


class Relay:
    """What the chats of a proxy or of a wrapped client share: a policy, a reader and a memory."""

    def __init__(self, policy: Policy, reader: ChatReader) -> None:
        self.policy, self.reader = policy, reader
        # It is by kind of request, so that one client's settings cost no other its signal.
        self._refused: TTLCache[int, bool] = TTLCache(MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED)
        self._has_told_of_calls = False
        self._lock = threading.Lock()  # Threads may share a wrapped client.

    def was_refused_logprobs(self, kind: int) -> bool:
        with self._lock:
            return kind in self._refused

    def remember_refusal(self, kind: int) -> None:
        with self._lock:
            self._refused[kind] = True

    def tell_of_unscored_calls(self) -> None:
        """Say once that the policy does not hold calls back."""
        if not self._has_told_of_calls:
            self._has_told_of_calls = True
            tell(
                "A tool call passed unscored, as the calibrator was fitted on none. To have the "
                "policy judge calls, fit it on rows with 'tool_calls'."
            )

    def check(self, calibrator: Calibrator) -> None:
        """Refuse a calibrator that the policy cannot use, and warn of what chats will lack."""
        check_fits(self.policy, calibrator)
        manifest = manifest_of(calibrator)
        if (column := manifest.by_column) not in (None, "model") and not self.reader.finds(column):
            warn(
                f"The calibrator was fitted {setting('by', column)}, so each request must give "
                f'that: extra_body={{"{KNOWWHEN_FIELD}": {{"{column}": ...}}}}.'
            )
        if "context" in manifest.signals and not self.reader.finds("context"):
            tell(
                "The calibrator reads passages, and takes a chat's earlier turns for them. If "
                f"yours are in the last turn, say where with {setting('template')}, or give "
                f"'context' in '{KNOWWHEN_FIELD}'."
            )
        announce_calls(manifest)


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
        self._wants_parts, given = _wish_for_parts(given, self._manifest)
        self.prompt = api.read_request(self._request)
        self._fields = relay.reader.prompt_fields(self.prompt, given, self._manifest)
        self._has_added_logprobs = False
        self._collector = Collector(api, self._request, self.prompt, upstream, scoring, self._read)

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
        scored = iter(await self._score([item for item in readings if isinstance(item, Record)]))
        results = [next(scored) if isinstance(reading, Record) else reading for reading in readings]
        notes = list(map(self._note, choices, results))
        # If another choice is good enough, no call is spent.
        is_mixed = len({note["action"] for note in notes}) > 1
        for note in notes:
            if is_mixed and note["action"] == "escalated":
                note["action"] = "abstained"
            if note["action"] == "escalated":
                note |= _not_guaranteed(ESCALATED)
            if note.get("guaranteed") and self._manifest.judge:
                note["judge"] = self._manifest.judge
            self._scoring.count_action(note)
        return list(map(self._outcome, notes, choices, results))

    def _read(self, choice: ReplyChoice) -> Record | Unscored:
        if isinstance(completion := choice.completion, Unscored):
            return completion
        # A log may have the dated name in a reply, where the client asks for an alias of it.
        names = (self.prompt.model, choice.model)
        model = next((name for name in names if name in self._manifest.models), self.prompt.model)
        try:
            return self._relay.reader.record(self._fields, model, completion, self._manifest)
        except Exception as error:
            return Unscored.because_of(error)

    async def _score(self, records: list[Record]) -> Sequence[tuple[Finished, Row] | Unscored]:
        if not records:
            return []
        try:
            cases = await self._scoring.score(await self._collector.with_signals(records))
            if remark := unknown_value(self._manifest, records[0]):
                warn(f"A request: {remark}")
            if self._manifest.cascade:
                await self._collector.run_cascade(cases)
            answers = list(map(self._finished, cases))
            return list(zip(answers, await self._scoring.keep(answers), strict=True))
        except Exception as error:
            return [Unscored.because_of(error)] * len(records)

    def _finished(self, case: Case) -> Finished:
        record = self._collector.with_its_calls(case.record)
        return Finished(record, case.standing, under_policy(self._policy, case.verdict))

    def _note(self, choice: ReplyChoice, result: tuple[Finished, Row] | Unscored) -> Json:
        """Return a choice's `knowwhen` object, which has the action that the policy takes."""
        manifest, trims = self._manifest, self._policy.name == "trim"
        has_promise = manifest.guarantee or (trims and manifest.part_guarantee)
        if isinstance(result, Unscored):
            if not result.is_answer and self._policy.name in WITHHOLDING:
                self._relay.tell_of_unscored_calls()
            action = action_for(self._policy, None) if result.is_answer else "answered"
            unscored = {"confidence": None, "action": action, "unscored": result.reason}
            return unscored | _not_guaranteed(UNSCORED) if has_promise else unscored
        answer, receipt = result
        verdict = answer.verdict
        action = action_for(self._policy, verdict)
        if trims and any(part.doubtful for part in verdict.parts or ()):
            action = "trimmed" if self._trimmed(answer) else "abstained"
        if choice.is_refusal and not choice.content:
            action = "answered"
        elif choice.is_refusal and action == "escalated":  # No other model is to get round it.
            action = "abstained"
        note: Json = {
            "confidence": verdict.confidence,
            "decision": verdict.decision,
            "action": action,
        }
        left_out = set(DETAIL_FIELDS)
        if not has_promise and self._policy.threshold is None:  # An untrimmed answer has none.
            left_out |= {"guaranteed", "not_guaranteed_because"}
        note |= {name: cell for name, cell in answer.reply_fields().items() if name not in left_out}
        if manifest.cascade or self._collector.calls:
            note[SAMPLE_CALLS] = self._collector.calls
        # Feedback on what the client sees instead would mislabel the logged answer.
        return note | receipt if action == "answered" else note

    def _trimmed(self, answer: Finished) -> str:
        parts = answer.verdict.parts or ()
        return trimmed(answer.record.answer, parts, is_structured=self.prompt.is_structured)

    def _outcome(
        self, note: Json, choice: ReplyChoice, result: tuple[Finished, Row] | Unscored
    ) -> Outcome:
        """Return what the client gets for one choice."""
        policy, is_structured = self._policy, self.prompt.is_structured
        if note["action"] in ("abstained", "escalated"):
            message = MESSAGE if policy.message is None else policy.message
            return Outcome(note, replacement=message, as_refusal=is_structured)
        if isinstance(result, Unscored):
            return Outcome(note)
        answer, content = result[0], choice.content
        text, parts = answer.record.answer, answer.verdict.parts or ()
        is_structured |= any(part.path for part in parts)
        if (
            policy.name == "trim" and content and not is_structured
        ):  # What was not scored is not passed on.
            content = self._trimmed(answer)
            parts = tuple(part for part in parts if not part.doubtful)
        elif policy.name == "mark" and not is_structured:
            content = marked(policy, content, text, parts)
        is_edited = content.strip() != choice.content.strip()
        if self._wants_parts:
            located = located_in(content if is_edited else choice.content, text, parts)
            note["parts"] = list(map(part_fields, located))
        if is_edited:
            return Outcome(note, replacement=content, is_edited=True)
        if is_structured or policy.name != "say":
            return Outcome(note)
        phrase = phrase_for(policy, note["confidence"], calibrated=self._manifest.calibrated)
        return Outcome(note, suffix=f"\n\n{phrase}" if phrase else "")


def _wish_for_parts(given: object, manifest: Manifest) -> tuple[bool, object]:
    """Take `"parts": true` out of a request's own fields, and tell whether it was there."""
    if not isinstance(given, Mapping) or not isinstance(given.get("parts"), bool):
        return False, given
    if given["parts"] and manifest.parts is None:
        raise InputError(
            f"{KNOWWHEN_FIELD!r} asks for 'parts', which this calibrator does not score. Fit it "
            f"with {setting('parts')}, or leave that out."
        )
    return given["parts"], {name: cell for name, cell in given.items() if name != "parts"}


def _not_guaranteed(reason: str) -> Json:
    return {"guaranteed": False, "not_guaranteed_because": reason}


def _annotated(body: Json, outcomes: Sequence[Outcome]) -> Json:
    """Add the first choice's `confidence` and `knowwhen` to a reply or a chunk."""
    no_choice = {"confidence": None, "unscored": "the reply has no choice"}
    note = outcomes[0].note if outcomes else no_choice
    confidence = note["confidence"] if note.get("action") == "answered" else None
    return body | {"confidence": confidence, KNOWWHEN_FIELD: note}
