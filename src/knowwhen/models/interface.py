"""What every back end is asked, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

Ending = Literal["stop", "length", "refused", "filtered"]
# "unopened": the prompt held the opening tag, so only the closing one shows that the model thought.
Thought = Literal["none", "marked", "unopened"]
# The most that OpenAI's text completions give. The signals that are read from them depend on it.
TOP_TOKENS = 5


class Message(NamedTuple):
    """A turn of a chat."""

    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """A prompt, and how to complete it."""

    prompt: str
    max_tokens: int
    system: str | None = None
    temperature: float = 0.0
    n: int = 1  # A back end may return fewer completions, but at least one.
    stop: tuple[str, ...] = ()  # Saves tokens. A completion may still hold one of these.
    logprobs: bool = False
    top_logprobs: bool = False  # Also give those of the likeliest other tokens.
    seed: int = 0
    history: tuple[Message, ...] = ()  # The turns between the system message and the prompt.

    def as_text(self) -> str:
        return "\n\n".join(message["content"] for message in self.as_messages())

    def as_messages(self) -> list[dict[str, str]]:
        turns = (("system", self.system), *self.history, ("user", self.prompt))
        return [{"role": role, "content": text} for role, text in turns if text]


class TopToken(NamedTuple):
    """One of the likeliest tokens at a position, with its log-probability."""

    text: str
    logprob: float


class Token(NamedTuple):
    """A token's place in a completion's text. One that is only white space has no width."""

    start: int
    end: int
    logprob: float | None  # None: the endpoint sent a placeholder.
    alternatives: tuple[TopToken, ...] = ()  # The likeliest first, without this token itself.


@dataclass(frozen=True, slots=True)
class Completion:
    """One text that a model wrote, with why it ended and what is known of its tokens."""

    text: str  # Without the thinking.
    ending: Ending = "stop"
    thought: Thought = "none"
    thinking: str = ""  # Empty too when the endpoint hides it.
    tokens: tuple[Token, ...] = ()

    @property
    def is_withheld(self) -> bool:
        """Whether the model refused, or a content filter stopped it."""
        return self.ending in ("refused", "filtered")

    def tokens_of(self, start: int, end: int) -> tuple[Token, ...]:
        """Return the tokens of `text[start:end]`, or none unless each has its log-probability."""
        inside = tuple(token for token in self.tokens if token.start < end and token.end > start)
        covered = start < end and bool(inside) and inside[-1].end >= end
        return inside if covered and all(token.logprob is not None for token in inside) else ()


@dataclass(frozen=True, slots=True)
class Reply:
    """The outcome of one call."""

    completions: tuple[Completion, ...]
    prompt_tokens: int = 0
    completion_tokens: int = 0
    served_model: str = ""  # As the endpoint names it.
    rejected: tuple[str, ...] = ()  # Parameters that had to be left out.


@dataclass(frozen=True, slots=True)
class Failure:
    """A call that gave nothing, for a reason that need not touch other calls."""

    reason: str
    too_long: bool = False  # The prompt's own fault, so no sign that the model is in trouble.


class Backend(Protocol):
    """Something that completes prompts: an endpoint's client, or a loaded model.

    `complete` may run in `concurrency` threads, each given about `batch_size` completions.
    """

    concurrency: int
    batch_size: int
    is_billed: bool  # A call under way is then worth waiting for.

    def complete(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        """Return one outcome for each request. Raise InputError if no request can succeed."""

    def cancel(self) -> None:
        """Make running calls return soon, without giving up any that is being paid for."""

    def close(self) -> None: ...


class CancelledError(Exception):
    """The run is stopping, so this call was not made."""
