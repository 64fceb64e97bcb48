"""The proxy's one way out: HTTP to the upstream that it was started with."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any
from urllib.parse import urlsplit

import httpx2

from knowwhen.chat.exchanges import Json
from knowwhen.chat.relay import Chunks
from knowwhen.errors import InputError, check_range
from knowwhen.models import DEFAULT_KEY_VARIABLE
from knowwhen.models.remote.api_errors import Complaint
from knowwhen.models.remote.transport import CONNECT_SECONDS, SHORTEST_SECRET
from knowwhen.models.specs import Endpoint, address_of, url_of
from knowwhen.records.limits import MEGABYTE
from knowwhen.serving import DEFAULT_TIMEOUT
from knowwhen.serving.errors import JSON, HttpError, encoded, refusal

CHAT = "/chat/completions"
LARGEST_REPLY = 256 * MEGABYTE
PASSED_UP = ("openai-", "x-client-request-id", "x-request-id", "traceparent", "user-agent")
PASSED_DOWN = ("openai-", "x-request-id", "retry-after", "x-ratelimit-", "x-should-retry")


class HttpUpstream:
    def __init__(
        self,
        url: str,
        own_key: str | None,
        api_key_env: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        check_range("--timeout", timeout, 0.01, 86_400)
        try:
            endpoint = Endpoint("upstream", url or "-")
        except InputError:
            raise InputError(
                "--upstream is not a web address. Write it like http://localhost:11434/v1."
            ) from None
        self.address, self.timeout = address_of(endpoint), timeout
        self._url = urlsplit(url_of(endpoint))
        # With neither setting, clients bring their own keys, and none of ours is spent on them.
        self._forwards_keys = not own_key and not api_key_env
        self._key = "" if self._forwards_keys else _key(api_key_env, own_key)
        self.client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        )

    def url(self, route: str) -> str:
        return self._url._replace(path=self._url.path.rstrip("/") + route, fragment="").geturl()

    def headers(self, sent: Mapping[str, str]) -> dict[bytes, bytes]:
        wanted = (*PASSED_UP, "authorization", "api-key") if self._forwards_keys else PASSED_UP
        headers = {name: value for name, value in sent.items() if name.startswith(wanted)}
        headers |= {"authorization": f"Bearer {self._key}"} if self._key else {}
        headers["content-type"] = JSON
        return {name.encode(): value.encode("latin-1") for name, value in headers.items()}

    def redacted(self, body: bytes) -> bytes:
        """Some servers repeat the key that they refuse."""
        is_secret = len(self._key) >= SHORTEST_SECRET
        return body.replace(self._key.encode(), b"[hidden]") if is_secret else body


def _key(variable: str | None, own_key: str | None) -> str:
    key = os.environ.get(variable or DEFAULT_KEY_VARIABLE, "").strip()
    if variable and not key:
        raise InputError(
            "--api-key-env names no environment variable that is set. Put the upstream's key in a "
            "variable, and give that variable's name."
        )
    if key and key == own_key:
        raise InputError("The service's key is the upstream's too. Give --api-key another.")
    if not key.isascii() or not key.isprintable():
        raise InputError("The upstream's key holds characters that no key has. Copy it again.")
    return key


class Call:
    """The calls made for one client's request."""

    def __init__(self, upstream: HttpUpstream, sent: Mapping[str, str]) -> None:
        self._upstream, self._sent = upstream, upstream.headers(sent)
        self.headers: dict[str, str] = {}  # Those of the last reply that the client may want.

    async def complete(self, request: Json) -> Json:
        return await self.fetch("POST", CHAT, encoded(request))

    async def aside(self, request: Json) -> Json:
        return await copy(self).complete(request)  # Its headers are not the client's.

    async def fetch(self, method: str, route: str, content: bytes | None = None) -> Json:
        with self._explaining():
            async with asyncio.timeout(self._upstream.timeout):
                body = await _whole(await self._open(method, route, content))
        return self._checked(body, "choices" if route == CHAT else None)

    async def stream(self, request: Json) -> Chunks:
        with self._explaining():
            return self._chunks(await self._open("POST", CHAT, encoded(request)))

    def complaint(self, error: Exception) -> Complaint | None:
        return Complaint.from_body(error.status, str(error)) if type(error) is HttpError else None

    def cut_off(self) -> Exception:
        return refusal(502, "upstream_cut_off", "The upstream's reply ended before the answer did.")

    async def _open(self, method: str, route: str, content: bytes | None) -> httpx2.Response:
        client, url = self._upstream.client, self._upstream.url(route)
        request = client.build_request(method, url, content=content, headers=self._sent)
        request.headers.pop("cookie", None)  # The jar is shared by all clients.
        response = await client.send(request, stream=True, follow_redirects=False)
        received = response.headers.items()
        self.headers = {n: v for n, v in received if n.startswith(PASSED_DOWN) and v.isascii()}
        if response.is_success:
            return response
        body = self._upstream.redacted(await _whole(response))
        if response.is_error and _json(body) is not None:
            raise HttpError(response.status_code, body, self.headers)
        complaint = Complaint.from_body(response.status_code, body.decode(errors="replace"))
        error = refusal(
            response.status_code if response.is_error else 502,
            "upstream_error",
            f"The upstream answered {complaint}",
        )
        raise HttpError(error.status, error.body, self.headers)

    async def _chunks(self, response: httpx2.Response) -> Chunks:
        try:
            with self._explaining():
                async for data in _events(response, self._upstream.timeout):
                    if data.strip() == b"[DONE]":
                        return
                    yield self._checked(data)
        finally:
            await response.aclose()

    def _checked(self, body: bytes, needed: str | None = None) -> Json:
        content = _json(body)
        if isinstance(content, dict) and content.get("error"):
            raise HttpError(502, encoded(_json(self._upstream.redacted(body))), self.headers)
        if not isinstance(content, dict) or (needed and not isinstance(content.get(needed), list)):
            message = (
                "The upstream's reply is not OpenAI's kind. Check that --upstream ends in /v1."
            )
            raise refusal(502, "upstream_error", message)
        return content

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError):
            raise refusal(502, "upstream_down", "The upstream cannot be reached.") from None
        except (TimeoutError, httpx2.TimeoutException):
            message = f"The upstream sent no answer within {self._upstream.timeout:g} s."
            raise refusal(504, "upstream_timeout", message) from None
        except httpx2.HTTPError:
            raise self.cut_off() from None


async def _parts(response: httpx2.Response) -> AsyncIterator[bytes]:
    size = 0
    async for part in response.aiter_bytes():
        if (size := size + len(part)) > LARGEST_REPLY:
            message = f"The upstream's reply has over {LARGEST_REPLY // MEGABYTE} MB."
            raise refusal(502, "upstream_error", message)
        yield part


async def _whole(response: httpx2.Response) -> bytes:
    try:
        return b"".join([part async for part in _parts(response)])
    finally:
        await response.aclose()


async def _events(response: httpx2.Response, timeout: float) -> AsyncIterator[bytes]:
    """Yield the data of server-sent events. Comments that keep a line open do not count as life."""
    now = asyncio.get_running_loop().time
    rest, data, deadline = b"", list[bytes](), now() + timeout
    async for part in _parts(response):
        *lines, rest = (rest + part).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:"))
            elif not line.strip() and data:
                yield b"\n".join(data)
                data, deadline = [], now() + timeout
        if now() > deadline:
            raise TimeoutError
    if data:  # What `rest` holds was cut off.
        yield b"\n".join(data)


def _json(body: bytes) -> Any:
    try:
        return json.loads(body.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
