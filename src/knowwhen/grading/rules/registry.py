"""The rule-based graders, by the names that users give them."""

from collections.abc import Callable

from knowwhen.grading.rules import auto, choice, number, overlap
from knowwhen.records.record import Record

GRADERS: dict[str, Callable[[Record], bool]] = {
    "auto": auto.grade_auto,
    "exact": overlap.grade_exact,
    "rouge": overlap.grade_rouge,
    "number": number.grade_number,
    "choice": choice.grade_choice,
}
