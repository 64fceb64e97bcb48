"""How much of an answer its context supports."""

import math
from collections.abc import Iterable
from itertools import pairwise

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.text.terms import is_number

WORST_FEW = 3


def support_cues(reading: Reading) -> Cues:
    passages, statements = reading.passages, reading.statements
    asked, claims = reading.question_terms, set(reading.claims)
    unsupported = claims - passages.vocabulary
    cues = {
        "unsupported_share": len(unsupported) / max(len(claims), 1),
        "unsupported_terms": math.log1p(len(unsupported)),
        "unsupported_figures": math.log1p(sum(map(is_number, unsupported))),
        "new_terms": math.log1p(len({term for own in statements for term in own.new})),
        "new_figures": math.log1p(sum(own.new_figures for own in statements)),
        "new_names": math.log1p(sum(own.new_names for own in statements)),
        "doubt": math.log1p(sum(own.doubt for own in statements)),
        **worst("new_share", (own.new_share for own in statements)),
        **worst("new_count", (math.log1p(len(own.new)) for own in statements)),
        **worst("new_run", (math.log1p(own.longest_run) for own in statements)),
        **worst("apart", (own.apart_share for own in statements)),
        "question_covered": len(asked & passages.vocabulary) / max(len(asked), 1),
        "length": math.log1p(len(passages.vocabulary)),
        # A short answer is better supported by a sentence that is also about the question.
        "near_question": max(
            (len(asked & own.terms) for own in passages.windows if own.terms & claims), default=0
        )
        / max(len(asked), 1),
    }
    if pairs := list(pairwise(reading.answer_terms)):
        cues["pairs_found"] = sum(pair in passages.pairs for pair in pairs) / len(pairs)
    return cues


def worst(name: str, faults: Iterable[float]) -> Cues:
    """One bad sentence spoils an answer, so the mean of all would say too little."""
    few = sorted(faults, reverse=True)[:WORST_FEW]
    return {f"{name}_worst": few[0], f"{name}_worst_few": sum(few) / WORST_FEW}
