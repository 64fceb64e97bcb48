"""Facts from a file: triples, labelled texts, or questions with references."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from knowwhen.collect.fingerprints import fingerprint
from knowwhen.collect.prompt_files import EVERY_RELATION
from knowwhen.errors import InputError, check_range, look_up
from knowwhen.records.fields import is_blank, parse_label, parse_text, parse_texts
from knowwhen.records.record import Row
from knowwhen.records.sources import Source, placed_rows, source_name

# The first name that a row has is taken. LAMA's own files use the second.
SUBJECTS = ("subject", "sub_label", "text", "question")
OBJECTS = ("object", "obj_label", "label", "true_label", "references")
RELATIONS = ("relation", "predicate_id")
CANDIDATES = ("choices",)


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    relation: str
    subject: str
    objects: tuple[str, ...]  # Any of them is right.
    choices: tuple[str, ...]
    is_class: bool  # The subject is a text, and the object its class.
    row: Row
    place: str

    @property
    def hash(self) -> str:
        return fingerprint(self.relation, self.subject, sorted(self.objects))[:10]


Facts = dict[str, list[Fact]]


def read_facts(data: Source, only: Sequence[str] = ()) -> list[Fact]:
    facts = [_fact(row, place) for place, row in placed_rows(data)]
    if not facts:
        raise InputError(f"{source_name(data)} has no rows. Give at least one fact.")
    only = [only] if isinstance(only, str) else only
    for name in only:
        look_up("relation", name, by_relation(facts))
    return [fact for fact in facts if not only or fact.relation in only]


def by_relation(facts: Iterable[Fact]) -> Facts:
    grouped: Facts = defaultdict(list)
    for fact in facts:
        grouped[fact.relation].append(fact)
    return dict(grouped)


def shuffled(facts: Iterable[Fact], seed: int) -> list[Fact]:
    """The order depends on subjects alone, so a larger sample holds every smaller one."""
    return sorted(facts, key=lambda fact: fingerprint(seed, fact.relation, fact.subject))


def sample(facts: Sequence[Fact], limit: int | None, seed: int) -> list[Fact]:
    """Return at most `limit` facts of each relation, in the order of the file."""
    check_range("--limit", limit, 1, 10**9)
    if limit is None:
        return list(facts)
    drawn = {fact for own in by_relation(facts).values() for fact in shuffled(own, seed)[:limit]}
    return [fact for fact in facts if fact in drawn]


def unhelpful_names(facts: Sequence[Fact]) -> list[Fact]:
    """Keep LAMA-UHN's facts: those marked `uhn`, or else those whose subject hides the object."""

    def is_kept(fact: Fact) -> bool:
        if is_blank(fact.row.get("uhn")):
            return not any(own.lower() in fact.subject.lower() for own in fact.objects)
        return bool(_parsed(fact.row, "uhn", parse_label, fact.place))

    if not (kept := list(filter(is_kept, facts))):
        raise InputError("--uhn leaves no fact, as each can be guessed from its subject. Drop it.")
    return kept


def _fact(row: Row, place: str) -> Fact:
    headers = {str(name).strip().lower(): name for name in row if not is_blank(row[name])}
    subject, target, relation, choices = (
        next((name for name in names if name in headers), None)
        for names in (SUBJECTS, OBJECTS, RELATIONS, CANDIDATES)
    )

    def texts(name: str | None) -> tuple[str, ...]:
        found = _parsed(row, headers[name], parse_texts, place) if name else ()
        return tuple(dict.fromkeys(text.strip() for text in found if text.strip()))

    def text(name: str) -> str:
        return str(_parsed(row, headers[name], parse_text, place)).strip()

    if subject is None or not (objects := texts(target)):
        raise InputError(
            f"{place}: there is no {'object' if subject else 'subject'!r}. Give each row a "
            "'subject', 'relation' and 'object'; or a 'text' and its 'label'; or a 'question' and "
            "its 'references'."
        )
    name = text(relation) if relation else EVERY_RELATION
    return Fact(name, text(subject), objects, texts(choices), subject == "text", row, place)


def _parsed(row: Row, name: str, parse: Any, place: str) -> Any:
    try:
        return parse(row[name])
    except ValueError as problem:
        raise InputError(f"{place}: {name!r} is {reprlib.repr(row[name])}, {problem}") from None
