"""Signals from the tokens that a model could have written in place of those that it wrote.

A saved calibrator asks for these by name, so what a name measures must never change.
"""

import math
import re
from collections.abc import Sequence
from statistics import fmean

from knowwhen.records.completions import Completion, Token

MARGINS = ("margin_min", "margin_mean", "entropy_mean")
P_TRUE = "p_true"
VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
WORD = re.compile(r"[^\W_]+")


def margins(tokens: Sequence[Token]) -> dict[str, float]:
    """Return how far an answer's tokens led their runners-up, and their mean entropy.

    The result is empty unless every token has a runner-up.
    """
    if not tokens or not all(token.alternatives for token in tokens):
        return {}
    distributions = list(map(_probabilities, tokens))
    leads = [written - runner_up for written, runner_up, *_ in distributions]
    entropy = fmean(map(_entropy, distributions))
    return dict(zip(MARGINS, (min(leads), fmean(leads), entropy), strict=True))


def p_true(reply: Completion) -> float | None:
    """Return the share of "yes" against "no" at a reply's first word, or None if neither shows."""
    if reply.is_withheld:
        return None
    word = WORD.search(reply.text)
    said = VERDICTS.get(word[0].lower()) if word else None
    tokens = reply.tokens_of(*word.span()) if word else ()
    if said is not None:
        return _share_of_yes(tokens[0], said) if tokens else float(said)
    # A base model may open with a line break, where a verdict would have stood.
    shares = (_share_of_yes(token, None) for token in (*reply.tokens[:1], *tokens[:1]))
    return next((share for share in shares if share is not None), None)


def _share_of_yes(token: Token, said: bool | None) -> float | None:
    """Return the share of "yes" at a position. `said` is what the written token means."""
    probabilities = _probabilities(token)
    others = (other.text.strip(' \n*"').lower() for other in token.alternatives)
    verdicts = list(zip([said, *map(VERDICTS.get, others)], probabilities, strict=True))
    yes = sum(probability for verdict, probability in verdicts if verdict is True)
    no = sum(probability for verdict, probability in verdicts if verdict is False)
    if not yes + no:
        return None
    # A side that is not among the top tokens is given the most that it can have.
    unseen = min(*probabilities, _rest(probabilities))
    yes, no = yes or unseen, no or unseen
    return yes / (yes + no)


def _probabilities(token: Token) -> list[float]:
    """Return the probability of the written token, and then those of its alternatives."""
    logprobs = [token.logprob or 0, *(other.logprob for other in token.alternatives)]
    return list(map(math.exp, logprobs))


def _rest(probabilities: Sequence[float]) -> float:
    return max(1 - sum(probabilities), 0)


def _entropy(probabilities: Sequence[float]) -> float:
    """Return the entropy of the top tokens, with all the others counted as one.

    An endpoint and a local model then give the same.
    """
    return sum(-p * math.log(p) for p in (*probabilities, _rest(probabilities)) if p)
