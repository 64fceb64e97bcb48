"""Read numbers, whether written in digits or in English words."""

import math
import re

from knowwhen.text.words import fold

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"""
SMALL = {word: value for value, word in enumerate(_SMALL.split())}
TENS = {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}
ORDINALS = {word: value for value, word in enumerate(_ORDINALS.split(), start=1)}
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_UNIT, _SCALE = "|".join(list(SMALL)[1:10]), "|".join(SCALES)
_BELOW_100 = rf"(?:(?:{'|'.join(TENS)})(?:[ -](?:{_UNIT})\b)?|{'|'.join(SMALL)})\b"
_BELOW_1000 = rf"{_BELOW_100}(?: hundred\b(?: (?:and )?{_BELOW_100})?)?"
# Looking at two letters first rules out most words quickly.
_OPENING = "".join(f"[{''.join(sorted({word[n] for word in (*SMALL, *TENS)}))}]" for n in (0, 1))
SPELLED = re.compile(
    rf"\b(?={_OPENING})"
    rf"(?:{_BELOW_1000} (?:{_SCALE})(?: and)? (?={_BELOW_100})){{0,4}}{_BELOW_1000}"
    rf"(?: (?:{_SCALE})\b)?"
)
NUMBER = re.compile(
    r"(?=[-\d.])(?P<minus>(?<![\w)%])-[$€£]?)?"
    r"(?:(?P<whole>\d{1,4}) (?=[1-9]/[1-9]\d?(?![\d/])))?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?P<exponent>e[-+]?\d{1,2}\b)?"
    r"(?:(?<!/\d)(?<!/\d\d)/(?P<divisor>[1-9]\d{0,3})(?![\d/]|[.,]\d))?"
    rf"(?: (?P<scale>{_SCALE})\b)?"
)
PLAIN_SIGNS = str.maketrans("−–⁄", "--/")
SPELLED_MINUS = re.compile(r"(?<!\d )\b(?:minus|negative) (?=\d)")
LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")


def with_digits(text: str) -> str:
    """Fold the text, and write its numbers in digits."""
    folded = fold(text).translate(PLAIN_SIGNS).replace("{,}", ",")
    digits = SPELLED.sub(_spelled_value, LATEX_FRACTION.sub(r"\1/\2", folded))
    return SPELLED_MINUS.sub("-", digits) if "minus " in digits or "negative " in digits else digits


def numbers(text: str) -> list[float]:
    """Return the numbers in order: '-$1,200.50', '3/4', '2 million' and 'twenty-one' all count."""
    values = map(number_value, NUMBER.finditer(with_digits(text)))
    return [value for value in values if math.isfinite(value)]


def number_value(match: re.Match[str]) -> float:
    """Return the value of a match of NUMBER."""
    value = float(match["digits"].replace(",", "") + (match["exponent"] or ""))
    value *= SCALES.get(match["scale"], 1) / int(match["divisor"] or 1)
    value += int(match["whole"] or 0)
    return -value if match["minus"] else value


def sole_number(text: str) -> float | None:
    """Return the number that a text consists of, with at most a currency or percent sign."""
    match = NUMBER.fullmatch(with_digits(text).strip().lstrip("$€£+").rstrip(".% "))
    return value if match and math.isfinite(value := number_value(match)) else None


def _spelled_value(match: re.Match[str]) -> str:
    """Return the digits for a match of SPELLED: '206' for 'two hundred and six'."""
    total = part = 0
    for word in re.findall(r"[a-z]+", match[0]):
        if word in SCALES:
            total, part = total + part * SCALES[word], 0
        elif word == "hundred":
            part *= 100
        else:
            part += SMALL.get(word, 0) + TENS.get(word, 0)
    return str(total + part)
