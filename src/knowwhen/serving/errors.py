"""What a client is told when its request cannot be served, in the form of OpenAI's errors."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from knowwhen.errors import warn

JSON = "application/json"
KINDS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
RETRY_SOON = {"retry-after": "1"}


class HttpError(Exception):
    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        super().__init__(body.decode(errors="replace"))
        self.status, self.body, self.headers = status, body, headers

    def response(self) -> Response:
        return Response(self.body, self.status, {"content-type": JSON, **self.headers})


def refusal(status: int, code: str, message: str, param: str | None = None) -> HttpError:
    kind = KINDS.get(status, "invalid_request_error" if status < 500 else "server_error")
    error = {"message": message, "type": kind, "param": param, "code": code}
    headers = RETRY_SOON if status in (429, 503) else {}
    return HttpError(status, encoded({"error": error}), headers)


def as_http_error(error: Exception) -> HttpError:
    if isinstance(error, HttpError):
        return error
    warn(f"A request failed ({type(error).__name__}: {str(error)[:200]}).")
    return refusal(500, "internal_error", "The service failed. See its output.")


def encoded(content: object) -> bytes:
    """ASCII, since JSON can bring in half of a surrogate pair, which UTF-8 cannot hold."""
    return json.dumps(content, separators=(",", ":")).encode()


def json_response(content: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encoded(content), headers=headers, media_type=JSON)
