"""Grading of short facts, which an answer may wrap in sentences and spell in its own way."""

import re
from collections.abc import Callable, Set
from functools import lru_cache
from itertools import accumulate

import regex
from rapidfuzz.distance import Levenshtein

from knowwhen.grading.rules.figures import units_conflict
from knowwhen.grading.rules.final_answer import FinalAnswer, without_styles
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.numbers import with_digits
from knowwhen.text.terms import has_term, is_number, share_found
from knowwhen.text.terms import terms as read_terms
from knowwhen.text.words import STOP_WORDS, contains_run, words

# A reply and its question are read again for each reference.
terms = lru_cache(maxsize=256)(read_terms)

Pairs = set[tuple[str, str]]

AS_A_PHRASE = "as a phrase"
ASIDE = re.compile(r"\([^()]*\)")
TRAILING_SIGNS = re.compile(r"(?<=[A-Za-z])[+#]+(?!\w)")
GUESSES = regex.compile(
    r"(?i)\b(?:either|(?:could|might|may) be|maybe|perhaps|possibly) "
    r"([^,.;]{1,40}),? or ([^,.;]{1,40})"
    r"|^(?:it is |it's )?((?:[^\s,]+ ){1,3}|(?:[^,]{1,25}, ){2,4})or((?: \S+){1,3})$"
)
NAME = regex.compile(r"\p{Lu}[\w'’.-]*(?: \p{Lu}[\w'’.-]*)*")
# Leaving out one of these names something else: Virginia is not West Virginia.
_QUALIFIERS = """north south east west northern southern eastern western central new upper lower
    not non anti ii iii iv vi vii viii jr
    monday tuesday wednesday thursday friday saturday sunday"""
QUALIFIERS = frozenset(terms(_QUALIFIERS))
SHORTEST_WORD_WITH_A_TYPO = 8
SHORTEST_STEM = 7
MOST_TERMS_IN_A_SHORT_ANSWER = 8
TITLE = regex.compile(r"\b(?:Dr|Mr|Mrs|Ms|Prof|Sir)\.? ")
# "The rock band Queen", "Secretariat, who won in 1973" and "Long Island in 1922".
DESCRIBED_NAME = regex.compile(
    rf"(?:\w+ )*(?!(?:of|and|in|from|to|by|under|near|the) )\p{{Ll}}+ (?:the )?"
    rf"(?P<name>{NAME.pattern})"
    rf"|(?P<name>{NAME.pattern})(?:, (?:who|which)\b.*| (?:in|of) \d{{4}})"
)

# A figure with its era, or with its half of the day.
DATED = re.compile(r"(?<![\d.,])(\d[\d.,]*) ?(?:(bc|bce)|(ad|ce)|(a\.?m)|(p\.?m))\b")
# A word and the letter or numeral that picks one of its kind: Vitamin A, Elizabeth I.
NUMBERED = regex.compile(r"\b(\p{L}{3,}) ([A-Z]|[IVX]{2,4})(?![\w'’-]|\. \p{Lu})")
LIST_JOINT = regex.compile(r",? and |, ")
NAMES_JOINED = regex.compile(r"(?<=\p{Lu}\w+) and (?=\p{Lu})")


def compare_phrase(answer: FinalAnswer, reference: str, record: Record) -> Ruling:
    """Pass an answer that states the reference, allowing for spelling, order and short names."""
    question, text = record.question, _answer_text(answer)
    if _gives(text, reference, question):
        if guesses := _wavering(text, reference, record):
            doubt = "the guesses may be two names for one thing"
            return Ruling(False, guesses, f"{AS_A_PHRASE}, but it is one of several guesses", doubt)
        return Ruling(True, text, AS_A_PHRASE, _doubt_of_passing(text, reference, question))
    if _gives_the_core(text, reference, question) and not _contradicts(text, reference, question):
        return Ruling(True, text, AS_A_PHRASE, "it has only the core of the reference")
    return Ruling(False, text, AS_A_PHRASE, _doubt_of_failing(answer, reference, question))


def _answer_text(answer: FinalAnswer) -> str:
    """Return the marked answer, or else the whole. "The answer is simple" marks nothing."""
    marked = without_styles(next(iter(answer.marked), "")).strip(" ….$")
    ends_the_reply = marked in without_styles(answer.asserted)[-len(marked) - 20 :]
    is_answer = marked and (ends_the_reply or not marked.islower())
    return marked if is_answer else without_styles(answer.asserted)


def _wavering(text: str, reference: str, record: Record) -> str:
    """Return the words in which a text offers the reference only as one of two guesses."""
    guesses = GUESSES.search(text)
    if not guesses or " or " in reference:
        return ""
    are_all_right = all(
        any(_gives(guess, other, record.question) for other in record.references)
        for guess in filter(None, guesses.groups())
    )
    is_settled = _gives(text.replace(guesses[0], ";"), reference, record.question)
    return "" if are_all_right or is_settled else guesses[0]


def _doubt_of_passing(answer: str, reference: str, question: str) -> str:
    wanted, asked = terms(ASIDE.sub(" ", reference)), set(terms(question))
    said = terms(answer)
    if asked.issuperset(wanted) and len(said) > len(wanted) + 2:
        return "the question has the reference's words too"
    is_whole = share_found(set(wanted) - asked, said) == 1 or asked.issuperset(wanted)
    is_sure = is_whole or set(said) - asked <= set(wanted) or _spelled_out_in(answer, reference)
    return "" if is_sure else "it has only part of the reference"


def _doubt_of_failing(answer: FinalAnswer, reference: str, question: str) -> str:
    asked, said = set(terms(question)), terms(answer.asserted)
    share = share_found(set(terms(reference)) - asked or terms(reference), said)
    if share:
        return f"the reply has {'all' if share == 1 else 'some'} of the reference's words"
    is_description = any(word.islower() and word not in STOP_WORDS for word in reference.split())
    if is_description and len(set(said) - asked) > MOST_TERMS_IN_A_SHORT_ANSWER:
        return "it may say the same in other words"
    return ""


def _gives_the_core(answer: str, reference: str, question: str) -> bool:
    """Tell whether a text has the name that a reference describes, or another form of its words."""
    asked, said = set(terms(question)), terms(answer)
    wanted = [term for term in terms(reference) if term not in asked]
    if not wanted or any(term in QUALIFIERS and term not in said for term in wanted):
        return False
    if described := DESCRIBED_NAME.fullmatch(reference):
        name = terms(described["name"])
        if not asked.issuperset(name) and contains_run(list(said), list(name)):
            return True
    if NAME.fullmatch(reference.replace('"', "")) and _gives_person(answer, reference, asked):
        return True
    is_common_noun = reference[1:].islower() and not any(map(is_number, wanted))
    if not is_common_noun:
        return False
    # Sharecroppers for sharecropping, but not Austria for Australia.
    stems = {term[:SHORTEST_STEM] for term in said if term not in asked}
    return all(
        term in said or (term[:SHORTEST_STEM] in stems and len(term) <= SHORTEST_STEM + 3)
        for term in wanted
    )


def _gives_person(answer: str, reference: str, asked: Set[str]) -> bool:
    """Tell whether a text has a person's surname, after a form of their first name."""
    first, *others = words(TITLE.sub("", reference)) or [""]
    if not others or set(terms(others[-1])) <= asked:
        return False
    for name in NAME.findall(TITLE.sub("", answer)):
        given, *rest = words(name) or [""]
        if rest and rest[-1] == others[-1] and _is_short_for(given, first):
            middles = zip(rest[:-1], others[:-1], strict=False)
            if all(_is_short_for(one, other) for one, other in middles):
                return True
    return False


def _gives(answer: str, reference: str, question: str) -> bool:
    """Tell whether a text states the reference, its aside or not, and nothing against it."""
    answer, reference = _with_signs_spelled(answer), _with_signs_spelled(reference)
    asked, said = set(terms(question)), terms(answer)
    return any(
        _states(answer, said, form, asked) and not _contradicts(answer, form, question)
        for form in {reference, ASIDE.sub(" ", reference)}
    )


def _with_signs_spelled(text: str) -> str:
    """Spell the signs of C++ and C#, which would otherwise be dropped as punctuation."""
    if "+" not in text and "#" not in text:
        return text
    return TRAILING_SIGNS.sub(lambda m: m[0].replace("+", "plus").replace("#", "sharp"), text)


def _states(answer: str, said: tuple[str, ...], reference: str, asked: Set[str]) -> bool:
    """Tell whether an answer, whose terms are `said`, states enough of one reference."""
    wanted = terms(reference)
    if not wanted or not said:
        return bool(answer.strip()) and answer.strip() == reference.strip()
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
    if letters not in (joined := "".join(said)):
        return False
    if len(letters) < SHORTEST_WORD_WITH_A_TYPO - 2:
        return contains_run(said, words(reference))
    bounds = set(accumulate(map(len, said), initial=0))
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
        _pairs_differ(_dated, answer, reference)
        or _pairs_differ(_numbered, answer, reference)
        or _misses_an_item(answer, reference, question)
        or (any(map(is_number, terms(reference))) and units_conflict(answer, reference))
    )


def _pairs_differ(pairs_in: Callable[[str], Pairs], answer: str, reference: str) -> bool:
    """Tell whether the answer has a wanted pair's first half, but only with another second."""
    if not (wanted := pairs_in(reference)):
        return False
    said = pairs_in(answer)
    return not said & wanted and bool({one for one, _ in said} & {one for one, _ in wanted})


def _dated(text: str) -> Pairs:
    """Return each figure that has BC, AD, a.m. or p.m. after it, and which of them."""
    return {(match[1], str(match.lastindex)) for match in DATED.finditer(with_digits(text))}


def _numbered(text: str) -> Pairs:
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
