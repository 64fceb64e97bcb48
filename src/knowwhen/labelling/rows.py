"""How a person's verdict, note and name go into a row."""

from dataclasses import replace

from knowwhen.grading.labels import PERSON, relabelled
from knowwhen.labelling.store import Label, VerdictStore, key_of
from knowwhen.records.record import LABEL_NOTE, LABEL_SAMPLE, LABELLER, Record, Row


def with_verdict(record: Record, store: VerdictStore) -> Record:
    """Return a record with what people said of it. A judge's verdict stays in `judge_correct`."""
    if (label := store.get(record)) is None:
        return record
    notes = [_note_of(other, label) for other in store.history(key_of(record))]
    added: Row = {LABEL_NOTE: "\n".join(filter(None, notes))}
    if label.correct is not None:
        record = relabelled(with_judge_correct(record), label.correct, PERSON)
        added |= {LABELLER: label.labeller, LABEL_SAMPLE: label.sample}
        added["wrong_spans"] = list(map(list, label.wrong_spans))
        record = replace(record, wrong_spans=label.wrong_spans or record.wrong_spans)
    return replace(record, row={**record.row, **{k: text for k, text in added.items() if text}})


def with_judge_correct(record: Record) -> Record:
    """Return a record with its judge's verdict in `judge_correct`, if it has one anywhere."""
    if record.judge_correct is None:
        return record
    return replace(record, row={**record.row, "judge_correct": record.judge_correct})


def _note_of(label: Label, standing: Label) -> str:
    """Return a label's note, after its verdict if that differs from the one that stands."""
    if label.is_skip or label.correct == standing.correct:
        return label.note
    verdict = "right" if label.correct else "wrong"
    return f"{label.labeller or 'Someone else'} marked it {verdict}. {label.note}".strip()
