"""The default grader: find the final answer, tell the reference's type, and compare as that."""

from dataclasses import replace

from knowwhen.grading.rules.calls import grade_calls
from knowwhen.grading.rules.choice import grade_choice, is_multiple_choice
from knowwhen.grading.rules.cjk import compare_cjk
from knowwhen.grading.rules.dates import compare_date
from knowwhen.grading.rules.final_answer import FinalAnswer, final_answer, has_denial, plain
from knowwhen.grading.rules.json_values import compare_json
from knowwhen.grading.rules.mathematics import TOO_SLOW, compare_mathematics
from knowwhen.grading.rules.number import compare_number
from knowwhen.grading.rules.phrase import compare_phrase
from knowwhen.grading.rules.ruling import Ruling, best
from knowwhen.grading.rules.times import compare_time
from knowwhen.grading.rules.yes_no import compare_yes_no
from knowwhen.records.record import Record
from knowwhen.text.refusals import is_refusal
from knowwhen.text.words import words

# Each returns None for a reference that is not of its type. What none of them takes is a phrase.
TYPES = (
    compare_yes_no,
    compare_date,
    compare_time,
    compare_number,
    compare_mathematics,
    compare_cjk,
)
LONGEST_TYPED_REFERENCE = 600


def grade_auto(record: Record) -> bool:
    """Tell whether the default grader passes an answer."""
    return grade_by_type(record).correct


def grade_by_type(record: Record) -> Ruling:
    """Compare the final answer with each reference, in the way that suits the reference."""
    if ruling := grade_calls(record):
        return ruling
    if is_multiple_choice(record):
        return grade_choice(record)
    answer = final_answer(record.answer)
    if record.answer.strip() in map(str.strip, record.references):
        return Ruling(True, record.answer, "as text, and they are the same")
    if not answer.reply:
        return Ruling(False, "", "as text, but the reply gives no answer")
    if is_refusal(answer.reply):
        # Declining is right only where a reference declines too, or is the very same words.
        said = words(answer.reply)
        correct = any(is_refusal(text) or words(text) == said for text in record.references)
        return Ruling(correct, answer.reply, "as a refusal")
    rulings = []
    for reference in record.references:
        ruling = _compare(answer, reference.strip(), record)
        rulings.append(replace(ruling, reference=reference))
        if (ruling.correct and not ruling.doubt) or ruling.doubt == TOO_SLOW:
            break
    return best(rulings)


def _compare(answer: FinalAnswer, reference: str, record: Record) -> Ruling:
    if ruling := compare_json(answer, reference):
        return ruling
    reference = plain(reference)
    if has_denial(reference):
        answer = final_answer(record.answer, keep_denials=True)
    if len(reference) <= LONGEST_TYPED_REFERENCE:
        for compare in TYPES:
            if ruling := compare(answer, reference, record):
                return ruling
    return compare_phrase(answer, reference, record)
