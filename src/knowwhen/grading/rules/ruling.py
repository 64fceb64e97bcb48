"""What a rule decided about an answer, and how."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Ruling:
    """A verdict, with what is needed to check it.

    Attributes:
        correct: The best verdict, which is given even when there is doubt.
        found: The part of the reply that was taken for its answer.
        comparison: How that was compared, in words that follow "Compared": "as a date".
        doubt: Why the rules cannot be sure. Empty if they are.
        reference: The reference that it was compared with, where one decided.
    """

    correct: bool
    found: str
    comparison: str
    doubt: str = ""
    reference: str = ""


def best(rulings: Iterable[Ruling]) -> Ruling:
    """Return the ruling that is most in the answer's favour, since one reference is enough."""
    return max(rulings, key=lambda ruling: (ruling.correct, ruling.correct != bool(ruling.doubt)))
