"""The proxy's only way out: HTTP to an upstream that it was started with."""

import asyncio
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any
from urllib.parse import urlsplit

import httpx2

from knowwhen.chat.apis.interface import ChatApi, Json
from knowwhen.chat.upstream import Chunks
from knowwhen.errors import InputError, check_range
from knowwhen.models import DEFAULT_KEY_VARIABLE
from knowwhen.models.remote.api_errors import ApiError, redacted, status_in
from knowwhen.models.remote.transport import CONNECT_SECONDS
from knowwhen.models.specs import Endpoint, address_of, url_of
from knowwhen.records.limits import MEGABYTE
from knowwhen.serving import DEFAULT_TIMEOUT
from knowwhen.serving.errors import JSON, HttpError, encoded

EVENT_STREAM = "text/event-stream"
LARGEST_REPLY = 256 * MEGABYTE
# Prefixes of the headers that pass in each direction, beside the provider's own.
PASSED_UP = ("x-client-request-id", "x-request-id", "traceparent", "user-agent")
PASSED_DOWN = ("x-request-id", "retry-after", "x-ratelimit-", "x-should-retry")
OTHER_KEY_HEADERS = ("api-key", "authorization")  # Azure's, and that of Anthropic's tokens.
FLAGS, SECOND_FLAGS = ("--upstream", "--api-key-env"), ("--escalate-upstream", "--escalate-key-env")


class HttpUpstream:
    """The upstream's address and key, and the connections that all requests share."""

    def __init__(
        self,
        url: str,
        service_key: str | None,
        api_key_env: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        is_second: bool = False,
    ) -> None:
        """A second upstream, for the stronger model, gets no key but the one that is named."""
        flag, key_flag = SECOND_FLAGS if is_second else FLAGS
        check_range("--timeout", timeout, 0.01, 86_400)
        try:
            endpoint = Endpoint("upstream", url or "-")
        except InputError:
            raise InputError(
                f"{flag} is not a web address. Write it like http://localhost:11434/v1."
            ) from None
        self.address, self.timeout = address_of(endpoint), timeout
        self._url = urlsplit(url_of(endpoint))
        # With neither setting, clients bring their own keys, and none of ours is spent on them.
        self._forwards_keys = not (service_key or api_key_env or is_second)
        has_key = api_key_env or (service_key and not is_second)
        self._key = _upstream_key(api_key_env, service_key, key_flag) if has_key else ""
        self.client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        )

    def url(self, route: str) -> str:
        return self._url._replace(path=self._url.path.rstrip("/") + route, fragment="").geturl()

    def headers(self, api: ChatApi, from_client: Mapping[str, str]) -> dict[bytes, bytes]:
        """Return the headers to send: some of the client's, and its key or ours."""
        passed, key_headers = PASSED_UP + api.passed_headers, api.key_headers(self._key)
        if self._forwards_keys:
            passed += (*key_headers, *OTHER_KEY_HEADERS)
        headers = {name: value for name, value in from_client.items() if name.startswith(passed)}
        if self._key:
            headers |= key_headers
        headers["content-type"] = JSON
        return {name.encode(): value.encode("latin-1") for name, value in headers.items()}

    def redacted(self, body: bytes) -> bytes:
        """Hide our key in an error, since some servers repeat the key that they refuse."""
        return redacted(body.decode("latin-1"), [self._key]).encode("latin-1")


def _upstream_key(variable: str | None, service_key: str | None, flag: str) -> str:
    key = os.environ.get(variable or DEFAULT_KEY_VARIABLE, "").strip()
    if variable and not key:
        raise InputError(
            f"{flag} names no environment variable that is set. Put the upstream's key in a "
            "variable, and give that variable's name."
        )
    if key and key == service_key:
        raise InputError("The service's key is the upstream's too. Give --api-key another.")
    if not key.isascii() or not key.isprintable():
        raise InputError("The upstream's key holds characters that no key has. Copy it again.")
    return key


class UpstreamCalls:
    """The calls made for one client's request. Every failure is raised as an HttpError."""

    def __init__(self, upstream: HttpUpstream, api: ChatApi, headers: Mapping[str, str]) -> None:
        self._upstream, self._api, self._headers = upstream, api, upstream.headers(api, headers)
        self.reply_headers: dict[str, str] = {}  # Those of the last reply that the client gets.
        self.said_done = False

    async def complete(self, request: Json) -> Json:
        reply = await self.fetch(self._api.route, request)
        if not self._api.is_reply(reply):
            raise self._wrong_kind()
        return reply

    async def sample(self, request: Json) -> Json:
        return await copy(self).complete(request)  # The copy takes the reply's headers.

    async def fetch(self, route: str, request: Json | None = None) -> Json:
        """POST a request to a route, or GET the route if there is none."""
        with self._as_http_errors():
            async with asyncio.timeout(self._upstream.timeout):
                return self._decoded(await _read_body(await self._open(route, request)))

    async def stream(self, request: Json) -> Chunks:
        with self._as_http_errors():
            return self._chunks(await self._open(self._api.route, request))

    def api_error(self, error: Exception) -> ApiError | None:
        return ApiError.from_body(error.status, str(error)) if type(error) is HttpError else None

    def cut_off(self) -> Exception:
        message = "The upstream's reply ended before the answer did."
        return HttpError(502, "upstream_cut_off", message)

    async def _open(self, route: str, request: Json | None) -> httpx2.Response:
        """Send a request, and return the response before its body has been read."""
        client, url = self._upstream.client, self._upstream.url(route)
        method, content = ("GET", None) if request is None else ("POST", encoded(request))
        built = client.build_request(method, url, content=content, headers=self._headers)
        built.headers.pop("cookie", None)  # The jar is shared by all clients.
        if request and request.get("stream"):  # llama.cpp hangs up after one, without a word.
            built.headers["connection"] = "close"
        response = await client.send(built, stream=True, follow_redirects=False)
        passed = PASSED_DOWN + self._api.passed_headers
        self.reply_headers = {
            name: value
            for name, value in response.headers.items()
            if name.startswith(passed) and value.isascii()
        }
        if not response.is_success:
            raise self._passed_on(response.status_code, await _read_body(response))
        return response

    def _passed_on(self, status: int, body: bytes) -> HttpError:
        """Return the upstream's error for the client. One in JSON passes as it is."""
        body, is_redirect = self._upstream.redacted(body), not httpx2.codes.is_error(status)
        said = ApiError.from_body(status, body.decode(errors="replace"))
        message = f"The upstream answered {said}"
        error = HttpError(502 if is_redirect else status, "upstream_error", message)
        asked_to_wait = {"retry-after": str(math.ceil(said.wait))} if said.wait else {}
        error.headers = asked_to_wait | self.reply_headers
        if not is_redirect and _json_or_none(body) is not None:
            error.upstream_body = body
        return error

    async def _chunks(self, response: httpx2.Response) -> Chunks:
        """Yield the data of server-sent events. Keep-alive comments do not reset the timeout."""
        response.headers["content-type"] = EVENT_STREAM  # Not every server says so.
        events, size = aiter(httpx2.EventSource(response, max_event_size=LARGEST_REPLY)), 0
        try:
            with self._as_http_errors():
                while True:
                    async with asyncio.timeout(self._upstream.timeout):
                        event = await anext(events, None)
                        while event and not event.data:
                            event = await anext(events, None)
                    if event is None or event.data.strip() == self._api.end_of_stream:
                        self.said_done = event is not None
                        return
                    _check_size(size := size + len(event.data))
                    yield self._decoded(event.data.encode())
        finally:
            await response.aclose()

    def _decoded(self, body: bytes) -> Json:
        """Decode a reply or a chunk, which may be an error for all its successful status."""
        content = _json_or_none(body)
        if not isinstance(content, dict):
            raise self._wrong_kind()
        if error := self._api.error_in(content):
            raise self._passed_on(status_in(error) or 502, encoded(error))
        return content

    def _wrong_kind(self) -> HttpError:
        cause = f"The upstream's reply is not {self._api.provider}'s kind."
        return HttpError(502, "upstream_error", f"{cause} Check that --upstream ends in /v1.")

    @contextmanager
    def _as_http_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            raise HttpError(502, "upstream_down", "The upstream cannot be reached.") from None
        except (TimeoutError, httpx2.TimeoutException):
            message = f"The upstream sent no answer within {self._upstream.timeout:g} s."
            raise HttpError(504, "upstream_timeout", message) from None
        except httpx2.HTTPError:
            raise self.cut_off() from None


async def _read_body(response: httpx2.Response) -> bytes:
    body = bytearray()
    try:
        async for part in response.aiter_bytes():
            body += part
            _check_size(len(body))
    finally:
        await response.aclose()
    return bytes(body)


def _check_size(size: int) -> None:
    if size > LARGEST_REPLY:
        message = f"The upstream's reply has over {LARGEST_REPLY // MEGABYTE} MB."
        raise HttpError(502, "upstream_error", message)


def _json_or_none(body: bytes) -> Any:
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
