"""`wrap`: the proxy's policies around an OpenAI client, with no server."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any, Self, TypeVar, cast

import openai

from knowwhen.calibrator.calibrator import Calibrator, manifest_of
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.summary import NOT_PROBABILITIES
from knowwhen.chat.apis.interface import ChatApi, Json, SdkMethod
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.chat.policies import Policy
from knowwhen.chat.reading import ChatReader
from knowwhen.chat.relay import Exchange, Relay
from knowwhen.chat.scoring import Awaited, Scoring
from knowwhen.chat.upstream import Chunks
from knowwhen.errors import InputError, warn
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.records.record import Record
from knowwhen.storage.files import StrPath

Client = TypeVar("Client", openai.OpenAI, openai.AsyncOpenAI)

# Arguments of the SDK that are not fields of the request.
CALL_OPTIONS = ("extra_headers", "extra_query", "timeout")


def wrap(
    client: Client,
    calibrator: Calibrator,
    policy: Policy | str = "annotate",
    *,
    template: StrPath | None = None,
    whole_replies: bool = False,
) -> Client:
    """Return a client whose `chat.completions.create` scores each answer and applies a policy.

    Its responses, whole or streamed, gain the fields `confidence` and `knowwhen`, as from the
    proxy. The second says whether the decision is `guaranteed`, and names any `missing_signals`.
    `parse`, `stream` and raw responses would bypass the policy, so they raise an error.
    Other routes are the client's own.

    Args:
        client: An `OpenAI` or `AsyncOpenAI` client, which is left as it is.
        calibrator: The calibrator that scores the answers.
        policy: What to do with an answer: a `Policy`, or the name of one.
        template: The form of the user's turn, as text or a file, if that holds more than the
            question. An example is "Passages: {context} Question: {question}".
        whole_replies: Score all of a reply, and not only the answer that `generate` would read
            from it. Use it if the calibrator was fitted on whole replies.

    Returns:
        An object that is used in the client's place.

    Raises:
        InputError: The client is not OpenAI's, the template is faulty, or the policy needs a
            threshold that the calibrator lacks.

    Example:
        >>> import openai
        >>> client = knowwhen.wrap(openai.OpenAI(api_key="key"), knowwhen.load("calibrator"))
        >>> messages = [{"role": "user", "content": "What is the capital of France?"}]
        >>> response = client.chat.completions.create(model="fake", messages=messages)
        >>> response.choices[0].message.content, 0 < response.confidence < 1
        ('Paris', True)
    """
    if not isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        raise InputError(f"A {type(client).__name__} cannot be wrapped. Give an OpenAI client.")
    chosen = policy if isinstance(policy, Policy) else Policy(policy)
    relay = Relay(chosen, ChatReader(template, whole_replies=whole_replies))
    relay.check(calibrator)
    if not manifest_of(calibrator).calibrated:
        warn(NOT_PROBABILITIES)
    kind = _ThreadedScoring if isinstance(client, openai.AsyncOpenAI) else _BlockingScoring
    return cast(Client, _wrapped(client, kind(calibrator), relay))


def _wrapped(client: Any, scoring: Scoring, relay: Relay) -> "_Overlay":
    """Lay each chat API's `create` over the client's, and close the ways round it."""
    is_async = isinstance(client, openai.AsyncOpenAI)

    async def create(api: ChatApi, sdk: SdkMethod, /, **arguments: Any) -> Any:
        upstream = _SdkUpstream(client, sdk, arguments)
        exchange = Exchange(relay, api, upstream.request, upstream, scoring)
        if not exchange.prompt.is_streamed:
            return sdk.reply.construct(**await exchange.whole())
        chunks = exchange.streamed()
        return _SdkStream(await anext(chunks), chunks, sdk, is_async=is_async)

    def create_blocking(api: ChatApi, sdk: SdkMethod, /, **arguments: Any) -> Any:
        return _without_a_loop(create(api, sdk, **arguments))

    def refuse(sdk: SdkMethod, /, *_: object, **__: object) -> None:
        raise InputError(f"This would bypass the policy. Call `{'.'.join(sdk.resource)}.create`.")

    def with_options(**options: Any) -> _Overlay:
        return _wrapped(client.with_options(**options), scoring, relay)

    resources: dict[str, object] = {}
    for api in CHAT_APIS:
        if sdk := api.sdk:
            scored = partial(create if is_async else create_blocking, api, sdk)
            layer: dict[str, object] = dict.fromkeys(("parse", "stream"), partial(refuse, sdk))
            layer["create"] = scored
            for depth in range(len(sdk.resource), 0, -1):  # From the innermost attribute out.
                path = sdk.resource[:depth]
                layer = {path[-1]: _Overlay(reduce(getattr, path, client), **layer)}
            resources |= layer
    beta = _BetaOverlay(client, **resources)
    return _Overlay(client, **resources, beta=beta, with_options=with_options, copy=with_options)


class _ThreadedScoring(Scoring):
    """Scores in a thread, so that an async client's event loop is not held up."""

    async def score(self, records: Sequence[Record]) -> list[Case]:
        return await asyncio.to_thread(self.pipeline.score, records)


class _BlockingScoring(Scoring):
    """Gives each call for a signal a thread, since a blocking client has no event loop."""

    async def gather(self, calls: Sequence[Awaitable[Awaited]]) -> list[Awaited]:
        with ThreadPoolExecutor(len(calls)) as threads:
            return list(threads.map(_without_a_loop, calls))


class _Overlay:
    """An object of the SDK with some of its attributes replaced."""

    def __init__(self, beneath: Any, **replacements: object) -> None:
        vars(self).update(replacements, _beneath=beneath)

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


class _BetaOverlay(_Overlay):
    """The client's `beta`, which has `chat` too. The rest takes seconds to import, so it waits."""

    def __getattr__(self, name: str) -> Any:
        return getattr(_Overlay(self._beneath.beta), name)


class _SdkUpstream:
    """The calls to the SDK for one call of `create`, whose arguments it turns into a request.

    With a blocking client these coroutines never suspend, so they need no event loop.
    """

    def __init__(self, client: Any, sdk: SdkMethod, arguments: Json) -> None:
        self._create: Callable[..., Any] = reduce(getattr, sdk.resource, client).create
        self._is_async = isinstance(client, openai.AsyncOpenAI)
        left_out = openai.NotGiven | openai.Omit
        given = {
            name: value for name, value in arguments.items() if not isinstance(value, left_out)
        }
        self._options = {name: given.pop(name) for name in CALL_OPTIONS if name in given}
        extra = given.pop("extra_body", None) or {}
        self._argument_names = given.keys()
        self.request = {name: _plain(value) for name, value in given.items()} | dict(extra)

    async def complete(self, request: Json) -> Json:
        return cast(Json, _plain(await self._send(request)))

    sample = complete

    async def stream(self, request: Json) -> Chunks:
        return self._chunks(await self._send(request))

    def api_error(self, error: Exception) -> ApiError | None:
        if not isinstance(error, openai.APIStatusError):
            return None
        return ApiError.from_body(error.status_code, error.response.text)

    def cut_off(self) -> Exception:
        return openai.OpenAIError("The stream ended before the answer did.")

    async def _send(self, request: Json) -> Any:
        # The SDK may have no argument for a field that the relay added.
        extra = dict(request)
        named = {name: extra.pop(name) for name in self._argument_names if name in extra}
        reply = self._create(**named, extra_body=extra, **self._options)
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


class _SdkStream:
    """A stand-in for the SDK's `Stream` or `AsyncStream`."""

    def __init__(self, first: Json, rest: Chunks, sdk: SdkMethod, *, is_async: bool) -> None:
        self._waiting, self._rest, self._sdk, self._is_async = [first], rest, sdk, is_async

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> openai.BaseModel:
        chunk = self._waiting.pop() if self._waiting else await anext(self._rest)
        return self._sdk.chunk.construct(**chunk)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> openai.BaseModel:
        try:
            return _without_a_loop(anext(self))
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self) -> Awaitable[None] | None:
        return self._rest.aclose() if self._is_async else _without_a_loop(self._rest.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._rest.aclose()


def _without_a_loop(work: Awaitable[Awaited]) -> Awaited:
    """Run a coroutine that never suspends, and return its result."""
    try:
        work.__await__().send(None)
    except StopIteration as done:
        return cast(Awaited, done.value)
    raise AssertionError("A blocking client has nothing to wait for.")


def _plain(value: Any) -> Any:
    """Turn the SDK's objects into dicts, and its iterables into lists that can be sent twice."""
    if isinstance(value, openai.BaseModel):
        return value.to_dict(warnings=False)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_plain(item) for item in value]
    return value
