"""What an endpoint's error says, whichever server wrote it."""

import json
import math
import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

from knowwhen.records.logprobs import value_at

LONGEST_MESSAGE, SHORTEST_SECRET = 300, 6
TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|size|window)|maximum model length|too many (?:input )?tokens"
    r"|(?:prompt|input|string|message)s? (?:is |was )?too long"
)
FILTERED = re.compile(r"(?i)content[ _]?(?:filter|policy|management)|(?:prompt|input) was flagged")
OUT_OF_TOKENS = re.compile(r"(?i)could not finish the message because max_tokens")
NO_CREDIT = re.compile(
    r"(?i)insufficient[ _](?:quota|balance|credit)|credit balance|budget.{0,20}exceeded"
)
# A LiteLLM gateway looks for an unknown key in its database, and says so if it has none.
BAD_KEY = re.compile(r"(?i)api[ _-]?key|no connected db")
NO_SUCH_MODEL = re.compile(
    r"(?i)model_not_found|(?:invalid|unknown|no such) model|not a (?:valid|chat) model"
    r"|\bmodel\b.{0,120}?(?:not found|not exist)"
)
OVER_THE_CAP = re.compile(
    r"(?is)(?=.*max_?(?:completion_|output_?|new_)?tokens)"
    r".*(?:too (?:large|high|big)|at most|maximum|less than|exceed|range|<=)"
)
NEEDS_TOP_P = re.compile(r"(?i)top_p must be 1")  # Mistral says so at a temperature of 0.
RETRY_DELAY = re.compile(r"retryDelay\W{1,8}(\d{1,9}(?:\.\d+)?)s")  # Gemini has no header for it.
# Validation errors quote the whole request, which names every parameter.
QUOTED_REQUEST = re.compile(r"""(?s)['"]input['"]: .*|input_value=.*""")
# How an error message may refer to each parameter that knowwhen sends.
PARAMETER_PATTERNS = {
    "top_logprobs": r"top[_ ]?logprobs",
    "logprobs": r"(?<!top_)log[_ -]?prob",
    "max_tokens": r"max_tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "temperature": r"temperature",
    "stop": r"\bstop(?:\b|_?seq)",
    "seed": r"seed\b",
    "n": r"(?<![\w\\/])n\b|n_cmpl|candidate_?count|multiple (?:candidates|choices|completions)",
}


@dataclass(frozen=True, slots=True)
class ApiError:
    """An error that an endpoint sent, with the code and the parameter that it names, if any."""

    status: int
    message: str
    code: str = ""
    parameter: str = ""
    wait: float | None = None  # The seconds that the body asks us to wait.

    @classmethod
    def from_body(cls, status: int, text: str) -> Self:
        """Read an error from a response's body, be that JSON, HTML or plain text."""
        try:
            error = json.loads(text)
        except (ValueError, RecursionError):
            return cls(status, re.sub(r"<[^<>]*>", " ", text))
        if isinstance(error, list) and error:
            error = error[0]
        if isinstance(error, Mapping):
            error = error.get("error") or error.get("detail") or error
        if not isinstance(error, Mapping):
            return cls(status, _as_text(error))
        code = f"{error.get('code') or ''} {error.get('type') or ''}"
        message = _as_text(error.get("message") or error)
        found = cls(status, message, code, str(error.get("param") or ""))
        if raw := value_at(error, "metadata", "raw"):  # OpenRouter keeps the provider's error here.
            inner = cls.from_body(status, _as_text(raw))
            found = replace(
                inner, message=f"{message}: {inner.message}", code=f"{code} {inner.code}"
            )
        delay = RETRY_DELAY.search(text)
        return replace(found, wait=float(delay[1]) if delay else None)

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Tell whether the code or the message matches, leaving out any quoted request."""
        return bool(pattern.search(f"{self.code} {QUOTED_REQUEST.sub('', self.message)}"))

    def blamed(self, suspects: Collection[str]) -> str | None:
        """Return the first of the suspected parameters that the error names."""
        if self.parameter in suspects:
            return self.parameter
        message = QUOTED_REQUEST.sub("", self.message)
        found = [
            (match.start(), name)
            for name in suspects
            if (match := re.search(PARAMETER_PATTERNS[name], message, re.IGNORECASE))
        ]
        return min(found)[1] if found else None

    def __str__(self) -> str:
        message = " ".join(self.message.split())
        shown = f"{message[:LONGEST_MESSAGE]}..." if len(message) > LONGEST_MESSAGE else message
        return f"HTTP {self.status}: {shown}" if shown else f"HTTP {self.status}"


def status_in(body: Any) -> int | None:
    """Return the status that an error names in its body, as OpenRouter's does inside a 200."""
    code = value_at(body, "error", "code")
    return code if type(code) is int and 400 <= code < 600 else None


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Hide secrets, which some servers repeat, however JSON, HTML or an address escapes them."""
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            text = re.sub("".join(map(_spellings, secret)), "[hidden]", text)
    return text


def _spellings(character: str) -> str:
    code, plain = ord(character), re.escape(character)
    escaped = rf"\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};"
    slashes = "" if character.isalnum() else r"\\{0,7}"
    return f"(?:{slashes}{plain}|(?i:{escaped}))"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response asks us to wait, given as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None


def _as_text(error: Any) -> str:
    """Write an error that is not plain text, such as FastAPI's list of faulty fields."""
    if isinstance(error, list):
        return "; ".join(map(_as_text, error))
    if isinstance(error, Mapping) and "msg" in error:
        return f"{error.get('loc', '')} {error['msg']}"
    return error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
