"""One chat completion on its way from a model to a client, through a policy.

The proxy and the library's wrapper both run this, each with its own way to call and to score.
"""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Protocol, TypeVar

from knowwhen.calibrator.calibrator import Calibrator, manifest_of
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.refining.refiner import Case
from knowwhen.calibrator.verdicts import Verdict, cascade_fields, verdict_on
from knowwhen.calibrator.watch import unknown_value
from knowwhen.chat.chunks import Assembly, as_chunks, by_choice, choices_of, index_of, part_of
from knowwhen.chat.drawing import CALLS_FIELD, Drawing, NoSampleError
from knowwhen.chat.exchanges import OWN_KEY, Json, Reader, Unscored
from knowwhen.chat.policies import MESSAGE, Policy, action_for, check_fits, may_withhold, phrase_for
from knowwhen.errors import warn
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL, describe
from knowwhen.generation.rivals import MARGINS
from knowwhen.models.interface import TOP_TOKENS
from knowwhen.models.remote.api_errors import Complaint
from knowwhen.records.record import Record, Row

LOGPROBS = {"logprobs": True, "top_logprobs": 1}
# Any other field might quote an answer that is withheld.
NEUTRAL_FIELDS = ("id", "object", "created", "model", "usage", "service_tier", "system_fingerprint")
MOST_REFUSALS_REMEMBERED, SECONDS_REMEMBERED = 256, 600
FROM_RIVALS = frozenset(NAMED_SIGNAL + name for name in MARGINS)
NOT_IN_A_REPLY = ("samples", "stated_confidence", NAMED_SIGNAL, COLUMN)

Chunks = AsyncGenerator[Json]
Reply = TypeVar("Reply")


Result = tuple[Verdict, Row]  # With what the log says of the row.


class Scoring(Protocol):
    """A calibrator, and whoever keeps account of its work."""

    @property
    def manifest(self) -> Manifest: ...

    async def open(self, records: Sequence[Record]) -> list[Case]: ...

    async def keep(self, cases: Sequence[Case]) -> list[Row]:
        """Return what the log says of each."""

    def count_action(self, note: Json) -> None: ...

    def count_sample(self, is_drawn: bool) -> None: ...


class Upstream(Protocol):
    async def complete(self, request: Json) -> Json: ...

    async def aside(self, request: Json) -> Json:
        """Like `complete`, for a reply of which the client is to see nothing."""

    async def stream(self, request: Json) -> Chunks:
        """Return once the reply has begun, so that a refusal of the request is raised here."""

    def complaint(self, error: Exception) -> Complaint | None:
        """Return what an error says, if it is the endpoint's refusal of a request."""

    def cut_off(self) -> Exception: ...


class Relay:
    def __init__(self, policy: Policy, reader: Reader) -> None:
        self.policy, self.reader = policy, reader
        self._refused: dict[int, float] = {}  # Until when each kind goes without logprobs.

    def is_refused_logprobs(self, request: Json) -> bool:
        return bool(self._refused) and self._refused.get(_kind(request), 0) > time.monotonic()

    def note_refusal(self, request: Json) -> None:
        if len(self._refused) >= MOST_REFUSALS_REMEMBERED:
            self._refused.clear()
        self._refused[_kind(request)] = time.monotonic() + SECONDS_REMEMBERED

    def check(self, calibrator: Calibrator) -> None:
        check_fits(self.policy, calibrator)
        manifest = manifest_of(calibrator)
        if (column := manifest.by_column) not in (None, "model") and not self.reader.finds(column):
            warn(
                f"The calibrator was fitted --by {column}, so each request must give that: "
                f'extra_body={{"{OWN_KEY}": {{"{column}": ...}}}}.'
            )
        wanted = (name for name in manifest.signals if name not in FROM_RIVALS)
        if beyond := [name for name in wanted if name.startswith(NOT_IN_A_REPLY)]:
            warn(
                f"The calibrator uses {describe(beyond)}, which no single reply has. Unless "
                f"requests give that in '{OWN_KEY}', answers are scored from the rest, and no "
                "guarantee covers them. Fit on rows without it"
                f"{', or with --cascade to have samples drawn' * ('samples' in beyond)}."
            )


def _kind(request: Json) -> int:
    """A refusal that one request's settings caused must not cost the others their signal."""
    named = sorted(name for name, value in request.items() if value)
    return hash(repr([named, request.get("model"), request.get("reasoning_effort")]))


class Passage:
    def __init__(self, relay: Relay, request: Json, upstream: Upstream, scoring: Scoring) -> None:
        self._relay, self._policy, self._manifest = relay, relay.policy, scoring.manifest
        self._upstream, self._scoring = upstream, scoring
        self._asked = relay.reader.asked(request, scoring.manifest)
        self._request = {name: value for name, value in request.items() if name != OWN_KEY}
        self._is_structured = part_of(request, "response_format").get("type") not in (None, "text")
        self._hides_logprobs = False
        self._spent: Json = {}
        self.notes: list[Json] = []  # What was found and done, for each choice.

    async def whole(self) -> Json:
        body = await self._call(self._upstream.complete)
        await self._judge(body)
        if self._is_escalated:
            return self._noted(await self._upstream.complete(self._stronger))
        body, choices = self._cleaned(body), []
        for choice, note in zip(choices_of(body), self.notes, strict=True):
            if note["action"] == "abstained":
                choice, body = self._abstention(choice), _neutral(body)
            elif phrase := self._phrase(choice, note):
                choice["message"]["content"] += phrase
            choices.append(choice | {OWN_KEY: note} if len(self.notes) > 1 else choice)
        return self._noted(body | {"choices": choices} if choices else body)

    async def streamed(self) -> Chunks:
        """Pass chunks on as they come, until a choice ends or if the policy may withhold one."""
        assembly, held, is_holding = Assembly(), [], may_withhold(self._policy)
        async with aclosing(await self._call(self._upstream.stream)) as chunks:
            async for chunk in chunks:
                assembly.add(chunk)
                is_holding = is_holding or any(c.get("finish_reason") for c in choices_of(chunk))
                if is_holding:
                    held.append(self._cleaned(chunk))
                else:
                    yield self._cleaned(chunk)
        if not assembly.is_finished:
            raise self._upstream.cut_off()
        await self._judge(body := assembly.body())
        if not self._is_escalated:
            for chunk in self._ending(body, held):
                yield chunk
            return
        assembly = Assembly()
        async with aclosing(await self._upstream.stream(self._stronger)) as chunks:
            async for chunk in chunks:
                assembly.add(chunk)
                yield self._noted(chunk)
        if not assembly.is_finished:
            raise self._upstream.cut_off()

    def _ending(self, body: Json, held: list[Json]) -> list[Json]:
        found = {
            index_of(c): (c, note) for c, note in zip(body["choices"], self.notes, strict=True)
        }
        if any(note["action"] == "abstained" for note in self.notes):
            # The SDK's `stream` needs the choices to begin in order.
            own, held, head = by_choice(held), [], _neutral(body)
            for index, (choice, note) in found.items():
                is_kept = note["action"] != "abstained"
                held += own[index] if is_kept else as_chunks(head, self._abstention(choice))
            held = [*map(_neutral, held), *([head | {"choices": []}] if "usage" in head else [])]
        for part in (part for chunk in held for part in choices_of(chunk)):
            if part.get("finish_reason") and index_of(part) in found:
                choice, note = found.pop(index_of(part))
                if phrase := self._phrase(choice, note):
                    delta = part_of(part, "delta")
                    part["delta"] = delta | {"content": (delta.get("content") or "") + phrase}
                part |= {OWN_KEY: note} if len(self.notes) > 1 else {}
        return list(map(self._noted, held))

    async def _call(self, send: Callable[[Json], Awaitable[Reply]]) -> Reply:
        request, is_used = self._request, "likelihood" in self._manifest.signals
        if not is_used or request.get("logprobs") or self._relay.is_refused_logprobs(request):
            return await send(request)
        rivals = {"top_logprobs": TOP_TOKENS} if FROM_RIVALS & self._manifest.signals.keys() else {}
        try:
            self._hides_logprobs = True
            return await send(request | LOGPROBS | rivals)
        except Exception as error:
            complaint = self._upstream.complaint(error)
            if not complaint or not complaint.blamed(LOGPROBS):
                raise
        reply = await send(request)
        self._relay.note_refusal(request)
        warn("The endpoint refuses log-probabilities for some requests, which are scored without.")
        return reply

    async def _judge(self, body: Json) -> None:
        choices = choices_of(body)
        read = [self._read(body, choice) for choice in choices]
        records = [own for own in read if isinstance(own, Record)]
        results: list[Result | Unscored]
        try:
            results = list(await self._score(records)) if records else []
        except Exception as error:  # The policy says what becomes of the answer.
            results = [_failure(error)] * len(records)
        for choice, own in zip(choices, read, strict=True):
            self.notes.append(
                self._note(choice, results.pop(0) if isinstance(own, Record) else own)
            )
        # If another choice is good enough, no call is spent.
        is_mixed = len({note["action"] for note in self.notes}) > 1
        for note in self.notes:
            if is_mixed and note["action"] == "escalated":
                note["action"] = "abstained"
            self._scoring.count_action(note)

    async def _score(self, records: Sequence[Record]) -> list[Result]:
        cases, manifest = await self._scoring.open(records), self._manifest
        if remark := unknown_value(manifest, records[0]):
            warn(f"A request: {remark}")
        if manifest.cascade:
            drawing = Drawing(self._request, manifest, self._sample, self._scoring.count_sample)
            await drawing.settle(cases)
            self._spent = {CALLS_FIELD: drawing.calls}
        receipts = await self._scoring.keep(cases)
        return [
            (verdict_on(c, manifest.guarantee), r) for c, r in zip(cases, receipts, strict=True)
        ]

    async def _sample(self, request: Json) -> str:
        body = await self._upstream.aside(request)
        read = self._read(body, next(iter(choices_of(body)), {}))
        if isinstance(read, Unscored):
            raise NoSampleError(read.reason)
        return read.answer

    def _read(self, body: Json, choice: Json) -> Record | Unscored:
        model = str(self._request.get("model") or "")
        try:
            return self._relay.reader.answered(self._asked, model, body, choice, self._manifest)
        except Exception as error:
            return _failure(error)

    def _note(self, choice: Json, result: Result | Unscored) -> Json:
        if isinstance(result, Unscored):
            action = action_for(self._policy, None) if result.is_answer else "answered"
            return {"confidence": None, "action": action, "unscored": result.reason}
        message, (verdict, receipt) = part_of(choice, "message"), result
        is_refusal = message.get("refusal") or choice.get("finish_reason") == "content_filter"
        # A refusal is not to be got round by asking another model.
        is_bare_refusal = is_refusal and not message.get("content")
        action = "answered" if is_bare_refusal else action_for(self._policy, verdict)
        action = "abstained" if is_refusal and action == "escalated" else action
        note = {"confidence": verdict.confidence, "decision": verdict.decision, "action": action}
        note |= cascade_fields(verdict) | self._spent
        # Feedback on what the client sees instead would mislabel the logged answer.
        return note | receipt if action == "answered" else note

    @property
    def _is_escalated(self) -> bool:
        return any(note["action"] == "escalated" for note in self.notes)

    @property
    def _stronger(self) -> Json:
        return self._request | {"model": self._policy.escalate_to}

    def _noted(self, body: Json) -> Json:
        note = next(iter(self.notes), {"confidence": None, "unscored": "the reply has no choice"})
        confidence = note["confidence"] if note.get("action") == "answered" else None
        return body | {"confidence": confidence, OWN_KEY: note}

    def _phrase(self, choice: Json, note: Json) -> str:
        text = part_of(choice, "message").get("content")
        if note["confidence"] is None or note["action"] != "answered" or self._is_structured:
            return ""
        phrase = phrase_for(self._policy, note["confidence"])
        return f"\n\n{phrase}" if phrase and text and isinstance(text, str) else ""

    def _abstention(self, choice: Json) -> Json:
        """A client that awaits JSON knows a refusal, and could not parse the message."""
        text = MESSAGE if self._policy.message is None else self._policy.message
        said = {"content": None, "refusal": text} if self._is_structured else {"content": text}
        message = {"role": "assistant", **said}
        return {
            "index": index_of(choice),
            "message": message,
            "logprobs": None,
            "finish_reason": "stop",
        }

    def _cleaned(self, body: Json) -> Json:
        if self._hides_logprobs:
            for choice in choices_of(body):
                choice["logprobs"] = None
        return body


def _failure(error: Exception) -> Unscored:
    warn(f"Scoring failed ({type(error).__name__}: {str(error)[:200]}).")
    return Unscored("scoring failed")


def _neutral(body: Json) -> Json:
    return {name: body[name] for name in (*NEUTRAL_FIELDS, "choices") if name in body}
