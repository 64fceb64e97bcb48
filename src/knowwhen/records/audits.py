"""Which labels in a service's log are a fair sample, and which were volunteered."""

from knowwhen.records.fields import is_blank, parse_label
from knowwhen.records.record import Record

AUDIT = "audit"


def audit_mark(record: Record) -> bool | None:
    """None: the row is not from such a log, or its `audit` column means something else."""
    mark = record.row.get(AUDIT)
    try:
        return None if is_blank(mark) or "calibrator" not in record.row else parse_label(mark)
    except ValueError:
        return None


def is_volunteered(record: Record) -> bool:
    return audit_mark(record) is False
