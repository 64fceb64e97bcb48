"""The interface of a chat API, which keeps a provider's JSON from the rest of the package."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from knowwhen.errors import warn
from knowwhen.models.remote.api_errors import ApiError
from knowwhen.records.completions import Completion
from knowwhen.records.record import Row

# In a request it holds fields of the record, and in a response what was found and done.
KNOWWHEN_FIELD = "knowwhen"

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Prompt:
    """What a client's request asks."""

    chat: Row  # What it has of a record: `question`, `context`, `steps`, `tools` and so on.
    model: str
    is_streamed: bool = False
    is_structured: bool = False  # The client expects JSON, or insists on a call.


@dataclass(frozen=True, slots=True)
class Unscored:
    """The reason why a choice has no confidence."""

    reason: str
    is_answer: bool = True  # False for a call that the calibrator cannot judge, which passes.

    @classmethod
    def because_of(cls, error: Exception) -> Self:
        """Warn of an unexpected error, and leave the answer's fate to the policy."""
        warn(f"Scoring failed ({type(error).__name__}: {str(error)[:200]}).")
        return cls("scoring failed")


@dataclass(frozen=True, slots=True)
class ReplyChoice:
    """One of the answers in a reply. Most replies have a single one."""

    completion: Completion | Unscored
    is_refusal: bool = False  # The model or the provider's filter declined to answer.
    content: str = ""  # The text that the client would get. A refusal may be all that there is.
    model: str = ""  # As the reply names it.


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the client is to get for one choice."""

    note: Json  # What was found and done.
    replacement: str | None = None  # The message that stands in place of a withheld answer.
    as_refusal: bool = False  # Send that as a refusal, since the client could not parse it.
    is_edited: bool = False  # The replacement is the answer itself, marked or trimmed.
    suffix: str = ""  # What to say after the answer, if that is text.


@dataclass(frozen=True, slots=True)
class SdkMethod:
    """Where a provider's SDK has an API's `create`, and the types that it returns."""

    resource: str  # The attributes that lead from the client to `create`, with dots between.
    reply: str  # As "module:name", since the SDK need not be installed.
    chunk: str

    @property
    def package(self) -> str:
        return self.reply.partition(".")[0]


class StreamedReply(Protocol):
    """A reply that is put together from its chunks as they arrive."""

    def add(self, chunk: Json) -> bool:
        """Take the next chunk, and tell whether it ends a choice."""

    def whole(self) -> Json | None:
        """Return the reply as if it had not been streamed, or None if it is unfinished."""

    def missing_ends(self) -> list[Json]:
        """Return the chunks that a server left out before it said that the stream was done."""
        return []

    def rewrite(self, held: list[Json], outcomes: Sequence[Outcome]) -> list[Json]:
        """Apply the outcomes to the chunks that were held back, as `ChatApi.rewrite` does."""


class ChatApi(Protocol):
    """One provider's form of requests, replies, streams, errors and keys."""

    provider: str  # Its name in messages.
    route: str  # The path after /v1, on the proxy and on the upstream alike.
    required_fields: tuple[str, ...]  # Of a request, for the service's /docs.
    passed_headers: tuple[str, ...]  # Prefixes of the provider's headers, which pass both ways.
    error_event: str | None  # The name of the server-sent event that carries an error.
    end_of_stream: str | None  # The data of the event that follows the last chunk.
    sdk: SdkMethod | None  # None: `wrap` does not cover it.

    def read_request(self, request: Json) -> Prompt:
        """Read a client's request, or raise an InputError that names the faulty field."""

    def with_model(self, request: Json, model: str) -> Json:
        """Return the same request for another model."""
        return request | {"model": model}

    def with_messages(self, request: Json, messages: Sequence[Mapping[str, str]]) -> Json:
        """Return the request with other turns, for a reply in plain text and without tools."""

    def for_a_sample(
        self, request: Json, number: int, temperature: float | None, params: Mapping[str, Any]
    ) -> Json:
        """Return the request for sample `number`, from 1: one answer, and not streamed.

        It is sampled with `generate`'s temperature and `params`, and not with the client's.
        """

    def with_logprobs(self, request: Json, top_tokens: int) -> Json | None:
        """Ask for log-probabilities, or return None if the client did or the API has none."""
        return None

    def without_logprobs(self, body: Json) -> Json:
        """Return a reply or a chunk without the log-probabilities that `with_logprobs` added."""
        return body

    def refuses_logprobs(self, error: ApiError) -> bool:
        """Tell whether an error is about the fields that `with_logprobs` added."""
        return False

    def kind_of(self, request: Json) -> object:
        """Return the settings that may decide whether a request can have log-probabilities."""
        return sorted(name for name, value in request.items() if value), request.get("model")

    def is_reply(self, body: Json) -> bool:
        """Tell whether a body has the shape of this API's replies."""

    def read_reply(self, body: Json) -> list[ReplyChoice]:
        """Read a whole reply. A choice that cannot be read is `Unscored`, and raises nothing."""

    def rewrite(self, body: Json, outcomes: Sequence[Outcome]) -> Json:
        """Apply an outcome to each choice, leaving nothing that could quote a withheld answer."""

    def annotated(self, body: Json, fields: Json) -> Json:
        """Add `confidence` and `knowwhen` to a reply or a chunk, and where frameworks keep them."""
        return body | fields

    def new_stream(self, request: Json) -> StreamedReply:
        """Begin to put a streamed reply together."""

    def event_name(self, chunk: Json) -> str | None:
        """Return the name of the server-sent event that carries a chunk, if the API has names."""

    def error_in(self, body: Json) -> Json | None:
        """Return the error that a reply or a chunk is, for all its successful status."""
        return body if body.get("error") else None

    def error_body(self, status: int, code: str, message: str, param: str | None) -> Json:
        """Write an error as the provider does."""

    def key_headers(self, key: str) -> dict[str, str]:
        """Return the headers that give the upstream a key."""
