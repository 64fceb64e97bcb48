"""Read the unit or currency beside a number, and convert between units with pint.

Pint is only ever asked about a single name. Its parser of expressions, which would work out any
power that it is given, never sees an answer.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from knowwhen.text.words import STOP_WORDS

if TYPE_CHECKING:
    import pint

DOLLARS = "USD CAD AUD NZD SGD HKD MXN"
# Each way to write money, with the currencies that it may mean. Longer ways come first.
CURRENCIES = {
    r"US ?\$|(?:US|U\.S\.|American) dollars?|美元": "USD",
    r"CA?\$|Canadian dollars?": "CAD",
    r"AU?\$|Australian dollars?": "AUD",
    r"HK\$|Hong Kong dollars?": "HKD",
    r"R\$|reais": "BRL",
    r"\$|dollars?|bucks|dólares|ドル|달러": DOLLARS,
    r"€|euros?|евро|欧元|ユーロ": "EUR",
    r"£|pounds? sterling|British pounds?|quid|英镑": "GBP",
    r"yen|円|日元": "JPY",
    r"yuan|renminbi|RMB|元": "CNY",
    r"¥": "JPY CNY",
    r"₹|rupees?|Rs\.?": "INR",
    r"₩|원": "KRW",
    r"₽|r(?:o)?ubles?|руб\w*": "RUB",
    r"(?:Swiss )?francs?|Franken": "CHF",
    r"pesos?": "MXN ARS CLP COP PHP",
}
_CODES = {*" ".join(CURRENCIES.values()).split(), "SEK", "NOK", "DKK", "PLN", "TRY", "ZAR", "BTC"}
CURRENCIES |= {f"(?-i:{code})" if code in ("TRY", "COP") else code: code for code in sorted(_CODES)}
HUNDREDTHS = {r"cents?|¢": f"{DOLLARS} EUR", r"pence": "GBP"}
_MONEY = [*CURRENCIES.items(), *HUNDREDTHS.items()]
_ANY_MONEY = "|".join(f"({pattern})" for pattern, _ in _MONEY)
MONEY_BEFORE = re.compile(rf"(?i)(?<![a-z])(?:{_ANY_MONEY}) ?$")
MONEY_AFTER = re.compile(rf"(?i) ?(?:{_ANY_MONEY})(?![a-z])")

# Spellings that pint lacks, or reads otherwise than people mean them: its Mb is a megabarn.
_SPELLINGS = """
    degC:c,celsius,centigrade,摄氏度 degF:f,fahrenheit kelvin:k kilobyte:kb megabyte:mb
    gigabyte:gb,gigs terabyte:tb hertz:hz kilohertz:khz megahertz:mhz gigahertz:ghz
    kilowatt_hour:kwh kilowatt:kw kph:kmh,kmph
    kilometer:km,公里,千米,キロメートル,킬로미터,км,kilómetros,kilomètres
    hour:hrs,小时,時間,시간,stunden,heures,horas meter:米,メートル,미터,м,metros,mètres,metern
    centimeter:cm,厘米,センチ,см millimeter:毫米,мм mile:英里,meilen,millas
    kilogram:kg,kilo,kilos,公斤,千克,キログラム,кг,kilogramm gram:克,グラム,г,gramm,gramos,grammes
    milligram:毫克,мг liter:升,リットル,л,litros milliliter:ml,毫升,мл metric_ton:吨,tonnen
    second:秒,초,sekunden minute:分钟,分間,분,minuten,minutos day:天,日間,tage,jours,días
    week:wk,wks,周,週間,wochen,semanas month:个月,monate,mois,meses year:jahre,ans,años,anos
    foot:ft pound:lb,lbs
"""
SPELLINGS = {
    spelling: entry.partition(":")[0]
    for entry in _SPELLINGS.split()
    for spelling in entry.partition(":")[2].split(",")
}
BITS = {"Kb": "kilobit", "Mb": "megabit", "Gb": "gigabit", "Tb": "terabit"}
# Words and letters that pint knows as units, but that follow a number for other reasons.
NOT_UNITS = STOP_WORDS | {"pm", "us", "point", "points", "count", "counts", "turn", "turns", "pi"}
NOT_UNITS |= {"percent"}  # A figure knows this by itself, however it is written.
UNIT_LETTERS = frozenset("mgshlLKCFVWAJNΩмгл米克升吨秒天周초분")
_UNSPACED = "|".join(sorted((s for s in SPELLINGS if s[0] > "\u2fff"), key=len, reverse=True))
_NAME = (
    rf"(?:{_UNSPACED}|(?i:light|nautical|fluid|metric|kilowatt|watt)[ -][a-z]+|[^\W\d_]{{1,20}})"
)
FACTOR = re.compile(
    rf"(?P<joint> ?/ ?| per | an (?=hour)|[·*×]|[ -]{{0,3}})(?P<shape>square |sq\.? |cubic )?"
    rf"(?:(?:° ?|(?i:degrees?|deg) )(?=[CFK]\b|(?i:cel|cent|fahr|kel)))?(?P<name>°|{_NAME})"
    r"(?:(?:\^\{?|(?<=m)(?=[23]\b))(?P<power>-?[1-4])\}?|(?P<squared> squared))?"
)
MOST_FACTORS = 4
DEGREES = (("degree", 1),)
TEMPERATURES = {(("degree_Celsius", 1),), (("degree_Fahrenheit", 1),)}


@dataclass(frozen=True, slots=True)
class Unit:
    """A unit of measure or of money. "Pounds" may be either, so it is both.

    Attributes:
        powers: Pint's name for each factor of a measure, with its power.
        currencies: The codes of the currencies that may be meant.
        worth: The share of such a currency's main unit: a hundredth for cents.
    """

    powers: tuple[tuple[str, int], ...] = ()
    currencies: frozenset[str] = frozenset()
    worth: Fraction = Fraction(1)


def unit_at(text: str, start: int, end: int) -> tuple[Unit | None, int, int]:
    """Return the unit of the number at `text[start:end]`, and the span of both together."""
    before = MONEY_BEFORE.search(text, max(start - 20, 0), start)
    after = MONEY_AFTER.match(text, end)
    if money := after or before:
        pattern, codes = _MONEY[(money.lastindex or 1) - 1]
        worth = Fraction(1, 100 if pattern in HUNDREDTHS else 1)
        unit = Unit((), frozenset(codes.split()), worth)
        return unit, before.start() if before else start, after.end() if after else end
    powers: list[tuple[str, int]] = []
    position = end
    while len(powers) < MOST_FACTORS and (factor := FACTOR.match(text, position)):
        is_inches = factor["name"] == "in" and not re.match(r" \w", text[factor.end() :][:2])
        name = "inch" if is_inches else _pint_name(factor["name"])
        if not name or (powers and not factor["joint"].strip() and not factor["power"]):
            break
        power = int(factor["power"] or 1)
        if factor["shape"] or factor["squared"]:
            power = 3 if factor["shape"] == "cubic " else 2
        is_divisor = factor["joint"].strip() in ("/", "per", "an")
        powers.append((name, -power if is_divisor else power))
        position = factor.end()
    if not powers:
        return None, start, end
    may_be_money = text[end:position].strip().lower() in ("pound", "pounds")
    return Unit(tuple(powers), frozenset(["GBP"] if may_be_money else [])), start, position


def convert(value: Fraction, unit: Unit, target: Unit) -> Fraction | None:
    """Return a value in the target unit, or None if the two measure different things."""
    names = {unit.powers, target.powers}
    # "37 degrees" leaves the scale of temperature unsaid.
    if unit == target or (DEGREES in names and names & TEMPERATURES):
        return value
    if unit.currencies & target.currencies:
        return value * unit.worth / target.worth
    if not unit.powers or not target.powers:
        return None
    import pint

    source, goal = (_registry().UnitsContainer(dict(side.powers)) for side in (unit, target))
    try:
        return Fraction(f"{_registry().convert(float(value), source, goal):.12g}")
    except (pint.PintError, ArithmeticError, ValueError):
        return None


@cache
def _registry() -> "pint.UnitRegistry[float]":
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=4096)
def _pint_name(word: str) -> str | None:
    """Return pint's name for a unit, or None if the word is no unit."""
    if len(word) == 1 and word != "°":
        if word not in UNIT_LETTERS:
            return None
    elif word.lower() in NOT_UNITS:
        return None
    word = BITS.get(word) or SPELLINGS.get(word.lower()) or re.sub("[ -]", "_", word)
    word = "degree" if word == "°" else word
    # The case of a symbol matters, as in mW and MW. That of a word does not.
    for spelling in (word, word.lower()) if len(word) > 3 or word.isupper() else (word,):
        if _registry().parse_unit_name(spelling):
            return _registry().get_name(spelling)
    return None
