"""How far the passages bear out an answer, claim by claim."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import pairwise

from knowwhen.evidence.claims import Support
from knowwhen.evidence.cues import FAIR, STRONG, SUPPORT, WEAK, CueSet
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource
from knowwhen.evidence.windows import WindowIndex

WORST_FEW = 3

DIRECTIONS = {
    **dict.fromkeys(("doubt", "new_share_worst_few"), -STRONG),
    **dict.fromkeys(("new_terms", "new_run_worst_few", "apart_worst_few"), -FAIR),
    **dict.fromkeys(("new_figures", "new_names", "unsupported_share"), -WEAK),
}


def grounding_cues(parsed: ParsedRecord) -> Cues:
    """Measure what the answer says that its passages do not, overall and by claim."""
    return claim_cues(parsed.supports, parsed.passage_index, parsed.question_roots)


def claim_cues(supports: Sequence[Support], passages: WindowIndex, asked: Set[str]) -> Cues:
    cues = {
        "question_covered": len(asked & passages.places.keys()) / max(len(asked), 1),
        "length": math.log1p(len(passages.places)),
    }
    if not supports:
        return cues
    said = {root for support in supports for root in support.claim.all_roots}
    added = said - asked or said
    with_question = passages.shared(asked)
    near_question = max((with_question[place] for place in passages.shared(added)), default=0)
    cues |= {
        "unsupported_share": len(added - passages.places.keys()) / max(len(added), 1),
        "new_terms": math.log1p(len({root for s in supports for root in s.new})),
        "new_figures": math.log1p(sum(len(s.new & s.claim.figures) for s in supports)),
        "new_names": math.log1p(sum(len(s.new & s.claim.names) for s in supports if s.new)),
        "doubt": math.log1p(sum(s.doubt for s in supports)),
        **worst("new_share", (s.new_share for s in supports)),
        **worst("new_count", (math.log1p(len(s.new)) for s in supports)),
        **worst("new_run", (math.log1p(s.new_run) for s in supports)),
        **worst("apart", (s.claim.share(len(s.outside_neighbours)) for s in supports)),
        **worst("outside_both", (math.log1p(len(s.outside_both)) for s in supports)),
        # A short answer is better supported by a sentence that is also about the question.
        "near_question": near_question / max(len(asked), 1),
    }
    if pairs := [pair for s in supports for pair in pairwise(s.claim.all_roots)]:
        cues["pairs_found"] = sum(pair in passages.root_pairs for pair in pairs) / len(pairs)
    return cues


def worst(name: str, faults: Iterable[float]) -> Cues:
    """Return the worst value and the mean of the worst few: one bad sentence spoils an answer."""
    few = sorted(faults, reverse=True)[:WORST_FEW]
    return {f"{name}_worst": few[0], f"{name}_worst_few": sum(few) / WORST_FEW}


class GroundingSource(EvidenceSource):
    """The passages that the answer should rest on, compared with each of its claims."""

    name = "grounding"
    cue_sets: Mapping[str, CueSet] = {"grounding": CueSet(SUPPORT, grounding_cues, DIRECTIONS)}
