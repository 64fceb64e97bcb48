"""What choosing gives: ordinary records, and a few figures about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from string import ascii_uppercase

from knowwhen.errors import count
from knowwhen.generation.rows import OF_THE_ANSWER
from knowwhen.lab.choosing.calibration import best_first
from knowwhen.lab.choosing.fitted import ChooserRecipe, ChooserState
from knowwhen.lab.choosing.questions import Question
from knowwhen.lab.choosing.scoring import Slate
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record, Row
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.text.choices import chosen_option, referenced_option

# These would describe an earlier answer.
STALE = OF_THE_ANSWER | {"retrieved", "windows"}


@dataclass(frozen=True, slots=True)
class Chosen:
    """What `Chooser.choose` gives.

    Attributes:
        rows: The rows with `answer`, `confidence`, `candidates` and `signals`, and with `correct`
            where they have references.
        summary: What `knowwhen choose` prints.
        coverage: How often the candidates hold the reference, or None if no row has one.

    Example:
        >>> row = {"question": "Capital of Italy?", "choices": ["Rome", "Oslo"], "references": "A"}
        >>> knowwhen.Chooser("causal-model").choose([row]).coverage
        1.0
    """

    rows: list[Row]
    summary: str
    coverage: float | None


def as_row(
    record: Record,
    question: Question,
    slate: Slate,
    confidences: Floats,
    right: Bools,
    recipe: ChooserRecipe,
) -> Row:
    """Return the record's row with its best candidate as the answer, and all of them listed."""
    order, probabilities = best_first(slate, confidences), slate.probabilities
    row = {name: value for name, value in record.row.items() if name not in STALE}
    if not is_blank(record.row.get("answer")):
        row["earlier_answer"] = record.row["answer"]
    if not record.question:
        row["question"] = question.text
    if recipe.labels:
        row["choices"] = list(recipe.labels)
    row |= {
        "answer": _as_an_answer(slate.texts[order[0]], list(recipe.labels) or record.choices),
        "confidence": round(float(confidences[order[0]]), 6),
        "model": recipe.model,
        "answer_probability": float(f"{slate.likelihood(order[0]):.6g}"),
        "signals": slate.signals(order[0]),
        "candidates": [
            {
                "text": slate.texts[number],
                "confidence": round(float(confidences[number]), 6),
                "probability": round(float(probabilities[number]), 6),
                "logprob": round(fmean(scores[number] for scores in slate.scores), 6),
                **({"correct": bool(right[number])} if record.references else {}),
            }
            for number in order
        ],
    }
    if question.retrieved:
        row["retrieved"] = question.retrieved
    if (windows := len(question.views) // len(slate.scores)) > 1:
        row["windows"] = windows
    if record.references:
        row["correct"] = bool(right[order[0]])
        row["grader"] = "choice" if question.options else recipe.grader
    return row


def _as_an_answer(text: str, choices: Sequence[str]) -> str:
    """Write an option so that graders read it rightly: "C" as the first one becomes "A. C"."""
    position, misread = referenced_option(text, choices), chosen_option(text, choices)
    if position is None or position == misread or position >= len(ascii_uppercase):
        return text
    return f"{ascii_uppercase[position]}. {text}"


def summarise(rows: list[Row], state: ChooserState) -> Chosen:
    """Say how the rows were answered, and how well where they have references."""
    summary = (
        f"{rows[0]['model']} answered {count(len(rows), 'question')}, at a mean confidence of "
        f"{fmean(row['confidence'] for row in rows):.1%}. "
    )
    if tuned := state.tuned:
        questions = count(tuned.questions, "question")
        summary += f"It was fine-tuned with the {tuned.loss} loss on {questions}. "
    if fitted := state.calibrated:
        method = f"a temperature of {fitted.temperature:.3g}" if fitted.temperature else "a tree"
        summary += f"Its confidences come from {method}, fitted on {fitted.questions:,} questions."
    else:
        summary += "Its confidences are not calibrated: give --calibrate-on for that."
    coverage = None
    if graded := [row for row in rows if "correct" in row]:
        rights = [[candidate["correct"] for candidate in row["candidates"]] for row in graded]
        coverage = fmean(map(any, rights))
        summary += (
            f"\nIt is right on {fmean(right[0] for right in rights):.1%} of the {len(graded):,} "
            f"with references. The candidates hold the reference in {coverage:.1%}, and a uniform "
            f"guess among them would get {fmean(map(fmean, rights)):.1%}."
        )
    return Chosen(rows, summary, coverage)
