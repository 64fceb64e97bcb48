"""From records to evidence: choose the sources for a fit, run them, and save and load them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from knowwhen.errors import warn
from knowwhen.evidence.cues import CueName
from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.registry import SOURCES, source_named
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL, describe, signals_of
from knowwhen.evidence.source import EvidenceSource, SavedSource, SourceSettings
from knowwhen.evidence.sources.entailment import EntailmentSource
from knowwhen.evidence.sources.meaning import MeaningSource
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.terminal.progress import progress

CHUNK_ROWS = 256


class Layout(BaseModel, frozen=True):
    """Which signals and cues a calibrator reads."""

    signals: tuple[str, ...]
    cues: tuple[CueName, ...] = ()
    claims_only: bool = False  # As `ParsedRecord` takes it. Formats 1 and 2 read all of an answer.


class SourceEntry(BaseModel, frozen=True):
    """A source as a calibrator's folder lists it."""

    name: str
    state: dict[str, Any] = {}
    files: tuple[str, ...] = ()  # Each is stored as "<source>-<file>".


class Extractor:
    """The sources of one calibrator, which together turn records into evidence."""

    def __init__(self, layout: Layout, sources: Sequence[EvidenceSource]) -> None:
        self.layout, self.sources = layout, sources
        self._cue_sets = {name: s for source in sources for name, s in source.cue_sets.items()}
        self._matrix_topics = {name: t for s in sources for name, t in s.matrix_topics.items()}

    @classmethod
    def fit(
        cls,
        records: Sequence[Record],
        settings: SourceSettings,
        kinds: Sequence[type[EvidenceSource]] = SOURCES,
    ) -> tuple[Self, Evidence]:
        """Decide from the training rows what to read, and return their evidence as well."""
        signals = _usable_signals(records, settings.features)
        training = [ParsedRecord(record, signals) for record in records]
        offered = (kind.set_up(settings, training) for kind in kinds)
        sources = [source for source in offered if source is not None]
        has_passages = "context" in signals or any(record.looked_up for record in records)
        layout = Layout(signals=signals, claims_only=has_passages)
        extractor, chunks = cls(layout, sources), []
        with progress("Reading answers", total=len(records)) as bar:
            for start in range(0, len(records), CHUNK_ROWS):
                chunks.append(extractor._measure(records[start : start + CHUNK_ROWS], None))
                bar.update(len(chunks[-1]))
        evidence = Evidence.joined(chunks)
        return cls(layout.model_copy(update={"cues": tuple(evidence.names)}), sources), evidence

    def extract(self, records: Sequence[Record]) -> Evidence:
        """Return the records' evidence, with the cues that the training rows had."""
        return self._measure(records, self.layout.cues)

    @property
    def encoder(self) -> Encoder | None:
        return next((s.encoder for s in self.sources if isinstance(s, MeaningSource)), None)

    @property
    def entailment(self) -> Entailment | None:
        return next((s.model for s in self.sources if isinstance(s, EntailmentSource)), None)

    def save(self) -> tuple[list[SourceEntry], dict[str, bytes]]:
        """Return the list of its sources, and their files."""
        entries, files = [], dict[str, bytes]()
        for source in self.sources:
            saved = source.save()
            entries.append(
                SourceEntry(name=source.name, state=dict(saved.state), files=tuple(saved.files))
            )
            files |= {f"{source.name}-{name}": content for name, content in saved.files.items()}
        return entries, files

    @classmethod
    def load(
        cls,
        layout: Layout,
        entries: Sequence[SourceEntry],
        files: Mapping[str, bytes],
        encoder: Encoder | None,
    ) -> Self:
        """Restore what `save` returned."""
        sources = []
        for entry in entries:
            its_files = {name: files[f"{entry.name}-{name}"] for name in entry.files}
            saved = SavedSource(entry.state, its_files)
            sources.append(source_named(entry.name).load(saved, encoder))
        return cls(layout, sources)

    def _measure(self, records: Sequence[Record], names: Sequence[CueName] | None) -> Evidence:
        """Run every source, and keep the named cues, or with None all that occur."""
        signals, claims_only = self.layout.signals, self.layout.claims_only
        rows = [ParsedRecord(record, signals, claims_only=claims_only) for record in records]
        with ExitStack() as running:
            started = [running.enter_context(source.measuring(rows)) for source in self.sources]
            results = [finish() for finish in started]
        by_row: list[dict[CueName, float]] = [{} for _ in rows]
        for result in results:
            for found, cue_sets in zip(by_row, result.cues, strict=True):
                for cue_set, cues in cue_sets.items():
                    found |= {(cue_set, name): value for name, value in cues.items()}
        if names is None:
            names = sorted({name for found in by_row for name in found})
        in_use = {name for name, t in self._matrix_topics.items() if t.is_known_from(signals)}
        return Evidence(
            cues=np.array([[found.get(name, np.nan) for name in names] for found in by_row], float),
            names=names,
            topics=[self._cue_sets[cue_set].topic for cue_set, _ in names],
            bags={name: bag for r in results for name, bag in r.bags.items() if name in in_use},
            vectors={name: v for r in results for name, v in r.vectors.items() if name in in_use},
            matrix_topics=self._matrix_topics,
            signals=[parsed.signals for parsed in rows],
        )


def _usable_signals(records: Sequence[Record], features: Sequence[str]) -> tuple[str, ...]:
    """Name the signals that enough rows have to learn from, and warn of the others."""
    rows_with = Counter(signal for record in records for signal in signals_of(record, features))
    rare = sorted(name for name, rows in rows_with.items() if rows < FEWEST_ROWS_WITH_A_SIGNAL)
    if rare:
        warn(
            f"Fewer than {FEWEST_ROWS_WITH_A_SIGNAL} training rows have {describe(rare)}, which is "
            "too few to learn from. The calibrator does without."
        )
    signals = rows_with.keys() - set(rare)
    if len({record.model for record in records} - {""}) < 2:
        signals.discard("model")
    return tuple(sorted(signals))
