"""Which pretrained models the stack reads with."""

from dataclasses import dataclass
from typing import Self

from knowwhen.errors import look_up, setting
from knowwhen.evidence.sources.entailment import can_be_entailed
from knowwhen.methods import BY_QUALITY, DEFAULT_QUALITY
from knowwhen.methods.dataset import Dataset
from knowwhen.models.onnx import DEFAULT_ENCODER, DEFAULT_ENTAILMENT, DEFAULT_EXTRACTIVE, NO_ENCODER
from knowwhen.storage.files import StrPath

QUALITIES = {
    "fast": (None, None),
    DEFAULT_QUALITY: (DEFAULT_ENCODER, None),
    "best": ("sentence-transformers/all-mpnet-base-v2", DEFAULT_ENTAILMENT),
}


@dataclass(frozen=True, slots=True)
class ModelNames:
    """The names of the pretrained models, or None for doing without."""

    encoder: str | None = None
    entailment: str | None = None
    extractive: str | None = None  # It reads documents.
    needs_entailment: bool = False  # The user named it, so a log with no use for it is an error.

    @classmethod
    def of(cls, quality: str, encoder: StrPath | None, entailment: StrPath | None) -> Self:
        """Take the models that the user named, and the quality's for the rest."""
        usual_encoder, usual_entailment = look_up("quality", quality, QUALITIES)
        return cls(
            encoder=usual_encoder if encoder == BY_QUALITY else _named(encoder),
            entailment=usual_entailment if entailment is None else _named(entailment),
            extractive=DEFAULT_EXTRACTIVE if quality == "best" else None,
            needs_entailment=_named(entailment) is not None,
        )

    def why_unsuitable(self, data: Dataset) -> str | None:
        """Say what a model that the user named needs and these rows do not have."""
        if self.needs_entailment and not can_be_entailed(data.records):
            needs = "needs rows with 'context' or 'samples'"
            return f"{setting('entailment')} {needs}, which {data.name} lacks"
        return None


def _named(model: StrPath | None) -> str | None:
    return None if model is None or model == NO_ENCODER else str(model)
