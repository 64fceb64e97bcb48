"""Cues from setting each sentence against the samples: what a model knows, it says again."""

import math
from collections.abc import Iterable, Iterator, Set
from itertools import pairwise
from statistics import fmean

from knowwhen.evidence.claims import Claim
from knowwhen.evidence.cues import FAIR, STRONG, WEAK
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.parts.passages import has_another_figure, wording_cues
from knowwhen.evidence.windows import WindowIndex

RARE, NEARLY_ALL = 0.25, 0.75

SAMPLE_DIRECTIONS = {
    "window_mean": STRONG,
    **dict.fromkeys(("window_best", "rarest", "key_rarest", "all_keys", "pairs_mean"), FAIR),
    **dict.fromkeys(("answer_window_mean", "answer_key_mean"), FAIR),
    **dict.fromkeys(("key_surprisal", "rare_keys", "other_figure"), -FAIR),
    **dict.fromkeys(("new_triples", "new_root_pairs", "answer_key_surprisal"), -WEAK),
}
SAMPLE_NEIGHBOUR_CUES = ("mean", "window_mean", "key_mean", "key_surprisal", "pairs_mean")


def sample_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure in how many samples each sentence's terms recur, alone and together."""
    for claim in parsed.sentence_claims:
        yield _recurrence(claim, parsed.sample_index, parsed.question_roots)


def _recurrence(claim: Claim, samples: WindowIndex, asked: Set[str]) -> Cues:
    said = claim.roots - asked or claim.roots or frozenset(claim.all_roots)
    if not said:
        return {}
    total = len(samples.texts)

    def share_with(places: Iterable[int]) -> float:
        return len({samples.text_of[place] for place in places}) / total

    def surprisal(share: float) -> float:
        return -math.log((share * total + 0.5) / (total + 1))

    places = {root: set(samples.places.get(root, ())) for root in claim.all_roots}
    shares = {root: share_with(places[root]) for root in said}
    windows = [samples.roots_of(place) for place in samples.nearest_in_each(said)]
    covered = [len(said & window) / len(said) for window in windows]
    keys = said & (claim.names | claim.figures)
    cues = {
        "mean": fmean(shares.values()),
        "rarest": min(shares.values()),
        "surprisal": fmean(map(surprisal, shares.values())),
        "rare": math.log1p(sum(share < RARE for share in shares.values())),
        "window_mean": math.fsum(covered) / total,
        "window_best": max(covered, default=0),
        "windows_with_nearly_all": sum(share >= NEARLY_ALL for share in covered) / total,
        "rare_keys": math.log1p(sum(shares[key] < RARE for key in keys)),
        "key_surprisal": max((surprisal(shares[key]) for key in keys), default=0),
        **wording_cues(claim, samples),
    }
    if keys:
        cues["key_mean"] = fmean(shares[key] for key in keys)
        cues["key_rarest"] = min(shares[key] for key in keys)
        cues["all_keys"] = sum(keys <= window for window in windows) / total
        cues["keys_in_window"] = sum(len(keys & window) for window in windows) / total / len(keys)
    if figures := said & claim.figures:
        cues["other_figure"] = sum(has_another_figure(figures, claim, w) for w in windows) / total
    pairs = (pair for pair in pairwise(claim.content) if not said.isdisjoint(pair))
    if together := [share_with(places[first] & places[second]) for first, second in pairs]:
        cues["pairs_mean"], cues["pairs_rarest"] = fmean(together), min(together)
    return cues
