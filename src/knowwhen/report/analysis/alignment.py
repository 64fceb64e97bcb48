"""Line up the examples of two files, or say where they first differ."""

import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.records.system_files import FileEntry, SystemFile
from knowwhen.report.tasks.task import Task

_short = reprlib.Repr()
_short.maxstring = 80


def align(
    base: SystemFile, other: SystemFile, task: Task, skip: bool, *, is_gold: bool
) -> dict[int, int]:
    """Map positions in `base` to positions in `other`.

    Rows that carry their input are matched by it, in any order. The rest go by position.
    """
    names = _shared_fields(base, other, ["id", *task.inputs])
    if names[:1] == ["id"] and names[1:] and not _values(base, "id") & _values(other, "id"):
        warn(f"{base.name} and {other.name} share no id, so their rows are matched by their text.")
        names.remove("id")
    by_content = bool(names) and (skip or names != ["id"])
    if by_content:
        pairs = _by_content(base, other, names, _shared_fields(base, other, task.tie_breakers))
    else:
        pairs = _by_position(base, other, names)
    labels = list(task.labels)
    if is_gold and "choices" in task.parsers:
        labels.append("choices")  # A gold file's answers point into its own list of options.
    compared = [*names, *_shared_fields(base, other, labels)]
    to_compare = labels if by_content else compared
    faulty = {
        here
        for here, there in pairs.items()
        if _difference(base.entries[here], other.entries[there], to_compare, task)
    }
    kept = {here: there for here, there in pairs.items() if here not in faulty}
    if not skip and (problem := _first_mismatch(base, other, pairs, faulty, compared, task)):
        remedy = "leave such examples out."
        if names and not by_content:
            remedy = "match rows by their ids and leave out the rest."
        if not is_gold and other is not base:
            datasets = setting("datasets", flag="--dataset")
            remedy += f" If they are different datasets, name that of each with {datasets}."
        flag = setting("skip_unaligned")
        raise InputError(f"{problem} Mend the files, or pass {flag} to {remedy}")
    if "references" in task.parsers:
        _warn_of_other_references((base.entries[n], other.entries[m]) for n, m in kept.items())
    return kept


def check_training(file: SystemFile, task: Task) -> None:
    """Refuse training examples that do not have one tag for each token."""
    for entry in file.entries:
        if problem := _length_mismatch(entry, entry, task.per_token[:-1]):
            raise InputError(f"{problem}. Give one for each token.")


def _content_keys(file: SystemFile, names: Sequence[str]) -> Iterator[Hashable]:
    """Yield a key for each row. Repeats are numbered, so that the second matches the second."""
    seen: Counter[Hashable] = Counter()
    for entry in file.entries:
        key = tuple(_normalised(entry.fields.get(name)) for name in names)
        seen[key] += 1
        yield key, seen[key]


def _shared_fields(base: SystemFile, other: SystemFile, names: Sequence[str]) -> list[str]:
    """Return those of the fields that both files fill in."""

    def has(file: SystemFile, name: str) -> bool:
        return any(entry.fields.get(name) for entry in file.entries)

    return [name for name in names if has(base, name) and has(other, name)]


def _size(file: SystemFile) -> int:
    """Count the rows of a file, without the blank lines at its end."""
    return len(file.entries) - file.blank_tail


def _values(file: SystemFile, name: str) -> set[Hashable]:
    return {entry.fields[name] for entry in file.entries if entry.fields.get(name)}


def _normalised(value: Hashable) -> Hashable:
    return " ".join(value.split()) if isinstance(value, str) else value


def _by_content(
    base: SystemFile, other: SystemFile, names: list[str], tie_breakers: list[str]
) -> dict[int, int]:
    """Match rows on these fields: first together with the tie-breakers, then without."""
    pairs: dict[int, int] = {}
    for fields in [[*names, *tie_breakers], names] if tie_breakers else [names]:
        taken = set(pairs.values())
        left = [n for n in range(len(base.entries)) if n not in pairs]
        right = [n for n in range(len(other.entries)) if n not in taken]
        places = dict(zip(_content_keys(other.only(right), fields), right, strict=True))
        keys = zip(left, _content_keys(base.only(left), fields), strict=True)
        pairs |= {here: places[key] for here, key in keys if key in places}
    return pairs


def _by_position(base: SystemFile, other: SystemFile, names: list[str]) -> dict[int, int]:
    """Match the first row with the first, and so on."""
    size = max(_size(base), _size(other))
    shorter, longer = sorted((base, other), key=lambda file: len(file.entries))
    # Ids show better than lengths where the files part.
    if len(shorter.entries) < size and not names:
        raise InputError(
            f"{longer.entries[len(shorter.entries)].place} has no counterpart: {shorter.name} ends "
            f"after {count(len(shorter.entries), 'row')}, but {longer.name} has {size:,}. Rows "
            "line up by position, so give one output for each example, even if it is an empty line."
        )
    return {position: position for position in range(min(size, len(shorter.entries)))}


def _first_mismatch(
    base: SystemFile,
    other: SystemFile,
    pairs: dict[int, int],
    faulty: set[int],
    compared: list[str],
    task: Task,
) -> str:
    """Describe the first row that is unmatched or `faulty`, or return nothing if none is."""
    taken = set(pairs.values())
    lost = [n for n in range(_size(base)) if n not in pairs or n in faulty]
    spare = [n for n in range(_size(other)) if n not in taken]
    if not lost and not spare:
        return ""
    if spare and (not lost or spare[0] < lost[0]):
        problem = _without_counterpart(other.entries[spare[0]], base, compared)
    elif (there := pairs.get(lost[0], lost[0] if lost[0] in spare else None)) is None:
        problem = _without_counterpart(base.entries[lost[0]], other, compared)
    else:
        problem = _difference(base.entries[lost[0]], other.entries[there], compared, task)
        problem = problem or _without_counterpart(base.entries[lost[0]], other, compared)
    total = max(len(lost), len(spare))
    message = f"{problem}. {task.example.capitalize()}s that do not line up: {total:,}."
    if _size(base) != _size(other):
        message += f" {base.name} has {_size(base):,}, and {other.name} {_size(other):,}."
    return message


def _warn_of_other_references(pairs: Iterable[tuple[FileEntry, FileEntry]]) -> None:
    """Warn where two files accept different answers to one question."""

    def differ(pair: tuple[FileEntry, FileEntry]) -> bool:
        first, second = (set(entry.fields.get("references", ())) - {""} for entry in pair)
        return bool(first and second and first != second)

    if differing := list(filter(differ, pairs)):
        warn(
            f"{differing[0][1].place} has other references than {differing[0][0].place}. Such "
            f"rows: {len(differing):,}. A file's own grades are kept, so they may not compare."
        )


def _without_counterpart(entry: FileEntry, file: SystemFile, compared: list[str]) -> str:
    known = f" ({compared[0]} {_short.repr(entry.fields.get(compared[0]))})" if compared else ""
    return f"{entry.place}{known} has no counterpart in {file.name}"


def _difference(base: FileEntry, other: FileEntry, names: Sequence[str], task: Task) -> str:
    """Describe the first thing in which two entries disagree, or return nothing."""
    for name in names:
        if name not in base.fields or name not in other.fields:
            continue
        wanted, found = base.fields[name], other.fields[name]
        if _normalised(wanted) == _normalised(found):
            continue
        if name not in task.per_token:
            shown = _short.repr(found), _short.repr(wanted)
            return f"{other.place}: {name!r} is {shown[0]}, but {base.place} has {shown[1]}"
        tokens = list(zip_longest(found, wanted))
        position = next(n for n, (one, another) in enumerate(tokens) if one != another)
        texts = ["its end" if token is None else _short.repr(token) for token in tokens[position]]
        places = other.place_of_token(position), base.place_of_token(position)
        return f"{places[0]} has {texts[0]}, but {places[1]} has {texts[1]}"
    return _length_mismatch(base, other, task.per_token)


def _length_mismatch(base: FileEntry, other: FileEntry, per_token: Sequence[str]) -> str:
    """Describe a field that does not have one value for each token, or return nothing."""
    for name in per_token[1:]:
        entry = other if name in other.fields else base
        tokens, values = len(base[per_token[0]]), len(entry[name])
        if tokens != values:
            return (
                f"{entry.place}: {name!r} has {count(values, 'value')}, but {base.place} has "
                f"{count(tokens, 'token')}"
            )
    return ""
