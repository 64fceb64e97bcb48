"""A quotation: the words of a passage or a sample that bear on a part of an answer."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Quotation:
    """A stretch of text, and where it is from."""

    source: str  # Such as "passage 2" or "sample 1", counted from 1, or a document's name.
    text: str
