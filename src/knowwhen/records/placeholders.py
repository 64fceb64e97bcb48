"""Likelihoods that an endpoint made up in place of real ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from knowwhen.errors import count, warn
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record

IMPOSSIBLE_LOGPROB = -9999.0
# Real models are certain of some answers, but hardly of this many with no exception.
FEWEST_ROWS_TO_DOUBT = 8


class Placeholder(NamedTuple):
    """A value that an endpoint may put in a field of every row."""

    field: str
    missing: Any  # What the field holds in a record that lacks it.
    symptom: str
    matches: Callable[[Any], bool | None]  # None: this value shows nothing either way.
    spoils: tuple[str, ...] = ()  # Further fields that are computed from this one.


PLACEHOLDERS = (
    Placeholder("token_logprobs", (), "holds only zeros", lambda logprobs: not any(logprobs)),
    Placeholder(
        "token_logprobs",
        (),
        "holds only zeros after its first value",
        lambda logprobs: not any(logprobs[1:]) if len(logprobs) > 2 else None,
        spoils=("answer_probability",),
    ),
    Placeholder("answer_probability", None, "is always 0", lambda probability: probability == 0),
    Placeholder("answer_probability", None, "is always 1", lambda probability: probability == 1),
)


def without_placeholders(records: Iterable[Record], look_ahead: int) -> Iterator[Record]:
    """Yield the records in order, with placeholder likelihoods made missing, and warn of those.

    A row of zeros is real unless all rows are such. To find out, at most `look_ahead` rows wait.
    """
    records = _without_impossible(records)
    for placeholder in PLACEHOLDERS:
        records = _blank_if_in_every_row(records, placeholder, look_ahead)
    return records


def zeros_after_the_first(logprobs: Sequence[float]) -> int:
    """Count the log-probabilities after the first, if all of those are exactly zero.

    Some servers fill those in for the tokens that speculative decoding accepts.
    """
    return 0 if any(logprobs[1:]) else len(logprobs[1:])


def had_placeholders(record: Record) -> bool:
    """Tell whether a record came with a likelihood that was then found to be a placeholder."""
    given = (record.row.get(name) for name in ("token_logprobs", "answer_probability"))
    return record.likelihood is None and any(not is_blank(cell) and cell != [] for cell in given)


def _without_impossible(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records, less any likelihood that rests on an impossible log-probability."""
    first, found = "", 0
    for record in records:
        if record.token_logprobs and min(record.token_logprobs) <= IMPOSSIBLE_LOGPROB:
            first, found = first or record.place, found + 1
            record = replace(record, token_logprobs=(), answer_probability=None)
        yield record
    if found:
        warn(
            f"{first}: 'token_logprobs' holds a placeholder (-9999 or less), in "
            f"{count(found, 'row')} in all. Their likelihood counts as missing."
        )


def _blank_if_in_every_row(
    records: Iterable[Record], placeholder: Placeholder, look_ahead: int
) -> Iterator[Record]:
    """Yield the records, with a field made missing while all that have it hold the placeholder."""
    field, missing, symptom, matches, spoils = placeholder
    blanks: dict[str, Any] = {field: missing, **dict.fromkeys(spoils)}
    remaining = iter(records)
    waiting: list[Record] = []
    matched, is_placeholder = 0, False

    def release(*, may_decide: bool) -> Iterator[Record]:
        nonlocal is_placeholder
        if may_decide and matched >= FEWEST_ROWS_TO_DOUBT and waiting and not is_placeholder:
            is_placeholder = True
            warn(
                f"{waiting[0].place} and on: {field!r} {symptom}, which is a placeholder and "
                "counts as missing. Check that the endpoint really returns log-probabilities."
            )
        for record in waiting:
            yield replace(record, **blanks) if is_placeholder else record
        waiting.clear()

    for record in remaining:
        value = getattr(record, field)
        is_match = None if value == missing else matches(value)
        if is_match is False:
            yield from chain(release(may_decide=False), [record], remaining)
            return
        if is_match or waiting:
            waiting.append(record)
            matched += bool(is_match)
        else:
            yield record
        if len(waiting) >= look_ahead:
            yield from release(may_decide=True)
    yield from release(may_decide=True)
