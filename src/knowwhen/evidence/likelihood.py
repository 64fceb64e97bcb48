"""Cues in the model's own probabilities, and in what it says of them."""

import math
import statistics

from knowwhen.evidence.reading import Cues, Reading

SMALLEST_SURPRISE = 1e-7


def likelihood_cues(reading: Reading) -> Cues:
    return probability_cues(reading.likelihood)


def stated_cues(reading: Reading) -> Cues:
    return probability_cues(reading.stated_confidence)


def token_cues(reading: Reading) -> Cues:
    logprobs = reading.token_logprobs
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
    if probability is None:
        return {}
    return {"value": probability, "certainty": _certainty(math.log(max(probability, 1e-9)))}


def _certainty(logprob: float) -> float:
    """Stretch the values near certainty, where tuned models put most of their answers."""
    return -math.log(SMALLEST_SURPRISE - logprob)
