"""Cues from an entailment model: does each sentence follow from the text that is nearest to it?"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from knowwhen.evidence.claims import Claim
from knowwhen.evidence.cues import FAIR, STRONG
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.sources.entailment import (
    LONGEST_QUESTION,
    LONGEST_SENTENCE,
    SMALLEST_PROBABILITY,
)
from knowwhen.models.onnx.entailment import Entailment, SentencePair

MOST_SAMPLES = 3
SHORTEST_WHOLE_CLAIM = 4  # In words. A shorter one says nothing without its question.

ENTAILMENT_DIRECTIONS = {"follows": STRONG, "follows_log": FAIR, "contradicts": -FAIR}

Asked = Sequence[Sequence[SentencePair]]  # For each sentence of an answer.


def pairs_with_passages(parsed: ParsedRecord) -> Iterator[list[SentencePair]]:
    """Pair each sentence with its nearest window and the one that has most of what that lacks."""
    windows = parsed.passage_index.windows
    for support in parsed.supports:
        places = sorted(at for at in (support.nearest, support.second) if at is not None)
        premise = " ".join(windows[place].text[:LONGEST_SENTENCE] for place in places)
        yield [(premise, _hypothesis(support.claim, parsed))] if premise else []


def pairs_with_samples(parsed: ParsedRecord) -> Iterator[list[SentencePair]]:
    """Pair each sentence with the nearest window of each of the first few samples."""
    samples = parsed.sample_index
    for claim in parsed.sentence_claims:
        places = sorted(samples.nearest_in_each(claim.roots))[:MOST_SAMPLES]
        premises = (samples.windows[place].text[:LONGEST_SENTENCE] for place in places)
        yield [(premise, _hypothesis(claim, parsed)) for premise in premises]


def entailment_cues(model: Entailment, answers: Sequence[Asked]) -> list[list[Cues]]:
    """Judge the pairs of all answers in one go, and sum them up by sentence."""
    verdicts = iter(model.judge([pair for asked in answers for pairs in asked for pair in pairs]))

    def summed_up(pairs: Sequence[SentencePair]) -> Cues:
        if not pairs:
            return {}
        follows, contradicts = np.mean(list(islice(verdicts, len(pairs))), axis=0).tolist()
        return {
            "follows": follows,
            "follows_log": math.log(follows + SMALLEST_PROBABILITY),
            "contradicts": contradicts,
            "contradicts_log": math.log(contradicts + SMALLEST_PROBABILITY),
        }

    return [list(map(summed_up, asked)) for asked in answers]


def _hypothesis(claim: Claim, parsed: ParsedRecord) -> str:
    is_bare = len(claim.words) < SHORTEST_WHOLE_CLAIM
    question = f"{parsed.question[-LONGEST_QUESTION:]} " if is_bare else ""
    return question + claim.text[:LONGEST_SENTENCE]
