"""Cues in the model's own probabilities, and in what it says of them."""

import math
import statistics
from collections.abc import Mapping

from knowwhen.evidence.cues import FAIR, STRONG, WEAK, CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource

SMALLEST_SURPRISAL = 1e-7
TOKEN_DIRECTIONS = {
    **dict.fromkeys(("whole", "whole_certainty", "weakest", "first_certainty"), FAIR),
    "first": WEAK,
}


def token_cues(parsed: ParsedRecord) -> Cues:
    """Sum up the log-probabilities of the answer's tokens."""
    logprobs = parsed.token_logprobs
    return {
        "whole": math.exp(sum(logprobs)),
        "whole_certainty": _certainty(sum(logprobs)),
        "weakest": math.exp(min(logprobs)),
        "first": math.exp(logprobs[0]),
        "first_certainty": _certainty(logprobs[0]),
        "last_certainty": _certainty(logprobs[-1]),
        "median_certainty": _certainty(statistics.median(logprobs)),
        "doubtful": math.log1p(sum(logprob < -0.1 for logprob in logprobs)),
        "count": math.log(len(logprobs)),
    }


def probability_cues(probability: float | None) -> Cues:
    """Return a probability as it is, and on a scale that stretches its top end."""
    if probability is None:
        return {}
    return {"value": probability, "certainty": _certainty(math.log(max(probability, 1e-9)))}


def _certainty(logprob: float) -> float:
    """Stretch the values near certainty, where tuned models put most of their answers."""
    return -math.log(SMALLEST_SURPRISAL - logprob)


class LikelihoodSource(EvidenceSource):
    """The model's own probabilities for its answer, and the confidence that it stated."""

    name = "likelihood"
    cue_sets: Mapping[str, CueSet] = {
        "likelihood": CueSet(
            Topic("the model's likelihood", "likelihood", direct=True),
            lambda parsed: probability_cues(parsed.likelihood),
            {"value": FAIR, "certainty": STRONG},
        ),
        "tokens": CueSet(
            Topic("the model's likelihood", "token_logprobs", direct=True),
            token_cues,
            TOKEN_DIRECTIONS,
        ),
        "stated": CueSet(
            Topic("the stated confidence", "stated_confidence", direct=True),
            lambda parsed: probability_cues(parsed.stated_confidence),
            {"value": STRONG, "certainty": FAIR},
        ),
    }
