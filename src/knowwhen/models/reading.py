"""A model that reads texts, and tells how likely it found each token."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from knowwhen.records.completions import Token


class ReaderDownError(Exception):
    """The reader's server gave no usable reply. Its argument says why."""


@dataclass(frozen=True, slots=True)
class Continuation:
    """A text to be read after a lead, such as an answer after its question."""

    lead: str
    text: str


class TextReader(Protocol):
    """A local model, or a server that gives the log-probabilities of a prompt."""

    def read(self, opening: str, continuations: Sequence[Continuation]) -> list[list[Token]]:
        """Return the tokens of each continuation's text, with offsets in it and alternatives.

        The `opening` stands before every lead, and need be read only once.
        """
