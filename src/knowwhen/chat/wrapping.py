"""The proxy's policies around an OpenAI client, with no server."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from typing import Any, Self, TypeVar, cast

import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from knowwhen.calibrator.calibrator import Calibrator, cases, manifest_of
from knowwhen.calibrator.refining.refiner import Case
from knowwhen.chat.drawing import NARROWING
from knowwhen.chat.exchanges import OWN_KEY, Json, Reader
from knowwhen.chat.policies import Policy
from knowwhen.chat.relay import Chunks, Passage, Relay
from knowwhen.errors import InputError
from knowwhen.models.remote.api_errors import Complaint
from knowwhen.records.record import Record, Row
from knowwhen.storage.files import StrPath

Client = TypeVar("Client", openai.OpenAI, openai.AsyncOpenAI)
Value = TypeVar("Value")

OF_THE_CALL = ("extra_headers", "extra_query", "timeout")  # The SDK's arguments that are no field.


def wrap(
    client: Client,
    calibrator: Calibrator,
    policy: Policy | str = "annotate",
    *,
    template: StrPath | None = None,
    whole_replies: bool = False,
) -> Client:
    """Return a client whose `chat.completions.create` scores each answer and applies the policy.

    Responses get `confidence` and `knowwhen`, as from the proxy. Everything else is the client's.
    """
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(f"A {type(client).__name__} cannot be wrapped. Give an OpenAI client.")
    chosen = policy if isinstance(policy, Policy) else Policy(policy)
    relay = Relay(chosen, Reader(template, whole_replies=whole_replies))
    relay.check(calibrator)
    return cast(Client, _wrapped(client, calibrator, relay))


def _wrapped(client: Any, calibrator: Calibrator, relay: Relay) -> "_Overlay":
    is_async = isinstance(client, openai.AsyncOpenAI)
    scoring = _InProcess(calibrator, is_async=is_async)

    async def create(**arguments: Any) -> Any:
        given = {name: value for name, value in arguments.items() if not _is_left_out(value)}
        upstream = _Sdk(client, {name: given.pop(name) for name in OF_THE_CALL if name in given})
        extra = dict(given.pop("extra_body", None) or {})
        upstream.extra = extra.keys() - {OWN_KEY}
        turns = [_plain(own) for own in given.get("messages", ())]
        request = given | {"messages": turns} | extra
        passage = Passage(relay, request, upstream, scoring)
        if not request.get("stream"):
            return ChatCompletion.construct(**await passage.whole())
        chunks = passage.streamed()
        return _Stream(await anext(chunks), chunks, is_async=is_async)

    def with_options(**options: Any) -> _Overlay:
        return _wrapped(client.with_options(**options), calibrator, relay)

    def unscored(*_: object, **__: object) -> None:
        raise InputError("This would bypass the policy. Call `chat.completions.create`.")

    call = create if is_async else lambda **arguments: _finish(create(**arguments))
    completions = _Overlay(client.chat.completions, create=call, parse=unscored, stream=unscored)
    chat = _Overlay(client.chat, completions=completions)
    beta = _Beta(client, chat=chat)
    return _Overlay(client, chat=chat, beta=beta, with_options=with_options, copy=with_options)


class _InProcess:
    """Scores with no log and no counters."""

    def __init__(self, calibrator: Calibrator, *, is_async: bool) -> None:
        self._calibrator, self._is_async = calibrator, is_async
        self.manifest = manifest_of(calibrator)

    async def open(self, records: Sequence[Record]) -> list[Case]:
        if self._is_async:
            return await asyncio.to_thread(cases, self._calibrator, records)
        return cases(self._calibrator, records)

    async def keep(self, cases: Sequence[Case]) -> list[Row]:
        return [{} for _ in cases]

    def count_action(self, note: Json) -> None:
        pass

    def count_sample(self, is_drawn: bool) -> None:
        pass


class _Overlay:
    def __init__(self, beneath: Any, **own: object) -> None:
        vars(self).update(own, _beneath=beneath)

    def __getattr__(self, name: str) -> Any:
        if name in ("with_raw_response", "with_streaming_response"):
            raise AttributeError(
                f"`{name}` would bypass the policy. Use the client that was wrapped."
            )
        return getattr(self._beneath, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._beneath.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._beneath.close()


class _Beta(_Overlay):
    """The SDK has `chat` here too. The rest of `beta` takes seconds to import, so it waits."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_Overlay(self._beneath.beta), name)


class _Sdk:
    """With a blocking client these coroutines never suspend, so they need no event loop."""

    def __init__(self, client: Any, options: Json) -> None:
        self._client, self._options = client, options
        self._is_async = isinstance(client, openai.AsyncOpenAI)
        self.extra: set[str] = set()

    async def complete(self, request: Json) -> Json:
        return cast(Json, _plain(await self._send(request)))

    aside = complete

    async def stream(self, request: Json) -> Chunks:
        return self._chunks(await self._send(request))

    def complaint(self, error: Exception) -> Complaint | None:
        if not isinstance(error, openai.APIStatusError):
            return None
        return Complaint.from_body(error.status_code, error.response.text)

    def cut_off(self) -> Exception:
        return openai.OpenAIError("The stream ended before the answer did.")

    async def _send(self, request: Json) -> Any:
        # A sample's request may have fields that the SDK has no argument for.
        is_extra = {*self.extra, *NARROWING}.__contains__
        named = {name: value for name, value in request.items() if not is_extra(name)}
        extra = {name: value for name, value in request.items() if is_extra(name)}
        reply = self._client.chat.completions.create(**named, extra_body=extra, **self._options)
        return await reply if self._is_async else reply

    async def _chunks(self, stream: Any) -> Chunks:
        if self._is_async:
            async with stream:
                async for chunk in stream:
                    yield _plain(chunk)
        else:
            with stream:
                for chunk in stream:
                    yield _plain(chunk)


class _Stream:
    """Stands in for the SDK's `Stream`, or its `AsyncStream`."""

    def __init__(self, first: Json, rest: Chunks, *, is_async: bool) -> None:
        self._waiting, self._rest, self._is_async = [first], rest, is_async

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ChatCompletionChunk:
        chunk = self._waiting.pop() if self._waiting else await anext(self._rest)
        return ChatCompletionChunk.construct(**chunk)

    def __iter__(self) -> Iterator[ChatCompletionChunk]:
        return self

    def __next__(self) -> ChatCompletionChunk:
        try:
            return _finish(anext(self))
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self) -> Awaitable[None] | None:
        return self._rest.aclose() if self._is_async else _finish(self._rest.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._rest.aclose()


def _finish(work: Awaitable[Value]) -> Value:
    try:
        work.__await__().send(None)
    except StopIteration as done:
        return cast(Value, done.value)
    raise AssertionError("A blocking client has nothing to wait for.")


def _plain(value: Any) -> Any:
    return value.to_dict(warnings=False) if isinstance(value, openai.BaseModel) else value


def _is_left_out(value: object) -> bool:
    return isinstance(value, openai.NotGiven | openai.Omit)
