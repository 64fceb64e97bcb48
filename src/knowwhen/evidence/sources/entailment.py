"""Cues from an entailment model: do the passages, and the samples, imply the answer?"""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from knowwhen.evidence.cues import AGREEMENT, FAIR, SUPPORT, WEAK, CueSet
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.evidence.source import EvidenceSource, Measured, SavedSource, SourceSettings
from knowwhen.evidence.statements import Statement
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment, SentencePair
from knowwhen.models.onnx.small_model import EncoderIdentity
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats

MOST_STATEMENTS, MOST_SAMPLES = 4, 5
LONGEST_QUESTION, LONGEST_SENTENCE = 150, 400
SMALLEST_PROBABILITY = 1e-6


class EntailmentSource(EvidenceSource):
    """A model of natural language inference, which sets the answer against passages and samples."""

    name = "entailment"
    cue_sets: Mapping[str, CueSet] = {
        "context_entailment": CueSet(
            SUPPORT, directions={"follows": FAIR, "unproven": -FAIR, "contradicts_most": -WEAK}
        ),
        "sample_entailment": CueSet(AGREEMENT, directions={"follows": FAIR, "contradicts": -FAIR}),
    }

    def __init__(self, model: Entailment) -> None:
        self.model = model

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        if settings.entailment and can_be_entailed(training):
            return cls(settings.open_once(Entailment, settings.entailment))
        return None

    def measure(self, rows: Sequence[ParsedRecord]) -> Measured:
        pair_makers = {"context_entailment": _from_passages, "sample_entailment": _from_samples}
        asked = [
            (number, name, pairs_of(parsed))
            for number, parsed in enumerate(rows)
            for name, pairs_of in pair_makers.items()
            if self.cue_sets[name].topic.is_known_from(parsed.signals)
        ]
        verdicts = self.model.judge([pair for *_, pairs in asked for pair in pairs])
        cues: list[dict[str, Cues]] = [{} for _ in rows]
        for number, name, pairs in asked:
            cues[number][name] = _summed_up(verdicts[: len(pairs)])
            verdicts = verdicts[len(pairs) :]
        return Measured(cues)

    def save(self) -> SavedSource:
        return SavedSource(self.model.identity.model_dump())

    @classmethod
    def load(cls, saved: SavedSource, encoder: Encoder | None) -> Self:
        return cls(Entailment.same_as(EncoderIdentity.model_validate(saved.state)))


def can_be_entailed(rows: Sequence[Record | ParsedRecord]) -> bool:
    """Tell whether enough rows have passages or samples to learn from."""
    return sum(bool(row.context or row.samples) for row in rows) >= FEWEST_ROWS_WITH_A_SIGNAL


def _summed_up(verdicts: Floats) -> Cues:
    """Sum up the probabilities of entailment and contradiction over a row's pairs."""
    follows, contradicts = verdicts.T
    return {
        "follows": float(follows.mean()),
        "follows_least": float(np.log(follows.min() + SMALLEST_PROBABILITY)),
        "follows_most": float(follows.max()),
        "unproven": float(np.log1p((1 - follows).sum())),
        "contradicts": float(contradicts.mean()),
        "contradicts_most": float(contradicts.max()),
    }


def _from_passages(parsed: ParsedRecord) -> list[SentencePair]:
    """SentencePair each of the least supported sentences with the passages' text nearest to it."""
    weakest = sorted(parsed.statements, key=lambda s: -s.apart_share)[:MOST_STATEMENTS]
    return [(_premise(statement, parsed), _as_claim(statement, parsed)) for statement in weakest]


def _premise(statement: Statement, parsed: ParsedRecord) -> str:
    """Join the nearest window with the one that has most of what it lacks."""
    (first,) = parsed.passages.nearest(statement.terms, parsed.question_terms)
    (second,) = parsed.passages.nearest(rest := statement.terms - first.terms, statement.terms)
    windows = (first, second) if rest & second.terms else (first,)
    return " ".join(window.text[:LONGEST_SENTENCE] for window in windows)


def _as_claim(statement: Statement, parsed: ParsedRecord) -> str:
    """Return a sentence as a hypothesis, with its question if it cannot stand alone."""
    is_bare = len(parsed.statements) == 1 and not statement.terms & parsed.question_terms
    return _in_reply(statement.text, parsed) if is_bare else statement.text[:LONGEST_SENTENCE]


def _from_samples(parsed: ParsedRecord) -> list[SentencePair]:
    """SentencePair the answer with each sample."""
    answer = _in_reply(parsed.lead[0], parsed)
    leads = (parsed.lead_of(sample)[0] for sample in parsed.samples[:MOST_SAMPLES])
    return [(answer, _in_reply(lead, parsed)) for lead in leads]


def _in_reply(answer: str, parsed: ParsedRecord) -> str:
    """Put the question before an answer, since a bare name says nothing without it."""
    return f"{parsed.question[-LONGEST_QUESTION:]} {answer[:LONGEST_SENTENCE]}"
