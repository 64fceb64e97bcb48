"""Line up the examples of two files, or say where they first differ."""

import reprlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest

from knowwhen.errors import InputError, count, warn
from knowwhen.records.system_files import Entry, SystemFile
from knowwhen.report.tasks.task import Task

SKIP = "leave such examples out."
MATCH_BY_ID = "match rows by their ids and leave out the rest."
SEVERAL_DATASETS = " If they are different datasets, name that of each with --dataset."

_short = reprlib.Repr()
_short.maxstring = 80


def align(
    base: SystemFile, other: SystemFile, task: Task, skip: bool, *, is_gold: bool
) -> dict[int, int]:
    """Map positions in `base` to positions in `other`.

    Rows that carry their input are matched by it, in any order. The rest go by position.
    """
    names = _shared(base, other, ["id", *task.inputs])
    if names[:1] == ["id"] and names[1:] and not _values(base, "id") & _values(other, "id"):
        warn(f"{base.name} and {other.name} share no id, so their rows are matched by their text.")
        names.remove("id")
    by_content = bool(names) and (skip or names != ["id"])
    if by_content:
        pairs = _by_content(base, other, names, _shared(base, other, hints_of(task)))
    else:
        pairs = _by_position(base, other, names)
    # A gold file's answers point into its own list of options.
    labels = [*task.labels, *["choices"] * (is_gold and "choices" in task.parsers)]
    compared = [*names, *_shared(base, other, labels)]
    unsettled = labels if by_content else compared
    faulty = {
        here
        for here, there in pairs.items()
        if _difference(base.entries[here], other.entries[there], unsettled, task)
    }
    kept = {here: there for here, there in pairs.items() if here not in faulty}
    if not skip and (problem := _first_loss(base, other, pairs, faulty, compared, task)):
        remedy = SKIP if by_content or not names else MATCH_BY_ID
        remedy += "" if is_gold or other is base else SEVERAL_DATASETS
        raise InputError(f"{problem} Mend the files, or pass --skip-unaligned to {remedy}")
    if "references" in task.parsers:
        _warn_of_other_references((base.entries[n], other.entries[m]) for n, m in kept.items())
    return kept


def hints_of(task: Task) -> list[str]:
    """These tell apart the uses of one input, but may differ between two runs of one question."""
    return [name for name in ("context", "choices", "predict") if name in task.parsers]


def check_training(file: SystemFile, task: Task) -> None:
    """Training examples line up with nothing but their own tags."""
    for entry in file.entries:
        if problem := _uneven(entry, entry, task.per_token[:-1]):
            raise InputError(f"{problem}. Give one for each token.")


def _content_keys(file: SystemFile, names: Sequence[str]) -> Iterator[Hashable]:
    """Repeats are numbered, so that the second of them matches the second."""
    seen: Counter[Hashable] = Counter()
    for entry in file.entries:
        key = tuple(_plain(entry.fields.get(name)) for name in names)
        seen[key] += 1
        yield key, seen[key]


def _shared(base: SystemFile, other: SystemFile, names: Sequence[str]) -> list[str]:
    def has(file: SystemFile, name: str) -> bool:
        return any(entry.fields.get(name) for entry in file.entries)

    return [name for name in names if has(base, name) and has(other, name)]


def _values(file: SystemFile, name: str) -> set[Hashable]:
    return {entry.fields[name] for entry in file.entries if entry.fields.get(name)}


def _plain(value: Hashable) -> Hashable:
    return " ".join(value.split()) if isinstance(value, str) else value


def _by_content(
    base: SystemFile, other: SystemFile, names: list[str], hints: list[str]
) -> dict[int, int]:
    pairs: dict[int, int] = {}
    for fields in [[*names, *hints], names] if hints else [names]:
        taken = set(pairs.values())
        left = [n for n in range(len(base.entries)) if n not in pairs]
        right = [n for n in range(len(other.entries)) if n not in taken]
        places = dict(zip(_content_keys(other.only(right), fields), right, strict=True))
        keys = zip(left, _content_keys(base.only(left), fields), strict=True)
        pairs |= {here: places[key] for here, key in keys if key in places}
    return pairs


def _by_position(base: SystemFile, other: SystemFile, names: list[str]) -> dict[int, int]:
    size = max(len(file.entries) - file.blank_tail for file in (base, other))
    shorter, longer = sorted((base, other), key=lambda file: len(file.entries))
    # Ids show better than lengths where the files part.
    if len(shorter.entries) < size and not names:
        raise InputError(
            f"{longer.entries[len(shorter.entries)].place} has no counterpart: {shorter.name} ends "
            f"after {count(len(shorter.entries), 'row')}, but {longer.name} has {size:,}. Rows "
            "line up by position, so give one output for each example, even if it is an empty line."
        )
    return {position: position for position in range(min(size, len(shorter.entries)))}


def _first_loss(
    base: SystemFile,
    other: SystemFile,
    pairs: dict[int, int],
    faulty: set[int],
    compared: list[str],
    task: Task,
) -> str:
    taken = set(pairs.values())
    lost = [n for n in range(len(base.entries) - base.blank_tail) if n not in pairs or n in faulty]
    spare = [n for n in range(len(other.entries) - other.blank_tail) if n not in taken]
    if not lost and not spare:
        return ""
    if spare and (not lost or spare[0] < lost[0]):
        problem = _alone(other.entries[spare[0]], base, compared)
    elif (there := pairs.get(lost[0], lost[0] if lost[0] in spare else None)) is None:
        problem = _alone(base.entries[lost[0]], other, compared)
    else:
        problem = _difference(base.entries[lost[0]], other.entries[there], compared, task)
        problem = problem or _alone(base.entries[lost[0]], other, compared)
    sizes = len(base.entries) - base.blank_tail, len(other.entries) - other.blank_tail
    lengths = f" {base.name} has {sizes[0]:,}, and {other.name} {sizes[1]:,}."
    return (
        f"{problem}. {task.example.capitalize()}s that do not line up: "
        f"{max(len(lost), len(spare)):,}.{lengths * (sizes[0] != sizes[1])}"
    )


def _warn_of_other_references(pairs: Iterable[tuple[Entry, Entry]]) -> None:
    accepted = (
        (a, b, [set(e.fields.get("references", ())) - {""} for e in (a, b)]) for a, b in pairs
    )
    differing = [(one, other) for one, other, own in accepted if all(own) and own[0] != own[1]]
    if differing:
        warn(
            f"{differing[0][1].place} has other references than {differing[0][0].place}. Such "
            f"rows: {len(differing):,}. A file's own grades are kept, so they may not compare."
        )


def _alone(entry: Entry, file: SystemFile, compared: list[str]) -> str:
    known = f" ({compared[0]} {_short.repr(entry.fields.get(compared[0]))})" if compared else ""
    return f"{entry.place}{known} has no counterpart in {file.name}"


def _difference(base: Entry, other: Entry, names: Sequence[str], task: Task) -> str:
    """Describe the first thing in which two entries disagree, or return nothing."""
    for name in names:
        if name not in base.fields or name not in other.fields:
            continue
        wanted, found = base.fields[name], other.fields[name]
        if _plain(wanted) == _plain(found):
            continue
        if name not in task.per_token:
            shown = _short.repr(found), _short.repr(wanted)
            return f"{other.place}: {name!r} is {shown[0]}, but {base.place} has {shown[1]}"
        at, pair = next(p for p in enumerate(zip_longest(found, wanted)) if p[1][0] != p[1][1])
        texts = ["its end" if token is None else _short.repr(token) for token in pair]
        places = other.place_of_token(at), base.place_of_token(at)
        return f"{places[0]} has {texts[0]}, but {places[1]} has {texts[1]}"
    return _uneven(base, other, task.per_token)


def _uneven(base: Entry, other: Entry, per_token: Sequence[str]) -> str:
    for name in per_token[1:]:
        entry = other if name in other.fields else base
        tokens, values = len(base[per_token[0]]), len(entry[name])
        if tokens != values:
            return (
                f"{entry.place}: {name!r} has {count(values, 'value')}, but {base.place} has "
                f"{count(tokens, 'token')}"
            )
    return ""
