"""How much of an answer its context supports, for calibrators of formats 1 and 2."""

import math
from collections.abc import Mapping
from itertools import pairwise

from knowwhen.evidence.cues import SUPPORT, CueSet
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource
from knowwhen.evidence.sources.grounding import worst
from knowwhen.text.terms import is_number


def support_cues(parsed: ParsedRecord) -> Cues:
    """Measure what the answer says that its passages do not, overall and by sentence."""
    passages, statements = parsed.passages, parsed.statements
    asked, claims = parsed.question_terms, set(parsed.claims)
    unsupported = claims - passages.vocabulary
    shared_with_question = [len(asked & w.terms) for w in passages.windows if w.terms & claims]
    cues = {
        "unsupported_share": len(unsupported) / max(len(claims), 1),
        "unsupported_terms": math.log1p(len(unsupported)),
        "unsupported_figures": math.log1p(sum(map(is_number, unsupported))),
        "new_terms": math.log1p(len({term for s in statements for term in s.new})),
        "new_figures": math.log1p(sum(s.new_figures for s in statements)),
        "new_names": math.log1p(sum(s.new_names for s in statements)),
        "doubt": math.log1p(sum(s.doubt for s in statements)),
        **worst("new_share", (s.new_share for s in statements)),
        **worst("new_count", (math.log1p(len(s.new)) for s in statements)),
        **worst("new_run", (math.log1p(s.longest_run) for s in statements)),
        **worst("apart", (s.apart_share for s in statements)),
        "question_covered": len(asked & passages.vocabulary) / max(len(asked), 1),
        "length": math.log1p(len(passages.vocabulary)),
        # A short answer is better supported by a sentence that is also about the question.
        "near_question": max(shared_with_question, default=0) / max(len(asked), 1),
    }
    if pairs := list(pairwise(parsed.answer_terms)):
        cues["pairs_found"] = sum(pair in passages.pairs for pair in pairs) / len(pairs)
    return cues


class SupportSource(EvidenceSource):
    """The passages that the answer should rest on, compared with it term by term."""

    name = "support"
    cue_sets: Mapping[str, CueSet] = {"support": CueSet(SUPPORT, support_cues)}
