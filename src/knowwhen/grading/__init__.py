"""Decide whether an answer is right, given references."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from knowwhen.errors import InputError, look_up, warn
from knowwhen.grading.auto import grade_auto
from knowwhen.grading.choice import grade_choice
from knowwhen.grading.counts import Counts
from knowwhen.grading.exact import grade_exact
from knowwhen.grading.number import grade_number
from knowwhen.grading.rouge import grade_rouge
from knowwhen.records.audits import is_volunteered
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS, Record, Row
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.records.writing import write_rows
from knowwhen.terminal.progress import progress

GRADERS: dict[str, Callable[[Record], bool]] = {
    "auto": grade_auto,
    "exact": grade_exact,
    "rouge": grade_rouge,
    "number": grade_number,
    "choice": grade_choice,
}
JUDGE = "judge"  # Not among the rules above, as it needs a model and a journal.


def grade(data: Source, *, grader: str = "auto", regrade: bool = False) -> list[Row]:
    """Return the rows with `correct`, and the `grader` that decided it, where there are references.

    `data` is a path, dicts, a DataFrame or a Dataset. Labels that it has stay unless `regrade`.
    """
    return list(_graded_rows(data, Counts(grader, regrade)))


def grade_file(file: Path, output: Path, grader: str, regrade: bool) -> str:
    """Grade one row at a time, and return a summary."""
    counts = Counts(grader, regrade)
    write_rows(output, _graded_rows(file, counts))
    return counts.summary()


def labelled(records: Iterable[Record], source: str) -> list[Record]:
    """Return the records that have a label, grading those that have only references."""
    counts = Counts("auto", regrade=False)
    graded = _graded(_without_unjudged(records), source, counts, "are left out")
    kept = [record for record in graded if record.correct is not None]
    if volunteered := list(filter(is_volunteered, kept)):
        warn(
            f"{volunteered[0].place}: this label was volunteered, and people report some answers "
            f"more readily than others. Such rows: {len(volunteered):,} of {len(kept):,}. They may "
            "skew confidences and figures, but play no part in a guarantee."
        )
    return kept


def _graded_rows(data: Source, counts: Counts) -> Iterator[Row]:
    if counts.grader == JUDGE:
        raise InputError("The judge needs a model and an output file. Call `knowwhen.judge`.")
    records = read_records(data, unread=SCORE_FIELDS | SIGNAL_FIELDS | {"context", "reasoning"})
    graded = _graded(records, source_name(data), counts, "stay ungraded")
    return (dict(record.row) for record in graded)


def _graded(
    records: Iterable[Record], source: str, counts: Counts, fate_of_ungraded: str
) -> Iterator[Record]:
    rule = look_up("grader", counts.grader, GRADERS, also=[JUDGE])
    ungraded, first_ungraded = 0, ""
    with progress("Reading labels") as bar:
        for record in records:
            is_due = record.references and (counts.regrade or record.correct is None)
            verdict = rule(record) if is_due else None
            counts.add(record.correct, verdict)
            if verdict is None and record.correct is None:
                ungraded, first_ungraded = ungraded + 1, first_ungraded or record.place
            bar.update()
            yield record if verdict is None else record.with_label(verdict, counts.grader)
    if not counts.graded + counts.kept:
        raise InputError(
            f"{source}: no row has a 'correct' label or 'references' to grade by. If a column "
            "holds them, give --map correct=COLUMN or --map references=COLUMN. Otherwise judge the "
            "answers with `knowwhen label`, or with `grade --grader judge`."
        )
    if ungraded:
        warn(
            f"{first_ungraded}: there is no label and no reference. Such rows "
            f"{fate_of_ungraded}: {ungraded:,} of {ungraded + counts.graded + counts.kept:,}."
        )


def _without_unjudged(records: Iterable[Record]) -> Iterator[Record]:
    """Whoever chose a judge did not trust the rules, so these must not fill its gaps."""
    unjudged, first_unjudged = 0, ""
    for record in records:
        if record.correct is None and record.row.get("grader") == JUDGE:
            unjudged, first_unjudged = unjudged + 1, first_unjudged or record.place
        else:
            yield record
    if unjudged:
        warn(f"{first_unjudged}: the judge gave no verdict. Such rows are left out: {unjudged:,}.")
