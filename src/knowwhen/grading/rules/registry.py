"""The rule-based graders, by the names that users give them."""

from collections.abc import Callable

from knowwhen.grading.rules import auto, choice, number, overlap
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record

RULES: dict[str, Callable[[Record], Ruling]] = {
    "auto": auto.grade_by_type,
    "exact": overlap.grade_exact,
    "rouge": overlap.grade_rouge,
    "number": number.grade_number,
    "choice": choice.grade_choice,
}


def _verdict_of(rule: Callable[[Record], Ruling]) -> Callable[[Record], bool]:
    return lambda record: rule(record).correct


# The same graders, for callers that need only the verdict.
GRADERS = {name: _verdict_of(rule) for name, rule in RULES.items()}
