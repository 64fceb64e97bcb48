"""The features of questions and their answers."""

import math
import re
from collections.abc import Sequence

from knowwhen.records.record import Record
from knowwhen.report.tasks.features import length, numeric, output_length, tokens
from knowwhen.report.tasks.task import Feature, Passage
from knowwhen.text.dates import sole_date
from knowwhen.text.numbers import sole_number
from knowwhen.text.refusals import is_refusal
from knowwhen.text.words import STOP_WORDS

QUESTION_WORD = re.compile(r"\b(?:how many|how much|how|who|what|which|when|where|why)\b", re.I)
BLANK = re.compile(r"_{2,}|(?<!\S)_(?!\S)|\[(?:MASK|BLANK)\]|<(?:mask|blank|extra_id_0)>", re.I)
YEAR = re.compile(r"(?:1\d|20)\d\ds?")
MOST_WORDS_IN_A_PHRASE = 6


def question_features(records: Sequence[Record]) -> list[Feature]:
    """A feature that is the same in every row gives no buckets, so most files show only some."""
    open_ones = [None if record.choices else record for record in records]
    references = [next(iter(record.references), "") if record else "" for record in open_ones]
    answers = [record.answer if record else "" for record in open_ones]
    if any(references):
        kinds = Feature("reference_kind", "expected answer", list(map(_kind, references)))
    else:
        kinds = Feature("answer_kind", "answer", list(map(_kind, answers)))
    replies: list[str | None] = ["a refusal" if is_refusal(t) else "an attempt" for t in answers]
    asking = [_question_word(record.question) for record in records]
    return [
        kinds,
        Feature("question_word", "question word", asking, is_quoted=True),
        length("question", (record.question for record in records), "words"),
        length("context", (" ".join(record.context) for record in records), "words"),
        numeric("passages", "number of passages", (len(record.context) for record in records)),
        numeric("options", "number of options", (len(record.choices) for record in records)),
        length("reference", references, "words"),
        output_length("answer", answers, "words"),
        length("reasoning", (record.reasoning for record in records), "words"),
        Feature("refusal", "reply", replies),
    ]


def blank_features(records: Sequence[Record]) -> list[Feature]:
    places = [
        (len(tokens(part.text)), len(tokens(part.after))) if part.marked else (math.nan, math.nan)
        for part in map(with_blank_marked, records)
    ]
    shares = (100 * before // (before + after + 1) for before, after in places)
    return [
        numeric("blank_position", "number of words before the blank", (n for n, _ in places)),
        numeric("relative_blank_position", "blank’s position in the text", shares, "%"),
    ]


def with_blank_marked(record: Record) -> Passage:
    found = BLANK.search(record.question)
    mark = record.row.get("question_mark") or (found and found[0])
    return Passage.marking("Text", record.question, mark)


def _question_word(question: str) -> str | None:
    found = QUESTION_WORD.search(question)
    return found[0].lower() if found else None


def _kind(answer: str) -> str | None:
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
    return "a name" if is_name else "a phrase"
