"""What a task is: how its files are laid out, and what it measures in them.

A task turns examples into *items*, the things that are scored: mostly the examples themselves, but
spans or tokens where it looks inside them. Each system gets counts for each item, and a metric is
a formula of summed counts. So any set of items can be scored, and resampled, in the same way.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, Self

import numpy as np

from knowwhen.errors import check_extra
from knowwhen.records.record import Row
from knowwhen.records.system_files import FileEntry, Parser
from knowwhen.report.tasks.metrics import Metric
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.totals import Formula


@dataclass(frozen=True, slots=True)
class Feature:
    """Something to bucket by: numbers, or names. NaN or None marks an example that has none."""

    name: str
    title: str
    values: Floats | list[str | None]
    unit: str = ""
    of_items: bool = False  # One value for each item, not for each example.
    is_quoted: bool = False  # The names come from the data.
    # The search pairs it with no other. A long output for a short reference is no discovery.
    stands_alone: bool = False


@dataclass(frozen=True, slots=True)
class ShadedSentence:
    """A stretch of an excerpt's text, in code points, that the page shades by its confidence."""

    start: int
    end: int
    confidence: float
    calibrated: bool
    doubtful: bool
    is_wrong: bool  # People marked it so.
    evidence: "Excerpt | None"


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A titled text that the page shows for an example.

    Where an item is only a part of the text, `text` comes before it, `marked` is that part, and
    `after` follows it.
    """

    title: str
    text: str
    marked: str = ""
    after: str = ""
    sentences: tuple[ShadedSentence, ...] = field(default=(), kw_only=True)

    @classmethod
    def marking(cls, title: str, text: str, part: object) -> Self:
        """Mark the first place where `part` stands in the text, if it does."""
        is_there = isinstance(part, str) and part.strip() and part in text
        return cls(title, *text.partition(str(part))) if is_there else cls(title, text)


@dataclass(frozen=True, slots=True)
class SystemOutcome:
    """How one system did. Each sequence has a value for each item."""

    counts: Floats
    features: list[Feature]
    show_output: Callable[[int], list[Excerpt]]  # Its output for an item, then any details.
    right: Bools | None = None  # None: outputs are better or worse, not right or wrong.
    votes: Sequence[Hashable] | None = None  # Equal where two systems agree.
    confusion: Sequence[tuple[str, str] | None] | None = None  # True and predicted labels.
    overall: Mapping[Metric, Estimate] = field(default_factory=dict)  # Metrics with no formula.


@dataclass(frozen=True)
class Measurement:
    """What a task measured in one dataset: its metrics, and each system's outcome."""

    formulas: Mapping[Metric, Formula]  # The main metric comes first.
    outcomes: list[SystemOutcome]
    show_input: Callable[[int], list[Excerpt]]  # An item's input and gold output.
    texts: Sequence[str] = ()  # What to find topics in, one for each example.
    parts_of: Ints | None = None  # The example that each item is part of. None: it is the example.
    spurious: Bools | None = None  # The items that only a system has, and the gold file lacks.
    # How far two systems agree on each item, from 0 to 1, where votes are seldom equal.
    agreement: Callable[[int, int], Floats] | None = None
    average: Floats | None = None  # The counts of the systems' mean, where there is no voting.

    @cached_property
    def example_of(self) -> Ints:
        """The example of each item."""
        return np.arange(len(self.outcomes[0].counts)) if self.parts_of is None else self.parts_of

    @cached_property
    def in_gold(self) -> Bools:
        """Whether the gold file has each item."""
        return np.ones(len(self.example_of), bool) if self.spurious is None else ~self.spurious


@dataclass(frozen=True, slots=True)
class TaskData:
    """The examples of one dataset, lined up."""

    gold: list[FileEntry]
    outputs: list[list[FileEntry]]  # For each system. They hold the gold file's fields too.
    whole_gold: list[FileEntry]  # With any examples that were left out, or split off.
    train: list[FileEntry] | None
    groups: Ints
    stem: bool

    def column(self, name: str) -> list[Any]:
        """Return a field of every gold example."""
        return [entry[name] for entry in self.gold]


@dataclass(frozen=True, slots=True)
class Task:
    """A kind of output to report on, such as translation or named entities.

    `inputs`, `labels` and `outputs` name its fields, in the order of a file's columns. `example`
    and `item` are the nouns that the report uses for those.
    """

    title: str
    inputs: tuple[str, ...]
    labels: tuple[str, ...]
    outputs: tuple[str, ...]
    parsers: Mapping[str, Parser]  # Every field that the task knows. The rest are the user's.
    measure: Callable[[TaskData], Measurement]
    example: str = "example"
    item: str = "example"
    token_lines: bool = False  # Its text files have a line for each token, as in CoNLL.
    has_text_files: bool = True  # False: its gold files always name their fields.
    # Fields with a value for each token: the tokens, then the rest.
    per_token: tuple[str, ...] = ()
    # Gives the fields of a row the task's own names. It is also passed the file's header.
    rename: Callable[[Row, Mapping[str, Any]], Row] | None = None
    # Adds `correct` to one system's entries, as far as they can be graded.
    grade: Callable[[list[FileEntry], str], list[FileEntry]] | None = None

    @property
    def tie_breakers(self) -> list[str]:
        """The fields that tell repeats of an input apart, though they may differ between runs."""
        return [name for name in ("context", "choices", "predict") if name in self.parsers]


def from_extra(module: str) -> ModuleType:
    """Import a module of the `tasks` extra, or say how to install it."""
    check_extra("tasks", "This task", module.partition(".")[0])
    return import_module(module)
