"""When a row was logged, if it says."""

import math
from contextlib import suppress
from datetime import UTC, datetime

from knowwhen.records.names import key_of
from knowwhen.records.record import Record

TIME_COLUMNS = frozenset(
    map(key_of, ("time", "timestamp", "date", "datetime", "created", "created_at", "start_time"))
)
EARLIEST_EPOCH = 1e8  # In 1973. A smaller number is a duration or a year, and no moment.


def time_of(record: Record) -> float | None:
    """Return a number that grows with the row's time, from an ISO 8601 text or a Unix time.

    Dates such as 01/02/2026 are ambiguous, and count as none.
    """
    for column, cell in record.row.items():
        if key_of(str(column)) not in TIME_COLUMNS:
            continue
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(cell).strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        with suppress(ValueError):
            if EARLIEST_EPOCH < (number := float(str(cell))) < math.inf:
                return number
    return None
