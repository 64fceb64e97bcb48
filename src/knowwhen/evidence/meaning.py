"""Cues from the encoder: how rare the words are, and how close the texts are in meaning."""

import math

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.evidence.support import WORST_FEW, worst
from knowwhen.models.onnx.encoder import Encoder, Vectors
from knowwhen.text.words import STOP_WORDS, words

FIRST_RARE_TOKEN = 10_000
MOST_GIST_WORDS = 12
MOST_WINDOWS = 8


def texts_to_embed(reading: Reading, has_context: bool) -> list[str]:
    """Each text is embedded alone, so that no long question can crowd out the answer."""
    texts = [reading.question, reading.answer, reading.reasoning, _gist(reading)]
    if has_context:
        weakest = reading.statements[:WORST_FEW]
        said = {term for own in weakest for term in own.terms}
        windows = reading.passages.nearest(said, reading.question_terms, MOST_WINDOWS)
        texts += [own.text for own in weakest] + [own.text for own in windows]
    return texts


def closeness_cues(reading: Reading, vectors: Vectors) -> dict[str, Cues]:
    """Take the vectors of `texts_to_embed`."""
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
        weakest = reading.statements[:WORST_FEW]
        said, windows = rest[: len(weakest)], rest[len(weakest) :]
        distances = (1 - (said @ windows.T).max(axis=1)).tolist()
        both = (far * own.new_share for far, own in zip(distances, weakest, strict=True))
        cues["context_closeness"] = {
            "question": float((windows @ question).max()),
            **worst("distance", distances),
            **worst("distant_and_new", both),
        }
    return cues


def _gist(reading: Reading) -> str:
    """What the answer adds. A sentence that repeats the question is close to it for no reason."""
    skipped = STOP_WORDS.union(reading.question_words)
    added = [word for word in words(reading.lead[0]) if word not in skipped][:MOST_GIST_WORDS]
    return " ".join(added) if added and added != reading.answer_words else reading.answer


def rarity_cues(reading: Reading, encoder: Encoder) -> dict[str, Cues]:
    asked = set(reading.question_words)
    claims = " ".join(word for word in reading.answer_words if word not in asked)
    return {
        "question_rarity": _rarity(reading.question, encoder),
        "answer_rarity": _rarity(reading.answer, encoder),
        "claim_rarity": _rarity(claims, encoder),
    }


def _rarity(text: str, encoder: Encoder) -> Cues:
    """A tokenizer gives rare words late numbers, and cuts the rarest into pieces."""
    ids = encoder.token_ids(text)
    if not ids:
        return {}
    return {
        "pieces": math.log(len(ids) / max(len(text.split()), 1)),
        "mean": sum(map(math.log1p, ids)) / len(ids),
        "rarest": math.log1p(max(ids)),
        "rare": math.log1p(sum(number >= FIRST_RARE_TOKEN for number in ids)),
    }
