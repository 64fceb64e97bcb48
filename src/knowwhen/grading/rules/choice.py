"""Grading of multiple choice: one option or several, by letter or by wording."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from knowwhen.errors import InputError
from knowwhen.grading.rules.final_answer import (
    FinalAnswer,
    final_answer,
    has_denial,
    plain,
    without_styles,
)
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.choices import options_in, referenced_option
from knowwhen.text.words import contains_run, fold, words

USUAL_OPTIONS = 10  # How many letters may be options when the row lists none.
_AND = r"and|und|et|y|e|и|&|\+|和|与|及|と|및|와|과"
_OR = r"or|oder|ou|o|или|或者?|または|か|또는"
_VERB = r"is|are|was|seems|looks|would|and|or|because|since|as|und|oder|et|ou|y|ist|est|es|here|but"
# "A" and "I" are words too, unless what follows could not follow the word.
_LETTER = (
    rf"(?<![A-Za-zÀ-ɏ\d\\°-])(?<!\w[.'])(?:[B-HJ-Z]|[AI](?! (?!(?:{_VERB})\b)[a-zà-ÿ\d]))"
    r"(?![A-Za-zÀ-ɏ\d]|'[a-z]|[-.][A-Za-z]|\+\+|#)"
)
LETTER = re.compile(_LETTER)
_WRAP = r"[\s$*(){}\[\]\"'「」【】<>]"
_LINK = rf"(?:,? ?(?:{_AND}|{_OR})(?![a-z])|[,;、/])"
_JOINT = rf"{_WRAP}{{0,6}}+{_LINK}?+{_WRAP}{{0,6}}+(?:(?i:option|choice) )?"
_GROUP = rf"(?P<group>{_LETTER}(?:{_JOINT}{_LETTER}){{0,12}}+)"
_NAMED = r"(?i:(?:the )?(?:options?|choices?|letter|letra|la|both|either|only|вариант|选项?) ?)"
LEADING = re.compile(rf"{_WRAP}*+{_NAMED}?{_WRAP}*+{_GROUP}(?! (?!(?:{_VERB})\b)[a-z]+ [a-z])")
GROUP = re.compile(_GROUP)
PICKED = re.compile(
    r"(?:\b(?i:choose|pick|select|go(?:ing)? with|say|so|therefore|thus|hence|leaves|leaving"
    r"|it's|it is"
    rf"|must be|(?:option|choice|one) is|sondern)\b,?|而是)"
    rf"{_WRAP}{{0,4}}{_NAMED}?{_WRAP}{{0,4}}{_GROUP}"
)
APPROVED = re.compile(
    rf"{_GROUP}(?:[).][^\n.;]{{0,60}}?)?"
    rf"(?: (?:is|are) (?:both |all )?(?:correct|right|true|the (?:correct|right|best|answer))"
    r"|[:—-] ?(?i:correct)\b|项?是?正确|が正解|が正しい| ist richtig| es (?:la )?correcta)"
)
LISTED = re.compile(r"(?m)(?:^[-*• ]*|[,;] |\band )\(?([A-Z])[).:] ")
LETTERS_ALONE = re.compile(
    rf"(?i){_WRAP}*+(?:options? |choices? )?{_WRAP}*+"
    rf"(?P<group>[a-z](?:(?:{_WRAP}|[,;、/&]|\band\b){{1,8}}[a-z]){{0,25}})"
    rf"(?:{_WRAP}|[.:,。])*+"
)
RUN_OF_LETTERS = re.compile(rf"{_WRAP}*+([A-Z]{{2,10}})(?:{_WRAP}|[.。]|です|입니다)*+")
HEDGE = re.compile(rf"(?<![a-z])(?:{_OR})(?![a-z])")
ASKS_FOR_SEVERAL = re.compile(
    r"(?i)all that apply|\b(?:select|choose|pick|mark) (?:all|every|two|three)"
    r"|one or more|多选|多選"
)
SMALL_LETTER = re.compile(r"(?<!\w)[(\"'][a-j][)\"'](?!\w)|^[a-j]\) |(?<=[Oo]ption )[a-j]\b")
CYRILLIC_LOOKALIKE = re.compile(r"(?<!\w)[АВСЕ](?=[.,)]|$)")


class Pick(NamedTuple):
    """The options that a text names, as positions. A hedge is "A or B"."""

    options: frozenset[int]
    is_hedge: bool = False
    doubt: str = ""


def grade_choice(record: Record) -> Ruling:
    """Pass an answer that names the same options as a reference, by letter or by wording."""
    choices, right = choices_of(record), _right_sets(record)
    if not right:
        raise InputError(
            f"{record.place}: the reference {record.references[0]!r} names none of the choices. "
            "Give the right option's letter (A is the first) or its text."
        )
    several = any(len(options) > 1 for options in right)
    comparison = "as a set of options" if several else "as an option"
    pick = _pick(final_answer(record.answer), choices, several)
    if pick is None:
        return Ruling(False, "", comparison, "no option was found" if record.answer else "")
    letters = (" or " if pick.is_hedge else ", ").join(
        chr(ord("A") + n) for n in sorted(pick.options)
    )
    return Ruling(not pick.is_hedge and pick.options in right, letters, comparison, pick.doubt)


def is_multiple_choice(record: Record) -> bool:
    """Tell whether the references name options, be those listed in the row or not."""
    if choices_of(record):
        # An option's index counts too, so that it gets an error: it may start from 0 or from 1.
        is_index = record.choices and all(text.strip().isdigit() for text in record.references)
        return bool(is_index or _right_sets(record))
    # A run such as "AC" is more often an abbreviation, and a small letter a variable.
    may_be_run = ASKS_FOR_SEVERAL.search(record.question)
    return all(
        len(text) < 40
        and (options := _letters_alone(plain(text), runs=bool(may_be_run)))
        and max(options) < USUAL_OPTIONS
        and not (
            text.islower() and (len(options) > 1 or re.search(r"[\\^=/+]|-\w$", record.answer))
        )
        for text in record.references
    )


def right_options(record: Record) -> set[int]:
    """Return the positions of the options that the references name."""
    options = (referenced_option(reference, choices_of(record)) for reference in record.references)
    return {option for option in options if option is not None}


def choices_of(record: Record) -> Sequence[str]:
    """Return a row's options, from `choices` or else from a list in its question."""
    return record.choices or options_in(record.question)


def _right_sets(record: Record) -> set[frozenset[int]]:
    """Return each set of options that would be a right answer."""
    choices = choices_of(record)
    right = set(filter(None, (_referenced(plain(text), choices) for text in record.references)))
    if (
        len(right) > 1
        and all(len(options) == 1 for options in right)
        and ASKS_FOR_SEVERAL.search(record.question)
    ):
        return {frozenset().union(*right)}
    return right


def _referenced(reference: str, choices: Sequence[str]) -> frozenset[int] | None:
    """Return the options that a reference names. An option's own text outranks a letter."""
    texts = [plain(choice).strip() for choice in choices]
    if reference.strip() in texts:
        return frozenset([texts.index(reference.strip())])
    letters = _letters_alone(reference, runs=True)
    if letters and max(letters) < (len(choices) or 26):
        return letters
    if (option := referenced_option(reference, texts)) is not None:
        return frozenset([option])
    return _worded_in(reference, texts) if re.search(r"[,;]| and ", reference) else None


def _letters_alone(text: str, *, runs: bool) -> frozenset[int] | None:
    """Read a text that is nothing but letters: "b", "(A) and (C)", or with `runs` also "AC"."""
    if match := LETTERS_ALONE.fullmatch(text):
        return _positions(re.findall(r"\b[A-Z]\b", match["group"].upper()))
    match = RUN_OF_LETTERS.fullmatch(text) if runs else None
    return _positions(match[1]) if match and len(set(match[1])) == len(match[1]) else None


def _positions(letters: Sequence[str]) -> frozenset[int]:
    return frozenset(ord(letter) - ord("A") for letter in letters)


def _pick(answer: FinalAnswer, choices: Sequence[str], several: bool) -> Pick | None:
    """Return the options that a reply picks, from the best place that names any."""
    choices = [plain(choice) for choice in choices]
    # "Not" may be part of an option's own wording.
    worded = (
        final_answer(answer.reply, keep_denials=True) if any(map(has_denial, choices)) else answer
    )
    if pick := _named_alone(plain(answer.reply), choices, several):
        return pick
    for position, (reading, wording) in enumerate(
        zip(answer.readings, worded.readings, strict=True)
    ):
        text = CYRILLIC_LOOKALIKE.sub(lambda m: "ABCE"["АВСЕ".index(m[0])], without_styles(reading))
        text = SMALL_LETTER.sub(lambda letter: letter[0].upper(), text)
        is_marked = position < len(answer.marked)
        pick = (
            _named_alone(without_styles(wording), choices, several)
            or _lettered(text, choices, several, is_marked=is_marked)
            or _by_wording(wording, choices, several)
        )
        if pick:
            return pick
    return None


def _named_alone(text: str, choices: Sequence[str], several: bool) -> Pick | None:
    """Read a text that is just letters or just an option. A capital letter is a letter first."""
    letters = _letters_alone(text, runs=several)
    if letters and max(letters) >= (len(choices) or 26):
        letters = None
    if letters and len(letters) == 1 and not text.islower():
        return Pick(letters)
    for same in (str.strip, lambda option: fold(option).strip(' ."$')):
        if same(text) in (texts := list(map(same, choices))):
            return Pick(frozenset([texts.index(same(text))]))
    return Pick(letters) if letters else None


def _lettered(text: str, choices: Sequence[str], several: bool, *, is_marked: bool) -> Pick | None:
    """Return the options that a text picks by their letters."""
    for choice in choices:  # The letters within an option, as in "vitamin C", pick nothing.
        if len(choice) > 2 and LETTER.search(choice):
            text = text.replace(choice, "…")
    allowed = range(len(choices) or USUAL_OPTIONS)

    def groups(pattern: re.Pattern[str]) -> list[Pick]:
        picks = (_group(match["group"]) for match in pattern.finditer(text))
        return [pick for pick in picks if all(option in allowed for option in pick.options)]

    listed = _positions(LISTED.findall(text))
    # A reply that goes through the options one by one leads with a letter that it may not pick.
    leading = LEADING.match(text) if len(listed) < 2 else None
    first = _group(leading["group"]) if leading else None
    if first and not first.options.issubset(allowed):
        first = None
    if first and is_marked:
        return first
    if approved := groups(APPROVED):
        return Pick(_union(approved)) if several else approved[-1]
    if first and leading and not re.match(r"\)? [a-z]", text[leading.end() :]):
        return first
    if picked := groups(PICKED):
        return picked[-1]
    if len(listed) > 1 and (several or is_marked):
        return Pick(listed)
    mentioned = groups(GROUP)
    if len(set(mentioned)) == 1 or (mentioned and is_marked):
        is_plain = is_marked or not _worded_in(text, choices) - mentioned[0].options
        return mentioned[0] if is_plain else None
    if mentioned and not _by_wording(text, choices, several):
        options = _union(mentioned) if several else mentioned[-1].options
        return Pick(options, doubt="it mentions several options, and marks none as its answer")
    return None


def _union(picks: Sequence[Pick]) -> frozenset[int]:
    return frozenset().union(*(pick.options for pick in picks))


def _group(text: str) -> Pick:
    options = _positions(re.findall(r"(?<![A-Za-z])[A-Z](?![a-z])", text))
    return Pick(options, is_hedge=bool(HEDGE.search(text)))


def _by_wording(text: str, choices: Sequence[str], several: bool) -> Pick | None:
    options = _worded_in(text, choices)
    if len(options) > 1 and not several:
        is_hedge = bool(re.search(r"\bor\b", text))
        return Pick(options, is_hedge, "" if is_hedge else "it mentions several options")
    return Pick(options) if options else None


def _worded_in(text: str, choices: Sequence[str]) -> frozenset[int]:
    """Return the options whose wording a text has. "New York" does not name the option "York"."""
    said = words(text)
    named = {
        n: option for n, option in enumerate(map(words, choices)) if contains_run(said, option)
    }
    return frozenset(
        position
        for position, option in named.items()
        if not any(other != option and contains_run(other, option) for other in named.values())
    )
