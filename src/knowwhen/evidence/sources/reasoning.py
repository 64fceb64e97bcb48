"""Cues in a chain of thought: does it hold together, and does it lead to the answer?"""

import math
import re
from collections.abc import Mapping

from knowwhen.evidence.cues import FAIR, REASONING, WEAK, CueSet
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource
from knowwhen.evidence.sources.surface import breakdowns, doubt_markers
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

DIRECTIONS = {
    **dict.fromkeys(("concludes", "figure_reached", "ends_in_answer"), FAIR),
    **dict.fromkeys(("gives_up", "length", "wrong_sums", "results_wasted"), -FAIR),
    **dict.fromkeys(("givens_unused", "givens_in_no_sum", "from_nowhere"), -WEAK),
    **dict.fromkeys(("nothing_new", "repeats", "hedges", "contrasts"), -WEAK),
    "option_final_lead": WEAK,
}


def reasoning_cues(parsed: ParsedRecord) -> Cues:
    """Measure the reasoning's length and style, its arithmetic, and where it leads."""
    text = parsed.reasoning
    return {
        "length": math.log1p(len(parsed.reasoning_words)),
        "steps": math.log1p(len(sentences(text))),
        "equations": math.log1p(text.count("=")),
        "gives_up": bool(GIVES_UP.search(text.lower())),
        "concludes": bool(CONCLUDES.search(text[-CONCLUSION_LENGTH:])),
        **doubt_markers(text),
        **breakdowns(text, parsed.reasoning_words),
        **_arithmetic(parsed),
        **_flow(parsed),
        **_leads_to_answer(parsed),
        "approximations": math.log1p(len(APPROXIMATES.findall(text))),
    }


def _arithmetic(parsed: ParsedRecord) -> Cues:
    """Measure which figures the reasoning uses, and check its simple sums."""
    given, used = set(parsed.question_numbers), numbers(parsed.reasoning)
    cues: dict[str, float] = {}
    if given:
        cues["givens_unused"] = len(given - set(used)) / len(given)
        cues["any_given_unused"] = bool(given - set(used))
        cues["figures_per_given"] = math.log1p(len(set(used) - given) / len(given))
    if used:
        cues["fractions"] = sum(not value.is_integer() for value in used) / len(used)
        cues["negatives"] = min(used) < 0
    if sums := SUM.findall(parsed.reasoning):
        cues["wrong_sums"] = sum(not adds_up(*parts) for parts in sums) / len(sums)
    return cues


def _flow(parsed: ParsedRecord) -> Cues:
    """Follow the figures from step to step.

    Sound working takes each figure from the question or an earlier result, and wastes none.
    """
    given = set(map(abs, parsed.question_numbers))
    known, unused_results, used = set(given), set[float](), list[float]()
    steps = from_nowhere = nothing_new = 0
    result = None
    for sentence in sentences(parsed.reasoning):
        left, equals, right = STEP_NUMBER.sub("", sentence).rpartition("=")
        operands, results = set(map(abs, numbers(left))), numbers(right)
        unused_results -= operands | set(map(abs, results))
        if equals and results:
            result = abs(results[0])
            operands.discard(result)
            steps, nothing_new = steps + 1, nothing_new + (result in known)
            from_nowhere += any(
                not {value, 100 * value} & known for value in operands - CONVERSIONS
            )
            used += operands & given
            unused_results.add(result)
        known |= operands | set(map(abs, results))
    if result is None:
        return {}
    wasted = len(unused_results - {result})
    return {
        "results_wasted": math.log1p(wasted),
        "share_wasted": wasted / steps,
        "from_nowhere": from_nowhere / steps,
        "nothing_new": nothing_new / steps,
        "givens_reused": math.log1p(len(used) - len(set(used))),
        "givens_in_no_sum": len(given - set(used)) / max(len(given), 1),
        "ends_in_answer": result in map(abs, parsed.answer_numbers),
    }


def adds_up(left: str, operator: str, right: str, result: str) -> bool:
    a, b, stated = (float(text.replace(",", "")) for text in (left, right, result))
    results = {"+": a + b, "-": a - b, "/": a / b if b else math.inf}
    return math.isclose(results.get(operator.replace("÷", "/"), a * b), stated, rel_tol=ROUNDING)


def _leads_to_answer(parsed: ParsedRecord) -> Cues:
    """Measure whether the reasoning, and above all its end, arrives at the answer."""
    whole, ending = set(terms(parsed.reasoning)), parsed.reasoning[-CONCLUSION_LENGTH:]
    last = set(terms(ending))
    cues = {
        "answer_mentioned": _share(parsed.claims, whole),
        "answer_concluded": _share(parsed.claims, last),
    }
    wanted, reached = parsed.answer_numbers, numbers(ending)
    if wanted and reached:
        misses = [min(_distance(value, other) for other in reached) for value in wanted[:20]]
        cues["figure_reached"] = max(misses) < 1e-9
        cues["figure_missed_by"] = math.log(max(misses) + 1e-3)
    if parsed.option is not None and len(parsed.choices) > 1:
        options = [parsed.claims_in(terms(choice)) for choice in parsed.choices]
        for name, said in (("lead", whole), ("final_lead", last)):
            shares = [_share(option, said) for option in options]
            cues[f"option_{name}"] = shares.pop(parsed.option) - max(shares)
    return cues


def _share(wanted: list[str], said: set[str]) -> float:
    return sum(term in said for term in wanted) / max(len(wanted), 1)


def _distance(one: float, other: float) -> float:
    """Return the relative difference of two figures, whatever their signs."""
    return abs(abs(one) - abs(other)) / max(abs(one), abs(other), 1e-12)


class ReasoningSource(EvidenceSource):
    """The chain of thought that came before the answer."""

    name = "reasoning"
    cue_sets: Mapping[str, CueSet] = {"reasoning": CueSet(REASONING, reasoning_cues, DIRECTIONS)}
