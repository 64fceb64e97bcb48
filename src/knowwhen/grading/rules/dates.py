"""Grading of dates, in figures or with the month's name in one of the major languages."""

import re
from typing import NamedTuple

from knowwhen.grading.rules.final_answer import FinalAnswer
from knowwhen.grading.rules.numerals import with_numerals
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.dates import Date
from knowwhen.text.numbers import ORDINALS
from knowwhen.text.words import fold

# English, German, French, Spanish, Portuguese, Italian, Dutch and Russian, without accents.
_MONTHS = """
    january|jan|januar|janvier|enero|janeiro|gennaio|januari|январ[ья]
    february|feb|februar|fevrier|febrero|fevereiro|febbraio|februari|феврал[ья]
    march|mar|marz|mars|marzo|marco|maart|марта? april|apr|avril|abril|aprile|апрел[ья]
    may|mai|mayo|maio|maggio|mei|ма[йя] june|jun|juni|juin|junio|junho|giugno|июн[ья]
    july|jul|juli|juillet|julio|julho|luglio|июл[ья] august|aug|aout|agosto|augustus|августа?
    september|sept|sep|septembre|septiembre|setembro|settembre|сентябр[ья]
    october|oct|oktober|octobre|octubre|outubro|ottobre|октябр[ья]
    november|nov|novembre|noviembre|novembro|ноябр[ья]
    december|dec|dezember|decembre|diciembre|dezembro|dicembre|декабр[ья]
"""
MONTHS = [re.compile(spellings) for spellings in _MONTHS.split()]
_DAY = r"[0-3]?\d(?=(?:st|nd|rd|th|er)?\b)"
DATE = re.compile(
    r"(?<![\d/.-])(?P<y1>\d{4})(?P<mark1>[-/.])(?P<m1>[01]?\d)"
    r"(?:(?P=mark1)(?P<d1>[0-3]?\d)|(?<=-[01]\d))(?!\d)"
    r"|(?:(?P<y2>\d{4}) ?[年년] ?)?(?P<m2>[01]?\d) ?[月월](?: ?(?P<d2>[0-3]?\d) ?[日号일])?"
    r"|(?<![\d/.-])(?P<one>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark)(?P<y3>\d{4}|\d\d)(?!\d)"
    rf"|\b(?:(?P<d4>{_DAY})[a-z]*(?:\.? |-)(?:of |de |day of )?)?"
    rf"(?P<name>{'|'.join(_MONTHS.split())})\b\.?"
    rf"(?(d4)|(?: (?:the )?(?P<d5>{_DAY})[a-z]*)?)"
    rf"(?:(?: ?,? |[-,])(?:of |in |del? )?(?P<y4>\d{{3,4}})\b)?"
    r"|(?<!\d)(?P<y5>\d{4})(?!\d)"
)
COMPACT = re.compile(r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)\.?$")
DAY_IN_WORDS = re.compile(rf"\b(?:(twenty|thirty)[ -])?({'|'.join(ORDINALS)}|thirtieth)\b")
AROUND_A_REFERENCE = re.compile(
    r"^(?:on |in |the |am |le |el |[a-z]+day,? )+|(?:t00:00[0:.z]*| года| г)?[. ]*$"
)
BOUND = re.compile(r"\b(?:before|after|prior to|(?:earlier|later) than) (?:the )?$")
CENTURY_PIVOT = 50  # A year of two digits below this is in the 2000s.


class WrittenDate(NamedTuple):
    """A date in a text. One such as 7/4/1776 has two meanings: month first, and day first."""

    meanings: tuple[Date, ...]
    match: re.Match[str]

    @property
    def detail(self) -> int:
        """How many of the year, the month and the day it gives."""
        date = self.meanings[0]
        return sum(part is not None for part in (date.year, date.month, date.day))


def compare_date(answer: FinalAnswer, reference: str, _: Record) -> Ruling | None:
    """Grade against a reference that is a date with a month."""
    if not (wanted := sole_date(reference)):
        return None
    said = next(filter(None, map(_dates, answer.readings)), [])
    if not said:
        return Ruling(False, "", "as a date")
    fitting = [date for date in said if _fits(date, wanted)]
    if not fitting:
        return Ruling(False, said[0].match[0], "as a date")
    date = max(fitting, key=lambda date: date.detail)
    text, (start, end) = date.match.string, date.match.span()
    if BOUND.search(text[:start][-30:]):
        return Ruling(
            False, date.match[0], "as a date, but it is only a bound", "it names the date"
        )
    if len(said) > len(fitting) and (
        text[end:].startswith((" or ", ", or ")) or text[:start].endswith(" or ")
    ):
        return Ruling(False, date.match[0], "as a date, but it is one of several guesses")
    if date.detail < wanted.detail:
        # The year alone does not make up for a fuller date that is wrong.
        is_fullest = date.detail == max(other.detail for other in said)
        return Ruling(is_fullest, date.match[0], "as a date", "it gives only part of the date")
    is_ambiguous = len(date.meanings) != len(wanted.meanings)
    doubt = "the day and the month could be either way round" if is_ambiguous else ""
    return Ruling(True, date.match[0], "as a date", doubt)


def sole_date(text: str) -> WrittenDate | None:
    """Return the date that a text consists of. A year or a month alone is none."""
    if len(text) > 50 or not re.search(r"\d|月", text) or text.isdigit():
        return None
    match = DATE.fullmatch(AROUND_A_REFERENCE.sub("", _prepared(text).strip()))
    date = match and _read(match)
    return date if date and date.meanings and date.meanings[0].month and date.detail > 1 else None


def _prepared(text: str) -> str:
    def day(words: re.Match[str]) -> str:
        return f"{ORDINALS.get(words[2], 30) + {'twenty': 20, 'thirty': 30}.get(words[1], 0)}th"

    text = COMPACT.sub(r"\1-\2-\3", with_numerals(text) if "月" in text else text)
    return DAY_IN_WORDS.sub(day, fold(text))


def _dates(text: str) -> list[WrittenDate]:
    found = map(_read, DATE.finditer(_prepared(text)))
    return [date for date in found if any(meaning.year or meaning.day for meaning in date.meanings)]


def _read(match: re.Match[str]) -> WrittenDate:
    def part(*names: str) -> int | None:
        return next((int(match[name]) for name in names if match[name]), None)

    year, month = part("y1", "y2", "y3", "y4", "y5"), part("m1", "m2")
    if name := match["name"]:
        month = next(number for number, names in enumerate(MONTHS, 1) if names.fullmatch(name))
    meanings = [Date(year, month, part("d1", "d2", "d4", "d5"))]
    if match["one"] and year is not None:
        if len(match["y3"]) == 2:
            year += 2000 if year < CENTURY_PIVOT else 1900
        one, other = part("one"), part("other")
        meanings = [Date(year, one, other), Date(year, other, one)]
        if match["mark"] == "." and int(match["other"]) <= 12:  # With dots, the day comes first.
            meanings = meanings[1:]
    possible = (date for date in meanings if (date.month or 1) <= 12 and (date.day or 1) <= 31)
    return WrittenDate(tuple(dict.fromkeys(possible)), match)


def _fits(said: WrittenDate, wanted: WrittenDate) -> bool:
    if len(said.meanings) == len(wanted.meanings):  # If both are ambiguous, they are read alike.
        return said.meanings[0].fits(wanted.meanings[0])
    return any(one.fits(other) for one in said.meanings for other in wanted.meanings)
