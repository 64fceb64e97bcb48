"""Facts from a file, and the words that may be predicted as their objects.

A fact is a triple, a labelled text, or a question with references.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self, TypeGuard, TypeVar

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.generation.prompt_files import EVERY_RELATION, by_relation
from knowwhen.records.fields import field_error, is_blank, parse_label, parse_text, parse_texts
from knowwhen.records.formats.extensions import suffix_of
from knowwhen.records.formats.text import read_lines
from knowwhen.records.record import Row
from knowwhen.records.sources import Source, placed_rows, source_name
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint

# The columns of a subject and its object. The first pair that a row fills is taken.
PAIRS = (
    ("subject", "object"),
    ("sub_label", "obj_label"),  # As in LAMA's own files.
    ("text", "label"),
    ("text", "true_label"),
    ("question", "references"),
)
SUBJECTS, OBJECTS = zip(*PAIRS, strict=True)
RELATIONS = ("relation", "predicate_id")
COLUMNS = {*SUBJECTS, *OBJECTS, *RELATIONS, "choices", "context", "sentence", "split", "uhn"}

CellValue = TypeVar("CellValue")
PLAIN_TEXT_SUFFIXES = ("", ".txt")


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    """A subject and the objects that complete it in a relation, with the row that says so."""

    relation: str
    subject: str
    objects: tuple[str, ...]  # Any of them is right.
    choices: tuple[str, ...]
    is_class: bool  # The subject is a text, and the object its class.
    row: Row  # Its names among COLUMNS are in lower case, however the file writes them.
    place: str

    @property
    def split(self) -> str:
        return str(self.row.get("split") or "").strip().lower()

    @property
    def hash(self) -> str:
        """The short name by which a prompts file lists the facts that it was fitted on."""
        return fingerprint(self.relation, self.subject, sorted(self.objects))[:10]


def read_facts(data: Source, only: Sequence[str] = ()) -> list[Fact]:
    """Read the facts of the relations in `only`, or of every relation."""
    facts = [_fact(row, place) for place, row in placed_rows(data)]
    if not facts:
        raise InputError(f"{source_name(data)} has no rows. Give at least one fact.")
    only = [only] if isinstance(only, str) else only
    grouped = by_relation(facts)
    for name in only:
        look_up("relation", name, grouped)
    return [fact for fact in facts if not only or fact.relation in only]


def shuffled(facts: Iterable[Fact], seed: int) -> list[Fact]:
    """Shuffle facts by a hash of their subjects, so a larger sample holds every smaller one."""
    return sorted(facts, key=lambda fact: fingerprint(seed, fact.relation, fact.subject))


def sample(facts: Sequence[Fact], limit: int | None, seed: int) -> list[Fact]:
    """Return at most `limit` facts of each relation, in the order of the file."""
    check_range(setting("limit"), limit, 1, 10**9)
    groups = by_relation(facts).values()
    drawn = {fact for group in groups for fact in shuffled(group, seed)[:limit]}
    return [fact for fact in facts if fact in drawn]


def unhelpful_names(facts: Sequence[Fact]) -> list[Fact]:
    """Keep LAMA-UHN's facts: those marked `uhn`, or else those whose subject hides the object."""

    def is_kept(fact: Fact) -> bool:
        if is_blank(fact.row.get("uhn")):
            return not any(word.lower() in fact.subject.lower() for word in fact.objects)
        return _parsed(fact.row, "uhn", parse_label, fact.place)

    if not (kept := list(filter(is_kept, facts))):
        reason = "as each can be guessed from its subject"
        raise InputError(f"{setting('uhn')} leaves no fact, {reason}. Drop it.")
    return kept


def _fact(given: Row, place: str) -> Fact:
    """Parse a row, whichever pair of columns it uses."""
    row = {_plain_name(name, given): cell for name, cell in given.items()}
    filled = {name for name, cell in row.items() if not is_blank(cell)}
    # A blank cell is a gap to point out, and no reason to take the object from another column.
    present = [
        next((name for name in side if name in row), side[0]) for side in (SUBJECTS, OBJECTS)
    ]
    subject, target = next(filter(filled.issuperset, PAIRS), present)

    def texts(name: str) -> tuple[str, ...]:
        found = _parsed(row, name, parse_texts, place) if name in filled else ()
        return tuple(dict.fromkeys(text.strip() for text in found if text.strip()))

    def text(name: str) -> str:
        return _parsed(row, name, parse_text, place).strip()

    if subject not in filled or not (objects := texts(target)):
        raise InputError(
            f"{place}: there is no {target if subject in filled else subject!r}. Give each row a "
            "'subject', 'relation' and 'object'; or a 'text' and its 'label'; or a 'question' and "
            f"its 'references'. If a column has another name, give {setting('map')}, as in "
            "subject=country."
        )
    relation = next((text(name) for name in RELATIONS if name in filled), EVERY_RELATION)
    return Fact(relation, text(subject), objects, texts("choices"), subject == "text", row, place)


def _plain_name(name: str, row: Row) -> str:
    """Return a known column's name in lower case, and any other name as it is."""
    plain = str(name).strip().lower()
    return plain if plain in COLUMNS and plain not in row else name


def _parsed(row: Row, name: str, parse: Callable[[object], CellValue], place: str) -> CellValue:
    """Parse a cell, or say where it is and what is wrong with it."""
    try:
        return parse(row[name])
    except ValueError as problem:
        raise field_error(place, name, row[name], problem) from None


@dataclass(frozen=True, slots=True)
class WordLists:
    """The user's limit on predictions: words of one token, or candidates of any length."""

    vocabulary: tuple[str, ...]  # Empty: the model's own.
    candidates: dict[str, tuple[str, ...]]  # By relation.

    @classmethod
    def read(cls, vocab: Source | None, candidates: Source | None) -> Self:
        if vocab is not None and candidates is not None:
            both = f"{setting('vocab')} and {setting('candidates')}"
            raise InputError(f"{both} each say what may be predicted. Drop one.")
        return cls(
            () if vocab is None else _words(vocab),
            {} if candidates is None else _candidates(candidates),
        )

    def candidates_for(self, fact: Fact) -> tuple[str, ...]:
        """Return a fact's choices, or else its relation's candidates. Empty means no such limit."""
        listed = self.candidates.get(fact.relation) or self.candidates.get(EVERY_RELATION, ())
        if self.candidates and not (fact.choices or listed):
            raise InputError(
                f"{fact.place}: {setting('candidates')} has none for the relation "
                f"{fact.relation!r}. Add some, or leave the relation out with {setting('only')}."
            )
        return fact.choices or listed


def is_plain_text(given: Source) -> TypeGuard[StrPath]:
    return isinstance(given, str | PathLike) and suffix_of(Path(given)) in PLAIN_TEXT_SUFFIXES


def _words(given: Source) -> tuple[str, ...]:
    lines = read_lines(Path(given)) if isinstance(given, str | PathLike) else given
    if not (words := tuple(dict.fromkeys(filter(None, (str(line).strip() for line in lines))))):
        raise InputError(f"{source_name(given)} has no words. Write one on each line.")
    return words


def _candidates(given: Source) -> dict[str, tuple[str, ...]]:
    """Read a plain list for every relation, or facts, whose objects serve their own relation."""
    is_list = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    if is_list or is_plain_text(given):
        return {EVERY_RELATION: _words(given)}
    return {
        name: tuple(sorted({word for fact in facts for word in fact.objects}))
        for name, facts in by_relation(read_facts(given)).items()
    }
