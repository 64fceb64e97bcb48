"""Question answering: open, extractive, multiple-choice and cloze.

Entries of any format are first made into records and graded. Their features follow, then what is
measured, and at the end the four tasks.
"""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knowwhen.errors import InputError, count
from knowwhen.grading.labels import labelled
from knowwhen.grading.rules.choice import right_options
from knowwhen.records.fields import PARSERS, is_blank, parse_number, parse_text
from knowwhen.records.record import SIGNAL_FIELDS, Record, Row, action_fields
from knowwhen.records.system_files import FileEntry, Parser
from knowwhen.report.tasks.excerpts import answer_excerpts
from knowwhen.report.tasks.features import (
    length,
    numeric,
    output_length,
    tokens,
    vocabulary_features,
)
from knowwhen.report.tasks.metrics import ACCURACY, Metric, mean_of, with_ones
from knowwhen.report.tasks.overlap import f_measure, squad_tokens
from knowwhen.report.tasks.task import (
    Excerpt,
    Feature,
    Measurement,
    SystemOutcome,
    Task,
    TaskData,
)
from knowwhen.text.choices import chosen_option
from knowwhen.text.dates import sole_date
from knowwhen.text.numbers import sole_number
from knowwhen.text.refusals import is_refusal
from knowwhen.text.words import STOP_WORDS

RECORD_FIELDS = PARSERS.keys() - SIGNAL_FIELDS - {"generation_settings"}
OPTION_FIELDS = ("answers.option_index", "predicted_answers.option_index")
NO_OPTION_CHOSEN = -1

QUESTION_WORD = re.compile(r"\b(?:how many|how much|how|who|what|which|when|where|why)\b", re.I)
BLANK = re.compile(r"_{2,}|(?<!\S)_(?!\S)|\[(?:MASK|BLANK)\]|<(?:mask|blank|extra_id_0)>", re.I)
YEAR = re.compile(r"(?:1\d|20)\d\ds?")
MOST_WORDS_IN_A_PHRASE = 6

EXACT_MATCH = Metric("exact_match", "Exact match", "share equal to a reference", "share")
TOKEN_F1 = Metric("f1", "F1", "words shared with the nearest reference")
COLUMN_OF_METRIC = {ACCURACY: 1, EXACT_MATCH: 2, TOKEN_F1: 3}
MOST_REFERENCES_SHOWN = 3
NO_OPTION = "(none)"


def _parse_option(value: object, lowest: int = 0) -> int:
    number = parse_number(value)
    if not (lowest <= number < math.inf and number.is_integer()):
        raise ValueError("which is not the position of an option. Count from 0.")
    return int(number)


QUESTION_PARSERS: dict[str, Parser] = {
    **{name: PARSERS[name] for name in RECORD_FIELDS},
    **dict.fromkeys(("question_mark", "hint"), parse_text),
    "answers.option_index": _parse_option,
    "predicted_answers.option_index": partial(_parse_option, lowest=NO_OPTION_CHOSEN),
}


def _as_record_fields(row: Row, _: Mapping[str, Any]) -> Row:
    """Give ExplainaBoard's fields the names that a record has for them."""
    row = dict(row)
    for theirs, ours in (("options", "choices"), ("predicted_answer", "answer")):
        if theirs in row and ours not in row:
            row[ours] = row.pop(theirs)
    for theirs, ours in (("answers", "references"), ("predicted_answers", "answer")):
        if theirs not in row or ours in row:
            continue
        given = row.pop(theirs)
        if isinstance(given, dict) and "option_index" in given:
            row[f"{theirs}.option_index"] = given["option_index"]
        texts = _texts(given)
        row[ours] = next(iter(texts), "") if ours == "answer" and isinstance(texts, list) else texts
    if is_blank(row.get("question")) and isinstance(row.get("context"), str):
        row["question"] = row.pop("context")  # A sentence to complete or explain is the question.
    return row


def _texts(given: object) -> object:
    """Take the text out of ExplainaBoard's answers, which may be objects or lists of them."""
    if isinstance(given, list):
        return [_texts(part) for part in given]
    if isinstance(given, dict):
        return given.get("text", "" if "option_index" in given else given)
    return given


def record_of(entry: FileEntry) -> Record:
    """Make a record of an entry, without its empty passages, references and options."""
    values = {name: entry.fields[name] for name in entry.fields.keys() & RECORD_FIELDS}
    for name in values.keys() & {"context", "references"}:
        values[name] = tuple(filter(None, values[name]))
    if not any(values.get("choices", ())):
        values.pop("choices", None)
    if values.get("correct") is None and values.get("wrong_spans") is not None:
        values["correct"] = not values["wrong_spans"]
    return Record(
        **values, **action_fields(entry.fields, entry.place), row=entry.fields, place=entry.place
    )


def _options_of(record: Record) -> tuple[set[int], int | None]:
    """Return the right options and the chosen one. A stated position overrules the text."""
    if not record.choices:
        return set(), None
    right, chosen = stated = [record.row.get(name) for name in OPTION_FIELDS]
    for name, option in zip(OPTION_FIELDS, stated, strict=True):
        if option is not None and option >= len(record.choices):
            raise InputError(
                f"{record.place}: {name!r} is {option}, but the question has "
                f"{count(len(record.choices), 'option')}. Count them from 0."
            )
    if chosen is None:
        chosen = chosen_option(record.answer, record.choices)
    options = right_options(record) if right is None else {right}
    return options, None if chosen == NO_OPTION_CHOSEN else chosen


def _fills_the_blank(record: Record) -> bool:
    """Grade a cloze answer, which must equal a reference."""
    return record.answer.strip() in map(str.strip, record.references)


def _grade_answers(
    entries: list[FileEntry], source: str, rule: Callable[[Record], bool] | None = None
) -> list[FileEntry]:
    """Add `correct` to the entries that can be graded.

    A label in the file stands. After it come stated options, the task's `rule`, and last the
    default grader.
    """
    records = []
    for record in map(record_of, entries):
        if record.correct is None and record.choices and record.row.keys() & OPTION_FIELDS:
            right, chosen = _options_of(record)
            record = replace(record, correct=chosen in right) if right else record
        elif record.correct is None and record.references and rule and not record.choices:
            record = replace(record, correct=rule(record))
        records.append(record)
    if not any(record.has_answer or "correct" in record.row for record in records):
        entries[0].require("answer")
    labels = {record.place: record.correct for record in labelled(records, source)}
    return [
        _graded(entry, labels[entry.place]) if entry.place in labels else entry for entry in entries
    ]


def _grade_extracts(entries: list[FileEntry], source: str) -> list[FileEntry]:
    """Add `correct` to every entry by exact match, whatever label the file has."""
    for entry in entries:
        entry.require("references", "answer")
    return [_graded(entry, _exact_match_and_f1(record_of(entry))[0]) for entry in entries]


def _graded(entry: FileEntry, correct: bool | None) -> FileEntry:
    return replace(entry, fields=entry.fields | {"correct": correct})


def _question_features(records: Sequence[Record]) -> list[Feature]:
    """Return the features of questions and their answers.

    A feature that is the same in every row gives no buckets, so most files show only some.
    """
    references = ["" if record.choices else next(iter(record.references), "") for record in records]
    answers = ["" if record.choices else record.answer for record in records]
    if any(references):
        kinds = Feature("reference_kind", "expected answer", list(map(_kind_of_answer, references)))
    else:
        kinds = Feature("answer_kind", "answer", list(map(_kind_of_answer, answers)))
    replies = ["a refusal" if is_refusal(answer) else "an attempt" for answer in answers]
    question_words = [_question_word(record.question) for record in records]
    return [
        kinds,
        Feature("question_word", "question word", question_words, is_quoted=True),
        length("question", (record.question for record in records), "words"),
        length("context", (" ".join(record.context) for record in records), "words"),
        numeric("passages", "number of passages", (len(record.context) for record in records)),
        numeric("options", "number of options", (len(record.choices) for record in records)),
        length("reference", references, "words"),
        output_length("answer", answers, "words"),
        length("reasoning", (record.reasoning for record in records), "words"),
        Feature("refusal", "reply", list(replies)),
    ]


def _blank_features(records: Sequence[Record]) -> list[Feature]:
    """Return where the blank of each cloze question stands."""
    places = [
        (len(tokens(part.text)), len(tokens(part.after))) if part.marked else (math.nan, math.nan)
        for part in map(_with_blank_marked, records)
    ]
    shares = (100 * before // (before + after + 1) for before, after in places)
    return [
        numeric("blank_position", "number of words before the blank", (n for n, _ in places)),
        numeric("relative_blank_position", "blank’s position in the text", shares, "%"),
    ]


def _with_blank_marked(record: Record) -> Excerpt:
    found = BLANK.search(record.question)
    mark = record.row.get("question_mark") or (found and found[0])
    return Excerpt.marking("Text", record.question, mark)


def _question_word(question: str) -> str | None:
    found = QUESTION_WORD.search(question)
    return found[0].lower() if found else None


def _kind_of_answer(answer: str) -> str | None:
    """Name the kind of an answer, such as "a date" or "a name"."""
    text = answer.strip().rstrip(".")
    parts = tokens(text)
    if not parts:
        return None
    if len(parts) > MOST_WORDS_IN_A_PHRASE:
        return "a longer text"
    if text.lower() in {"yes", "no", "true", "false"}:
        return "yes or no"
    if any(map(str.isdigit, text)) and (YEAR.fullmatch(text) or sole_date(text)):
        return "a date"
    if sole_number(text) is not None or sole_number(parts[0]) is not None:
        return "a number"
    is_name = any(map(str.isupper, text)) and not any(
        part[0].islower() and part not in STOP_WORDS for part in parts
    )
    if is_name:
        return "a name"
    return "a phrase" if len(parts) > 1 else "a single word"


def _measure(data: TaskData, metrics: Sequence[Metric], *, has_blanks: bool = False) -> Measurement:
    """Measure every system's answers by these metrics, the main one first."""
    systems = [list(map(record_of, entries)) for entries in data.outputs]
    first = systems[0]
    if ACCURACY in metrics and not all(map(_has_texts_to_match, systems)):
        metrics = [ACCURACY]
    asked = [record.question for record in first]
    shared = _blank_features(first) if has_blanks else []
    shared += vocabulary_features(asked, data.train, "question")

    def shares_context(item: int) -> bool:
        return all(records[item].context == first[item].context for records in systems)

    def outcome(records: list[Record]) -> SystemOutcome:
        right = np.array([record.correct for record in records], dtype=bool)
        options = list(map(_options_of, records))
        confusion = [
            (_letter(chosen if chosen in true else min(true)), _letter(chosen)) if true else None
            for true, chosen in options
        ]

        def show_output(item: int) -> list[Excerpt]:
            record, chosen = records[item], options[item][1]
            context = "" if shares_context(item) else "\n".join(record.context)
            further = [Excerpt("Reasoning", record.reasoning), Excerpt("Context", context)]
            answer = record.answer if chosen is None else _lettered_option(record, chosen)
            if chosen is not None and record.choices != first[item].choices:
                answer = record.choices[chosen]  # Its letter is not that of the options shown.
            return [*answer_excerpts(answer, record), *further]

        counts = with_ones(right)
        if TOKEN_F1 in metrics:
            counts = with_ones(right, list(map(_exact_match_and_f1, records)))
        return SystemOutcome(
            counts,
            [
                *_question_features(records),
                *_tool_features(records),
                *_option_features(records, options),
                *shared,
            ],
            show_output,
            right=right,
            votes=list(map(_vote, records, (chosen for _, chosen in options))),
            confusion=confusion if any(confusion) else None,
        )

    def show_input(item: int) -> list[Excerpt]:
        record = first[item]
        right = sorted(_options_of(record)[0])
        options = [_lettered_option(record, option) for option in range(len(record.choices))]
        accepted = [options[option] for option in right] or record.references
        return [
            _with_blank_marked(record) if has_blanks else Excerpt("Question", record.question),
            Excerpt("Hint", record.row.get("hint", "")),
            Excerpt("Context", "\n".join(record.context) if shares_context(item) else ""),
            Excerpt("Options", "\n".join(options)),
            Excerpt("Accepted", " · ".join(accepted[:MOST_REFERENCES_SHOWN])),
        ]

    formulas = {metric: mean_of(COLUMN_OF_METRIC[metric]) for metric in metrics}
    return Measurement(formulas, list(map(outcome, systems)), show_input, texts=asked)


def _has_texts_to_match(records: Sequence[Record]) -> bool:
    """Tell whether exact match and F1 apply: answers are free text, and have references."""
    is_open = all(record.references and not record.choices for record in records)
    return is_open and any(record.answer for record in records)


def _exact_match_and_f1(record: Record) -> tuple[bool, float]:
    """Return SQuAD's two metrics, against the nearest reference, or else an empty one."""
    answer = squad_tokens(record.answer)
    references = list(map(squad_tokens, record.references or [""]))
    if answer in references:
        return True, 1.0
    return False, max(f_measure(answer, reference) for reference in references)


def _tool_features(records: Sequence[Record]) -> list[Feature]:
    """Return the tool that each answer calls first, or that its run called last."""
    if not any(record.tool_calls or record.steps for record in records):
        return []

    def tool_of(record: Record) -> str | None:
        calls = record.tool_calls[:1] or [call for step in record.steps for call in step.calls]
        return calls[-1].name if calls else "(no call)"

    return [Feature("tool", "Tool", list(map(tool_of, records)), is_quoted=True)]


def _option_features(
    records: Sequence[Record], options: Sequence[tuple[set[int], int | None]]
) -> list[Feature]:
    """Return the letter and the length of each question's first right option."""
    letters, texts = [], []
    for record, (right, _) in zip(records, options, strict=True):
        letters.append(_letter(min(right)) if right else None)
        texts.append(record.choices[min(right)] if right else "")
    letter = Feature("right_option", "right option", letters)
    return [letter, length("right_option", texts, "words")]


def _vote(record: Record, chosen: int | None) -> Hashable:
    """Return a value that is equal for systems that gave the same answer."""
    if chosen is not None:
        return record.choices[chosen]  # Not its position, as runs may shuffle the options.
    if not record.has_answer:
        return id(record)  # A row with only a label agrees with no one.
    return tuple(squad_tokens(record.answer)) or record.answer.strip()


def _letter(option: int | None) -> str:
    if option is None:
        return NO_OPTION
    return chr(ord("A") + option) if option < 26 else str(option + 1)


def _lettered_option(record: Record, position: int) -> str:
    return f"{_letter(position)}: {record.choices[position]}"


OPEN_QA = Task(
    "Question answering",
    inputs=("question", "question_mark"),
    labels=(),
    outputs=("answer",),
    parsers=QUESTION_PARSERS,
    measure=partial(_measure, metrics=[ACCURACY, EXACT_MATCH, TOKEN_F1]),
    example="question",
    item="answer",
    has_text_files=False,
    rename=_as_record_fields,
    grade=_grade_answers,
)
EXTRACTIVE_QA = replace(
    OPEN_QA,
    title="Extractive question answering",
    measure=partial(_measure, metrics=[EXACT_MATCH, TOKEN_F1]),
    grade=_grade_extracts,
)
MULTIPLE_CHOICE = replace(
    OPEN_QA, title="Multiple choice", measure=partial(_measure, metrics=[ACCURACY])
)
CLOZE = replace(
    OPEN_QA,
    title="Cloze",
    measure=partial(_measure, metrics=[ACCURACY], has_blanks=True),
    grade=partial(_grade_answers, rule=_fills_the_blank),
)
