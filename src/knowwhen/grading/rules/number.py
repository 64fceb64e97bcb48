"""Grading of numbers, with or without a unit or a currency."""

import re
from collections.abc import Callable
from dataclasses import replace

from knowwhen.errors import InputError
from knowwhen.grading.rules.figures import Figure, compare_figures, read_figures
from knowwhen.grading.rules.final_answer import FinalAnswer, final_answer, plain
from knowwhen.grading.rules.formulas import is_one_formula
from knowwhen.grading.rules.mathematics import compare_mathematics, judge_formula, last_formulas
from knowwhen.grading.rules.numerals import uses_decimal_comma, with_numerals
from knowwhen.grading.rules.ruling import Ruling, best
from knowwhen.grading.rules.units import convert
from knowwhen.records.record import Record
from knowwhen.text.terms import terms
from knowwhen.text.words import sentences, words

# The words that may stand around the number in a reference that is still just a number.
BEFORE_A_REFERENCE = re.compile(
    r"(?i)[\s$+~≈]*(?:(?:about|around|approximately|approx\.|roughly|nearly|over|under|up to"
    r"|at (?:least|most)|(?:no )?(?:more|less|fewer) than|[<>≤≥]=?) ?)?\$?"
)
AFTER_A_REFERENCE = re.compile(r"(?i)[\s$.+]*(?:%|per ?cent)?[\s$.]*")
NOUN = re.compile(r"(?: [^\W\d]+){1,2}\.?|[^\x00-\u2fff]{1,2}")
# Numbers that answer nothing: list markers, "one" as a pronoun, and those that name a source.
NOT_AN_ANSWER = re.compile(
    r"(?im)^ *\d{1,2}[.)] +(?=\S)|\b(?:another|this|that|which|no|any|each|the) one\b|\bone of\b"
    r"|<<[^<>]{0,80}>>"
)
CITATION = re.compile(
    r"(?i)\b(source|passage|document|doc|page|p\.|table|figure|fig\.|section|chapter|paragraph|rule"
    r"|article|line|step|reference|ref\.|footnote|note|exhibit|item|slide)s? [#\[]?\d+(?:\.\d+)*\]?"
)
RESULT_FOLLOWS = re.compile(
    r"=>|(?<![<>!])=|≈|\\approx|->|→|\bwhich is\b(?! (?:more|less|fewer))|\bequals\b"
)
ASIDE = re.compile(
    r" \([^()]*[a-z]{2}[^()]*\)| \([^()]*\)(?=\.?$)"
    r"|(?:,? because|, (?:since|after|as|given|using))\b[^=]*$"
)
NONE_AT_ALL = re.compile(r"(?i)\b(?:none|nothing|nil|(?:has|have|had|are|were|is) no)\b")
COUNTED = re.compile(r"(?i)\bhow many (\w+)")
ASKS_FOR_A_LIMIT = re.compile(
    r"(?i)\b(?:minimum|maximum|limit|need|must|required?|allowed|have to)\b"
)
LIMIT = re.compile(r"(?i)\b(?:at (?:least|most)|up to|no (?:more|less|fewer) than) ")
SYMBOLIC = re.compile(r"\\[a-zA-Z]|[√π∞±^]|\d!|\b(?:sqrt|pi|log|ln|sin|cos|tan)\b|\d[a-z]\b ?[-+]")


def grade_number(record: Record) -> Ruling:
    """Pass an answer whose final number equals the last number of a reference."""
    abroad = uses_decimal_comma(f"{record.question} {record.answer}")
    references = [
        read_figures(plain(text), abroad=abroad, with_units=True) for text in record.references
    ]
    if not any(references):
        raise InputError(
            f"{record.place}: no reference holds a number. Correct the references, or use the "
            "auto grader."
        )
    answer = final_answer(record.answer)
    return best(
        _compare(answer, figures[-1], record.question, abroad, final_only=True)
        for figures in references
        if figures
    )


def compare_number(answer: FinalAnswer, reference: str, record: Record) -> Ruling | None:
    """Grade against a reference that is one number, perhaps with a unit, a noun or a bound."""
    if len(reference) > 80 or not re.search(r"\d", with_numerals(reference)):
        return None
    abroad = uses_decimal_comma(f"{record.question} {answer.stated}")
    if re.search(r"\d ?(?:K\b|kelvin)", reference) and re.search(
        r"\d K\b|kelvin", reference + answer.stated
    ):
        reference, answer = _spaced_kelvin(reference), final_answer(_spaced_kelvin(answer.reply))
    figures = read_figures(reference, abroad=abroad, with_units=True)
    if len(figures) != 1 or not BEFORE_A_REFERENCE.fullmatch(figures[0].before):
        return None
    wanted, calculation = figures[0], is_calculation(record.question)
    is_count = (calculation or COUNTED.search(record.question)) and NOUN.fullmatch(wanted.after)
    if not AFTER_A_REFERENCE.fullmatch(wanted.after) and (
        not is_count or is_one_formula(reference)
    ):
        return None
    ruling = _compare(answer, wanted, record.question, abroad, final_only=calculation)
    if not ruling.correct and not abroad and re.fullmatch(r"-?\d+,\d\d?", reference):
        return best([ruling, compare_mathematics(answer, reference, record) or ruling])  # A list?
    return ruling


def is_calculation(question: str) -> bool:
    """Tell whether a question gives numbers to work with, and does not ask for a date."""
    operands = [figure for figure in read_figures(plain(question)) if not figure.is_year]
    return len(operands) >= 2 and not {"when", "year"} & set(words(question)[:3])


def _spaced_kelvin(text: str) -> str:
    return re.sub(r"(?<=\d)K\b", " K", text)


def _compare(
    answer: FinalAnswer, wanted: Figure, question: str, abroad: bool, *, final_only: bool
) -> Ruling:
    """A calculation is judged by where it ends. A recalled figure may stand among others."""
    if formula := _final_formula(answer):
        ruling = judge_formula(formula, wanted.formula)
        if ruling.correct or not re.fullmatch(r"\d+!", answer.readings[0]):  # An exclamation?
            return ruling
    if ASKS_FOR_A_LIMIT.search(question) and wanted.numeral.claim == "exactly":
        answer = final_answer(LIMIT.sub("", answer.reply))  # "At least 18" answers "how old must".
    said, others = _stated_figures(answer, wanted, question, abroad, final_only=final_only)
    if not said:
        return _without_a_figure(answer, wanted)
    ruling = best(compare_figures(figure, wanted, exact=final_only) for figure in said)
    if ruling.doubt:
        return ruling
    if ruling.correct and not compare_figures(said[0], wanted, exact=final_only).correct:
        return ruling if wanted.is_year else replace(ruling, doubt="another number comes first")
    passed_over = {f.numeral.value for f in others} - {f.numeral.value for f in said}
    if not ruling.correct and wanted.numeral.value in passed_over:
        return replace(ruling, doubt="the reference's number is in the reply, but not as a result")
    return ruling


def _final_formula(answer: FinalAnswer) -> str | None:
    """Return the formula that the answer ends on, if that is more than a number and its unit."""
    text = answer.readings[0]
    if not SYMBOLIC.search(text) and not is_one_formula(text):
        return None
    formula = RESULT_FOLLOWS.split("".join(last_formulas(answer)[-1:]))[-1].strip()
    figures = read_figures(formula, with_units=True)
    if any(figure.numeral.claim != "exactly" for figure in figures):
        return None
    if len(figures) == 1:
        rest = figures[0].before + figures[0].after
        ends_in_words = re.search(r"\\text\{[^{}]*\}$", formula) and not SYMBOLIC.search(rest)
        if ends_in_words or not rest.strip(" %°(){}"):
            return None
    # Digits and signs alone may also be a list of years, a date, or a number with an aside.
    is_list = not answer.marked and re.search(r"[,;]|\b(?:and|or)\b", formula)
    is_other = is_list or re.search(r" \(|\d[-/]\d+[-/]\d", formula)
    is_expression = is_one_formula(text) and not is_other
    return formula if formula and (is_expression or SYMBOLIC.search(formula)) else None


def _stated_figures(
    answer: FinalAnswer, wanted: Figure, question: str, abroad: bool, *, final_only: bool
) -> tuple[list[Figure], list[Figure]]:
    """Return the figures that the reply gives as its answer, and those they were chosen from."""
    asked = set(terms(question))

    def read(text: str) -> list[Figure]:
        # "Chapter 4" is no citation if the question asks for a chapter.
        text = CITATION.sub(lambda cited: cited[0] if set(terms(cited[1])) <= asked else ";", text)
        text = NOT_AN_ANSWER.sub(" ", text)
        return read_figures(text, abroad=abroad, with_units=bool(wanted.unit))

    for marked in answer.marked:
        if figures := read(RESULT_FOLLOWS.split(ASIDE.sub("", marked))[-1]) or read(marked):
            first = figures[0]
            if wanted.unit and not first.unit:  # A box often leaves the unit outside.
                same = [f for f in read(answer.asserted) if f.numeral.value == first.numeral.value]
                first = replace(first, unit=same[-1].unit) if same else first
            return [first], figures
    if final_only or "=" in answer.asserted:
        figures = _results(answer.asserted, question, read)
        return _most_apt(figures, wanted, "")[-1:], figures
    stated = read(answer.asserted)
    figures = _not_asked(stated, question) or stated[-1:]
    return _most_apt(figures, wanted, question), figures


def _results(text: str, question: str, read: Callable[[str], list[Figure]]) -> list[Figure]:
    """Return the figures of a calculation's last sentence, from its last equals sign on."""
    sentence = next(filter(read, reversed(sentences(text))), "")
    *steps, result = RESULT_FOLLOWS.split(ASIDE.sub("", sentence))
    figures = read(result)
    if steps and figures:
        return [figures[0], *_not_asked(figures[1:], question)]
    figures = figures or read(sentence)
    return _not_asked(figures, question) or figures[-1:]


def _most_apt(figures: list[Figure], wanted: Figure, question: str) -> list[Figure]:
    """Prefer figures that measure or count what was asked for, and that are no mere bounds."""
    counted = set(terms(noun[1])) if (noun := COUNTED.search(question)) else set()

    def measures_it(figure: Figure) -> bool:
        unit, goal = figure.unit, wanted.unit
        return bool(unit and goal and convert(figure.numeral.value, unit, goal) is not None)

    def counts_it(figure: Figure) -> bool:
        next_words = " ".join(figure.after.split()[:2])
        return figure.after.startswith(" ") and not counted.isdisjoint(terms(next_words))

    def claims_it(figure: Figure) -> bool:
        return figure.numeral.claim == wanted.numeral.claim

    for is_apt in (measures_it, counts_it, claims_it):
        figures = list(filter(is_apt, figures)) or figures
    return figures


def _not_asked(figures: list[Figure], question: str) -> list[Figure]:
    """Return the figures without the question's numbers, each taken out once: 49 / 7 may be 7."""
    remaining = list(figures)
    for asked in read_figures(plain(question)):
        echoes = [figure for figure in remaining if figure.numeral.value == asked.numeral.value]
        if echoes:
            remaining.remove(echoes[0])
    return remaining


def _without_a_figure(answer: FinalAnswer, wanted: Figure) -> Ruling:
    """Grade a reply that has no number. It may say "none", or have an ordinal: "the third"."""
    if wanted.numeral.value == 0 and (none := NONE_AT_ALL.search(answer.asserted)):
        return Ruling(True, none[0], "as a number")
    is_ordinal = set(terms(wanted.written)) <= set(terms(CITATION.sub("", answer.asserted)))
    if is_ordinal and not re.search(r"\d", answer.asserted):
        return Ruling(True, answer.asserted, "as a number")
    has_digits = re.search(r"\d", answer.reply)
    return Ruling(False, "", "as a number", "" if has_digits else "no number was found")
