"""Which examples are resampled together."""

from collections.abc import Hashable

from knowwhen.evaluation.scored import groups_for_intervals
from knowwhen.records.record import Record, Row
from knowwhen.records.system_files import Entry
from knowwhen.report.analysis.columns import as_name, column_values
from knowwhen.report.analysis.datasets import Member
from knowwhen.report.tasks.task import Task
from knowwhen.stats.arrays import Ints


def example_groups(member: Member, task: Task, group_by: str | None) -> Ints:
    """Repeats of an input are one group, and so are rows that share a value of `group_by`."""
    numbers: dict[Hashable, int] = {}

    def as_a_question(entry: Entry) -> Row:
        if "question" in task.inputs:
            return {
                n: entry.fields[n] for n in entry.fields.keys() & {"question", "context", "choices"}
            }
        given = tuple(entry.fields.get(name) for name in task.inputs)
        return {"question": str(numbers.setdefault(given, len(numbers))) if any(given) else ""}

    values = column_values(member.entries, group_by or "")
    records = [
        Record(**as_a_question(entry), row={group_by: as_name(value)} if group_by else {})
        for entry, value in zip(member.entries, values, strict=True)
    ]
    return groups_for_intervals(records, group_by, member.source)
