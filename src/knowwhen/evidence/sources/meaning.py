"""Cues from the encoder: how rare the words are, and how close the texts are in meaning."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from knowwhen.evidence.cues import (
    ANSWER,
    FIT,
    QUESTION,
    REASONING,
    SUPPORT,
    WEAK,
    CueSet,
    Topic,
)
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource, Measured, SavedSource, SourceSettings
from knowwhen.evidence.sources.grounding import WORST_FEW, worst
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.small_model import Vectors
from knowwhen.text.words import STOP_WORDS, words

FIRST_RARE_TOKEN = 10_000
MOST_GIST_WORDS = 12
MOST_WINDOWS = 8


class MeaningSource(EvidenceSource):
    """A sentence encoder, which embeds the texts while the other sources are measured."""

    name = "meaning"
    cue_sets: Mapping[str, CueSet] = {
        "question_rarity": CueSet(QUESTION),
        "answer_rarity": CueSet(ANSWER),
        "claim_rarity": CueSet(ANSWER),
        "answer_closeness": CueSet(FIT, directions={"gist": WEAK}),
        "reasoning_closeness": CueSet(REASONING),
        "context_closeness": CueSet(SUPPORT),
    }
    # Stored weights follow this order, and so does `_texts_to_embed`.
    matrix_topics: Mapping[str, Topic] = {
        "question": QUESTION,
        "answer": ANSWER,
        "reasoning": REASONING,
    }

    def __init__(self, encoder: Encoder, *, embeds_passages: bool = False) -> None:
        """Only calibrators of formats 1 and 2 embed passages, which is slow and adds nothing."""
        self.encoder, self.embeds_passages = encoder, embeds_passages

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        return cls(settings.open_once(Encoder, settings.encoder)) if settings.encoder else None

    @contextmanager
    def measuring(self, rows: Sequence[ParsedRecord]) -> Iterator[Callable[[], Measured]]:
        texts = [_texts_to_embed(parsed, self.embeds_passages) for parsed in rows]

        def finish() -> Measured:
            cues = [_rarity_cues(parsed, self.encoder) for parsed in rows]
            by_row = np.split(wait_for_vectors(), np.cumsum(list(map(len, texts)))[:-1])
            for cue_sets, parsed, embedded in zip(cues, rows, by_row, strict=True):
                cue_sets |= _closeness_cues(parsed, embedded)
            vectors = {
                name: np.array([embedded[number] for embedded in by_row])
                for number, name in enumerate(self.matrix_topics)
            }
            return Measured(cues, vectors=vectors)

        with self.encoder.embedding([text for row in texts for text in row]) as wait_for_vectors:
            yield finish

    def save(self) -> SavedSource:
        return SavedSource({"embeds_passages": self.embeds_passages})

    @classmethod
    def load(cls, saved: SavedSource, encoder: Encoder | None) -> Self:
        """Take the calibrator's encoder, which its manifest names."""
        if encoder is None:
            raise ValueError("The weights were fitted with an encoder.")
        return cls(encoder, embeds_passages=saved.state.get("embeds_passages", True))


def _texts_to_embed(parsed: ParsedRecord, with_passages: bool) -> list[str]:
    """List a row's texts. Each is embedded alone, so no long question crowds out the answer."""
    texts = [parsed.question, parsed.answer, parsed.reasoning, _gist(parsed)]
    if "context" in parsed.signals and not with_passages:
        texts[1] = texts[3]  # Beside passages, more of an answer than its gist only costs time.
    elif "context" in parsed.signals:
        weakest = parsed.statements[:WORST_FEW]
        said = {term for statement in weakest for term in statement.terms}
        windows = parsed.passages.nearest(said, parsed.question_terms, MOST_WINDOWS)
        texts += [statement.text for statement in weakest] + [window.text for window in windows]
    return texts


def _closeness_cues(parsed: ParsedRecord, vectors: Vectors) -> dict[str, Cues]:
    """Measure cosine similarities among the vectors of `_texts_to_embed`."""
    (question, answer, reasoning, gist), rest = vectors[:4], vectors[4:]
    cues: dict[str, Cues] = {
        "answer_closeness": {"question": float(answer @ question), "gist": float(gist @ question)}
    }
    if reasoning.any():
        cues["reasoning_closeness"] = {
            "question": float(reasoning @ question),
            "answer": float(reasoning @ answer),
        }
    if len(rest):
        weakest = parsed.statements[:WORST_FEW]
        said, windows = rest[: len(weakest)], rest[len(weakest) :]
        distances = (1 - (said @ windows.T).max(axis=1)).tolist()
        both = (distance * s.new_share for distance, s in zip(distances, weakest, strict=True))
        cues["context_closeness"] = {
            "question": float((windows @ question).max()),
            **worst("distance", distances),
            **worst("distant_and_new", both),
        }
    return cues


def _gist(parsed: ParsedRecord) -> str:
    """Return the words that the answer adds, as an echo of the question is trivially close."""
    skipped = STOP_WORDS.union(parsed.question_words)
    added = [word for word in words(parsed.lead[0]) if word not in skipped][:MOST_GIST_WORDS]
    return " ".join(added) if added and added != parsed.answer_words else parsed.answer


def _rarity_cues(parsed: ParsedRecord, encoder: Encoder) -> dict[str, Cues]:
    asked = set(parsed.question_words)
    claims = " ".join(word for word in parsed.answer_words if word not in asked)
    return {
        "question_rarity": _rarity(parsed.question, encoder),
        "answer_rarity": _rarity(parsed.answer, encoder),
        "claim_rarity": _rarity(claims, encoder),
    }


def _rarity(text: str, encoder: Encoder) -> Cues:
    """Measure how rare a text's words are: rare ones get late token ids, or are cut in pieces."""
    ids = encoder.token_ids(text)
    if not ids:
        return {}
    return {
        "pieces": math.log(len(ids) / max(len(text.split()), 1)),
        "mean": sum(map(math.log1p, ids)) / len(ids),
        "rarest": math.log1p(max(ids)),
        "rare": math.log1p(sum(number >= FIRST_RARE_TOKEN for number in ids)),
    }
