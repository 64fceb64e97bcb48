"""The words that a prediction may be, as the user gave them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self, TypeGuard

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import EVERY_RELATION, by_relation
from knowwhen.lab.probing.facts import Fact, read_facts
from knowwhen.records.formats.extensions import suffix_of
from knowwhen.records.formats.text import read_lines
from knowwhen.records.sources import Source, source_name
from knowwhen.storage.files import StrPath

PLAIN_TEXT_SUFFIXES = ("", ".txt")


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
