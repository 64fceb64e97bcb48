"""A chat on its way from a client to a model and back, through a policy.

The proxy and `wrap` both run this, each with its own way to call the model and to score.
"""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple, TypeVar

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
    StreamedReply,
    Unscored,
)
from knowwhen.chat.collecting import SAMPLE_CALLS, Collector, announce_calls
from knowwhen.chat.editing import located_in, marked, trimmed
from knowwhen.chat.policies import (
    ESCALATED,
    MESSAGE,
    NOT_ESCALATED,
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
from knowwhen.chat.usage import ACTION, USAGE, Usage, fallback_answer
from knowwhen.errors import InputError, setting, tell, warn
from knowwhen.evidence.signals import FROM_TOP_LOGPROBS
from knowwhen.records.completions import TOP_TOKENS
from knowwhen.records.details import DETAIL_FIELDS
from knowwhen.records.record import AUDIT, FALLBACK_ANSWER, FALLBACK_MODEL, Record, Row
from knowwhen.records.service_logs import OF_THE_FALLBACK

MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED = 256, 600

ReplyOrChunks = TypeVar("ReplyOrChunks", Json, Chunks)


class _Judged(NamedTuple):
    """A choice, its score, and the `knowwhen` object that says what becomes of it."""

    choice: ReplyChoice
    result: Finished | Unscored
    note: Json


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
        self,
        relay: Relay,
        api: ChatApi,
        request: Json,
        upstream: Upstream,
        scoring: Scoring,
        stronger: Upstream,
    ) -> None:
        """`stronger` is the way to the model that takes escalated answers."""
        self._relay, self._api, self._scoring = relay, api, scoring
        self._upstream, self._stronger = upstream, stronger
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
        judged = await self._judge(reply)
        if not (request := self._escalation(judged)):
            outcomes = await self._conclude(judged, reply)
            return self._annotated(self._api.rewrite(self._as_asked_for(reply), outcomes), judged)
        fallback: Json = {}
        try:
            fallback = await self._stronger.complete(request)
        finally:  # The first answer is logged even if this call fails.
            await self._conclude(judged, reply, fallback)
        return self._annotated(fallback, judged)

    async def streamed(self) -> Chunks:
        """Yield the chunks that the client gets.

        They pass as they come until a choice ends, and the rest wait for the score. If the policy
        may withhold an answer, all of them wait.
        """
        stream, held = self._api.new_stream(self._request), []
        is_holding, chunks = may_withhold(self._policy), await self._call(self._upstream.stream)
        async with aclosing(_gathered(self._upstream, chunks, stream)) as arriving:
            async for chunk, has_ended in arriving:
                if is_holding or has_ended:
                    held.append(self._as_asked_for(chunk))
                else:
                    yield self._as_asked_for(chunk)
        judged = await self._judge(reply := stream.whole() or {})
        if not (request := self._escalation(judged)):
            for chunk in stream.rewrite(held, await self._conclude(judged, reply)):
                yield self._annotated(chunk, judged)
            return
        stream, held = self._api.new_stream(request), []
        try:
            chunks = await self._stronger.stream(request)
            async with aclosing(_gathered(self._stronger, chunks, stream)) as arriving:
                async for chunk, has_ended in arriving:
                    if has_ended:  # The last chunks wait for the log, and carry the row's id.
                        held.append(chunk)
                    else:
                        yield self._annotated(chunk, judged)
        finally:
            await self._conclude(judged, reply, stream.whole() or {})
        for chunk in held:
            yield self._annotated(chunk, judged)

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

    def _annotated(self, body: Json, judged: Sequence[_Judged]) -> Json:
        """Add the first choice's `confidence` and `knowwhen` to a reply or a chunk."""
        no_choice = {"confidence": None, "unscored": "the reply has no choice"}
        note = dict(judged[0].note) if judged else no_choice
        confidence = note["confidence"] if note.get("action") == "answered" else None
        return self._api.annotated(body, {"confidence": confidence, KNOWWHEN_FIELD: note})

    def _escalation(self, judged: Sequence[_Judged]) -> Json | None:
        """Return the request to the stronger model, if that is to answer."""
        model = self._policy.escalate_to
        if model and any(each.note["action"] == "escalated" for each in judged):
            return self._api.with_model(self._request, model)
        return None

    async def _judge(self, reply: Json) -> list[_Judged]:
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
            is_escalated, bounds_loss = note["action"] == "escalated", self._manifest.loss_guarantee
            if is_escalated and not bounds_loss:
                note |= _not_guaranteed(ESCALATED)
            elif (
                bounds_loss
                and self._policy.escalate_to
                and not is_escalated
                and note.get("decision") == "abstain"
            ):
                note |= _not_guaranteed(NOT_ESCALATED)
            if note.get("guaranteed") and self._manifest.judge:
                note["judge"] = self._manifest.judge
            self._scoring.count_action(note)
        return list(map(_Judged, choices, results, notes))

    async def _conclude(
        self, judged: Sequence[_Judged], reply: Json, fallback: Json | None = None
    ) -> list[Outcome]:
        """Keep account of the chat, and return what the client gets for each choice."""
        usage = [Usage.of("answer", self._request, reply), *self._collector.usage]
        of_the_chat: Row = {}
        if fallback:
            model = self._policy.escalate_to
            usage.append(Usage.of("fallback", {"model": model}, fallback))
            of_the_chat = {
                FALLBACK_MODEL: model,
                FALLBACK_ANSWER: fallback_answer(self._api, fallback),
            }
        self._scoring.count_tokens(usage)
        of_the_chat[USAGE] = [call.as_fields() for call in usage]
        notes, answers = [], list[Finished]()
        for _, result, note in judged:
            if isinstance(result, Finished):  # The choices share the calls, so the first has them.
                shared = {} if answers else of_the_chat
                answers.append(result.with_fields({ACTION: note["action"]} | shared))
                notes.append(note)
        try:
            receipts = await self._scoring.keep(answers)
        except Exception as error:  # The client still gets the answer that it has paid for.
            warn(f"An answer could not be logged ({type(error).__name__}: {str(error)[:200]}).")
            receipts = []
        # Feedback on any other text than the logged one would mislabel that.
        for note, receipt in zip(notes, receipts, strict=False):
            if note["action"] == "answered":
                note |= receipt
            elif fallback and AUDIT in receipt:
                note |= receipt | {"id": f"{receipt['id']}{OF_THE_FALLBACK}"}
        return [self._outcome(*each) for each in judged]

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

    async def _score(self, records: list[Record]) -> Sequence[Finished | Unscored]:
        if not records:
            return []
        try:
            cases = await self._scoring.score(await self._collector.with_signals(records))
            if remark := unknown_value(self._manifest, records[0]):
                warn(f"A request: {remark}")
            if self._manifest.cascade:
                await self._collector.run_cascade(cases)
            return list(map(self._finished, cases))
        except Exception as error:
            return [Unscored.because_of(error)] * len(records)

    def _finished(self, case: Case) -> Finished:
        record = self._collector.with_its_calls(case.record)
        return Finished(record, case.standing, under_policy(self._policy, case.verdict))

    def _note(self, choice: ReplyChoice, answer: Finished | Unscored) -> Json:
        """Return a choice's `knowwhen` object, which has the action that the policy takes."""
        manifest, trims = self._manifest, self._policy.name == "trim"
        has_promise = manifest.decides or (trims and manifest.part_guarantee)
        if isinstance(answer, Unscored):
            if not answer.is_answer and self._policy.name in WITHHOLDING:
                self._relay.tell_of_unscored_calls()
            action = action_for(self._policy, None) if answer.is_answer else "answered"
            unscored = {"confidence": None, "action": action, "unscored": answer.reason}
            return unscored | _not_guaranteed(UNSCORED) if has_promise else unscored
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
            left_out |= {"guaranteed", "not_guaranteed_because", "promised_risk"}
        note |= {name: cell for name, cell in answer.reply_fields().items() if name not in left_out}
        if manifest.cascade or self._collector.calls:
            note[SAMPLE_CALLS] = self._collector.calls
        return note

    def _trimmed(self, answer: Finished) -> str:
        parts = answer.verdict.parts or ()
        return trimmed(answer.record.answer, parts, is_structured=self.prompt.is_structured)

    def _outcome(self, choice: ReplyChoice, answer: Finished | Unscored, note: Json) -> Outcome:
        """Return what the client gets for one choice."""
        policy, is_structured = self._policy, self.prompt.is_structured
        if note["action"] in ("abstained", "escalated"):
            message = MESSAGE if policy.message is None else policy.message
            return Outcome(note, replacement=message, as_refusal=is_structured)
        if isinstance(answer, Unscored):
            return Outcome(note)
        content, text, parts = choice.content, answer.record.answer, answer.verdict.parts or ()
        is_structured |= any(part.path for part in parts)
        if policy.name == "trim" and content and not is_structured:
            content = self._trimmed(answer)  # What was not scored is not passed on.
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


async def _gathered(
    upstream: Upstream, chunks: Chunks, stream: StreamedReply
) -> AsyncGenerator[tuple[Json, bool]]:
    """Add each chunk to the stream, and yield it with whether a choice has ended by then."""
    has_ended = False
    async with aclosing(chunks):
        async for chunk in chunks:
            has_ended |= stream.add(chunk)
            yield chunk, has_ended
    for chunk in stream.missing_ends() if upstream.said_done else ():
        yield chunk, stream.add(chunk)
    if stream.whole() is None:
        raise upstream.cut_off()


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
