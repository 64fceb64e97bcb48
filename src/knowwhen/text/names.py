"""Proper names, as far as capital letters show them."""

import regex

from knowwhen.text.terms import terms
from knowwhen.text.words import STOP_WORDS, words

NAME = regex.compile(r"\p{Lu}[\w'’.-]*(?:(?: of| the| de| and){0,3} \p{Lu}[\w'’.-]*){0,12}")


def names(text: str) -> list[str]:
    """Return the runs of capitalised words in a text, such as 'Joan of Arc'."""
    return [name for name in NAME.findall(text) if not STOP_WORDS.issuperset(words(name))]


def name_terms(text: str) -> list[str]:
    """Return the terms of all the names in a text."""
    return [term for name in names(text) for term in terms(name)]


def initials(name: str) -> str:
    """Return a name's initials in lower case: 'un' for 'the United Nations'."""
    return "".join(word[0] for word in words(name) if word not in STOP_WORDS)
