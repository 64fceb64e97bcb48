"""Cues from an extractive model: does it find this answer in the best passage, or another?"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from knowwhen.evidence.cues import DOCUMENTS, FAIR, STRONG, CueSet
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource, Measured, SavedSource, SourceSettings
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.extractive import ExtractiveModel, Spans
from knowwhen.models.onnx.small_model import EncoderIdentity
from knowwhen.text.terms import share_found, terms

TYPICAL_MARGIN, MARGIN_SCALE = 15, 3  # Of a span's logit over that of no answer.


class SpanSource(EvidenceSource):
    """A model of extractive question answering, which reads the passage that fits the question."""

    name = "spans"
    cue_sets: Mapping[str, CueSet] = {
        "spans": CueSet(DOCUMENTS, directions={"surely_agrees": STRONG, "surely_differs": -FAIR})
    }

    def __init__(self, model: ExtractiveModel) -> None:
        self.model = model

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        if settings.extractive and any(parsed.looked_up for parsed in training):
            return cls(settings.open_once(ExtractiveModel, settings.extractive))
        return None

    def measure(self, rows: Sequence[ParsedRecord]) -> Measured:
        asked = {
            number: (parsed.question, parsed.looked_up.hits[0].passage.titled)
            for number, parsed in enumerate(rows)
            if parsed.looked_up and parsed.looked_up.hits
        }
        found = dict(zip(asked, self.model.find(list(asked.values())), strict=True))
        return Measured(
            [{"spans": _agreement(found.get(number), row)} for number, row in enumerate(rows)]
        )

    def save(self) -> SavedSource:
        return SavedSource(self.model.identity.model_dump())

    @classmethod
    def load(cls, saved: SavedSource, encoder: Encoder | None) -> Self:
        return cls(ExtractiveModel.same_as(EncoderIdentity.model_validate(saved.state)))


def _agreement(spans: Spans | None, parsed: ParsedRecord) -> Cues:
    """Measure how sure the model is of its spans, and how far they agree with the answer."""
    if spans is None or not spans.texts:
        return {"surely_agrees": 0, "surely_differs": 0}
    said = [parsed.claims_in(terms(text)) for text in spans.texts]
    in_answer = np.array([share_found(span, parsed.answer_terms) for span in said])
    of_lead = np.array([share_found(parsed.lead[1], span) for span in said])
    weights, margin = softmax(spans.logits), spans.logits[0] - spans.no_answer
    agreement = np.maximum(in_answer, of_lead)
    sure = expit((margin - TYPICAL_MARGIN) / MARGIN_SCALE)
    return {
        "logit": spans.logits[0],
        "margin": margin,
        "weight_of_best": weights[0],
        "best_in_answer": in_answer[0],
        "lead_in_best": of_lead[0],
        "in_answer": weights @ in_answer,
        "wholly_in_answer": weights @ (in_answer == 1),
        "lead_in_spans": weights @ of_lead,
        "agrees": weights @ agreement,
        "surely_agrees": sure * (weights @ agreement),
        "surely_differs": sure * (weights @ (agreement == 0)),
    }
