"""A file of questions to choose for or to fit on, and keeping the two apart."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from knowwhen.errors import InputError, warn
from knowwhen.lab.choosing.questions import template_of
from knowwhen.lab.choosing.recipe import Recipe
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Ints
from knowwhen.storage.fingerprints import fingerprint

UNREAD = SCORE_FIELDS | SIGNAL_FIELDS | {"answer", "correct", "reasoning", "generation_settings"}
FEWEST_GROUPS = 5


@dataclass(frozen=True, slots=True)
class QuestionFile:
    name: str
    records: list[Record]
    hashes: list[str]  # Of what each row asks.

    @classmethod
    def read(cls, data: Source, recipe: Recipe, limit: int | None = None) -> Self:
        if isinstance(data, cls):
            return data
        template = template_of(recipe.template)
        places = template.places - {"context", "choices"} if template else {"question"}
        records = list(islice(read_records(data, columns=sorted(places), unread=UNREAD), limit))
        columns = sorted(places - {"question"})

        def asked(record: Record) -> str:
            """Output rows may gain a `question` and `choices`, but ask what they did before."""
            question = record.question if "question" in places else ""
            choices = [] if recipe.labels else sorted(record.choices)
            cells = [str(record.row.get(name)) for name in columns]
            return fingerprint(question, record.context, choices, cells)[:12]

        hashes = list(map(asked, records))
        return cls(source_name(data), records, hashes)

    def only(self, keep: Sequence[bool]) -> Self:
        rows = np.flatnonzero(keep)
        return type(self)(
            self.name, [self.records[n] for n in rows], [self.hashes[n] for n in rows]
        )

    def with_references(self) -> Self:
        has_some = [bool(record.references) for record in self.records]
        if not any(has_some):
            raise InputError(
                f"{self.name}: no row has 'references'. Add the right answers to fit on."
            )
        self.warn(
            [not has for has in has_some], "there are no 'references'. Such rows are left out"
        )
        return self.only(has_some)

    def without(self, tuned_on: Collection[str]) -> Self:
        seen = set(tuned_on)
        self.warn(
            [own in seen for own in self.hashes],
            "this question is among those to fine-tune on. Such rows are not calibrated on",
        )
        return self.only([own not in seen for own in self.hashes])

    def warn_of_any_among(self, fitted_on: Collection[str]) -> None:
        seen = set(fitted_on)
        self.warn(
            [own in seen for own in self.hashes],
            "this question was fitted on, so figures on it flatter. Such rows",
        )

    def warn(self, marks: Sequence[bool], message: str) -> None:
        if any(marks):
            first = self.records[marks.index(True)]
            warn(f"{first.place}: {message}: {sum(marks):,} of {len(marks):,}.")

    def groups(self) -> Ints:
        """Questions on one passage go together, unless there are hardly any passages."""
        keys = [
            str(r.context) if r.context else own
            for r, own in zip(self.records, self.hashes, strict=True)
        ]
        keys = keys if len(set(keys)) >= FEWEST_GROUPS else self.hashes
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return np.array([numbers[key] for key in keys], dtype=np.int64)

    def split(self, seed: int) -> tuple[Self, Self]:
        """Return three quarters to fine-tune on, and the rest to calibrate on."""
        groups = self.groups()
        is_held = (np.random.default_rng(seed).permutation(groups.max() + 1) % 4 == 0)[groups]
        rest = replace(self, name=f"The quarter of {self.name} that is not fine-tuned on")
        return self.only((~is_held).tolist()), rest.only(is_held.tolist())

    def __iter__(self) -> Iterator[object]:
        """A file that is read already can stand wherever rows do."""
        return (record.row for record in self.records)
