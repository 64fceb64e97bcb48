"""The proxy's routes, which put the relay between an HTTP client and the upstream."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, suppress
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from knowwhen.chat.apis.interface import KNOWWHEN_FIELD, ChatApi, Json
from knowwhen.chat.apis.registry import CHAT_APIS, DEFAULT_API
from knowwhen.chat.apis.shapes import object_in
from knowwhen.chat.policies import Policy
from knowwhen.chat.reading import ChatReader
from knowwhen.chat.relay import Exchange, Relay
from knowwhen.chat.upstream import Chunks
from knowwhen.errors import InputError
from knowwhen.serving.errors import HttpError, as_http_error, encoded, json_response
from knowwhen.serving.service import Service, ServiceScoring
from knowwhen.serving.upstream import EVENT_STREAM, HttpUpstream, UpstreamCalls

Wanted = TypeVar("Wanted")

IN_HEADERS, LONGEST_HEADER = ("confidence", "action", "decision", "guaranteed", "id"), 256


class Proxy(Relay):
    """A relay that is reached by HTTP, and that calls its upstream by HTTP."""

    def __init__(
        self,
        upstream: HttpUpstream,
        policy: Policy,
        reader: ChatReader,
        stronger: HttpUpstream | None = None,
    ) -> None:
        super().__init__(policy, reader)
        self.upstream, self.stronger = upstream, stronger or upstream

    async def close(self) -> None:
        for upstream in {self.upstream, self.stronger}:
            await upstream.client.aclose()

    async def pass_on(self, route: str, request: Request, body: Json | None = None) -> Response:
        """Pass on a request that writes no answer. Its headers tell whose API it is in."""
        names = list(request.headers)
        speaking = (
            api for api in CHAT_APIS if any(n.startswith(api.passed_headers) for n in names)
        )
        calls = UpstreamCalls(self.upstream, next(speaking, DEFAULT_API), request.headers)
        reply = await _while_wanted(request, calls.fetch(route, body))
        return json_response(reply, calls.reply_headers)

    async def chat(self, api: ChatApi, request: Request, body: Json, service: Service) -> Response:
        service.check_queue(1)  # Now, before the call is paid for.
        calls = UpstreamCalls(self.upstream, api, request.headers)
        fallback = UpstreamCalls(self.stronger, api, request.headers)
        try:
            exchange = Exchange(self, api, body, calls, ServiceScoring(service), fallback)
        except InputError as error:
            raise HttpError(400, "invalid_field", str(error)) from None
        # A stream's status waits for its first chunk, so that an earlier fault can have its own.
        chunks = exchange.streamed() if exchange.prompt.is_streamed else None
        first = await _while_wanted(request, anext(chunks) if chunks else exchange.whole())
        headers = (fallback.reply_headers or calls.reply_headers) | _verdict_headers(first)
        return (
            _EventStream(api, first, chunks, headers) if chunks else json_response(first, headers)
        )


def _verdict_headers(reply: Json) -> dict[str, str]:
    """Repeat the verdict in headers, for a framework that drops unknown fields."""
    told = object_in(reply, KNOWWHEN_FIELD) | {"confidence": reply.get("confidence")}
    found = {name: told[name] for name in IN_HEADERS if told.get(name) is not None}
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in found.items()}
    return {
        f"x-knowwhen-{name}": quote(text, errors="replace")  # An id may be the client's own.
        for name, text in texts.items()
        if len(text) <= LONGEST_HEADER
    }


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
