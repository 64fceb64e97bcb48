"""Figures, which are numbers with their units, and when two of them are the same."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from knowwhen.grading.rules.numerals import Numeral, numerals, with_numerals
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.grading.rules.units import Unit, convert, unit_at

PERCENT = re.compile(r"(?i) ?(?:%|per ?cent\b|prozent|pour cent|por ciento)")
UNKNOWN_UNIT = re.compile(r" ?%| [A-Z]{2,4}\b| [a-z]{3,}s\b")
ROUNDING = Fraction(11, 1000)  # The most that rounding may move a figure, relative to its size.
NEAR = Fraction(1, 20)
CLAIMS = {"above": "a lower bound", "below": "an upper bound", "one of": "one of several guesses"}


@dataclass(frozen=True, slots=True)
class Figure:
    """A number in a text, with its unit if it has one, and the text before and after both."""

    numeral: Numeral
    unit: Unit | None
    before: str
    written: str
    after: str

    @property
    def is_percentage(self) -> bool:
        return bool(PERCENT.match(self.after))

    @property
    def formula(self) -> str:
        """The number alone, as a formula. A decimal stays one, since it may be rounded."""
        is_decimal = self.numeral.decimals and re.fullmatch(r"-?\d+\.\d+", self.written)
        return self.written if is_decimal else str(self.numeral.value)

    @property
    def is_year(self) -> bool:
        return bool(re.fullmatch(r"1\d{3}|20\d\d", self.written))


def read_figures(text: str, *, abroad: bool = False, with_units: bool = False) -> list[Figure]:
    """Return the figures in a text. One in two units, such as 5 ft 6 in, is added up."""
    text = with_numerals(text, abroad=abroad)
    figures: list[Figure] = []
    last_start = last_end = 0
    for numeral in numerals(text, decimal_comma=abroad):
        if numeral.start < last_end:  # The power of a unit.
            continue
        unit, start, end = None, numeral.start, numeral.end
        if with_units:
            unit, start, end = unit_at(text, start, end)
        last = figures[-1] if figures and text[last_end:start] in ("", " ", " and ") else None
        if last and last.unit and unit and unit != last.unit:
            part = convert(numeral.value, unit, last.unit)
            if part is not None and 0 < part < 1:
                numeral = replace(last.numeral, value=last.numeral.value + part)
                unit, start = figures.pop().unit, last_start
        before, after = text[max(start - 80, 0) : start], text[end : end + 80]
        figures.append(Figure(numeral, unit, before, text[start:end], after))
        last_start, last_end = start, end
    return figures


def compare_figures(said: Figure, wanted: Figure, *, exact: bool) -> Ruling:
    """Compare two figures. Unless `exact`, a rounder figure may do, as when recalling a fact."""
    comparison, numeral = "as a number", said.numeral
    if wanted.unit:
        comparison = "as a quantity" if wanted.unit.powers else "as money"
    if wanted.unit and not said.unit and UNKNOWN_UNIT.match(said.after):
        doubt = "its unit is not known" if numeral.value == wanted.numeral.value else ""
        return Ruling(False, said.written, comparison, doubt)
    if not (converted := _in_the_unit_of(said, wanted)):
        return Ruling(False, said.written, f"{comparison}, and the units do not convert")
    correct, doubt = _compare_values(converted, wanted, exact=exact)
    if correct and numeral.claim != wanted.numeral.claim:
        if numeral.claim == "exactly":
            doubt = "the reference is only a bound"
        elif wanted.is_year and not re.search(r"\bor\b", said.before[-8:] + said.after[:8]):
            doubt = "the year is one end of a span"
        else:
            return Ruling(False, said.written, f"{comparison}, but it is {CLAIMS[numeral.claim]}")
    return Ruling(correct, said.written, comparison, doubt)


def _in_the_unit_of(said: Figure, wanted: Figure) -> Numeral | None:
    """Return a figure's number in another figure's unit, or None if the units do not convert."""
    numeral, goal = said.numeral, wanted.numeral.value
    if said.unit and wanted.unit:
        value = convert(numeral.value, said.unit, wanted.unit)
        next_value = convert(numeral.value + numeral.step, said.unit, wanted.unit)
        if value is None or next_value is None:
            return None
        numeral = replace(numeral, value=value, step=abs(next_value - value))
        if value != said.numeral.value and value.denominator > 1000:
            # Between systems, as from miles to kilometres, people round the result.
            numeral = replace(numeral, step=abs(value) * ROUNDING, decimals=2)
    if said.is_percentage != wanted.is_percentage:  # 50% may be written 50 or 0.5.
        scale = Fraction(1, 100) if said.is_percentage else Fraction(100)
        if abs(numeral.value * scale - goal) < abs(numeral.value - goal):
            return replace(numeral, value=numeral.value * scale, step=numeral.step * scale)
    return numeral


def _compare_values(said: Numeral, wanted: Figure, *, exact: bool) -> tuple[bool, str]:
    """Return whether two numbers in one unit are the same but for rounding, and any doubt."""
    goal = wanted.numeral
    gap, size = abs(said.value - goal.value), max(abs(said.value), abs(goal.value))
    rounded = [side for side in (said, goal) if gap <= min(side.step / 2, size * ROUNDING)]
    if not gap or any(side.decimals >= 2 for side in rounded):
        return True, ""
    if rounded and not exact:
        return True, "one figure is a rounding of the other"
    if said.value == goal.otherwise or said.otherwise == goal.value:
        # Whatever the language of a row, its reference may be written as programs write numbers.
        is_decimal = said.value == goal.otherwise and "." in wanted.written and not goal.decimals
        return is_decimal, "a point or a comma may separate either thousands or decimals"
    is_near = not exact and not wanted.is_year and gap <= size * NEAR
    return False, "it is near the reference" if is_near else ""


def units_conflict(answer: str, reference: str) -> bool:
    """Tell whether a text has a figure of the reference only with another unit: 8 MB for 8 GB."""
    wanted = [figure for figure in read_figures(reference, with_units=True) if figure.unit]
    said = read_figures(answer, with_units=True) if wanted else []
    for goal in wanted:
        alike = [f for f in said if f.unit and f.numeral.value == goal.numeral.value]
        if alike and not any(
            f.unit and compare_figures(f, goal, exact=False).correct for f in said
        ):
            return True
    return False
