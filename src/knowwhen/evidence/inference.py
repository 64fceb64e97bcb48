"""Cues from an entailment model: do the passages, and the samples, imply the answer?"""

from collections.abc import Sequence, Set

import numpy as np

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.evidence.statements import Statement
from knowwhen.models.onnx.entailment import Entailment, Pair
from knowwhen.stats.arrays import Floats

MOST_STATEMENTS, MOST_SAMPLES = 4, 5
LONGEST_QUESTION, LONGEST_SENTENCE = 150, 400
SMALLEST_PROBABILITY = 1e-6


def inference_cues(
    readings: Sequence[Reading], signals: Sequence[Set[str]], model: Entailment
) -> list[dict[str, Cues]]:
    asked = [
        (row, name, pairs_of(reading))
        for row, (reading, has) in enumerate(zip(readings, signals, strict=True))
        for signal, name, pairs_of in (
            ("context", "context_entailment", _from_passages),
            ("samples", "sample_entailment", _from_samples),
        )
        if signal in has
    ]
    verdicts = model.judge([pair for *_, pairs in asked for pair in pairs])
    found: list[dict[str, Cues]] = [{} for _ in readings]
    for row, name, pairs in asked:
        found[row][name], verdicts = _summed_up(verdicts[: len(pairs)]), verdicts[len(pairs) :]
    return found


def _summed_up(verdicts: Floats) -> Cues:
    follows, contradicts = verdicts.T
    return {
        "follows": float(follows.mean()),
        "follows_least": float(np.log(follows.min() + SMALLEST_PROBABILITY)),
        "follows_most": float(follows.max()),
        "unproven": float(np.log1p((1 - follows).sum())),
        "contradicts": float(contradicts.mean()),
        "contradicts_most": float(contradicts.max()),
    }


def _from_passages(reading: Reading) -> list[Pair]:
    weakest = sorted(reading.statements, key=lambda own: -own.apart_share)[:MOST_STATEMENTS]
    return [(_premise(own, reading), _as_claim(own, reading)) for own in weakest]


def _premise(statement: Statement, reading: Reading) -> str:
    """Join the nearest window with the one that has most of what it lacks."""
    (first,) = reading.passages.nearest(statement.terms, reading.question_terms)
    (second,) = reading.passages.nearest(rest := statement.terms - first.terms, statement.terms)
    windows = (first, second) if rest & second.terms else (first,)
    return " ".join(own.text[:LONGEST_SENTENCE] for own in windows)


def _as_claim(statement: Statement, reading: Reading) -> str:
    is_bare = len(reading.statements) == 1 and not statement.terms & reading.question_terms
    return _in_reply(statement.text, reading) if is_bare else statement.text[:LONGEST_SENTENCE]


def _from_samples(reading: Reading) -> list[Pair]:
    own = _in_reply(reading.lead[0], reading)
    leads = (reading.lead_of(sample)[0] for sample in reading.samples[:MOST_SAMPLES])
    return [(own, _in_reply(lead, reading)) for lead in leads]


def _in_reply(answer: str, reading: Reading) -> str:
    """A bare name says nothing without its question."""
    return f"{reading.question[-LONGEST_QUESTION:]} {answer[:LONGEST_SENTENCE]}"
