"""Cues from setting each sentence against passages."""

import math
from collections.abc import Iterator, Sequence, Set
from itertools import pairwise
from statistics import fmean

from knowwhen.evidence.claims import Claim, Support, longest_run
from knowwhen.evidence.cues import FAIR, STRONG, WEAK
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.sources.surface import NEGATION
from knowwhen.evidence.windows import WindowIndex, triples
from knowwhen.text.terms import is_number

LAST_ROOTS = 4  # Models often copy the start of a sentence, and invent its end.

PASSAGE_DIRECTIONS = {
    "doubt": -STRONG,
    **dict.fromkeys(("new", "new_run", "new_figures", "new_names", "outside_both"), -FAIR),
    **dict.fromkeys(("new_root_pairs", "outside_neighbours", "nearby_outside_both"), -FAIR),
    **dict.fromkeys(("new_ending", "other_figure", "new_triples", "nearby_new_share"), -WEAK),
    "window_covered": WEAK,
}
PASSAGE_NEIGHBOUR_CUES = ("new_share", "outside_both", "new_triples", "doubt")


def passage_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure what each sentence says that the row's passages do not."""
    for support in parsed.supports:
        yield support_cues(support, parsed.passage_index, parsed.question_roots)


def document_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure the same against the passages that were looked up, if any were."""
    for support in parsed.document_supports if parsed.documents else ():
        yield support_cues(support, parsed.document_index, parsed.question_roots)


def support_cues(support: Support, passages: WindowIndex, asked: Set[str]) -> Cues:
    claim, new, nearest = support.claim, support.new, passages.roots_of(support.nearest)
    nearest_text = "" if support.nearest is None else passages.windows[support.nearest].text
    is_negated, is_negated_there = (NEGATION.search(t.lower()) for t in (claim.text, nearest_text))
    return {
        "new": math.log1p(len(new)),
        "new_share": support.new_share,
        "new_run": math.log1p(support.new_run),
        "new_figures": math.log1p(len(new & claim.figures)),
        "new_names": math.log1p(len(new & claim.names)),
        "new_ending": fmean([root in new for root in claim.content[-LAST_ROOTS:]] or [0]),
        "doubt": math.log1p(len(new) * support.new_share),
        "outside_nearest": claim.share(len(support.outside_nearest)),
        "outside_both": claim.share(len(support.outside_both)),
        "outside_both_count": math.log1p(len(support.outside_both)),
        "outside_neighbours": claim.share(len(support.outside_neighbours)),
        "scattered": math.log1p(len(support.outside_neighbours - new)),
        "figures_elsewhere": math.log1p(len(claim.figures & support.outside_both - new)),
        "names_elsewhere": math.log1p(len(claim.names & support.outside_neighbours - new)),
        "other_figure": has_another_figure(claim.figures, claim, nearest),
        "other_polarity": bool(is_negated) != bool(is_negated_there),
        "window_covered": len(nearest & claim.roots) / (len(nearest) + 1),
        "passages_length": math.log1p(len(passages.places)),
        "question_covered": len(asked & passages.places.keys()) / (len(asked) + 1),
        **wording_cues(claim, passages),
    }


def has_another_figure(figures: Set[str], claim: Claim, window: Set[str]) -> bool:
    """Tell whether a window lacks one of a claim's figures, and has one that the claim lacks."""
    return not figures <= window and any(map(is_number, window - claim.roots))


def wording_cues(claim: Claim, texts: WindowIndex) -> Cues:
    """Measure how much of a sentence is worded as some texts word it."""
    new_pairs = [pair not in texts.word_pairs for pair in pairwise(claim.words)]
    new_triples = [triple not in texts.word_triples for triple in triples(claim.words)]
    new_root_pairs = [pair not in texts.root_pairs for pair in pairwise(claim.all_roots)]
    return {
        "new_pairs": _share(new_pairs),
        "new_triples": _share(new_triples),
        "new_root_pairs": _share(new_root_pairs),
        "new_root_pairs_count": math.log1p(sum(new_root_pairs)),
        "longest_reworded": math.log1p(longest_run(new_pairs)),
        "longest_copied": math.log1p(longest_run(not is_new for is_new in new_triples)),
    }


def _share(flags: Sequence[bool]) -> float:
    return sum(flags) / (len(flags) + 1)
