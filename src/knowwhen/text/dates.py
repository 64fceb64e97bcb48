"""Read English and ISO dates, whole or in part."""

import re
from dataclasses import dataclass

from knowwhen.text.terms import MONTHS
from knowwhen.text.words import fold

_MONTH = "|".join((*MONTHS, "sept", *(month[:3] for month in MONTHS)))
_DAY = r"[0-3]?\d(?=(?:st|nd|rd|th)?\b)"
DATE = re.compile(
    r"\b(?P<iso_year>\d{4})-(?P<iso_month>\d\d)-(?P<iso_day>\d\d)\b"
    rf"|\b(?:(?P<day_first>{_DAY})\w* (?:of )?)?(?P<month>{_MONTH})\b\.?"
    rf"(?: (?:the )?(?P<day>{_DAY})\w*)?(?: ?,? (?:of |in )?(?P<year>\d{{3,4}})\b)?"
    r"|\b(?P<one>\d\d?)[/.](?P<other>\d\d?)[/.](?P<last>\d{4})\b"
    r"|\b(?P<year_alone>\d{4})\b"
)


@dataclass(frozen=True, slots=True)
class Date:
    """A date as a text gives it. None stands for a part that the text leaves out."""

    year: int | None
    month: int | None
    day: int | None

    def fits(self, other: "Date") -> bool:
        """Tell whether the two share a year or a day, and differ in no part that both give."""
        pairs = ((self.year, other.year), (self.month, other.month), (self.day, other.day))
        anchored = (self.year and other.year) or (self.day and other.day)
        return bool(anchored) and all(a == b for a, b in pairs if a and b)


def dates(text: str) -> list[Date]:
    """Return the dates in a text. One such as 7/4/1776 is read both ways."""
    found = []
    for match in DATE.finditer(fold(text)):
        if match["last"]:
            year, one, other = map(int, match.group("last", "one", "other"))
            found += [Date(year, one, other), Date(year, other, one)]
        else:
            found.append(_date_of(match))
    return [date for date in found if date.year or date.day]


def sole_date(text: str) -> Date | None:
    """Return the date that a text such as 'on 4 July 1776' consists of. A year alone is none."""
    match = DATE.fullmatch(fold(text).strip(" .").removeprefix("on ").removeprefix("in "))
    date = _date_of(match) if match else None
    return date if date and date.month and (date.year or date.day) else None


def _date_of(match: re.Match[str]) -> Date:
    """Return the date in a match of DATE."""
    year = match["iso_year"] or match["year"] or match["year_alone"]
    day = match["iso_day"] or match["day_first"] or match["day"]
    month = int(match["iso_month"]) if match["iso_month"] else None
    if match["month"]:
        month = [name[:3] for name in MONTHS].index(match["month"][:3]) + 1
    return Date(int(year) if year else None, month, int(day) if day else None)
