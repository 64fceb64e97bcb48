"""The proxy's routes, which put the relay between an HTTP client and the upstream."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, suppress
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from knowwhen.chat.apis.interface import ChatApi, Json
from knowwhen.chat.apis.registry import DEFAULT_API
from knowwhen.chat.policies import Policy
from knowwhen.chat.reading import ChatReader
from knowwhen.chat.relay import Exchange, Relay
from knowwhen.chat.upstream import Chunks
from knowwhen.errors import InputError
from knowwhen.serving.errors import HttpError, as_http_error, encoded, json_response
from knowwhen.serving.service import Service, ServiceScoring
from knowwhen.serving.upstream import EVENT_STREAM, HttpUpstream, UpstreamCalls

Wanted = TypeVar("Wanted")


class Proxy(Relay):
    """A relay that is reached by HTTP, and that calls its upstream by HTTP."""

    def __init__(self, upstream: HttpUpstream, policy: Policy, reader: ChatReader) -> None:
        super().__init__(policy, reader)
        self.upstream = upstream

    async def models(self, request: Request) -> Response:
        calls = UpstreamCalls(self.upstream, DEFAULT_API, request.headers)
        return json_response(await calls.fetch("/models"))

    async def chat(self, api: ChatApi, request: Request, body: Json, service: Service) -> Response:
        service.check_queue(1)  # Now, before the call is paid for.
        calls = UpstreamCalls(self.upstream, api, request.headers)
        try:
            exchange = Exchange(self, api, body, calls, ServiceScoring(service))
        except InputError as error:
            raise HttpError(400, "invalid_field", str(error)) from None
        if not exchange.prompt.is_streamed:
            reply = await _while_wanted(request, exchange.whole())
            return json_response(reply, calls.reply_headers)
        # The status waits for the first chunk, so that an earlier fault can have its own.
        chunks = exchange.streamed()
        first = await _while_wanted(request, anext(chunks))
        return _EventStream(api, first, chunks, calls.reply_headers)


async def _while_wanted(request: Request, work: Awaitable[Wanted]) -> Wanted:
    """Await the work, but cancel it if the client leaves, so that no more is paid for."""
    task, disconnect = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise HttpError(499, "client_left", "The client closed the connection.")
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()
        await asyncio.gather(task, disconnect, return_exceptions=True)


class _EventStream(StreamingResponse):
    """Chunks as server-sent events. An error in mid-stream becomes the last event."""

    def __init__(self, api: ChatApi, first: Json, rest: Chunks, headers: dict[str, str]) -> None:
        unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(self._events(api, first), 200, headers | unbuffered, EVENT_STREAM)
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest):
            with suppress(HttpError):  # The client left, and the status is already sent.
                await _while_wanted(Request(scope, receive), self.stream_response(send))

    async def _events(self, api: ChatApi, first: Json) -> AsyncIterator[bytes]:
        yield _event(encoded(first), api.event_name(first))
        try:
            async for chunk in self._rest:
                yield _event(encoded(chunk), api.event_name(chunk))
        except Exception as error:
            yield _event(as_http_error(error).body(api), api.error_event)
        else:
            if api.end_of_stream:
                yield _event(api.end_of_stream.encode())


def _event(data: bytes, name: str | None = None) -> bytes:
    """Write one event. Line breaks from the upstream must not begin another."""
    fields = [f"event: {name}".encode()] if name else []
    return (
        b"\n".join(b" ".join(line.splitlines()) for line in [*fields, b"data: " + data]) + b"\n\n"
    )
