"""The sources of evidence. A new one is a file in `sources/` and a line here."""

from knowwhen.errors import InputError
from knowwhen.evidence.cues import CueName
from knowwhen.evidence.source import EvidenceSource
from knowwhen.evidence.sources.agreement import AgreementSource
from knowwhen.evidence.sources.documents import DocumentSource
from knowwhen.evidence.sources.entailment import EntailmentSource
from knowwhen.evidence.sources.grounding import GroundingSource
from knowwhen.evidence.sources.likelihood import LikelihoodSource
from knowwhen.evidence.sources.meaning import MeaningSource
from knowwhen.evidence.sources.metadata import MetadataSource
from knowwhen.evidence.sources.reasoning import ReasoningSource
from knowwhen.evidence.sources.runs import RunSource
from knowwhen.evidence.sources.spans import SpanSource
from knowwhen.evidence.sources.sql import SqlSource
from knowwhen.evidence.sources.structured import StructureSource
from knowwhen.evidence.sources.support import SupportSource
from knowwhen.evidence.sources.surface import SurfaceSource
from knowwhen.evidence.sources.wording import WordingSource

# Results are collected in this order, so those before the encoder are measured while it runs.
SOURCES: list[type[EvidenceSource]] = [
    SurfaceSource,
    ReasoningSource,
    GroundingSource,
    DocumentSource,
    StructureSource,
    SqlSource,
    RunSource,
    LikelihoodSource,
    AgreementSource,
    MetadataSource,
    WordingSource,
    MeaningSource,
    EntailmentSource,
    SpanSource,
]
# Saved calibrators ask for these, and new fits do not.
RETIRED_SOURCES: list[type[EvidenceSource]] = [SupportSource]


def source_named(name: str) -> type[EvidenceSource]:
    """Return the source that a saved calibrator asks for."""
    for source in SOURCES + RETIRED_SOURCES:
        if source.name == name:
            return source
    raise InputError(
        f"The calibrator uses the source of evidence {name!r}, which this knowwhen lacks. Upgrade "
        "knowwhen, or fit the calibrator again."
    )


def known_directions() -> dict[CueName, float]:
    """Return the weight that each cue deserves before any label is seen, where that is known."""
    return {
        (name, cue): weight
        for source in SOURCES
        for name, cue_set in source.cue_sets.items()
        for cue, weight in cue_set.directions.items()
    }
