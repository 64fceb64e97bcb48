"""Grading of tool calls against reference calls, and of each field against its reference."""

from collections.abc import Sequence

from knowwhen.grading.rules.json_values import is_same_value
from knowwhen.grading.rules.ruling import Ruling, best
from knowwhen.records.actions import ToolCall, calls_in
from knowwhen.records.record import Record
from knowwhen.records.structure import Field, fields_of, json_in, value_at

ABSENT = object()


def grade_calls(record: Record) -> Ruling | None:
    """Compare a row's calls with each reference, in any order. The reference `[]` wants no call."""
    if not (record.tool_calls or record.tools):
        return None
    listed = [(text, calls) for text in record.references if (calls := calls_in(text)) is not None]
    found = "\n".join(map(str, record.tool_calls)) or "no call"
    if not listed:
        if record.tool_calls and not record.answer.strip():
            return Ruling(False, found, "as text, but the reply only calls a tool")
        return None
    rulings = []
    for text, wanted in listed:
        fault = next(iter(_faults(record, wanted)), "")
        how = f"as calls, and {fault}" if fault else "as calls"
        rulings.append(Ruling(not fault, found, how, reference=text))
    return best(rulings)


def _faults(record: Record, wanted: Sequence[ToolCall]) -> list[str]:
    matches, fields = _matched(record, wanted), fields_of(record.tool_calls, "")
    faults = [f"{f.path} differs" for f in fields if not _is_right(f, record, matches[f.call or 0])]
    for call, match in zip(record.tool_calls, matches, strict=True):
        faults += [
            f"{call.name} lacks {field.key}"
            for field in fields_of([match] if match else [], "")
            if field.steps and not _is_right(field, record, call)
        ]
    if len(wanted) > sum(match is not None for match in matches):
        faults.append("a call is missing")
    return faults


def _matched(record: Record, wanted: Sequence[ToolCall]) -> list[ToolCall | None]:
    """Pair each call with the reference call of its name that it agrees with most."""
    pairs = [
        (-sum(_is_right(field, record, other) for field in fields_of([call], "")), mine, theirs)
        for mine, call in enumerate(record.tool_calls)
        for theirs, other in enumerate(wanted)
        if call.name == other.name
    ]
    taken: dict[int, int] = {}
    for _, mine, theirs in sorted(pairs):
        if mine not in taken and theirs not in taken.values():
            taken[mine] = theirs
    return [wanted[taken[n]] if n in taken else None for n in range(len(record.tool_calls))]


def _is_right(field: Field, record: Record, other: ToolCall | None) -> bool:
    """Tell whether another call has a field's value. To leave it out is to give its default."""
    if other is None or field.steps is None:
        return other is not None
    theirs = value_at(other.arguments, field.steps, ABSENT)
    if theirs is ABSENT:
        schema = next((tool.schema for tool in record.tools if tool.name == other.name), None)
        theirs = value_at(schema, ("properties", *field.steps, "default"))
    return is_same_value(field.value, theirs)


def field_labels(record: Record) -> list[bool] | None:
    """Tell which fields agree with the nearest reference, if any reference has their structure."""
    fields, found = fields_of(record.tool_calls, record.answer), []
    for text in record.references if fields else ():
        if record.tool_calls and (wanted := calls_in(text)) is not None:
            matches = _matched(record, wanted)
            found.append([_is_right(field, record, matches[field.call or 0]) for field in fields])
        elif not record.tool_calls and isinstance(value := json_in(text), dict | list):
            theirs = (value_at(value, field.steps or (), ABSENT) for field in fields)
            found.append(
                [
                    t is not ABSENT and is_same_value(f.value, t)
                    for f, t in zip(fields, theirs, strict=True)
                ]
            )
    return max(found, key=sum, default=None)
