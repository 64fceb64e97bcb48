"""Which candidates are right. This is the only place that reads a question's references."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from knowwhen.errors import InputError, warn
from knowwhen.grading.rules.registry import GRADERS
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.fitted import ChooserRecipe
from knowwhen.lab.choosing.questions import Question
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools
from knowwhen.text.choices import chosen_option
from knowwhen.text.words import ARTICLES, words

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import LikelihoodModel


@dataclass(frozen=True, slots=True)
class TrainingQuestion:
    """A question to fine-tune on. The names of its fields are hashed into that of a checkpoint."""

    prompt: list[int]
    candidates: list[list[list[int]]]  # The tokens of each wording of each.
    right: list[bool]


def right_candidates(
    file: QuestionFile,
    questions: Sequence[Question],
    texts: Sequence[Sequence[str]],
    consequence: str,
) -> list[Bools]:
    """Mark each question's right candidates.

    `consequence` tells the user what becomes of a row whose reference is none of its choices.
    """
    rights, absent = [], []
    for record, question, candidates in zip(file.records, questions, texts, strict=True):
        rights.append(_right(record, question, candidates, file.recipe))
        if record.references and question.options and not rights[-1].any():
            absent.append(record)
    if absent:
        warn(
            f"{absent[0].place}: the reference {absent[0].references[0][:60]!r} is none of the "
            f"choices. Such rows {consequence}: {len(absent):,}. Give the right choice's text or "
            "letter."
        )
    return rights


def training_questions(
    file: QuestionFile,
    questions: Sequence[Question],
    texts: Sequence[list[str]],
    reader: "LikelihoodModel",
) -> list[TrainingQuestion]:
    """Return the questions that have both a right and a wrong candidate, in tokens."""
    rights = right_candidates(file, questions, texts, "are left out")
    made = map(partial(_training_question, reader), file.records, questions, texts, rights)
    if not (examples := list(filter(None, made))):
        raise InputError(
            f"{file.name}: no question has a right and a wrong candidate to learn from."
        )
    return examples


def _right(
    record: Record, question: Question, texts: Sequence[str], recipe: ChooserRecipe
) -> Bools:
    """Grade proposed candidates with the grader, and options by which one a reference names."""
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
    """Return the choice that a reference names by its words or letter, or else "".

    Holding it is not enough: "New York" does not name "York".
    """
    if (option := chosen_option(reference, choices)) is None:
        return ""
    choice = choices[option]
    said, listed = ([w for w in words(text) if w not in ARTICLES] for text in (reference, choice))
    return choice.strip() if said == listed or chosen_option(reference, ()) == option else ""


def _training_question(
    reader: "LikelihoodModel", record: Record, question: Question, texts: list[str], right: Bools
) -> TrainingQuestion | None:
    """Tokenize a question, or return None if nothing can be learned from it.

    If no proposed candidate is right, the reference joins them, for training only.
    """
    reference, is_right = record.references[0].strip(), list(right.tolist())
    if not question.options and not right.any():
        texts, is_right = [*texts, reference], [*is_right, True]
    view = next((view for view in question.views if reference in view.passage), question.views[0])
    candidates = [list(map(reader.answer_ids, question.options.get(t, [t]))) for t in texts]
    longest = max(len(ids) for wordings in candidates for ids in wordings)
    if longest > reader.answer_budget(view.prompt) or all(is_right) or not any(is_right):
        return None
    return TrainingQuestion(view.prompt, candidates, is_right)
