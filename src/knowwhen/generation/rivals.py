"""Signals from the tokens that a model could have written in place of those that it wrote.

A saved calibrator asks for these by name, so what a name measures must never change.
"""

import math
import re
from collections.abc import Sequence
from statistics import fmean

from knowwhen.models.interface import Completion, Token

MARGINS = ("margin_min", "margin_mean", "entropy_mean")
P_TRUE = "p_true"
VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
WORD = re.compile(r"[^\W_]+")


def margins(tokens: Sequence[Token]) -> dict[str, float]:
    """Return nothing unless every token has a runner-up."""
    if not tokens or not all(token.rivals for token in tokens):
        return {}
    each = list(map(_probabilities, tokens))
    leads = [own - runner_up for own, runner_up, *_ in each]
    return dict(zip(MARGINS, (min(leads), fmean(leads), fmean(map(_entropy, each))), strict=True))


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
    probabilities = _probabilities(token)
    verdicts = [said, *(VERDICTS.get(own.text.strip(' \n*"').lower()) for own in token.rivals)]
    yes, no = (
        sum(share for share, own in zip(probabilities, verdicts, strict=True) if own is side)
        for side in (True, False)
    )
    if not yes + no:
        return None
    # A side that is not among the top tokens is given the most that it can have.
    unseen = min(*probabilities, _rest(probabilities))
    yes, no = yes or unseen, no or unseen
    return yes / (yes + no)


def _probabilities(token: Token) -> list[float]:
    return [math.exp(token.logprob or 0), *(math.exp(own.logprob) for own in token.rivals)]


def _rest(probabilities: Sequence[float]) -> float:
    return max(1 - sum(probabilities), 0)


def _entropy(probabilities: Sequence[float]) -> float:
    """All other tokens count as one, so that an endpoint and a local model give the same."""
    return sum(-own * math.log(own) for own in (*probabilities, _rest(probabilities)) if own)
