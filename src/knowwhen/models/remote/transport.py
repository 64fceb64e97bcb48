"""One HTTP exchange with an endpoint, through the OpenAI SDK."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from knowwhen.errors import InputError, setting
from knowwhen.models import DEFAULT_KEY_VARIABLE
from knowwhen.models.interface import Request
from knowwhen.models.remote.api_errors import redacted
from knowwhen.models.specs import OPENAI_URL, Endpoint, address_of, url_of

CONNECT_SECONDS = 10.0
# By name, as the SDK's releases use different HTTP libraries.
NEVER_CONNECTED = frozenset({"ConnectError", "ConnectTimeout", "ProxyError"})


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A response of any status, with its body as text."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def json(self) -> Any:
        """Return the decoded body, or None if it is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None


@dataclass(frozen=True, slots=True)
class NoResponse:
    """A call that got no response: it timed out, or its connection failed."""

    cause: str
    connected: bool = True
    timed_out: bool = False


class Transport:
    """The HTTP client of one endpoint. It never retries."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        key, url = _api_key(endpoint), urlsplit(url_of(endpoint))
        self.has_key = bool(key)
        query = dict(parse_qsl(url.query))
        self._secrets = (key, url.password or "", *query.values())
        self._client = openai.OpenAI(
            api_key=key or "none",  # The SDK insists on one, even for a server that has no keys.
            base_url=url._replace(query="", fragment="").geturl(),
            default_query=query,
            timeout=openai.Timeout(
                endpoint.timeout, connect=min(endpoint.timeout, CONNECT_SECONDS)
            ),
            max_retries=0,
        )
        # The SDK imports a route on first use, which would slow the first call.
        route = self._client.chat.completions if endpoint.chat else self._client.completions
        self._create: Any = route.with_streaming_response.create

    def send(self, request: Request, parameters: Mapping[str, Any]) -> HttpResponse | NoResponse:
        chat, body = self._endpoint.chat, {**self._endpoint.params, **parameters}
        asked = {"messages": request.as_messages()} if chat else {"prompt": request.as_text()}
        return self._exchange(self._create(model=self._endpoint.name, extra_body=body, **asked))

    def list_models(self) -> HttpResponse | NoResponse:
        models = self._client.models.with_streaming_response
        return self._exchange(models.list(timeout=min(self._endpoint.timeout, CONNECT_SECONDS)))

    def redact(self, text: str) -> str:
        """Hide the key, which some servers repeat. Any body that is shown must pass here."""
        return redacted(text, self._secrets)

    def close(self) -> None:
        self._client.close()

    def _exchange(self, call: Any) -> HttpResponse | NoResponse:
        """Make a call, and read its body in parts.

        A body that trickles in would never trip the SDK's own timeout.
        """
        deadline = time.monotonic() + self._endpoint.timeout
        late = NoResponse(f"no reply within {self._endpoint.timeout:g} s", timed_out=True)
        try:
            with call as response:
                body = bytearray()
                for part in response.iter_bytes():
                    if time.monotonic() > deadline and not part.strip():
                        return late
                    body += part
                return HttpResponse(
                    response.status_code, body.decode(errors="replace"), response.headers
                )
        except openai.APIStatusError as error:
            return HttpResponse(error.status_code, error.response.text, error.response.headers)
        except Exception as error:  # While a body is read, the HTTP library's errors come through.
            cause = error.__cause__ if isinstance(error, openai.APIConnectionError) else error
            if cause is error and not type(error).__module__.startswith("http"):
                raise
            kind = type(cause).__name__
            if "Timeout" in kind and kind not in NEVER_CONNECTED:
                return late
            return NoResponse(
                self.redact(str(cause) or kind), connected=kind not in NEVER_CONNECTED
            )


def _api_key(endpoint: Endpoint) -> str:
    """Return the key from the environment, or "" for a server that may need none."""
    variable = endpoint.api_key_env
    key = os.environ.get(variable, "").strip()
    if not key and variable != DEFAULT_KEY_VARIABLE:
        # Not quoted, since it may be the key itself, given by mistake.
        raise InputError(
            f"{setting('api_key_env')} names no environment variable that is set. Put the key in a "
            "variable, and give that variable's name."
        )
    if not key and address_of(endpoint) == OPENAI_URL:
        raise InputError(
            f"{variable} is not set. Put your key in it, or give {setting('base_url')}."
        )
    if not key.isascii() or not key.isprintable():
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    return key
