"""Which parameters an endpoint accepts, learned from what it rejects."""

import math
from collections.abc import Collection, Hashable, Mapping
from typing import Any

from knowwhen.models.interface import DEFAULT_TOP_P, Request
from knowwhen.models.remote.api_errors import (
    NEEDS_TOP_P,
    OVER_THE_CAP,
    PARAMETER_PATTERNS,
    ApiError,
)
from knowwhen.records.completions import TOP_TOKENS

MOST_STOP_SEQUENCES = 4
# Many servers lack these, and some do not say so. The answer is the same without them.
DISPENSABLE = ("logprobs", "n")

Parameters = dict[str, Any]


class Dialect:
    """The parameters that one endpoint has accepted and rejected so far.

    Threads share it without a lock, as it only ever learns more.
    """

    def __init__(self, *, chat: bool) -> None:
        self._chat = chat
        self._accepted: set[Hashable] = set()
        self._rejected: set[Hashable] = set()
        self._too_many_tokens = math.inf  # The lowest limit that was over the model's cap.

    def parameters(self, request: Request, without: Collection[str] = ()) -> Parameters:
        """Return the optional parameters to send, less those known to be rejected."""
        sent = {
            name: value
            for name, value in self._wanted(request).items()
            if _identity(name, value) not in self._rejected and name not in without
        }
        if "logprobs" not in sent:
            sent.pop("top_logprobs", None)
        if "max_tokens" not in sent and "max_completion_tokens" not in self._rejected:
            sent["max_completion_tokens"] = request.max_tokens
        if request.max_tokens >= self._too_many_tokens:
            sent = {name: value for name, value in sent.items() if not name.endswith("_tokens")}
        if self._needs_top_p(sent):
            sent["top_p"] = 1
        return sent

    def left_out(self, request: Request, sent: Parameters) -> tuple[str, ...]:
        """Name the parameters that the request called for and did not get."""
        met = {"top_logprobs", *(name.replace("max_completion_", "max_") for name in sent)}
        lacking = tuple(name for name in self._wanted(request) if name not in met)
        return (*lacking, DEFAULT_TOP_P) if self._needs_top_p(sent) else lacking

    def accept(self, sent: Parameters, without: Collection[str]) -> None:
        """Note a success. What was dropped on a guess proved to be the fault."""
        self._accepted.update(_identity(name, value) for name, value in sent.items())
        self._rejected.update(name for name in without if name not in self._accepted)

    def adapt(self, sent: Parameters, error: ApiError) -> bool:
        """Stop sending the parameter that an error blames. Tell whether it blames one."""
        name = error.blamed(self._unproven(sent))
        if name:
            self._rejected.add(_identity(name, sent[name]))
        return name is not None

    def adapt_values(self, sent: Parameters, error: ApiError) -> bool:
        """Meet an error that asks for other values. Tell whether it is such an error."""
        limit = sent.get("max_tokens") or sent.get("max_completion_tokens")
        if limit and error.says(OVER_THE_CAP):
            self._too_many_tokens = min(self._too_many_tokens, limit)
        elif sent.get("temperature") == 0 and "top_p" not in sent and error.says(NEEDS_TOP_P):
            self._rejected.add(DEFAULT_TOP_P)
        else:
            return False
        return True

    def _needs_top_p(self, sent: Parameters) -> bool:
        return sent.get("temperature") == 0 and DEFAULT_TOP_P in self._rejected

    def guess(self, sent: Parameters) -> str | None:
        """Name a parameter to try without, after an error that blames none."""
        return next((name for name in DISPENSABLE if name in self._unproven(sent)), None)

    def _unproven(self, sent: Parameters) -> list[str]:
        """Name the parameters that no successful call has had yet."""
        known = (name for name in sent if name in PARAMETER_PATTERNS)
        return [name for name in known if _identity(name, sent[name]) not in self._accepted]

    def _wanted(self, request: Request) -> Mapping[str, Any]:
        """Return the parameters that a request calls for, whether or not they are accepted."""
        wanted: Parameters = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        if request.stop:
            wanted["stop"] = list(request.stop[:MOST_STOP_SEQUENCES])
        if request.n > 1:
            wanted["n"] = request.n
        if request.temperature > 0:
            # It also keeps a gateway's cache from giving every sample the same reply.
            wanted["seed"] = request.seed
        if request.logprobs:
            # Some servers demand `top_logprobs`, and llama.cpp sends 20 a token unless told.
            name = "top_logprobs" if self._chat else "logprobs"
            wants_top = request.top_logprobs and _identity(name, TOP_TOKENS) not in self._rejected
            wanted |= {"logprobs": True, name: TOP_TOKENS if wants_top else 1}
        return wanted


def _identity(name: str, value: Any) -> Hashable:
    """Return the key under which a parameter is accepted or rejected.

    A model that rejects one temperature may well take another, or give fewer top tokens.
    """
    depends_on_value = name == "temperature" or (name.endswith("logprobs") and value > 1)
    return (name, value) if depends_on_value else name
