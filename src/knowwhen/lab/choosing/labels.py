"""Which candidates are right. This is the only place that reads a question's references."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from knowwhen.errors import InputError, warn
from knowwhen.grading import GRADERS
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.questions import Question
from knowwhen.lab.choosing.recipe import Recipe
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools
from knowwhen.text.choices import chosen_option
from knowwhen.text.words import ARTICLES, words

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import Reader


@dataclass(frozen=True, slots=True)
class Lesson:
    """A question to fine-tune on."""

    prompt: list[int]
    candidates: list[list[list[int]]]  # The tokens of each wording of each.
    right: list[bool]


def right_candidates(
    file: QuestionFile,
    questions: Sequence[Question],
    texts: Sequence[Sequence[str]],
    recipe: Recipe,
    fate: str,
) -> list[Bools]:
    """`fate` says what becomes of a row whose reference is none of its choices."""
    rights, absent = [], []
    for record, question, own in zip(file.records, questions, texts, strict=True):
        rights.append(_right(record, question, own, recipe))
        if record.references and question.options and not rights[-1].any():
            absent.append(record)
    if absent:
        warn(
            f"{absent[0].place}: the reference {absent[0].references[0][:60]!r} is none of the "
            f"choices. Such rows {fate}: {len(absent):,}. Give the right choice's text or letter."
        )
    return rights


def lessons_from(
    file: QuestionFile,
    questions: Sequence[Question],
    texts: Sequence[list[str]],
    recipe: Recipe,
    reader: "Reader",
) -> list[Lesson]:
    rights = right_candidates(file, questions, texts, recipe, "are left out")
    rows = zip(file.records, questions, texts, rights, strict=True)
    if not (lessons := [lesson for row in rows if (lesson := _lesson(*row, reader))]):
        raise InputError(
            f"{file.name}: no question has a right and a wrong candidate to learn from."
        )
    return lessons


def _right(record: Record, question: Question, texts: Sequence[str], recipe: Recipe) -> Bools:
    if not record.references:
        return np.zeros(len(texts), bool)
    if not question.options:
        rule = GRADERS[recipe.grader]
        return np.array([rule(replace(record, answer=text, choices=())) for text in texts])
    # Its very text comes first, as an option such as "C" may also be read as a letter.
    named = {reference.strip() for reference in record.references} & set(texts)
    if recipe.labels and not named:
        wanted = {reference.strip().casefold() for reference in record.references}
        named = {text for text in texts if text.casefold() in wanted}
    elif not named:
        named = {_choice_named(reference, record.choices) for reference in record.references}
    return np.array([text in named for text in texts])


def _choice_named(reference: str, choices: Sequence[str]) -> str:
    """A reply may hold its option among other words, but "New York" does not name "York"."""
    if (option := chosen_option(reference, choices)) is None:
        return ""
    said, own = ([w for w in words(t) if w not in ARTICLES] for t in (reference, choices[option]))
    return choices[option].strip() if said == own or chosen_option(reference, ()) == option else ""


def _lesson(
    record: Record, question: Question, texts: list[str], right: Bools, reader: "Reader"
) -> Lesson | None:
    """The reference joins proposed candidates, for training only. None: nothing can be learnt."""
    reference, is_right = record.references[0].strip(), list(right.tolist())
    if not question.options and not right.any():
        texts, is_right = [*texts, reference], [*is_right, True]
    view = next((view for view in question.views if reference in view.passage), question.views[0])
    candidates = [list(map(reader.answer_ids, question.options.get(t, [t]))) for t in texts]
    longest = max(len(ids) for own in candidates for ids in own)
    fits = longest <= reader.room_after(view.prompt)
    return Lesson(view.prompt, candidates, is_right) if fits and len(set(is_right)) == 2 else None
