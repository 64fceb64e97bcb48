"""Which examples are resampled together."""

from collections.abc import Sequence

import numpy as np

from knowwhen.analysis.scored import groups_for_intervals
from knowwhen.analysis.systems.columns import as_name, column_values
from knowwhen.analysis.systems.datasets import Member
from knowwhen.analysis.tasks.task import Task
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Ints


def example_groups(member: Member, task: Task, group_by: str | None) -> Ints:
    """Repeats of a question are one group, and so are rows that share a value of `group_by`."""
    asked = ("question", "context", "choices") if "question" in task.inputs else ()
    if group_by is None and not asked:
        return np.arange(len(member.entries))
    values: Sequence[object] = [None] * len(member.entries)
    if group_by is not None:
        values = column_values(member.entries, group_by, "--group-by", member.source)
    records = [
        Record(
            **{name: entry.fields[name] for name in asked if name in entry.fields},
            row={group_by: as_name(value)} if group_by else {},
        )
        for entry, value in zip(member.entries, values, strict=True)
    ]
    return groups_for_intervals(records, group_by, member.source)
