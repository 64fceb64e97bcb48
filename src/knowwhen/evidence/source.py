"""What a source of evidence is, what it is given, and what it gives back."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from scipy.sparse import csr_array

from knowwhen.evidence.cues import CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.small_model import Vectors

Opened = TypeVar("Opened")


@dataclass(frozen=True, slots=True)
class Measured:
    """What one source found in a batch of rows."""

    cues: Sequence[Mapping[str, Cues]]  # For each row, by the name of the cue set.
    bags: Mapping[str, csr_array] = field(default_factory=dict)  # Sparse counts, a row each.
    vectors: Mapping[str, Vectors] = field(default_factory=dict)  # Unit vectors, a row each.


@dataclass(frozen=True, slots=True)
class SavedSource:
    """What a source keeps in a calibrator's folder: values that JSON can hold, and whole files."""

    state: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # By a name such as "index.bin".


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    """The user's settings, from which each source takes what it needs."""

    encoder: str | None = None
    entailment: str | None = None
    extractive: str | None = None
    features: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # Any others, by `fit`'s argument.
    _opened: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def open_once(self, opener: Callable[[str], Opened], name: str) -> Opened:
        """Open a model or an index, and share it among all fits that have these settings."""
        if (opener, name) not in self._opened:
            self._opened[opener, name] = opener(name)
        opened: Opened = self._opened[opener, name]
        return opened


class EvidenceSource:
    """A source of evidence about answers. It never sees a label.

    One that reads nothing but the row only declares its `name` and `cue_sets`. One with a model or
    an index also overrides `set_up`, `measure`, `save` and `load`.
    """

    name: ClassVar[str]  # Saved calibrators know it by this.
    cue_sets: Mapping[str, CueSet] = {}
    matrix_topics: Mapping[str, Topic] = {}  # The topic of each of its bags and vectors.

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        """Return the source for a fit on these rows, or None if it has no part in that fit."""
        return cls()

    def measure(self, rows: Sequence[ParsedRecord]) -> Measured:
        """Measure each cue set on the rows that have the signal that it needs."""
        cues: list[dict[str, Cues]] = [{} for _ in rows]
        for found, parsed in zip(cues, rows, strict=True):
            for name, cue_set in self.cue_sets.items():
                if cue_set.measure and cue_set.topic.is_known_from(parsed.signals):
                    found[name] = cue_set.measure(parsed)
        return Measured(cues)

    @contextmanager
    def measuring(self, rows: Sequence[ParsedRecord]) -> Iterator[Callable[[], Measured]]:
        """Yield a function that returns the measurements.

        Every source is started before any is asked for its result. One that can work in the
        background overrides this in place of `measure`, and starts that work before it yields.
        """
        yield lambda: self.measure(rows)

    def save(self) -> SavedSource:
        """Return what `load` needs, in formats that run no code on loading."""
        return SavedSource()

    @classmethod
    def load(cls, saved: SavedSource, encoder: Encoder | None) -> Self:
        """Restore the source. `encoder` is the calibrator's own, which is already open."""
        return cls()
