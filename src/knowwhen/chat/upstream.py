"""The way from a relay to the model, which is HTTP in the proxy and the SDK in `wrap`."""

from collections.abc import AsyncGenerator
from typing import Protocol

from knowwhen.chat.apis.interface import Json
from knowwhen.models.remote.api_errors import ApiError

Chunks = AsyncGenerator[Json]


class Upstream(Protocol):
    """The way to the model, for one client's request."""

    said_done: bool  # Whether the last stream ended with its API's mark for that.

    async def complete(self, request: Json) -> Json:
        """Return the reply that the client may get."""

    async def sample(self, request: Json) -> Json:
        """Return a reply of which the client is to see nothing, not even its headers."""

    async def stream(self, request: Json) -> Chunks:
        """Return once the reply has begun, so that a refusal of the request is raised here."""

    def api_error(self, error: Exception) -> ApiError | None:
        """Return what an exception says, if it is the endpoint's refusal of a request."""

    def cut_off(self) -> Exception:
        """Return the exception for a stream that ended before its answer did."""
