"""Match the rows of two scorings of the same answers, or say where they differ."""

import reprlib
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from knowwhen.errors import InputError, count, warn
from knowwhen.records.record import Record

REMEDY = "Score one file with both calibrators, and compare the two results."


def match_scorings(
    new: Sequence[Record], old: Sequence[Record], new_name: str, old_name: str
) -> tuple[list[Record], list[Record]]:
    """Return the rows of both in the order of `new`, each with the label that either has.

    Rows are matched by their question, answer and id, as far as both files have those, and by
    position if they have none.
    """
    fields = [name for name in ("question", "answer") if _values(new, name) and _values(old, name)]
    if _values(new, "id") & _values(old, "id") or (
        not fields and _values(new, "id") and _values(old, "id")
    ):
        fields.append("id")
    has_same_labels = Counter(row.correct for row in new) == Counter(row.correct for row in old)
    new_keys, old_keys = (_keys(rows, fields, by_label=has_same_labels) for rows in (new, old))
    for keys, others, other_name in (
        (new_keys, old_keys, old_name),
        (old_keys, new_keys, new_name),
    ):
        if spare := [record for key, record in keys.items() if key not in others]:
            shown = ", ".join(f"{name} {reprlib.repr(getattr(spare[0], name))}" for name in fields)
            raise InputError(
                f"{new_name} and {old_name} are not the same answers. {spare[0].place}"
                f"{f' ({shown})' if shown else ''} has no counterpart in {other_name}. Such rows: "
                f"{len(spare):,} of {len(keys):,}. {REMEDY}"
            )
    pairs = [(record, old_keys[key]) for key, record in new_keys.items()]
    if differing := [pair for pair in pairs if {row.correct for row in pair} == {True, False}]:
        problem = (
            f"{differing[0][0].place} has another label than {differing[0][1].place}. Such rows: "
            f"{len(differing):,} of {count(len(pairs), 'row')}."
        )
        if not fields:
            raise InputError(f"{problem} With no id or text, rows go by position. {REMEDY}")
        warn(f"{problem} Both scorings are judged by the labels of {new_name}.")
    return [_with_label(*pair) for pair in pairs], [other for _, other in pairs]


def _values(records: Sequence[Record], field: str) -> set[str]:
    return {getattr(record, field) for record in records} - {""}


def _keys(
    records: Sequence[Record], fields: Sequence[str], *, by_label: bool
) -> dict[Hashable, Record]:
    """Give each record a key, in the file's order.

    Repeats are numbered in the order of their passages, options and labels, so that like meets
    like however the files are sorted.
    """

    def details(number: int) -> tuple[tuple[str, ...], tuple[str, ...], str]:
        record = records[number]
        return record.context, record.choices, str(record.correct) if by_label else ""

    order = list(range(len(records)))
    if fields:
        order.sort(key=details)
    uses: Counter[Hashable] = Counter()
    keys = {}
    for number in order:
        texts = tuple(" ".join(getattr(records[number], name).split()) for name in fields)
        uses[texts] += 1
        keys[number] = texts, uses[texts]
    return {keys[number]: record for number, record in enumerate(records)}


def _with_label(record: Record, other: Record) -> Record:
    if record.correct is not None:
        return record
    if other.correct is not None:
        return record.with_label(other.correct, other.grader)
    return replace(record, references=record.references or other.references)
