"""Question answering: open, extractive, multiple-choice and cloze."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from knowwhen.evidence.least_supported import passages_given
from knowwhen.records.record import Record
from knowwhen.report.tasks import questions
from knowwhen.report.tasks.features import length, vocabulary_features
from knowwhen.report.tasks.metrics import ACCURACY, Metric, mean_of, with_ones
from knowwhen.report.tasks.overlap import f_measure, squad_tokens
from knowwhen.report.tasks.question_features import (
    blank_features,
    question_features,
    with_blank_marked,
)
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task

EXACT_MATCH = Metric("exact_match", "Exact match", "share equal to a reference", "share")
TOKEN_F1 = Metric("f1", "F1", "words shared with the nearest reference")
COLUMNS = {ACCURACY: 1, EXACT_MATCH: 2, TOKEN_F1: 3}
MOST_REFERENCES_SHOWN = 3
NO_OPTION = "(none)"


def _measure(data: Inputs, metrics: Sequence[Metric], *, has_blanks: bool = False) -> Measured:
    systems = [list(map(questions.record_of, entries)) for entries in data.outputs]
    first = systems[0]
    if ACCURACY in metrics and not all(map(_has_texts_to_match, systems)):
        metrics = [ACCURACY]
    asked = [record.question for record in first]
    shared = blank_features(first) if has_blanks else []
    shared += vocabulary_features(asked, data.train, "question")

    def shares_context(item: int) -> bool:
        return all(records[item].context == first[item].context for records in systems)

    def outcome(records: list[Record]) -> Outcome:
        right = np.array([record.correct for record in records], dtype=bool)
        options = [questions.options_of(r) if r.choices else (set(), None) for r in records]
        confusion = [
            (_letter(chosen if chosen in true else min(true)), _letter(chosen)) if true else None
            for true, chosen in options
        ]

        def said(item: int) -> list[Passage]:
            record, chosen = records[item], options[item][1]
            context = "" if shares_context(item) else "\n".join(record.context)
            further = Passage("Reasoning", record.reasoning), Passage("Context", context)
            answer = record.answer if chosen is None else _option(record, chosen)
            if chosen is not None and record.choices != first[item].choices:
                answer = record.choices[chosen]  # Its letter is not that of the options shown.
            return [*_with_least_supported(answer, record), *further]

        return Outcome(
            with_ones(right, *([list(map(_overlaps, records))] if TOKEN_F1 in metrics else [])),
            [*question_features(records), *_option_features(records, options), *shared],
            said,
            right=right,
            votes=[_vote(r, chosen) for r, (_, chosen) in zip(records, options, strict=True)],
            confusion=confusion if any(confusion) else None,
        )

    def shown(item: int) -> list[Passage]:
        record = first[item]
        right = sorted(questions.options_of(record)[0]) if record.choices else []
        accepted = [_option(record, option) for option in right] or record.references
        return [
            with_blank_marked(record) if has_blanks else Passage("Question", record.question),
            Passage("Hint", record.row.get("hint", "")),
            Passage("Context", "\n".join(record.context) if shares_context(item) else ""),
            Passage("Options", "\n".join(_option(record, n) for n in range(len(record.choices)))),
            Passage("Accepted", " · ".join(accepted[:MOST_REFERENCES_SHOWN])),
        ]

    formulas = {metric: mean_of(COLUMNS[metric]) for metric in metrics}
    return Measured(formulas, list(map(outcome, systems)), shown, texts=asked)


def _with_least_supported(answer: str, record: Record) -> list[Passage]:
    """Mark the sentence that scoring named, and add its nearest passage, as far as they fit."""
    given = record.row.get("least_supported")
    found = given if isinstance(given, dict) else {}
    marked = Passage.marking("Answer", answer, found.get("sentence"))
    if not marked.marked:
        return [marked]
    support, number = found.get("support"), found.get("passage")
    is_share = isinstance(support, int | float) and 0 <= support <= 1
    figure = f", at {support:.0%}" if is_share else ""
    remark = f"The marked sentence is the least supported{figure}."
    passages = passages_given(record)
    if type(number) is not int or not 1 <= number <= len(passages):
        return [marked, Passage("Support", remark)]
    return [
        marked,
        Passage("Support", f"{remark} Passage {number} comes nearest."),
        Passage.marking(f"Passage {number}", passages[number - 1], found.get("evidence")),
    ]


def _has_texts_to_match(records: Sequence[Record]) -> bool:
    is_open = all(record.references and not record.choices for record in records)
    return is_open and any(record.answer for record in records)


def _overlaps(record: Record) -> tuple[bool, float]:
    said = squad_tokens(record.answer)
    wanted = [squad_tokens(reference) for reference in record.references or [""]]
    return (True, 1.0) if said in wanted else (False, max(f_measure(said, own) for own in wanted))


def _option_features(
    records: Sequence[Record], options: Sequence[tuple[set[int], int | None]]
) -> list[Feature]:
    firsts = [min(right, default=None) for right, _ in options]
    texts = ("" if at is None else r.choices[at] for r, at in zip(records, firsts, strict=True))
    return [
        Feature(
            "right_option", "right option", [None if n is None else _letter(n) for n in firsts]
        ),
        length("right_option", texts, "words"),
    ]


def _vote(record: Record, chosen: int | None) -> Hashable:
    if chosen is not None:
        return record.choices[chosen]  # Not its position, as runs may shuffle the options.
    if "answer" not in record.row:
        return id(record)  # A row with only a label agrees with no one.
    return tuple(squad_tokens(record.answer)) or record.answer.strip()


def _letter(option: int | None) -> str:
    if option is None:
        return NO_OPTION
    return chr(ord("A") + option) if option < 26 else str(option + 1)


def _option(record: Record, position: int) -> str:
    return f"{_letter(position)}: {record.choices[position]}"


OPEN_QA = Task(
    "Question answering",
    inputs=("question", "question_mark"),
    labels=(),
    outputs=("answer",),
    parsers=questions.FIELDS,
    measure=partial(_measure, metrics=[ACCURACY, EXACT_MATCH, TOKEN_F1]),
    example="question",
    item="answer",
    has_text_files=False,
    rename=questions.as_record_fields,
    grade=questions.grade_answers,
)
EXTRACTIVE_QA = replace(
    OPEN_QA,
    title="Extractive question answering",
    measure=partial(_measure, metrics=[EXACT_MATCH, TOKEN_F1]),
    grade=questions.grade_extracts,
)
MULTIPLE_CHOICE = replace(
    OPEN_QA, title="Multiple choice", measure=partial(_measure, metrics=[ACCURACY])
)
CLOZE = replace(
    OPEN_QA,
    title="Cloze",
    measure=partial(_measure, metrics=[ACCURACY], has_blanks=True),
    grade=partial(questions.grade_answers, rule=questions.fills_the_blank),
)
