"""Terms: the words that carry meaning, in a form that survives rewording."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import chain, starmap

from rapidfuzz import fuzz, process

from knowwhen.text.numbers import NUMBER, ORDINALS, number_value, with_digits
from knowwhen.text.words import ASCII_WORD, STOP_WORDS, WORD

INITIALS = re.compile(r"\b(?:[a-z]\.){2,}")
INSIDE_INITIALS, DIGIT = re.compile(r"\.[a-z]\."), re.compile(r"\d")
ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
ENDING = re.compile(r"(?<=[a-z]{3})(?:(?<![su])s|es|ies|y|e)$|(?<=[a-z]{4})(?:ing|ed)$")
_MONTHS = "january february march april may june july august september october november december"
MONTHS = tuple(_MONTHS.split())
SHORT_FORMS = {
    **{month[:3]: month for month in MONTHS},
    **{word: str(value) for word, value in ORDINALS.items()},
    "sept": "september",
    "st": "saint",
    "mt": "mount",
    "bce": "bc",
    "usa": "united states",
    "uk": "united kingdom",
}
SHORTEST_FUZZY_TERM = 5
FUZZY_SIMILARITY = 82
LONGEST_REMEMBERED = 300  # Several cues read the same short answer or sample.


def terms(text: str) -> tuple[str, ...]:
    """Return stems and numbers without stop words, unless the text has nothing else."""
    return _remembered_terms(text) if len(text) <= LONGEST_REMEMBERED else _terms(text)


@lru_cache(maxsize=1024)
def _remembered_terms(text: str) -> tuple[str, ...]:
    return _terms(text)


def _terms(text: str) -> tuple[str, ...]:
    plain = with_digits(text)
    if INSIDE_INITIALS.search(plain):  # These two quick looks spare most texts the slow patterns.
        plain = INITIALS.sub(lambda match: f"{match[0].replace('.', '')} ", plain)
    if has_digit := DIGIT.search(plain):
        plain = ORDINAL_ENDING.sub("", plain)
    found: list[str] = []
    position, word_pattern = 0, ASCII_WORD if plain.isascii() else WORD
    for number in NUMBER.finditer(plain) if has_digit else ():
        found += word_pattern.findall(plain, position, number.start())
        found.append(f"{number_value(number):.15g}")
        position = number.end()
    found += word_pattern.findall(plain, position)
    kept = [word for word in found if word not in STOP_WORDS] or found
    return tuple(chain.from_iterable(map(_stems, kept)))


def is_number(term: str) -> bool:
    """Tell whether a term stands for a number."""
    return term[-1].isdigit()


def has_term(term: str, others: Collection[str]) -> bool:
    """Tell whether a term is among others. A long word may be spelled a little differently."""
    if term in others:
        return True
    if len(term) < SHORTEST_FUZZY_TERM or is_number(term):
        return False
    alike = [other for other in others if other[0] == term[0]]
    match = process.extractOne(term, alike, scorer=fuzz.ratio, score_cutoff=FUZZY_SIMILARITY)
    return match is not None


def share_found(wanted: Collection[str], others: Collection[str]) -> float:
    """Return the share of the wanted terms that are among the others."""
    by_initial = _by_initial(tuple(others))
    alike = ((term, by_initial[term[0]]) for term in wanted if term[0] in by_initial)
    return sum(starmap(has_term, alike)) / len(wanted) if wanted else 0.0


@lru_cache(maxsize=64)  # A row's samples are each compared with all the others.
def _by_initial(found: tuple[str, ...]) -> dict[str, list[str]]:
    by_initial: dict[str, list[str]] = {}
    for term in found:
        by_initial.setdefault(term[0], []).append(term)
    return by_initial


@lru_cache(maxsize=2**15)
def _stems(word: str) -> tuple[str, ...]:
    """Return a word's stem, or several where it is short for several words."""
    return tuple(ENDING.sub("", part) for part in SHORT_FORMS.get(word, word).split())
