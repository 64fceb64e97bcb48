"""Which of a file's columns hold which of a record's fields."""

import re
import reprlib
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from knowwhen.errors import InputError, flag_name, setting, warn
from knowwhen.records.actions import ACTION_FIELDS
from knowwhen.records.fields import PARSERS, cell_reader, is_blank, parse_label, parses, unpack
from knowwhen.records.importers.messages import from_messages, is_messages
from knowwhen.records.names import (
    FIELD_BY_NAME,
    FIELD_OF,
    MESSAGES,
    PERHAPS_CORRECT,
    field_of,
    key_of,
)
from knowwhen.records.numbers import SCORE_COLUMN
from knowwhen.records.record import LABEL_FIELDS, PlacedRows, Row

MOST_COLUMNS_NAMED, MOST_COLUMNS_REMEMBERED = 16, 10_000
WATCHED = LABEL_FIELDS | {"question", "answer"}
EVERY_ITEM, POSITION = "*", re.compile(r"-?\d{1,9}")  # Steps into a list.

ColumnPath = tuple[str, ...]  # A column and the steps into it, as in `reply.choices[0].text`.


@dataclass(frozen=True, slots=True)
class Columns:
    """The mapping from one file's columns to a record's fields, false if it changes nothing."""

    sources: dict[str, ColumnPath]  # By field. A field under its own name is not among them.
    displaced: frozenset[str]  # Columns that have a field's name, but are not that field.
    kept: frozenset[str]  # Columns that are wanted under their own names too.

    @classmethod
    def choose(
        cls,
        name: str,
        head: Sequence[Row],
        given: Mapping[str, str],
        kept: Collection[str],
        by_name: bool,
        is_strict: bool,
    ) -> Self:
        """Map the `given` columns and, if `by_name`, others whose names are familiar.

        Unless `is_strict`, a given column may be absent.
        """
        present = list(dict.fromkeys(column for row in head for column in row))
        sources = {}
        for field, path in given.items():
            steps = _steps_of(path, present) if path else None
            if steps and (len(steps) == 1 or _values(head, steps)):
                sources[field] = steps
            elif path and is_strict and field not in present:
                raise InputError(
                    f"{name} has nothing at {path!r} for {setting('map')}. Its columns are: "
                    f"{listed(head)}. Name one of them."
                )
        taken = {steps[0] for steps in sources.values() if len(steps) == 1}
        settled = {*sources, *(field for field, path in given.items() if not path)}
        if by_name:
            free = [column for column in present if column not in taken | settled]
            sources |= _recognised(name, head, free, settled, kept)
            sources |= _of_actions(head, free, {*settled, *present})
        _check_labels_apart(name, sources)
        moved = {field for field, steps in sources.items() if steps != (field,)}
        displaced = (settled | moved).intersection(present) - taken
        return cls(
            {field: path for field, path in sources.items() if field in moved or field == MESSAGES},
            frozenset(displaced),
            frozenset(kept),
        )

    def __bool__(self) -> bool:
        return bool(self.sources or self.displaced)

    def __str__(self) -> str:
        def target(field: str) -> str:
            return "question, context and answer" if field == MESSAGES else field

        moved = [f"{'.'.join(steps)!r} as {target(field)}" for field, steps in self.sources.items()]
        renamed = [f"{column!r} as original_{column}" for column in sorted(self.displaced)]
        return ", ".join(moved + renamed)

    def origins(self) -> dict[str, str]:
        """Return the quoted column or path that each mapped field comes from."""
        paths = {field: repr(".".join(steps)) for field, steps in self.sources.items()}
        chat = paths.pop(MESSAGES, None)
        return {field: chat for field in ("question", "context", "answer") if chat} | paths

    def _renames(self) -> dict[str, str]:
        names = {column: f"original_{column}" for column in self.displaced}
        for field, (column, *inside) in reversed(self.sources.items()):
            if not inside and field != MESSAGES and column not in self.kept:
                names[column] = field
        return names

    def apply(self, rows: PlacedRows) -> PlacedRows:
        """Yield the rows with their fields under the fields' own names."""
        rename, chat = self._renames().get, self.sources.get(MESSAGES)
        moves = [
            (field, column, inside, cell_reader(field))
            for field, (column, *inside) in self.sources.items()
            if field != MESSAGES
        ]
        for place, row in rows:
            mapped = dict(zip(map(rename, row, row), row.values()))  # noqa: B905
            for field, column, inside, read in moves:
                value = _value_at(row.get(column), inside) if inside else row.get(column)
                if value is None:
                    continue
                if field in row and rename(field) is None and (inside or column != field):
                    mapped[f"original_{field}"] = row[field]  # The first rows did not have it.
                mapped[field] = read(value)
            if chat:
                self._add_chat(unpack(_value_at(row, chat), "["), chat, mapped)
            yield place, mapped

    def _add_chat(self, chat: object, steps: ColumnPath, mapped: Row) -> None:
        """Fill a row's empty fields from its chat. The chat's column goes if all of it was used."""
        parts = from_messages(chat) if is_messages(chat) else {}
        unused = {field for field in parts if not is_blank(mapped.get(field))}
        if parts and not unused and len(steps) == 1 and steps[0] not in self.kept:
            mapped.pop(steps[0], None)
        mapped |= {field: value for field, value in parts.items() if field not in unused}

    def warn_of_labels(self, name: str, wanted: Collection[str]) -> None:
        """Warn of a `wanted` column that holds labels, as it would be learnt from."""
        paths = [path for field, path in self.sources.items() if field in LABEL_FIELDS]
        given = {path[0] for path in paths if len(path) == 1}
        for column in wanted:
            is_label = column in given or column == SCORE_COLUMN or field_of(column) in LABEL_FIELDS
            if is_label and column not in PARSERS:
                warn(
                    f"{name}: {column!r} seems to hold labels. As an input it gives the outcome "
                    "away, and figures will look better than they are on new answers."
                )


def warning_of_renames(
    rows: PlacedRows, head: Sequence[Row], settled: Collection[str]
) -> PlacedRows:
    """Yield the rows, and warn of any that names a field otherwise than the first rows did."""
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


def _of_actions(
    head: Sequence[Row], columns: Sequence[str], taken: Collection[str]
) -> dict[str, ColumnPath]:
    """Map a column such as 'Tool Calls' or 'Steps', if it holds objects and not a user's words."""
    fields = {key_of(field): field for field in ACTION_FIELDS if field not in taken}

    def holds_objects(cell: object) -> bool:
        value = unpack(cell, ("[", "{"))
        return any(
            isinstance(item, dict) for item in (value if isinstance(value, list) else [value])
        )

    return {
        field: (column,)
        for column in columns
        if (field := fields.get(key_of(column)))
        and any(holds_objects(row.get(column)) for row in head)
    }


def _check_labels_apart(name: str, sources: Mapping[str, ColumnPath]) -> None:
    """Refuse a column that is mapped to both a label and another field."""
    for label in LABEL_FIELDS.intersection(sources):
        for field, steps in sources.items():
            if steps == sources[label] and field in PARSERS and field not in LABEL_FIELDS:
                raise InputError(
                    f"{name}: {'.'.join(steps)!r} cannot be both {label!r} and {field!r}, as a "
                    f"label gives the outcome away. Change one {setting('map')}."
                )


def map_flag(field: str, column: str) -> str:
    """Return the flag that maps a column to a field, quoted for a shell."""
    return f"--map {shlex.quote(f'{field}={column}')}"


def map_setting(columns: Mapping[str, str]) -> str:
    """Name, for a message, the setting that takes each field from its column."""
    if setting("map") != flag_name("map"):
        return setting("map", columns)
    return " ".join(map_flag(field, column) for field, column in columns.items())


def listed(head: Sequence[Row]) -> str:
    """List the columns of some rows, for a message."""
    found = dict.fromkeys(path for row in head for path in _paths_in(row))
    return ", ".join(map(reprlib.repr, islice(found, MOST_COLUMNS_NAMED))) or "none"


def _values(head: Sequence[Row], steps: ColumnPath) -> list[object]:
    return [value for row in head if not is_blank(value := _value_at(row, steps))]


def _recognised(
    name: str,
    head: Sequence[Row],
    columns: Sequence[str],
    settled: Collection[str],
    kept: Collection[str],
) -> dict[str, ColumnPath]:
    """Return the column that holds each field, going by names and then by values."""
    exact, aliases = defaultdict(list), defaultdict(list)  # The columns, by the field they name.
    for column in columns:
        if field := FIELD_BY_NAME.get(key_of(column)):
            exact[field].append(column)
        elif (field := FIELD_OF.get(key_of(column))) and column not in kept:
            is_chat = field == "question" and _suits(MESSAGES, head, column)
            aliases[MESSAGES if is_chat else field].append(column)
    if "question" in exact or "question" in settled:
        exact.pop(MESSAGES, None)
        aliases.pop(MESSAGES, None)
    found: dict[str, ColumnPath] = {}
    for field in FIELD_BY_NAME.values():
        if field in settled:
            continue
        candidates = [field] if field in exact[field] else exact[field]
        if not candidates or field == MESSAGES:
            candidates = [
                column for column in candidates + aliases[field] if _suits(field, head, column)
            ]
        if field == "correct" and not candidates and ("answer" in found or "answer" in settled):
            perhaps = (column for column in columns if key_of(column) in PERHAPS_CORRECT)
            candidates = [c for c in perhaps if c not in kept and _holds_grades(head, c, found)]
        if field == "context":  # DeepEval's own `context` is the ideal one, which is a label.
            seen = (c for c in aliases[field] if key_of(c) == "retrievalcontext")
            candidates = [column for column in seen if _suits(field, head, column)] or candidates
        if len(candidates) > 1:
            raise InputError(
                f"{name}: {' and '.join(map(repr, candidates))} could each be the {field}. "
                f"Say which, as in {map_setting({field: candidates[0]})}, or give "
                f"{map_setting({field: ''})} for neither."
            )
        if candidates:
            found[field] = (candidates[0],)
    has_references = "references" in found or "references" in settled
    if exact["answer"] and aliases["answer"] and "answer" not in settled and not has_references:
        ours, theirs = exact["answer"][0], aliases["answer"][0]
        warn(
            f"{name}: {ours!r} is read as the model's answer, and not {theirs!r}. If it is the "
            f"right answer instead, give {map_setting({'answer': theirs, 'references': ours})}. "
            f"Otherwise {map_setting({'answer': ours})} confirms it."
        )
    return found


def _suits(field: str, head: Sequence[Row], column: str) -> bool:
    """Tell whether most of a column's values are of the field's type."""
    values = _values(head, (column,))
    if field == MESSAGES:
        return 2 * sum(is_messages(unpack(value, "[")) for value in values) > len(values)
    if field in ("choices", "samples", "token_logprobs"):
        values = [value if isinstance(unpack(value, "["), list | dict) else {} for value in values]
    if field == "correct":
        return True  # A graded score or a strange word is then explained.
    if not values:
        return field == "answer"  # An empty answer is an answer.
    return 2 * sum(parses(PARSERS[field], value) for value in values) >= len(values)


def _holds_grades(head: Sequence[Row], column: str, found: Mapping[str, ColumnPath]) -> bool:
    """Tell whether a column holds only grades.

    If the answers are such words too, it holds the class that they should have named instead.
    """
    values = _values(head, (column,))
    answers = _values(head, found["answer"]) if "answer" in found else []
    are_classes = answers and all(parses(parse_label, answer) for answer in answers)
    return bool(values) and not are_classes and all(parses(parse_label, value) for value in values)


def _steps_of(path: str, columns: Sequence[str]) -> ColumnPath | None:
    """Return the column that a path starts from, then the steps into it. A name may have dots."""
    parts = re.sub(r"\[([^\]]*)\]", r".\1", path).split(".")
    starts = [
        (path, ()),
        *((".".join(parts[:n]), tuple(parts[n:])) for n in range(len(parts), 0, -1)),
    ]
    for start, rest in starts:
        alike = [column for column in columns if column == start]
        alike = alike or [column for column in columns if key_of(column) == key_of(start)]
        if len(alike) == 1:
            return alike[0], *rest
    return None


def _value_at(value: Any, steps: Sequence[str]) -> Any:
    """Return the value at the end of a path, or None. A cell may hold its object as text."""
    for number, step in enumerate(steps):
        value = unpack(unpack(value, "{"), "[")
        if isinstance(value, list) and step in (EVERY_ITEM, ""):
            return [_value_at(item, steps[number + 1 :]) for item in value]
        if isinstance(value, list) and POSITION.fullmatch(step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _paths_in(row: Mapping[str, Any], depth: int = 2) -> Iterator[str]:
    """Yield the paths that could be mapped, for a message."""
    for name, value in row.items():
        if depth and isinstance(value, Mapping) and value:
            yield from (f"{name}.{inner}" for inner in _paths_in(value, depth - 1))
        else:
            yield str(name)
