"""The errors that the service sends, each in the form of the API that was called."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from knowwhen.chat.apis.interface import ChatApi
from knowwhen.chat.apis.registry import CHAT_APIS, DEFAULT_API
from knowwhen.errors import warn

JSON = "application/json"


class HttpError(Exception):
    """A request that cannot be served. `param` names the faulty field."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        self.status, self.code, self.message, self.param = status, code, message, param
        self.headers = {"retry-after": "1"} if status in (429, 503) else {}
        self.upstream_body: bytes | None = None  # The upstream's own error, which passes as it is.

    def __str__(self) -> str:
        return self.body(DEFAULT_API).decode(errors="replace")

    def body(self, api: ChatApi) -> bytes:
        written = api.error_body(self.status, self.code, self.message, self.param)
        return self.upstream_body or encoded(written)

    def response(self, path: str) -> Response:
        """Return the error as the client of that path expects it."""
        api = next((api for api in CHAT_APIS if path == f"/v1{api.route}"), DEFAULT_API)
        return Response(self.body(api), self.status, {"content-type": JSON, **self.headers})


def as_http_error(error: Exception) -> HttpError:
    """Turn an unexpected error into a 500, whose cause only the service's output tells."""
    if isinstance(error, HttpError):
        return error
    warn(f"A request failed ({type(error).__name__}: {str(error)[:200]}).")
    return HttpError(500, "internal_error", "The service failed. See its output.")


def encoded(content: object) -> bytes:
    """Write JSON in ASCII, since it may hold half of a surrogate pair, which UTF-8 cannot."""
    return json.dumps(content, separators=(",", ":")).encode()


def json_response(content: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encoded(content), headers=headers, media_type=JSON)
