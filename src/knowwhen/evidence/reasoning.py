"""Cues in a chain of thought: does it hold together, and does it lead to the answer?"""

import math
import re

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.evidence.surface import breakdowns, doubts
from knowwhen.text.numbers import numbers
from knowwhen.text.terms import terms
from knowwhen.text.words import sentences

_FIGURE = r"\$?(\d[\d,]{0,20}(?:\.\d{1,20})?|\.\d{1,20})"
# One operation and its result, with nothing on either side that could belong to the sum.
SUM = re.compile(
    rf"(?:^|(?<=[=<:] )|(?<=[=<:])|(?<=[a-z]{{2}} )){_FIGURE} ?([-+*/x×÷]) ?{_FIGURE} ?= ?"
    rf"{_FIGURE}(?![\d,.]*\s?[-+*/x×÷^%(\d])",
    re.MULTILINE,
)
GIVES_UP = re.compile(
    r"closest|not (?:among|one of|in the|an option)|none of the|does(?: not|n't) match|mistake"
)
CONCLUDES = re.compile(r"(?i)answer is|answer:|^A:|####|\\boxed", re.MULTILINE)
APPROXIMATES = re.compile(r"≈|\bapprox|\bround(?:ed|ing)?\b")
STEP_NUMBER = re.compile(r"(?i)^\W*(?:step )?\d+[.:)]\s")
CONVERSIONS = frozenset({0.5, 1, 2, 7, 12, 24, 60, 100})  # Figures that need no source.
CONCLUSION_LENGTH = 250
ROUNDING = 0.01


def reasoning_cues(reading: Reading) -> Cues:
    text = reading.reasoning
    return {
        "length": math.log1p(len(reading.reasoning_words)),
        "steps": math.log1p(len(sentences(text))),
        "equations": math.log1p(text.count("=")),
        "gives_up": bool(GIVES_UP.search(text.lower())),
        "concludes": bool(CONCLUDES.search(text[-CONCLUSION_LENGTH:])),
        **doubts(text),
        **breakdowns(text, reading.reasoning_words),
        **_arithmetic(reading),
        **_flow(reading),
        **_leads_to_answer(reading),
        "approximations": math.log1p(len(APPROXIMATES.findall(text))),
    }


def _arithmetic(reading: Reading) -> Cues:
    given, used = set(reading.question_numbers), numbers(reading.reasoning)
    cues: dict[str, float] = {}
    if given:
        cues["givens_unused"] = len(given - set(used)) / len(given)
        cues["any_given_unused"] = bool(given - set(used))
        cues["figures_per_given"] = math.log1p(len(set(used) - given) / len(given))
    if used:
        cues["fractions"] = sum(not value.is_integer() for value in used) / len(used)
        cues["negatives"] = min(used) < 0
    if sums := SUM.findall(reading.reasoning):
        cues["wrong_sums"] = sum(not _adds_up(*parts) for parts in sums) / len(sums)
    return cues


def _flow(reading: Reading) -> Cues:
    """Sound working takes each figure from the question or a result, and wastes none."""
    given = set(map(abs, reading.question_numbers))
    known, waiting, used = set(given), set[float](), list[float]()
    steps = from_nowhere = nothing_new = 0
    result = None
    for sentence in sentences(reading.reasoning):
        left, equals, right = STEP_NUMBER.sub("", sentence).rpartition("=")
        operands, results = set(map(abs, numbers(left))), numbers(right)
        waiting -= operands | set(map(abs, results))
        if equals and results:
            result = abs(results[0])
            operands.discard(result)
            steps, nothing_new = steps + 1, nothing_new + (result in known)
            from_nowhere += any(not {own, 100 * own} & known for own in operands - CONVERSIONS)
            used += operands & given
            waiting.add(result)
        known |= operands | set(map(abs, results))
    if result is None:
        return {}
    wasted = len(waiting - {result})
    return {
        "results_wasted": math.log1p(wasted),
        "share_wasted": wasted / steps,
        "from_nowhere": from_nowhere / steps,
        "nothing_new": nothing_new / steps,
        "givens_reused": math.log1p(len(used) - len(set(used))),
        "givens_in_no_sum": len(given - set(used)) / max(len(given), 1),
        "ends_in_answer": result in map(abs, reading.answer_numbers),
    }


def _adds_up(left: str, operator: str, right: str, result: str) -> bool:
    a, b, stated = (float(text.replace(",", "")) for text in (left, right, result))
    results = {"+": a + b, "-": a - b, "/": a / b if b else math.inf}
    return math.isclose(results.get(operator.replace("÷", "/"), a * b), stated, rel_tol=ROUNDING)


def _leads_to_answer(reading: Reading) -> Cues:
    whole, ending = set(terms(reading.reasoning)), reading.reasoning[-CONCLUSION_LENGTH:]
    last = set(terms(ending))
    cues = {
        "answer_mentioned": _share(reading.claims, whole),
        "answer_concluded": _share(reading.claims, last),
    }
    wanted, reached = reading.answer_numbers, numbers(ending)
    if wanted and reached:
        misses = [min(_distance(value, other) for other in reached) for value in wanted[:20]]
        cues["figure_reached"] = max(misses) < 1e-9
        cues["figure_missed_by"] = math.log(max(misses) + 1e-3)
    if reading.option is not None and len(reading.choices) > 1:
        options = [reading.claims_in(terms(choice)) for choice in reading.choices]
        for name, said in (("lead", whole), ("final_lead", last)):
            shares = [_share(option, said) for option in options]
            cues[f"option_{name}"] = shares.pop(reading.option) - max(shares)
    return cues


def _share(wanted: list[str], said: set[str]) -> float:
    return sum(term in said for term in wanted) / max(len(wanted), 1)


def _distance(one: float, other: float) -> float:
    return abs(abs(one) - abs(other)) / max(abs(one), abs(other), 1e-12)
