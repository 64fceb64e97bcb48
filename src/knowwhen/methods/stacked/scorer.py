"""A fitted stack as a scorer of records, and as files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, model_validator

from knowwhen.evidence.extraction import Extractor, Layout, SourceEntry
from knowwhen.methods.method import Driver
from knowwhen.methods.non_answers import NonAnswers, answer_kinds
from knowwhen.methods.stacked.learners import Learners, Priors
from knowwhen.methods.stacked.stack import Blend, Stack
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats

# Every stack of format 1 had these sources, and did not list them.
FORMAT_1_SOURCES = ("surface", "reasoning", "support", "likelihood", "agreement", "wording")


class _StackFile(BaseModel):
    """The content of `stack.json`."""

    layout: Layout
    sources: list[SourceEntry]
    blends: list[Blend]
    non_answers: NonAnswers

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, stored: Any) -> Any:
        """List the sources of a file that had a field for each model instead."""
        if not isinstance(stored, dict) or "sources" in stored:
            return stored
        sources = [SourceEntry(name=name) for name in FORMAT_1_SOURCES]
        sources.append(SourceEntry(name="metadata", state=stored["layout"]["categories"]))
        if stored["has_encoder"]:
            sources.append(SourceEntry(name="meaning"))
        if stored["entailment"]:
            sources.append(SourceEntry(name="entailment", state=stored["entailment"]))
        return stored | {"sources": sources}


@dataclass(frozen=True, slots=True)
class StackedScorer:
    """A fitted stack, with the sources of its evidence."""

    extractor: Extractor
    stack: Stack

    @property
    def signals(self) -> tuple[str, ...]:
        return self.extractor.layout.signals

    def predict(self, records: Sequence[Record]) -> Floats:
        return self.stack.confidence(self.extractor.extract(records), answer_kinds(records))

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        evidence, kinds = self.extractor.extract(records), answer_kinds(records)
        return self.stack.confidence(evidence, kinds), self.stack.drivers(evidence, kinds)

    def as_priors(self) -> Priors:
        """Return what it has learned, for a later fit to start from."""
        return self.stack.learners.as_priors(self.extractor.extract([Record(question="?")]))

    def to_files(self) -> dict[str, bytes]:
        arrays, trees = self.stack.learners.to_stored()
        sources, source_files = self.extractor.save()
        described = _StackFile(
            layout=self.extractor.layout,
            sources=sources,
            blends=list(self.stack.blends),
            non_answers=self.stack.non_answers,
        )
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return source_files | {
            "stack.json": described.model_dump_json().encode(),
            "linear.safetensors": safetensors.numpy.save(contiguous),
            "trees.txt": trees.encode(),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None) -> Self:
        described = _StackFile.model_validate_json(files["stack.json"])
        extractor = Extractor.load(described.layout, described.sources, files, encoder)
        if extractor.encoder is not encoder:
            raise ValueError("The weights were fitted with another encoder setting.")
        arrays = safetensors.numpy.load(files["linear.safetensors"])
        learners = Learners.from_stored(arrays, files["trees.txt"].decode())
        return cls(extractor, Stack(learners, described.blends, described.non_answers))
