"""Which labels in a service's log are a fair sample, and which were volunteered."""

from knowwhen.records.fields import is_blank, parse_label
from knowwhen.records.record import Record

AUDIT, CALIBRATOR = "audit", "calibrator"
# A log may come back from a spreadsheet or a database with its headers in capitals.
SPELLINGS = {name: (name, name.title(), name.upper()) for name in (AUDIT, CALIBRATOR)}


def audit_mark(record: Record) -> bool | None:
    """None: the row is not from such a log, or its `audit` column means something else."""
    mark = _cell(record, AUDIT)
    try:
        return None if is_blank(mark) or served_by(record) is None else parse_label(mark)
    except ValueError:
        return None


def is_volunteered(record: Record) -> bool:
    return audit_mark(record) is False


def served_by(record: Record) -> object:
    return _cell(record, CALIBRATOR)


def _cell(record: Record, name: str) -> object:
    for spelling in SPELLINGS[name]:
        if spelling in record.row:
            return record.row[spelling]
    return None
