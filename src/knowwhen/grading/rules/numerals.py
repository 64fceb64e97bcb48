"""Read numbers as people write them: in any country, in words, in LaTeX, or as a bound."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from knowwhen.grading.rules.final_answer import BOX, without_styles
from knowwhen.text.numbers import ORDINALS, SPELLED, with_digits
from knowwhen.text.words import words

# What a text says of a number: that it is the value, a bound on it, or one of several guesses.
Claim = Literal["exactly", "above", "below", "one of"]

# Words that are common in languages with a decimal comma, and rare in English.
_COMMA_LANGUAGE_WORDS = """der das ist sind und ein eine wie viel viele antwort ergebnis kostet
    est sont une les des combien quel quelle reponse resultat il el los las una es cuanto cuantos
    cuantas cual respuesta resultado sao uma quanto quantos qual resposta sono quanti risposta
    het een hoeveel antwoord jest ile odpowiedz cevap kac adalah berapa jawaban svar"""
COMMA_LANGUAGE_WORDS = frozenset(_COMMA_LANGUAGE_WORDS.split())
CYRILLIC = re.compile("[а-я]{3}")
_SMALL_ABROAD = """zwei|deux|dos|dois|duas|due|два|две drei|trois|tres|três|tre|три
    vier|quatre|cuatro|quatro|quattro|четыре fünf|cinq|cinco|cinque|пять sechs|seis|шесть
    sieben|sept|siete|sete|sette|семь acht|huit|ocho|oito|otto|восемь neun|neuf|nueve|nove|девять
    zehn|dix|diez|dez|dieci|десять elf|onze|once|undici zwölf|douze|doce|doze|dodici"""
SMALL_ABROAD = {
    word: value
    for value, spellings in enumerate(_SMALL_ABROAD.split(), start=2)
    for word in spellings.split("|")
}
SCALES = {
    r"dozen": 12,
    r"hundred": 100,
    r"thousand|tausend|mille|mila|тыс\w*|(?-i:(?<=\d)[kK])": 10**3,
    r"lakhs?|lacs?": 10**5,
    r"mill?i[oó]n(?:en|es|[ei]|s)?|mill[oó]n(?:es)?|milh(?:ão|ões)|mio|mln|mn|млн|миллион\w*"
    r"|(?-i:(?<=\d)M)": 10**6,
    r"crores?": 10**7,
    r"billions?|bn|milliard\w*|miliard[oi]|bilh(?:ão|ões)|mrd|млрд|миллиард\w*|(?-i:(?<=\d)B)": 10
    ** 9,
    r"trillions?|tn|billionen": 10**12,
}
CJK_DIGITS = dict(zip("零一二三四五六七八九〇两兩", [*range(10), 0, 2, 2], strict=True))
CJK_PLACES = {"十": 10, "百": 100, "千": 1000, "십": 10, "백": 100, "천": 1000}
CJK_MYRIADS = dict.fromkeys("万萬만", 10**4) | dict.fromkeys("亿億억", 10**8) | {"兆": 10**12}
_HAN, _UNITS = "".join(CJK_DIGITS) + "十", "".join(CJK_PLACES | CJK_MYRIADS)
# One such character alone is usually part of a word, unless a counter follows it.
CJK_NUMBER = re.compile(
    rf"(?<![\d.,])(?:\d[\d,]{{0,15}}(?:\.\d{{1,9}})?(?!千[米克瓦])[{_UNITS}]{{1,2}}"
    rf"(?: (?=\d+[{_UNITS}]))?){{1,6}}\d{{0,4}}"
    rf"|[{_HAN}](?:(?:(?!千[米克瓦])[{_HAN}百千万萬亿億]){{1,20}}"
    rf"|(?=[个個次人天年岁歳只本条种点時时月日号つ元円位名张。]|です|$))"
)
SPELLED_NUMBER = re.compile(SPELLED.pattern, re.I)
_PARTS = {"half": 2, "halve": 2, "quarter": 4} | {w: n for w, n in ORDINALS.items() if n > 2}
HALF_OF = re.compile(r"(?i)(?<!and a )\bhalf an? ")
ONE_OF_A_SCALE = re.compile(r"(?i)\ba (?=dozen|hundred|thousand|million|billion)")
MONEY_IN_SHORT = re.compile(r"(?<=[$£€])(\d[\d.]{0,9})([mb])\b")
SPELLED_FRACTION = re.compile(
    rf"(?i)\b(?:(?P<whole>\d+) and )?(?P<count>\d\d?|an?(?= half| quarter))"
    rf"[ -](?P<part>{'|'.join(_PARTS)})s?\b"
    r"(?= of\b| *(?:[^\w\s-]|$)|(?<=half) )"
)
IN_DOLLAR_SIGNS = re.compile(r"(?<![\\\d])\$\$?((?:\\\$|[^$\n]){0,400}?[^\s\\$])\$\$?(?!\d)")
LATEX_NOISE = re.compile(r"(?<=\d)(?:,\\!|\{,\}|\\,|\\ |~)\s?(?=\d{3}(?!\d))")
LATEX_SIGNS = {
    r"\{,\}": ",",
    r"\\[!,;: ()\[\]]|\\(?:left|right|displaystyle|quad)\b|~": " ",
    r"\\(?:times|cdot)\b": "×",
    r"\\(?=[$%])": "",
    r"\^\{?\\circ\}?|\\degree": "°",
    r"\\geq?\b": "≥",
    r"\\leq?\b": "≤",
    r"\\mu\b ?": "μ",
}
_ARGUMENT = r"\s*(?:\{\s*(-?\d[\d,.]*)\s*\}|(\d))"
LATEX_FRACTION = re.compile(rf"\\[dtc]?frac{_ARGUMENT}{_ARGUMENT}|\{{(\d+) ?\\over ?(\d+)\}}")

_POWER = r"(?:\^|\*\*) ?[{(]? ?(?P<%s>[-+]?\d{1,3})(?![\d^]|\.\d)(?: ?[})])?"
NUMERAL = re.compile(
    r"(?i)(?P<minus>(?<![\w)%])(?<![\d)%] )[-–]-?(?=[$€£]?\.?\d)[$€£]?"
    r"|(?<!\d )\b(?:minus|negative) )?"
    r"(?:(?P<whole>\d{1,4}) +(?=\d\d?/\d\d?(?![\d/])))?"
    r"(?P<digits>\d{1,3}(?P<gap>[ '_])\d{3}(?!\d)(?:(?P=gap)\d{3}(?!\d)){0,20}(?:[.,]\d{1,40})?"
    r"|\d{1,3}(?:(?:,\d\d){0,5}(?:,\d{3}){1,20}(?:\.\d{1,40})?"  # 1,50,000 and 1,500.5
    r"|(?:\.\d{3}){1,20}(?:,\d{1,40})?)(?!\d)"
    r"|(?<!\d,)\d{1,300},\d{1,40}(?![,.]?\d)|\d{1,300}(?:\.\d{1,300})?|(?<![\w.])\.\d{1,300})"
    r"(?:(?P<point>\.)?\\(?:overline|bar)\{(?P<repeating>\d{1,20})\})?"
    rf"(?:e(?P<e>[-+]?\d{{1,3}})\b| *[×x*·⋅] *10 ?{_POWER % 'ten'}|{_POWER % 'power'})?"
    r"(?:(?<!/\d)(?<!/\d\d) ?/ ?"
    r"(?P<divisor>-?[1-9]\d{0,2}(?:,\d{3})+|-?[1-9]\d{0,40})(?![\d/^]|[.,]\d))?"
    rf"(?: ?(?P<scale>{'|'.join(SCALES)})\b)?"
)
_SIGN = r" ?(?:about |around |[$€£] ?)?$"
ABOVE = re.compile(
    r"(?i)(?:\b(?:(?:more|greater|higher|larger|bigger|longer) than(?: or equal to)?|over|above"
    r"|at least|(?:no|not) (?:less|fewer) than|exceeds?|exceeding|in excess of|upwards of|mehr als"
    rf"|mindestens|plus de|au moins|más de|al menos|mais de|более|больше)"
    rf"|(?<![-=\w])>=?|≥|超过|大于|至少){_SIGN}"
)
BELOW = re.compile(
    r"(?i)(?:\b(?:(?:less|fewer|lower|smaller|shorter) than(?: or equal to)?|under|below|at most"
    r"|(?:no|not) more than|up to|weniger als|höchstens|moins de|menos de|менее|меньше)"
    rf"|<=?|≤|不到|小于|少于|最多){_SIGN}"
)
NOT_A_BOUND = re.compile(rf"(?i)(?:(?:adds?|sums?|added|comes?) up to|left over|</?\w+>){_SIGN}")
OR_MORE = re.compile(
    r"(?i)\+(?! ?[\w(\\$])|(?: \w+)? or (?:more|greater|higher|above)\b|.?以上|.? 이상"
)
OR_LESS = re.compile(r"(?i)(?: \w+)? or (?:less|fewer|lower|below)\b|.?以下|.? 이하")
ALTERNATIVE = re.compile(
    r"(?i)[$%]?(?: [a-z]+)?,? \(?(?:or|oder|ou|или)"
    r"(?: (?:maybe|perhaps|possibly|it could be))? \$?|或者?"
)
RANGE = re.compile(r"(?i)[-–—~〜]|%? (?:to|bis) \$?|[到至]")
BETWEEN = re.compile(rf"(?i)\b(?:between|zwischen|entre){_SIGN}")
MOST_NUMERALS = 300  # Of a text with more, the last ones are read.


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number as it stands in a text.

    Attributes:
        value: The number.
        step: The value of its last decimal, which shows how it was rounded. 0 without decimals.
        decimals: How many decimals were written.
        start: Where it starts in the text that `with_numerals` gave.
        end: Where it ends.
        otherwise: Its value by the other convention, if it is one such as 1.200 or 1,200.
        claim: Whether the text gives it as the value, as a bound, or as one of several.
    """

    value: Fraction
    step: Fraction
    decimals: int
    start: int
    end: int
    otherwise: Fraction | None = None
    claim: Claim = "exactly"


def uses_decimal_comma(text: str) -> bool:
    """Tell whether a text seems to be in a language that writes 1.200,5 for 1,200.5."""
    found = words(text)
    abroad = len(COMMA_LANGUAGE_WORDS.intersection(found))
    english = len({"the", "is", "what", "how", "of", "and", "who", "when"}.intersection(found))
    return abroad > english or bool(CYRILLIC.search(text))


def with_numerals(text: str, *, abroad: bool = False) -> str:
    """Rewrite the numbers that are in words, in Chinese characters or in LaTeX, in digits."""
    if "$" in text:
        text = IN_DOLLAR_SIGNS.sub(r"\1", text)
    if "\\" in text or "{" in text:
        text = LATEX_NOISE.sub(",", BOX.sub(r"\g<box>", without_styles(text)))
        for pattern, sign in LATEX_SIGNS.items():
            text = re.sub(pattern, sign, text)
        text = LATEX_FRACTION.sub(_slashed, text)
    if not text.isascii():
        text = CJK_NUMBER.sub(lambda number: _cjk_digits(number[0]), text)
    if abroad:
        text = re.sub(r"\w+", lambda word: str(SMALL_ABROAD.get(word[0].lower(), word[0])), text)
    text = SPELLED_NUMBER.sub(lambda number: with_digits(number[0]), text)
    text = ONE_OF_A_SCALE.sub("1 ", HALF_OF.sub("0.5 ", text))
    text = MONEY_IN_SHORT.sub(lambda money: money[0].upper(), text)
    return SPELLED_FRACTION.sub(_spelled_fraction, text)


def numerals(text: str, *, decimal_comma: bool = False) -> list[Numeral]:
    """Return the numbers of a text that `with_numerals` has prepared, in order."""
    found = [_read(match, decimal_comma) for match in list(NUMERAL.finditer(text))[-MOST_NUMERALS:]]
    claims = [_bound(text, numeral) for numeral in found]
    for position in reversed(range(len(found) - 1)):
        one, other = found[position : position + 2]
        joins_guesses = claims[position + 1] == "one of" and text[one.end : other.start] == ", "
        if joins_guesses or _are_guesses(text, one, other):
            claims[position : position + 2] = "one of", "one of"
    return [replace(numeral, claim=claim) for numeral, claim in zip(found, claims, strict=True)]


def _slashed(fraction: re.Match[str]) -> str:
    above, below = filter(None, fraction.groups())
    follows_digit = fraction.string[: fraction.start()][-1:].isdigit()
    return f" {above}/{below}" if follows_digit else f"{above}/{below}"


def _spelled_fraction(match: re.Match[str]) -> str:
    count = match["count"] if match["count"].isdigit() else 1
    return f"{match['whole'] or ''} {count}/{_PARTS[match['part'].lower()]}".lstrip()


def _cjk_digits(number: str) -> str:
    """Write a number such as 二百四十 or 2億3000万 in digits."""
    if all(character in CJK_DIGITS for character in number):
        return "".join(str(CJK_DIGITS[character]) for character in number)
    total = group = digit = Fraction(0)
    for part in re.findall(r"[\d.]+|\S", number.replace(",", "")):
        if part in CJK_MYRIADS:
            scale = CJK_MYRIADS[part]
            total = total + (group + digit) * scale if group + digit else total * scale
            group = digit = Fraction(0)
        elif part in CJK_PLACES:
            group, digit = group + (digit or 1) * CJK_PLACES[part], Fraction(0)
        else:
            digit = Fraction(CJK_DIGITS.get(part, part))
    if number[-1] in CJK_DIGITS and (place := (CJK_PLACES | CJK_MYRIADS).get(number[-2])):
        digit *= place // 10  # 三万五 is short for 三万五千.
    value = total + group + digit
    return str(value if value.denominator == 1 else float(value))


def _read(match: re.Match[str], decimal_comma: bool) -> Numeral:
    """Work out the value of a match of NUMERAL."""
    digits = re.sub("[ '_]", "", match["digits"])
    is_ambiguous = bool(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", match["digits"]))
    marks = re.findall("[.,]", digits)
    if is_ambiguous:
        has_decimals = (marks == [","]) == decimal_comma
    else:  # The last mark is the decimal one, unless it repeats.
        has_decimals = bool(marks) and marks.count(marks[-1]) == 1
    decimals = len(digits.rpartition(marks[-1])[2]) if has_decimals else 0
    step = Fraction(1, 10**decimals)
    value = int(re.sub("[.,]", "", digits)) * step
    if repeating := match["repeating"]:
        value, decimals = value + step * Fraction(int(repeating), 10 ** len(repeating) - 1), 0
    if match["power"] and 0 < value < 10**6 and len(digits) < 10:
        value, decimals = value ** int(match["power"]), 0
    factor = Fraction(10) ** int(match["e"] or match["ten"] or 0)
    if match["divisor"]:
        factor, decimals = factor / int(match["divisor"].replace(",", "")), 0
    value = value * factor + int(match["whole"] or 0)
    if match["scale"]:
        at = match.start("scale")
        scale = next(
            n for name, n in SCALES.items() if re.compile(name, re.I).match(match.string, at)
        )
        value, factor = value * scale, factor * scale
    value = -value if match["minus"] else value
    otherwise = value * Fraction(1000) ** (1 if has_decimals else -1) if is_ambiguous else None
    step = abs(step * factor) if decimals or match["scale"] else Fraction(0)
    return Numeral(value, step, decimals, match.start(), match.end(), otherwise)


def _bound(text: str, numeral: Numeral) -> Claim:
    before = text[max(numeral.start - 40, 0) : numeral.start]
    above, below = ABOVE.search(before), BELOW.search(before)
    if (above or below) and not NOT_A_BOUND.search(before):
        # In "no more than", the longer match is the right one.
        return "above" if above and (not below or above.start() < below.start()) else "below"
    if OR_MORE.match(text, numeral.end):
        return "above"
    return "below" if OR_LESS.match(text, numeral.end) else "exactly"


def _are_guesses(text: str, one: Numeral, other: Numeral) -> bool:
    """Tell whether two neighbours are alternatives or the ends of a range.

    "0.5 or 50%" and "90 minutes, or 1.5 hours" only say one thing twice.
    """
    joint = text[one.end : other.start]
    if other.value in (one.value, one.value * 100, one.value / 100):
        return False
    if ALTERNATIVE.fullmatch(joint):
        unit = re.match(r" (?!or\b|oder\b|ou\b)[a-z]+", joint)
        other_unit = re.match(r" [a-z]+", text[other.end : other.end + 20])
        is_rounding = abs(one.value - other.value) <= max(one.step, other.step) / 2
        return not is_rounding and not (unit and other_unit and unit[0] != other_unit[0])
    before = text[max(one.start - 20, 0) : one.start]
    is_range = RANGE.fullmatch(joint) and not before.endswith("from ") and one.value < other.value
    return bool(
        is_range
        or (BETWEEN.search(before) and re.fullmatch(r"(?: \w+)? (?:and|und|et|y) \$?", joint))
    )
