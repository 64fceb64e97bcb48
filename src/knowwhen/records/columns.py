"""Which of a file's columns hold which of a record's fields."""

import reprlib
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from knowwhen.errors import InputError, warn
from knowwhen.records.cells import cell_reader
from knowwhen.records.fields import PARSERS, is_blank, parse_label, unpack
from knowwhen.records.importers.messages import from_messages, is_messages
from knowwhen.records.names import FIELD_OF, MESSAGES, OWN_NAMES, PERHAPS_CORRECT, field_of, key_of
from knowwhen.records.numbers import SCORE_COLUMN
from knowwhen.records.paths import paths_in, steps_of, value_at
from knowwhen.records.record import LABEL_FIELDS, Row

MOST_COLUMNS_NAMED, MOST_COLUMNS_REMEMBERED = 16, 10_000
WATCHED = LABEL_FIELDS | {"question", "answer"}

Steps = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Columns:
    sources: dict[str, Steps]  # By field. A field under its own name is not among them.
    displaced: frozenset[str]  # Columns that have a field's name, but are not that field.
    kept: frozenset[str]  # Columns that are wanted under their own names too.

    @classmethod
    def choose(
        cls,
        name: str,
        head: Sequence[Row],
        given: Mapping[str, str],
        *,
        kept: Collection[str] = (),
        recognises: bool = True,
        is_strict: bool = True,
    ) -> Self:
        """Go by `given`, then by names. Unless `is_strict`, a given column may be absent."""
        present = list(dict.fromkeys(column for row in head for column in row))
        sources = {}
        for field, path in given.items():
            steps = steps_of(path, present) if path else None
            if steps and (len(steps) == 1 or _values(head, steps)):
                sources[field] = steps
            elif path and is_strict and field not in present:
                raise InputError(
                    f"{name} has nothing at {path!r} for --map. Its columns are: {listed(head)}. "
                    "Name one of them."
                )
        taken = {steps[0] for steps in sources.values() if len(steps) == 1}
        settled = {*sources, *(field for field, path in given.items() if not path)}
        if recognises:
            free = [column for column in present if column not in taken | settled]
            sources |= _recognised(name, head, free, settled, kept)
        _check_labels_apart(name, sources)
        moved = {field for field, steps in sources.items() if steps != (field,)}
        displaced = (settled | moved).intersection(present) - taken
        return cls(
            {f: own for f, own in sources.items() if own != (f,) or f == MESSAGES},
            frozenset(displaced),
            frozenset(kept),
        )

    def __bool__(self) -> bool:
        return bool(self.sources or self.displaced)

    def __str__(self) -> str:
        def target(field: str) -> str:
            return "question, context and answer" if field == MESSAGES else field

        moved = [f"{'.'.join(steps)!r} as {target(field)}" for field, steps in self.sources.items()]
        return ", ".join(
            [*moved, *(f"{own!r} as original_{own}" for own in sorted(self.displaced))]
        )

    def origins(self) -> dict[str, str]:
        paths = {field: repr(".".join(steps)) for field, steps in self.sources.items()}
        chat = paths.pop(MESSAGES, None)
        return {field: chat for field in ("question", "context", "answer") if chat} | paths

    def _renames(self) -> dict[str, str]:
        names = {own: f"original_{own}" for own in self.displaced}
        for field, (column, *inside) in reversed(self.sources.items()):
            if not inside and field != MESSAGES and column not in self.kept:
                names[column] = field
        return names

    def apply(self, rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        rename, chat = self._renames().get, self.sources.get(MESSAGES)
        moves = [
            (field, column, inside, cell_reader(field))
            for field, (column, *inside) in self.sources.items()
            if field != MESSAGES
        ]
        for place, row in rows:
            mapped = dict(zip(map(rename, row, row), row.values()))  # noqa: B905
            for field, column, inside, read in moves:
                value = value_at(row.get(column), inside) if inside else row.get(column)
                if value is None:
                    continue
                if field in row and rename(field) is None and (inside or column != field):
                    mapped[f"original_{field}"] = row[field]  # The first rows did not have it.
                mapped[field] = read(value)
            if chat:
                self._add_chat(unpack(value_at(row, chat), "["), chat, mapped)
            yield place, mapped

    def _add_chat(self, chat: object, steps: Steps, mapped: Row) -> None:
        parts = from_messages(chat) if is_messages(chat) else {}
        unused = {field for field in parts if not is_blank(mapped.get(field))}
        if parts and not unused and len(steps) == 1 and steps[0] not in self.kept:
            mapped.pop(steps[0], None)
        mapped |= {field: value for field, value in parts.items() if field not in unused}

    def warn_of_labels(self, name: str, wanted: Collection[str]) -> None:
        """A label that is asked for under another name would be learnt from like any column."""
        given = {own[0] for f, own in self.sources.items() if f in LABEL_FIELDS and len(own) == 1}
        for column in (own for own in wanted if own not in PARSERS):
            if column in given or column == SCORE_COLUMN or field_of(column) in LABEL_FIELDS:
                warn(
                    f"{name}: {column!r} seems to hold labels. As an input it gives the outcome "
                    "away, and figures will look better than they are on new answers."
                )


def watched(
    rows: Iterable[tuple[str, Row]], head: Sequence[Row], settled: Collection[str]
) -> Iterator[tuple[str, Row]]:
    """Warn where rows name a field otherwise than the first did, as joined files do."""
    shapes = {frozenset(row) for row in head}
    present = set().union(*shapes)
    known = {
        column
        for column in present
        if (field := field_of(column)) not in present
        or any(column in shape and field in shape for shape in shapes)
    }
    for place, row in rows:
        if not known.issuperset(row):
            for column in row.keys() - known:
                field = field_of(column)
                is_stray = field in WATCHED and field not in row and column not in settled
                if is_stray and field not in settled:
                    warn(
                        f"{place}: {column!r} is not read as {field!r}, since the first rows name "
                        "that otherwise or lack it. Give it one name in every row."
                    )
                if is_stray or len(known) < MOST_COLUMNS_REMEMBERED:
                    known.add(column)
        yield place, row


def _check_labels_apart(name: str, sources: Mapping[str, Steps]) -> None:
    for label in LABEL_FIELDS.intersection(sources):
        for field, steps in sources.items():
            if steps == sources[label] and field in PARSERS and field not in LABEL_FIELDS:
                raise InputError(
                    f"{name}: {'.'.join(steps)!r} cannot be both {label!r} and {field!r}, as a "
                    "label gives the outcome away. Change one --map."
                )


def map_flag(field: str, column: str) -> str:
    return f"--map {shlex.quote(f'{field}={column}')}"


def listed(head: Sequence[Row]) -> str:
    found = dict.fromkeys(path for row in head for path in paths_in(row))
    return ", ".join(map(reprlib.repr, islice(found, MOST_COLUMNS_NAMED))) or "none"


def _values(head: Sequence[Row], steps: Steps) -> list[object]:
    return [value for row in head if not is_blank(value := value_at(row, steps))]


def _recognised(
    name: str,
    head: Sequence[Row],
    columns: Sequence[str],
    settled: Collection[str],
    kept: Collection[str],
) -> dict[str, Steps]:
    own, others = defaultdict(list), defaultdict(list)
    for column in columns:
        if field := OWN_NAMES.get(key_of(column)):
            own[field].append(column)
        elif (field := FIELD_OF.get(key_of(column))) and column not in kept:
            others[field].append(column)
    for column in list(others["question"] if "question" not in own else ()):
        if _suits(MESSAGES, head, column):
            others["question"].remove(column)
            others[MESSAGES].append(column)
    if "question" in own or "question" in settled:
        own.pop(MESSAGES, None)
        others.pop(MESSAGES, None)
    found: dict[str, Steps] = {}
    for field in (own_field for own_field in OWN_NAMES.values() if own_field not in settled):
        rivals = [field] if field in own[field] else own[field]
        if not rivals or field == MESSAGES:
            rivals = [column for column in rivals + others[field] if _suits(field, head, column)]
        if field == "correct" and not rivals and ("answer" in found or "answer" in settled):
            perhaps = (column for column in columns if key_of(column) in PERHAPS_CORRECT)
            rivals = [c for c in perhaps if c not in kept and _holds_grades(head, c, found)]
        if field == "context":  # DeepEval's own `context` is the ideal one, which is a label.
            seen = (c for c in others[field] if key_of(c) == "retrievalcontext")
            rivals = [column for column in seen if _suits(field, head, column)] or rivals
        if len(rivals) > 1:
            raise InputError(
                f"{name}: {' and '.join(map(repr, rivals))} could each be the {field}. Say which, "
                f"as in {map_flag(field, rivals[0])}, or give --map {field}= for neither."
            )
        if rivals:
            found[field] = (rivals[0],)
    has_references = "references" in found or "references" in settled
    if own["answer"] and others["answer"] and "answer" not in settled and not has_references:
        ours, theirs = own["answer"][0], others["answer"][0]
        warn(
            f"{name}: {ours!r} is read as the model's answer, and not {theirs!r}. If it is the "
            f"right answer instead, give {map_flag('answer', theirs)} "
            f"{map_flag('references', ours)}. Otherwise {map_flag('answer', ours)} confirms it."
        )
    return found


def _suits(field: str, head: Sequence[Row], column: str) -> bool:
    """A column under another name must hold the field's kind of value, mostly."""
    values = _values(head, (column,))
    if field == MESSAGES:
        return 2 * sum(is_messages(unpack(value, "[")) for value in values) > len(values)
    if field in ("choices", "samples", "token_logprobs"):
        values = [value if isinstance(unpack(value, "["), list | dict) else {} for value in values]
    if field == "correct":
        return True  # A graded score or a strange word is then explained.
    return 2 * sum(_parses(PARSERS[field], value) for value in values) >= max(
        len(values), field != "answer"
    )


def _holds_grades(head: Sequence[Row], column: str, found: Mapping[str, Steps]) -> bool:
    """If the answers are such words too, the column is the class that they should have named."""
    values = _values(head, (column,))
    answers = _values(head, found["answer"]) if "answer" in found else []
    are_classes = answers and all(_parses(parse_label, answer) for answer in answers)
    return bool(values) and not are_classes and all(_parses(parse_label, own) for own in values)


def _parses(parse: Callable[[object], object], value: object) -> bool:
    try:
        parse(value)
    except ValueError:
        return False
    return True
