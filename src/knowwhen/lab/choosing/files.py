"""A file of questions to choose for or to fit on, and keeping the two apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import Self

import numpy as np

from knowwhen.errors import InputError, warn
from knowwhen.lab.choosing.fitted import ChooserRecipe
from knowwhen.lab.choosing.questions import template_of
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Ints
from knowwhen.storage.fingerprints import fingerprint

UNREAD = SCORE_FIELDS | SIGNAL_FIELDS | {"answer", "reasoning", "generation_settings"}
UNREAD |= {"correct", "wrong_spans"}
FEWEST_GROUPS = 5


@dataclass(frozen=True, slots=True)
class QuestionFile:
    """The records of a file of questions, each with a hash to know it again by."""

    name: str
    recipe: ChooserRecipe  # What it was read for.
    records: list[Record]
    hashes: list[str]  # Of what each row asks.

    @classmethod
    def read(cls, data: Source, recipe: ChooserRecipe, limit: int | None = None) -> Self:
        if isinstance(data, cls):
            return data
        template = template_of(recipe.template)
        places = template.places - {"context", "choices"} if template else {"question"}
        records = list(islice(read_records(data, columns=sorted(places), unread=UNREAD), limit))
        columns = sorted(places - {"question"})

        def asked(record: Record) -> str:
            """Hash what a row asks, which stays the same if it gains `question` or `choices`."""
            question = record.question if "question" in places else ""
            choices = [] if recipe.labels else sorted(record.choices)
            cells = [str(record.row.get(name)) for name in columns]
            return fingerprint(question, record.context, choices, cells)[:12]

        return cls(source_name(data), recipe, records, list(map(asked, records)))

    def _without(self, marks: Sequence[bool]) -> Self:
        keep = [not mark for mark in marks]
        records, hashes = list(compress(self.records, keep)), list(compress(self.hashes, keep))
        return replace(self, records=records, hashes=hashes)

    def with_references(self) -> Self:
        """Keep the rows that can be fitted on, and warn of the others."""
        lacks = [not record.references for record in self.records]
        if all(lacks):
            raise InputError(
                f"{self.name}: no row has 'references'. Add the right answers to fit on."
            )
        self.warn(lacks, "there are no 'references'. Such rows are left out")
        return self._without(lacks)

    def without(self, tuned_on: Iterable[str]) -> Self:
        """Leave out the questions that are fine-tuned on, with a warning."""
        message = "this question is among those to fine-tune on. Such rows are not calibrated on"
        self.warn(seen := self.among(tuned_on), message)
        return self._without(seen)

    def among(self, hashes: Iterable[str]) -> list[bool]:
        """Mark the questions that have one of these hashes."""
        seen = set(hashes)
        return [name in seen for name in self.hashes]

    def warn(self, marks: Sequence[bool], message: str) -> None:
        """Warn once of all the marked rows, with the place of the first and their number."""
        if any(marks):
            first = self.records[marks.index(True)]
            warn(f"{first.place}: {message}: {sum(marks):,} of {len(marks):,}.")

    def groups(self) -> Ints:
        """Number the rows by their passage, or by their question if there are few passages."""
        rows = zip(self.records, self.hashes, strict=True)
        keys = [str(record.context) if record.context else name for record, name in rows]
        keys = keys if len(set(keys)) >= FEWEST_GROUPS else self.hashes
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return np.array([numbers[key] for key in keys], dtype=np.int64)

    def split(self, seed: int) -> tuple[Self, Self]:
        """Return three quarters to fine-tune on, and the rest to calibrate on."""
        groups = self.groups()
        is_held = (np.random.default_rng(seed).permutation(groups.max() + 1) % 4 == 0)[groups]
        rest = replace(self, name=f"The quarter of {self.name} that is not fine-tuned on")
        return self._without(is_held.tolist()), rest._without((~is_held).tolist())

    def __iter__(self) -> Iterator[object]:
        """Yield the rows, so that a file that is read already can stand wherever rows do."""
        return (record.row for record in self.records)
