"""What every request passes before its route: the key, the limits, and the counters."""

import asyncio
import hmac
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from knowwhen.records.limits import MEGABYTE
from knowwhen.serving import Limits
from knowwhen.serving.errors import HttpError, as_http_error
from knowwhen.serving.metrics import ServiceMetrics

GUARDED = "/v1/"
BODY_SECONDS = 60
LARGEST_BODIES_AT_ONCE = 8
THIS_MACHINE = re.compile(r"(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|::1|\[::1\])(?::\d+)?")


class Gate:
    """Middleware that admits a request under /v1/, and reads its body into `scope["body"]`."""

    def __init__(
        self, app: ASGIApp, key: str | None, limits: Limits, metrics: ServiceMetrics
    ) -> None:
        self._app, self._key, self._limits, self._metrics = app, key, limits, metrics
        self._largest_body = int(limits.max_body * MEGABYTE)
        self._open_requests = self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(GUARDED):
            await self._app(scope, receive, send)
            return
        started, status, parts = time.perf_counter(), 0, list[bytes]()

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._open_requests += 1
        try:
            self._admit(scope)
            if await self._read(receive, parts):
                scope["body"] = b"".join(parts)
                await self._app(scope, receive, send_noting_status)
        except Exception as error:
            response = as_http_error(error).response(scope["path"])
            if not status:
                await response(scope, receive, send_noting_status)
        finally:
            self._open_requests -= 1
            self._held_bytes -= sum(map(len, parts))
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.count_request(route, status, time.perf_counter() - started)

    def _admit(self, scope: Scope) -> None:
        """Refuse a request for what its headers say, or because too many are open."""
        headers = Headers(scope=scope)
        if (
            not self._key
            and "origin" in headers
            and not _is_from_our_page(headers, scope["server"][0])
        ):
            message = "Pages of other sites may not call a service that has no --api-key."
            raise HttpError(403, "other_origin", message)
        bearer = headers.get("authorization", "").partition(" ")[2].strip()
        sent = (bearer or headers.get("x-api-key", "")).encode("latin-1")
        if self._key and not hmac.compare_digest(sent, self._key.encode()):
            message = "The key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
            raise HttpError(401, "invalid_api_key", message)
        if self._open_requests > self._limits.max_requests:
            raise HttpError(503, "overloaded", "Too many requests are open. Try again shortly.")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self._largest_body:
            limit = f"{self._limits.max_body:g} MB"
            message = f"The body has over {limit}. Send less at once, or raise --max-body."
            raise HttpError(413, "body_too_large", message)

    async def _read(self, receive: Receive, parts: list[bytes]) -> bool:
        """Read the body into `parts`, and tell whether the client stayed to its end."""
        size = 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    parts.append(part := message.get("body", b""))
                    size, self._held_bytes = size + len(part), self._held_bytes + len(part)
                    self._check_size(size)
                    if self._held_bytes > LARGEST_BODIES_AT_ONCE * max(
                        self._largest_body, MEGABYTE
                    ):
                        raise HttpError(
                            503, "overloaded", "Too much is waiting. Try again shortly."
                        )
                    if not message.get("more_body"):
                        return True
        except TimeoutError:
            raise HttpError(408, "slow_body", f"The body took over {BODY_SECONDS} s.") from None
        return False


def _is_from_our_page(headers: Headers, address: str) -> bool:
    """Tell whether a browser's request comes from the service's own page.

    Any page can make a browser call localhost, even by pointing its site's name there.
    """
    site = headers["origin"].partition("://")[2]
    is_disguised = THIS_MACHINE.fullmatch(address) and not THIS_MACHINE.fullmatch(site)
    return site == headers.get("host") and not is_disguised
