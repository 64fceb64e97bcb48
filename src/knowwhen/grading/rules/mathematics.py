"""Grading of mathematics: expressions, equations, inequalities, tuples, sets and ratios."""

import re
from fractions import Fraction

from knowwhen.grading.rules.final_answer import FinalAnswer
from knowwhen.grading.rules.formulas import compare_formulas, formulas, is_one_formula
from knowwhen.grading.rules.numerals import numerals, with_numerals
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.words import sentences

AS_MATHEMATICS = "as mathematics"
TOO_SLOW = "the formula is too long, or takes too long to work out"
# What tells a formula from a name or a score, such as B-52, C++, 3D or 2-1.
LOOKS_MATHEMATICAL = re.compile(
    r"\\[a-zA-Z{]|[√π∞±≤≥]|\b(?:sqrt|pi|sin|cos|tan|log|ln|exp)\b.|./pi"
    r"|[\w)}] ?[\^=<>+*] ?[-\w({\\]"
    r"|^[(\[{].*,.*[)\]}]$|\d!|\b\d*[a-z] ?[-/] ?\d*[a-z]?\b|\d ?[-/] ?\d*[a-z]\b"
    r"|^-?\d+[a-rt-z]{1,2}$|[\w)]\(|^-[a-z]$"
)
_NUMBER = r"-?\d{1,30}(?:\.\d{1,30})?"
RATIO = re.compile(rf"{_NUMBER}(?:(?: ?: ?| to ){_NUMBER})+")
NUMBER_LIST = re.compile(rf"{_NUMBER}(?:/\d+)?(?:(?:[,;] ?|,? and ){_NUMBER}(?:/\d+)?)+")
ASKS_FOR_ORDER = re.compile(
    r"(?i)\b(?:sort|order|arrange|ascending|descending|sequence|next|respectively)"
)
ROUNDED = re.compile(r"(?:.*[=≈] ?)?-?\d+\.(\d{2,})")


def compare_mathematics(answer: FinalAnswer, reference: str, record: Record) -> Ruling | None:
    """Grade against a reference that is a formula, a ratio or a list of numbers."""
    bare = reference.strip("$. ")
    if ":" in bare and RATIO.fullmatch(bare):
        return _compare_ratio(answer, bare)
    is_list = NUMBER_LIST.fullmatch(bare)
    is_variable = re.fullmatch("[a-z]", bare) and is_one_formula(answer.readings[0])
    is_formula = LOOKS_MATHEMATICAL.search(bare) and is_one_formula(reference)
    if not (is_list or is_variable or is_formula):
        return None
    if not (wanted := formulas(reference.strip())):
        return None
    said = last_formulas(answer)
    if is_list and not (said and re.search(r"[\\±√^]", said[-1])):
        return _compare_list(answer, bare, record.question)
    if not said:
        return Ruling(False, "", AS_MATHEMATICS, "no formula was found")
    ruling = judge_formula(said[-1], wanted[0])
    # In "It is 2x, where x > 0", the answer comes first.
    if len(said) > 1 and not ruling.correct and ruling.doubt != TOO_SLOW:
        first = judge_formula(said[0], wanted[0])
        if first.correct and said[0] not in record.question:
            return Ruling(True, said[0], AS_MATHEMATICS, "another formula follows this one")
    return ruling


def last_formulas(answer: FinalAnswer) -> list[str]:
    """Return the formulas of the marked answer, or else of the last sentence that has any."""
    whole = (
        re.sub(r"\s+", " ", answer.asserted) if "\\begin" in answer.asserted else answer.asserted
    )
    places = (*answer.marked, *reversed(sentences(whole)))
    return next(filter(None, map(formulas, places)), [])


def judge_formula(formula: str, reference: str) -> Ruling:
    """Compare one formula with another. A decimal may stand for the exact value that it rounds."""
    outcome, wanted, said = compare_formulas(reference, formula)
    if outcome in ("slow", "unreadable"):
        doubt = TOO_SLOW if outcome == "slow" else "a formula could not be read"
        return Ruling(False, formula, AS_MATHEMATICS, doubt)
    if outcome == "different" and wanted and said:
        places = [len(match[1]) for match in map(ROUNDED.fullmatch, (formula, reference)) if match]
        if len(places) == 1 and abs(wanted - said) <= min(10.0 ** -places[0] / 2, abs(wanted) / 90):
            return Ruling(True, formula, AS_MATHEMATICS, "one is exact, and the other is rounded")
    return Ruling(outcome == "equal", formula, AS_MATHEMATICS)


def _compare_ratio(answer: FinalAnswer, reference: str) -> Ruling:
    wanted = [Fraction(part) for part in re.findall(_NUMBER, reference)]
    for reading in answer.readings:
        text = with_numerals(reading)
        if ratios := RATIO.findall(text) or RATIO.findall(re.sub(r"(?<=\d)[-–/](?=\d)", ":", text)):
            said = [Fraction(part) for part in re.findall(_NUMBER, ratios[-1])]
            if said == wanted or len(said) != len(wanted) or not said[0]:
                return Ruling(said == wanted, ratios[-1], "as a ratio")
            is_multiple = [part * wanted[0] / said[0] for part in said] == wanted
            doubt = "it is a multiple of the reference" if is_multiple else ""
            return Ruling(is_multiple, ratios[-1], "as a ratio", doubt)
    return Ruling(False, "", "as a ratio", "no ratio was found")


def _compare_list(answer: FinalAnswer, reference: str, question: str) -> Ruling:
    """Compare the numbers of a list, in order only if the question asks for one."""
    wanted = _values(reference)
    arrange = list if ASKS_FOR_ORDER.search(question) else sorted
    comparison = "as a list of numbers" + (", in order" if arrange is list else "")
    places = [*answer.marked, *reversed(sentences(answer.asserted))]
    text = next(filter(_values, places), "")
    lists = NUMBER_LIST.findall(with_numerals(text))
    for candidate in (*lists[-1:], text, answer.asserted):
        if arrange(_values(candidate)) == arrange(wanted):
            return Ruling(True, candidate, comparison)
    has_all = not lists and set(wanted) <= set(_values(answer.asserted))
    return Ruling(has_all, text, comparison, "it has other numbers too" if has_all else "")


def _values(text: str) -> list[Fraction]:
    return [numeral.value for numeral in numerals(with_numerals(text).replace(",", ", "))]
