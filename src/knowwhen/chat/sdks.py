"""Calls through a provider's SDK, and replies in its types. OpenAI's and Anthropic's are alike."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import copy
from functools import cache
from importlib import import_module
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, Self, cast

import pydantic

from knowwhen.chat.apis.interface import Json, SdkMethod
from knowwhen.chat.apis.shapes import only
from knowwhen.chat.scoring import Awaited
from knowwhen.chat.upstream import Chunks
from knowwhen.models.remote.api_errors import ApiError

# Arguments of the SDK that are not fields of the request.
CALL_OPTIONS = ("extra_headers", "extra_query", "timeout")


class SdkUpstream:
    """The calls to the SDK for one call of `create`, whose arguments it turns into a request.

    With a blocking client these coroutines never suspend, so they need no event loop.
    """

    said_done = False  # The SDKs do not tell.

    def __init__(self, client: Any, sdk: SdkMethod, arguments: Json, *, is_async: bool) -> None:
        self._create_of: Callable[[Any], Any] = attrgetter(f"{sdk.resource}.create")
        self._client, self._is_async, self._package = client, is_async, import_module(sdk.package)
        left_out = self._package.NotGiven | self._package.Omit
        given = {
            name: value for name, value in arguments.items() if not isinstance(value, left_out)
        }
        self._options = {name: given.pop(name) for name in CALL_OPTIONS if name in given}
        extra = given.pop("extra_body", None) or {}
        self._argument_names = given.keys()
        self.request = {name: _plain(value) for name, value in given.items()} | dict(extra)

    def at(self, client: Any) -> Self:
        """Return the way to another endpoint. Extra headers stay behind, as they may hold a key."""
        other = copy(self)
        other._client, other._options = client, only(self._options, ("timeout",))
        return other

    async def complete(self, request: Json) -> Json:
        return cast(Json, _plain(await self._send(request)))

    sample = complete

    async def stream(self, request: Json) -> Chunks:
        return self._chunks(await self._send(request))

    def api_error(self, error: Exception) -> ApiError | None:
        if not isinstance(error, self._package.APIStatusError):
            return None
        return ApiError.from_body(error.status_code, error.response.text)

    def cut_off(self) -> Exception:
        kind = getattr(self._package, "OpenAIError", None) or self._package.AnthropicError
        return cast(Exception, kind("The stream ended before the answer did."))

    async def _send(self, request: Json) -> Any:
        # The SDK may have no argument for a field that the relay added.
        extra = dict(request)
        named = {name: extra.pop(name) for name in self._argument_names if name in extra}
        reply = self._create_of(self._client)(**named, extra_body=extra, **self._options)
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


class SdkStream:
    """A stand-in for the SDK's `Stream` or `AsyncStream`."""

    def __init__(self, first: Json, rest: Chunks, sdk: SdkMethod, *, is_async: bool) -> None:
        self._waiting, self._rest, self._sdk, self._is_async = [first], rest, sdk, is_async

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        chunk = self._waiting.pop() if self._waiting else await anext(self._rest)
        return as_sdk_object(self._sdk, self._sdk.chunk, chunk)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return without_a_loop(anext(self))
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self) -> Awaitable[None] | None:
        return self._rest.aclose() if self._is_async else without_a_loop(self._rest.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._rest.aclose()


def without_a_loop(work: Awaitable[Awaited]) -> Awaited:
    """Run a coroutine that never suspends, and return its result."""
    try:
        work.__await__().send(None)
    except StopIteration as done:
        return cast(Awaited, done.value)
    raise AssertionError("A blocking client has nothing to wait for.")


def _plain(value: Any) -> Any:
    """Turn the SDK's objects into dicts, and its iterables into lists that can be sent twice."""
    if isinstance(value, pydantic.BaseModel):
        return value.model_dump(by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):  # A turn may hold the blocks of an earlier reply.
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return value


def as_sdk_object(sdk: SdkMethod, type_name: str, body: Json) -> Any:
    """Build a reply or a chunk as the SDK does, without validating it."""
    return _holder_of(sdk.package, type_name).construct(held=body).held


@cache
def _holder_of(package: str, type_name: str) -> Any:
    """Return a model with one field of this type, as only a field can be a union of events."""
    base = import_module(package).BaseModel
    return pydantic.create_model("Holder", __base__=base, held=(resolve_name(type_name), ...))
