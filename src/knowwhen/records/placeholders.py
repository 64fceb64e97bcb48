"""Likelihoods that an endpoint made up in place of real ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from knowwhen.errors import count, warn
from knowwhen.records.record import Record

IMPOSSIBLE_LOGPROB = -9999.0
# Real models are certain of some answers, but hardly of this many with no exception.
FEWEST_ROWS_TO_DOUBT = 8


def without_placeholders(records: Iterable[Record], look_ahead: int) -> Iterator[Record]:
    """Yield the records in order, with placeholder likelihoods made missing, and warn of those.

    A row of zeros is real unless all rows are such. To find out, at most `look_ahead` rows wait.
    """
    records = _blank_if_all_are_flat(
        _without_impossible(records),
        "'token_logprobs' holds only zeros",
        lambda record: not any(record.token_logprobs) if record.token_logprobs else None,
        lambda record: replace(record, token_logprobs=()),
        look_ahead,
    )
    for value in (0, 1):
        records = _blank_if_all_are_flat(
            records,
            f"'answer_probability' is always {value}",
            _probability_equals(value),
            lambda record: replace(record, answer_probability=None),
            look_ahead,
        )
    return records


def _probability_equals(value: int) -> Callable[[Record], bool | None]:
    return lambda record: (
        None if record.answer_probability is None else record.answer_probability == value
    )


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


def _blank_if_all_are_flat(
    records: Iterable[Record],
    symptom: str,
    is_flat: Callable[[Record], bool | None],
    blank: Callable[[Record], Record],
    look_ahead: int,
) -> Iterator[Record]:
    """Yield the records, with a field blanked if it is the same placeholder in all of them.

    `is_flat` tells whether a record has the placeholder, and gives None if it lacks the field.
    """
    remaining = iter(records)
    waiting: list[Record] = []
    flat_rows, placeholders = 0, False

    def release() -> Iterator[Record]:
        nonlocal placeholders
        if flat_rows >= FEWEST_ROWS_TO_DOUBT and waiting and not placeholders:
            placeholders = True
            warn(
                f"{waiting[0].place} and on: {symptom}, which is a placeholder and counts as "
                "missing. Check that the endpoint really returns log-probabilities."
            )
        yield from map(blank, waiting) if placeholders else waiting
        waiting.clear()

    for record in remaining:
        flat = is_flat(record)
        if flat is False:
            yield from map(blank, waiting) if placeholders else waiting
            yield record
            yield from remaining
            return
        if flat or waiting:
            waiting.append(record)
            flat_rows += bool(flat)
        else:
            yield record
        if len(waiting) >= look_ahead:
            yield from release()
    yield from release()
