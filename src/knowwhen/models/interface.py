"""What every back end is asked, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from knowwhen.records.completions import Completion

DEFAULT_TOP_P = "default top_p"  # Among what a reply says was `rejected`: it was set to 1.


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
