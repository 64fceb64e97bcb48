"""The audit properties of a record, as functions."""

from knowwhen.records.record import AUDIT as AUDIT  # FORWARD
from knowwhen.records.record import Record


def audit_mark(record: Record) -> bool | None:
    return record.audit


def is_volunteered(record: Record) -> bool:
    return record.is_volunteered


def served_by(record: Record) -> object:
    return record.served_by
