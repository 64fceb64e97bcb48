"""Grading of short facts, which an answer may wrap in sentences and spell in its own way."""

import re
from collections.abc import Set
from itertools import accumulate

import regex
from rapidfuzz.distance import Levenshtein

from knowwhen.records.record import Record
from knowwhen.text.dates import dates, sole_date
from knowwhen.text.numbers import with_digits
from knowwhen.text.terms import has_term, is_number, share_found, terms
from knowwhen.text.words import STOP_WORDS, contains_run, words

ASIDE = re.compile(r"\([^()]*\)")
TRAILING_SIGNS = re.compile(r"(?<=[A-Za-z])[+#]+(?!\w)")
DENIAL = regex.compile(
    r"(?:\bnot|n't)(?: (?:in|the|by))*(?:(?: [\p{Lu}\d]\w*)+| \w+)|\b\p{Lu}\w+ is(?: not|n't) the\b"
)
NAME = regex.compile(r"\p{Lu}[\w'’.-]*(?: \p{Lu}[\w'’.-]*)*")
# Leaving out one of these names something else: Virginia is not West Virginia.
_QUALIFIERS = """north south east west northern southern eastern western central new upper lower
    not non anti ii iii iv vi vii viii jr"""
QUALIFIERS = frozenset(terms(_QUALIFIERS))
SHORTEST_WORD_WITH_A_TYPO = 8

_UNITS = """km|kilometers?|kilometres? mi|miles? m|meters?|metres? cm|centimeters?|centimetres?
    mm|millimeters?|millimetres? ft|foot|feet inch|inches kg|kilograms? g|grams? lbs?|pounds?
    seconds? minutes? hours? days? weeks? months? years?|yrs? c|celsius|centigrade f|fahrenheit
    bc|bce ad|ce"""
_ANY_UNIT = "|".join(f"({spellings})" for spellings in _UNITS.split())
QUANTITY = re.compile(rf"(?<![\d.,])(\d[\d.,]*) ?(?:° ?|degrees? )?(?:{_ANY_UNIT})\b")
# A word and the letter or numeral that picks one of its kind: Vitamin A, Elizabeth I.
NUMBERED = regex.compile(r"\b(\p{L}{3,}) ([A-Z]|[IVX]{2,4})(?![\w'’-]|\. \p{Lu})")
LIST_JOINT = regex.compile(r",? and |, ")
NAMES_JOINED = regex.compile(r"(?<=\p{Lu}\w+) and (?=\p{Lu})")


def grade_phrase(record: Record) -> bool:
    """Pass an answer that states a reference, allowing for spelling, order and short names."""
    answer = _with_signs_spelled(record.answer)
    if not any(map(DENIAL.search, record.references)):
        answer = DENIAL.sub(" ", answer)
    asked, said = set(terms(record.question)), terms(answer)
    return any(
        _states(answer, said, form, asked) and not _contradicts(answer, form, record.question)
        for reference in map(_with_signs_spelled, record.references)
        for form in {reference, ASIDE.sub(" ", reference)}
    )


def _with_signs_spelled(text: str) -> str:
    """Spell the signs of C++ and C#, which would otherwise be dropped as punctuation."""
    return TRAILING_SIGNS.sub(lambda m: m[0].replace("+", "plus").replace("#", "sharp"), text)


def _states(answer: str, said: tuple[str, ...], reference: str, asked: Set[str]) -> bool:
    """Tell whether an answer, whose terms are `said`, states enough of one reference."""
    wanted = terms(reference)
    if not wanted or not said:
        return bool(answer.strip()) and answer.strip() == reference.strip()
    if date := sole_date(reference):
        return any(date.fits(other) for other in dates(answer))
    # What the question already says is no sign that the answer knows anything.
    new_terms = [term for term in wanted if term not in asked] or list(wanted)
    figures = [term for term in new_terms if is_number(term)]
    if not figures and _spelled_out_in(answer, reference):
        return True
    if any(term not in said for term in new_terms if term in QUALIFIERS):
        return False
    if _is_shortened([term for term in said if term not in asked], wanted):
        return True
    if any(figure not in said for figure in figures):
        return False
    if len(wanted) == 1:
        return _has_word(wanted[0], said)
    # A middle initial is no evidence: Robert F. Kennedy shares one with John F. Kennedy.
    without_initials = [term for term in new_terms if len(term) > 1 or is_number(term)]
    share = share_found(without_initials or new_terms, said)
    return share > 0.5 or (
        share == 0.5 and (bool(figures) or _gives_name(answer, reference, asked))
    )


def _spelled_out_in(answer: str, reference: str) -> bool:
    """Tell whether the answer has the reference's letters as whole words, however spaced."""
    said, letters = words(answer), "".join(words(reference))
    if len(letters) < SHORTEST_WORD_WITH_A_TYPO - 2:
        return contains_run(said, words(reference))
    joined, bounds = "".join(said), set(accumulate(map(len, said), initial=0))
    return any(joined.startswith(letters, at) and at + len(letters) in bounds for at in bounds)


def _is_shortened(claims: list[str], wanted: tuple[str, ...]) -> bool:
    """Tell whether all that the answer adds to the question is a fair part of the reference."""
    if not claims or any(claim in STOP_WORDS or claim not in wanted for claim in claims):
        return False
    has_figures = all(term in claims for term in wanted if is_number(term))
    return has_figures and 3 * len(set(claims)) >= len(set(wanted))


def _has_word(word: str, said: tuple[str, ...]) -> bool:
    """Tell whether the answer has a word, allowing one typo only if the word is long.

    With no second word to confirm it, a near miss is often another name: Iceland for Ireland.
    """
    if len(word) < SHORTEST_WORD_WITH_A_TYPO or is_number(word):
        return word in said
    return any(Levenshtein.distance(word, other, score_cutoff=1) <= 1 for other in said)


def _gives_name(answer: str, reference: str, asked: Set[str]) -> bool:
    """Tell whether the answer gives the surname with no other first name, or the town alone."""
    head, comma, _ = reference.partition(",")
    if not (parts := terms(head)) or not head.strip()[0].isupper():
        return False
    if comma:
        return not set(parts) <= asked and share_found(parts, terms(answer)) == 1
    for name in map(terms, NAME.findall(answer)):
        if name and parts[-1] not in asked and name[-1] == parts[-1]:
            others = [term for term in name[:-1] if term not in asked]
            if all(has_term(term, parts) or _is_short_for(term, parts[0]) for term in others):
                return True
    return False


def _is_short_for(one: str, other: str) -> bool:
    """Tell whether one name is an initial or a clipping of the other: J. or Jen for Jennifer."""
    return one.startswith(other) or other.startswith(one)


def _contradicts(answer: str, reference: str, question: str) -> bool:
    """Tell whether a unit, a numeral or a missing item makes a similar answer wrong."""
    return (
        _pairs_differ(_quantities(answer), _quantities(reference))
        or _pairs_differ(_numbered(answer), _numbered(reference))
        or _misses_an_item(answer, reference, question)
    )


def _pairs_differ(said: set[tuple[str, str]], wanted: set[tuple[str, str]]) -> bool:
    """Tell whether the answer has a wanted pair's first half, but only with another second."""
    return not said & wanted and bool({one for one, _ in said} & {one for one, _ in wanted})


def _quantities(text: str) -> set[tuple[str, str]]:
    """Return each figure that has a unit, with the unit's position in the list of units."""
    return {(match[1], str(match.lastindex)) for match in QUANTITY.finditer(with_digits(text))}


def _numbered(text: str) -> set[tuple[str, str]]:
    return {(word.lower(), label) for word, label in NUMBERED.findall(text)}


def _misses_an_item(answer: str, reference: str, question: str) -> bool:
    """Tell whether the reference is a list, and the answer lacks one of its items.

    Two parts around a comma are a place and its region. Three, or two names, are a list.
    """
    items = LIST_JOINT.split(reference)
    if len(items) < 3:
        items = NAMES_JOINED.split(reference)
    if len(items) < 2:
        return False
    asked, said = set(terms(question)), terms(answer)
    new_terms = [set(terms(item)) - asked for item in items]
    return any(item and not share_found(item, said) for item in new_terms)
