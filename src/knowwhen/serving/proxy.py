"""`/v1/chat/completions`: a relay between an HTTP client and the upstream."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import aclosing, suppress
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from knowwhen.calibrator.calibrator import Calibrator
from knowwhen.chat.exchanges import Json, Reader
from knowwhen.chat.policies import Policy
from knowwhen.chat.relay import Chunks, Passage, Relay
from knowwhen.errors import InputError
from knowwhen.serving.errors import HttpError, as_http_error, encoded, json_response, refusal
from knowwhen.serving.service import Service, Visit
from knowwhen.serving.upstream import Call, HttpUpstream

Value = TypeVar("Value")


class Proxy:
    def __init__(self, upstream: HttpUpstream, policy: Policy, reader: Reader) -> None:
        self.upstream, self.relay = upstream, Relay(policy, reader)

    def check(self, calibrator: Calibrator) -> None:
        self.relay.check(calibrator)

    async def models(self, request: Request) -> Response:
        return json_response(await Call(self.upstream, request.headers).fetch("GET", "/models"))

    async def chat(self, request: Request, body: Json, service: Service) -> Response:
        service.check_room(1)  # Now, before the call is paid for.
        call = Call(self.upstream, request.headers)
        try:
            passage = Passage(self.relay, body, call, Visit(service, service.served))
        except InputError as error:
            raise refusal(400, "invalid_field", str(error)) from None
        if not body.get("stream"):
            return json_response(await _while_wanted(request, passage.whole()), call.headers)
        # The status waits for the first chunk, so that an earlier fault can have its own.
        chunks = passage.streamed()
        return _Events(await _while_wanted(request, anext(chunks)), chunks, call.headers)


async def _while_wanted(request: Request, work: Awaitable[Value]) -> Value:
    """Stop paying for an answer once its client has left."""
    task, left = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise refusal(499, "client_left", "The client closed the connection.")
        return task.result()
    finally:
        task.cancel()
        left.cancel()
        await asyncio.gather(task, left, return_exceptions=True)


class _Events(StreamingResponse):
    def __init__(self, first: Json, rest: Chunks, headers: dict[str, str]) -> None:
        unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(self._lines(first), 200, headers | unbuffered, "text/event-stream")
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest):
            with suppress(HttpError):  # The client left, and the status is already sent.
                await _while_wanted(Request(scope, receive), self.stream_response(send))

    async def _lines(self, first: Json) -> AsyncIterator[bytes]:
        yield _event(encoded(first))
        try:
            async for chunk in self._rest:
                yield _event(encoded(chunk))
        except Exception as error:
            yield _event(as_http_error(error).body)
        else:
            yield _event(b"[DONE]")


def _event(data: bytes) -> bytes:
    return b"data: " + b" ".join(data.splitlines()) + b"\n\n"
