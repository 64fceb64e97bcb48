"""Read texts with a server that returns the log-probabilities of a prompt, as vLLM does."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import openai

from knowwhen.errors import InputError, setting
from knowwhen.models.reading import Continuation, ReaderDownError
from knowwhen.records.completions import TOP_TOKENS, Token
from knowwhen.records.logprobs import as_list, read_pieces, value_at

# The variable is fixed, so that no calibrator's folder can have another secret sent anywhere.
KEY_VARIABLE = "KNOWWHEN_READER_KEY"
PROMPTS_AT_ONCE, TIMEOUT_SECONDS = 32, 60


class RemoteReader:
    """A model behind an OpenAI-compatible `/completions` route that can echo its prompt."""

    def __init__(self, name: str, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query:
            raise InputError(
                f"{setting('reader_url')} is no plain web address. Write it like "
                f"http://localhost:8000/v1, and put any key in {KEY_VARIABLE}."
            )
        self._name, self._url, key = name, url, os.environ.get(KEY_VARIABLE) or "none"
        self._client = openai.OpenAI(
            api_key=key, base_url=url, timeout=TIMEOUT_SECONDS, max_retries=1
        )

    def read(self, opening: str, continuations: Sequence[Continuation]) -> list[list[Token]]:
        found: list[list[Token]] = []
        for start in range(0, len(continuations), PROMPTS_AT_ONCE):
            batch = continuations[start : start + PROMPTS_AT_ONCE]
            choices = self._ask([opening + each.lead + each.text for each in batch])
            found += map(self._tokens, choices, batch)
        return found

    def _ask(self, prompts: list[str]) -> list[Any]:
        try:
            # Not every server takes a `max_tokens` of 0, so one token is written and dropped.
            reply = self._client.completions.with_raw_response.create(
                model=self._name,
                prompt=prompts,
                echo=True,
                logprobs=TOP_TOKENS,
                max_tokens=1,
                temperature=0,
            )
            choices = as_list(value_at(reply.http_response.json(), "choices"))
        except openai.NotFoundError:
            raise InputError(
                f"{self._url} does not serve the reader {self._name}. Start it there, or fit again."
            ) from None
        except openai.APIStatusError as error:
            raise ReaderDownError(f"{self._url} answers with status {error.status_code}") from None
        except (openai.APIError, ValueError):
            raise ReaderDownError(f"{self._url} cannot be reached") from None
        if len(choices) != len(prompts):
            raise ReaderDownError(f"{self._url} did not answer every prompt")
        return sorted(choices, key=lambda choice: value_at(choice, "index") or 0)

    def _tokens(self, choice: Any, continuation: Continuation) -> list[Token]:
        """Place the prompt's last tokens from its end, as servers differ in how they begin it."""
        tokens, end = list[Token](), len(continuation.text)
        for piece in reversed(read_pieces(value_at(choice, "logprobs"), continuation.text)[:-1]):
            if end <= 0 or piece.logprob is None:
                break
            start = end - len(piece.content.decode(errors="ignore"))
            tokens.insert(0, Token(max(start, 0), end, piece.logprob, piece.alternatives))
            end = start
        if not tokens:
            raise InputError(
                f"{self._url} gives no log-probabilities for a prompt. Use a server that does, "
                f"such as vLLM, or leave out {setting('reader_url')} to run the reader here."
            )
        return tokens
