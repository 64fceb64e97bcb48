"""A fitted stack as a scorer of records, and as files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from knowwhen.evidence.extraction import Layout, Models, extract
from knowwhen.methods.method import Driver
from knowwhen.methods.non_answers import NonAnswers, answer_kinds
from knowwhen.methods.stacked.blend import Blend
from knowwhen.methods.stacked.learners import Learners
from knowwhen.methods.stacked.priors import Priors
from knowwhen.methods.stacked.stack import Stack
from knowwhen.models.onnx.encoder import Encoder, EncoderIdentity
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats


class _Description(BaseModel):
    layout: Layout
    has_encoder: bool
    entailment: EncoderIdentity | None
    blends: list[Blend]
    non_answers: NonAnswers


@dataclass(frozen=True, slots=True)
class StackedScorer:
    layout: Layout
    stack: Stack
    models: Models

    @property
    def signals(self) -> tuple[str, ...]:
        return self.layout.signals

    def predict(self, records: Sequence[Record]) -> Floats:
        evidence = extract(records, self.layout, self.models)
        return self.stack.confidence(evidence, answer_kinds(records))

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        evidence, kinds = extract(records, self.layout, self.models), answer_kinds(records)
        return self.stack.confidence(evidence, kinds), self.stack.drivers(evidence, kinds)

    def as_priors(self) -> Priors:
        """Return what it has learned, for a later fit to start from."""
        example = extract([Record(question="?")], self.layout, self.models)
        return self.stack.learners.as_priors(self.layout.cues, example)

    def to_files(self) -> dict[str, bytes]:
        arrays, trees = self.stack.learners.to_stored()
        description = _Description(
            layout=self.layout,
            has_encoder=self.models.encoder is not None,
            entailment=self.models.entailment.identity if self.models.entailment else None,
            blends=list(self.stack.blends),
            non_answers=self.stack.non_answers,
        )
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return {
            "stack.json": description.model_dump_json().encode(),
            "linear.safetensors": safetensors.numpy.save(contiguous),
            "trees.txt": trees.encode(),
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None) -> Self:
        description = _Description.model_validate_json(files["stack.json"])
        if description.has_encoder != (encoder is not None):
            raise ValueError("The weights were fitted with another encoder setting.")
        arrays = safetensors.numpy.load(files["linear.safetensors"])
        learners = Learners.from_stored(arrays, files["trees.txt"].decode())
        stack = Stack(learners, description.blends, description.non_answers)
        entailment = Entailment.same_as(description.entailment) if description.entailment else None
        return cls(description.layout, stack, Models(encoder, entailment))
