"""Giving rows their `correct` label by rule, and counting what that did."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from knowwhen.errors import InputError, count, look_up, setting, warn
from knowwhen.grading.rules.registry import RULES
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.actions import calls_in, shown
from knowwhen.records.fields import is_blank
from knowwhen.records.record import (
    DOUBTFUL,
    FALLBACK_ANSWER,
    RULING_FIELDS,
    SCORE_FIELDS,
    SIGNAL_FIELDS,
    Record,
    Row,
)
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.records.writing import write_rows
from knowwhen.terminal.progress import progress
from knowwhen.text.words import without_middle

JUDGE = "judge"  # Not among the rule-based graders, as it needs a model and a journal.
PERSON = "person"  # The `grader` of a label that `knowwhen label` took.
LONGEST_QUOTED = 200


@dataclass
class LabelCounts:
    """What one pass of a grader did to the labels of a file."""

    grader: str
    regrade: bool
    graded: int = 0
    kept: int = 0
    ungraded: int = 0
    changed: int = 0
    right: int = 0
    doubtful: int = 0

    def add(self, label: bool | None, verdict: bool | None) -> None:
        """Count a row by the label that it had, and by the grader's verdict if there is one."""
        self.graded += verdict is not None
        self.kept += verdict is None and label is not None
        self.ungraded += verdict is None and label is None
        self.changed += verdict is not None and label is (not verdict)
        self.right += bool(label if verdict is None else verdict)

    def summary(self) -> str:
        """Say in a few sentences how many rows were graded, and how many are right."""
        parts = [f"Graded {count(self.graded, 'answer')} with the {self.grader} grader."]
        if self.changed:
            parts.append(f"That changed {count(self.changed, 'label')}.")
        if self.kept:
            remedy = "" if self.regrade else f"; {setting('regrade')} replaces them"
            parts.append(f"Kept {count(self.kept, 'existing label')}{remedy}.")
        if with_label := self.graded + self.kept:
            parts.append(f"{self.right / with_label:.1%} of the answers are right.")
        if self.doubtful:
            parts.append(
                f"The rules were unsure of {count(self.doubtful, 'verdict')}, marked {DOUBTFUL!r}. "
                "`--explain` says why, and `--grader judge --doubtful` asks a model about them."
            )
        return " ".join(parts)


def grade(
    data: Source, *, grader: str = "auto", regrade: bool = False, explain: bool = False
) -> list[Row]:
    """Mark each answer right or wrong by comparing it with its references.

    Args:
        data: The answers: a path, dicts, a DataFrame or a Dataset. A row without `references`
            stays as it is.
        grader: "auto" picks the rule that suits each row. The others are "exact", "rouge",
            "number" and "choice". To have a language model decide, call `judge`.
        regrade: Whether to replace the labels that rows already have.
        explain: Whether to add `graded_answer`, the part of the reply that was taken for its
            answer, and `grade_explanation`, which says how that was compared.

    Returns:
        Every row, in order. Those that were graded have `correct`, and the `grader` that decided.
        Where the rules could not be sure, `grade_doubtful` is true.

    Raises:
        InputError: The data cannot be read, no row has a label or a reference, there is no such
            grader, or a reference does not suit the grader.

    Example:
        >>> row = {"question": "Who wrote Emma?", "answer": "Austen", "references": ["Jane Austen"]}
        >>> knowwhen.grade([row])[0]["correct"]
        True
    """
    return list(_graded_rows(data, LabelCounts(grader, regrade), explain))


def grade_file(file: Path, output: Path, grader: str, regrade: bool, explain: bool = False) -> str:
    """Grade a file into another, one row at a time, and return a summary."""
    counts = LabelCounts(grader, regrade)
    write_rows(output, _graded_rows(file, counts, explain))
    return counts.summary()


def labelled(records: Iterable[Record], source: str) -> list[Record]:
    """Return the records that have a label, after grading those that have only references."""
    counts = LabelCounts("auto", regrade=False)
    graded = _graded(_without_unjudged(records), source, counts, "are left out")
    # Doubt depends on the references, so it must not become a column of the rows that are fitted.
    with_labels = (
        record.with_label(ruling.correct, "auto") if ruling else record for record, ruling in graded
    )
    kept = [record for record in with_labels if record.correct is not None]
    if volunteered := [record for record in kept if record.is_volunteered]:
        warn(
            f"{volunteered[0].place}: this label was volunteered, and people report some answers "
            f"more readily than others. Such rows: {len(volunteered):,} of {len(kept):,}. They may "
            "skew confidences and figures, but play no part in a guarantee."
        )
    return kept


def is_doubtful(record: Record) -> bool:
    """Tell whether a record's label is one that the rules were unsure of."""
    # A CSV file gives the mark back as text.
    return record.grader in RULES and str(record.row.get(DOUBTFUL)).lower() in ("true", "1", "1.0")


def graded_by_rule(records: Iterable[Record], *, regrade: bool = False) -> list[Record]:
    """Return the records, after the default grader has labelled those with references.

    Labels that are there stay unless `regrade`, and a person's stay even then.
    """
    return [
        _with_ruling(record, RULES["auto"](record), "auto", explain=False)
        if record.references and (record.correct is None or (regrade and record.grader != PERSON))
        else record
        for record in records
    ]


def relabelled(record: Record, correct: bool, grader: str) -> Record:
    """Return a record with a new label, and without what the rules said of the old one."""
    row = {name: value for name, value in record.row.items() if name not in RULING_FIELDS}
    return replace(record, correct=correct, row=row | {"correct": correct, "grader": grader})


def _with_ruling(record: Record, ruling: Ruling | None, grader: str, explain: bool) -> Record:
    """Return a record with a ruling's label, its mark of doubt and, if asked, its reasons."""
    if ruling is None:
        return record
    record = relabelled(record, ruling.correct, grader)
    if not ruling.doubt and not explain:
        return record
    row = dict(record.row)
    if ruling.doubt:
        row[DOUBTFUL] = True
    if explain:
        reference = without_middle(
            ruling.reference or "; ".join(record.references), LONGEST_QUOTED, " … "
        )
        explanation = f'Compared with "{reference}" {ruling.comparison}.'
        row["graded_answer"] = without_middle(ruling.found.strip(), LONGEST_QUOTED, " … ")
        row["grade_explanation"] = (
            f"{explanation} Doubtful: {ruling.doubt}." if ruling.doubt else explanation
        )
    return replace(record, row=row)


def _graded_rows(data: Source, counts: LabelCounts, explain: bool) -> Iterator[Row]:
    if counts.grader == JUDGE:
        raise InputError("The judge needs a model and an output file. Call `knowwhen.judge`.")
    records = read_records(data, unread=SCORE_FIELDS | SIGNAL_FIELDS | {"context", "reasoning"})
    graded = _graded(records, source_name(data), counts, "stay ungraded")
    return (
        dict(_with_ruling(record, ruling, counts.grader, explain).row) for record, ruling in graded
    )


def _graded(
    records: Iterable[Record], source: str, counts: LabelCounts, fate_of_ungraded: str
) -> Iterator[tuple[Record, Ruling | None]]:
    """Yield every record, with a ruling where one is due, and then warn of those with none."""
    rule = look_up("grader", counts.grader, RULES, also=[JUDGE])
    first_ungraded = ""
    with progress("Reading labels") as bar:
        for record in records:
            is_due = record.references and (counts.regrade or record.correct is None)
            ruling = rule(record) if is_due else None
            counts.add(record.correct, ruling.correct if ruling else None)
            counts.doubtful += bool(ruling and ruling.doubt)
            if counts.ungraded and not first_ungraded:
                first_ungraded = record.place
            bar.update()
            yield record, ruling
    if not counts.graded + counts.kept:
        raise InputError(
            f"{source}: no row has a 'correct' label or 'references' to grade by. If a column "
            "holds them, give --map correct=COLUMN or --map references=COLUMN. Otherwise judge the "
            "answers with `knowwhen label` or `grade --grader judge`, or start without labels: "
            "`knowwhen check` shows how."
        )
    if counts.ungraded:
        warn(
            f"{first_ungraded}: there is no label and no reference. Such rows {fate_of_ungraded}: "
            f"{counts.ungraded:,} of {counts.ungraded + counts.graded + counts.kept:,}."
        )


def _without_unjudged(records: Iterable[Record]) -> Iterator[Record]:
    """Leave out the rows on which a judge gave no verdict.

    Whoever chose a judge did not trust the rules, so these must not fill its gaps.
    """
    unjudged = []
    for record in records:
        if record.correct is None and record.grader == JUDGE:
            unjudged.append(record.place)
        else:
            yield record
    if unjudged:
        warn(
            f"{unjudged[0]}: the judge gave no verdict. Such rows are left out: {len(unjudged):,}."
        )


def fallback_label(record: Record) -> bool | None:
    """Tell whether the stronger model is right, by the row's label or else by its references."""
    answer = record.row.get(FALLBACK_ANSWER)
    if (label := record.fallback_correct) is not None or is_blank(answer) or not record.references:
        return label
    text = shown(answer)
    calls = calls_in(text) if record.tools else None
    theirs = replace(record, answer="" if calls else text, tool_calls=calls or (), reasoning="")
    return RULES["auto"](theirs).correct
