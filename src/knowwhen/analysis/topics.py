"""What a model knows, by topic: questions grouped broadly enough for accuracy to mean something."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom, false_discovery_control

from knowwhen.analysis.scored import Scored
from knowwhen.calibrators.encoder import Vectors
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.text.words import STOP_WORDS, words

QUESTIONS_TO_A_TOPIC = 25
# Rows and columns of the map, largest first. Each tile holds one topic.
GRIDS = ((4, 6), (4, 5), (3, 5), (3, 4), (2, 4), (2, 3), (2, 2), (1, 2))
NAMING_WORDS = 3
EXAMPLES_OF_EACH_OUTCOME = {False: 4, True: 2}
FALSE_DISCOVERY_RATE = 0.05

Standing = Literal["weak", "usual", "strong"]


@dataclass(frozen=True, slots=True)
class Topic:
    words: list[str]
    rows: int
    accuracy: Estimate
    confidence: float
    standing: Standing  # Whether it differs from the whole file by more than chance.
    row: int  # Its place on the map, from 0, where like topics lie near each other.
    column: int
    examples: list[Record]  # The most typical wrong answers, then right ones.


def find_topics(scored: Scored, vectors: Vectors) -> list[Topic]:
    """Return the topics, weakest first, or none if there are too few questions."""
    from sklearn.cluster import KMeans

    distinct = len(np.unique(vectors, axis=0))
    grid = next((g for g in GRIDS if math.prod(g) * QUESTIONS_TO_A_TOPIC <= distinct), None)
    if grid is None:
        return []
    means = KMeans(math.prod(grid), n_init=3, random_state=0).fit(vectors)
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1)
    typical_first = np.argsort(distances, kind="stable")
    numbers = np.unique(means.labels_)
    members = [typical_first[means.labels_[typical_first] == number] for number in numbers]
    described = zip(
        members,
        _names([record.question for record in scored.records], members),
        _standings(scored, members),
        _places(means.cluster_centers_[numbers], grid),
        strict=True,
    )
    topics = [
        Topic(
            words=name,
            rows=len(rows),
            accuracy=proportion(scored.correct[rows], scored.groups[rows]),
            confidence=float(scored.confidence[rows].mean()),
            standing=standing,
            row=row,
            column=column,
            examples=_examples([scored.records[number] for number in rows]),
        )
        for rows, name, standing, (row, column) in described
    ]
    return sorted(topics, key=lambda topic: topic.accuracy.value or 0)


def _names(questions: Sequence[str], members: Sequence[Ints]) -> list[list[str]]:
    """Name each topic by the words that are common in it, and rare outside it."""
    used = [list(dict.fromkeys(w for w in words(q) if _can_name(w))) for q in questions]
    everywhere = Counter(word for own in used for word in own)
    names = []
    for rows in members:
        here = Counter(word for row in rows for word in used[row])
        lift = {w: n / len(rows) / (everywhere[w] / len(questions)) for w, n in here.items()}
        ranked = sorted(here, key=lambda word: -(here[word] - 0.5) * math.log(lift[word]))
        stems: dict[str, str] = {}
        for word in ranked:
            stems.setdefault(word.removesuffix("s")[:5], word)  # Not both "play" and "plays".
        names.append(list(stems.values())[:NAMING_WORDS])
    return names


def _can_name(word: str) -> bool:
    is_fragment = len(word) < 3 and word.isascii()
    return not (is_fragment or word in STOP_WORDS or word.isdigit())


def _standings(scored: Scored, members: Sequence[Ints]) -> list[Standing]:
    """Among many topics some stand out by chance, so the false discovery rate is controlled."""
    overall = scored.correct.mean()
    shares = np.array([scored.correct[rows].mean() for rows in members])
    sizes = np.array([len(np.unique(scored.groups[rows])) for rows in members])
    hits = np.round(shares * sizes)
    tails = np.minimum(binom.cdf(hits, sizes, overall), binom.sf(hits - 1, sizes, overall))
    differs = false_discovery_control(np.minimum(2 * tails, 1)) <= FALSE_DISCOVERY_RATE
    return [
        "usual" if not real else "weak" if share < overall else "strong"
        for share, real in zip(shares, differs, strict=True)
    ]


def _places(centres: Floats, grid: tuple[int, int]) -> list[tuple[int, int]]:
    """Give each topic the tile nearest to where it lies along the two main directions."""
    directions, _, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    plane = np.pad(directions, ((0, 0), (0, 1)))[:, [1, 0]]  # The main one runs across.
    wanted = plane.argsort(axis=0).argsort(axis=0) / max(len(centres) - 1, 1) * np.subtract(grid, 1)
    tiles = list(np.ndindex(grid))
    _, chosen = linear_sum_assignment(((wanted[:, None] - np.array(tiles)) ** 2).sum(axis=2))
    return [(tiles[tile][0], tiles[tile][1]) for tile in chosen]


def _examples(typical_first: Sequence[Record]) -> list[Record]:
    examples = []
    for outcome, most in EXAMPLES_OF_EACH_OUTCOME.items():
        by_question: dict[str, Record] = {}
        for record in typical_first:
            if record.correct is outcome:
                by_question.setdefault(record.question, record)
        examples += list(by_question.values())[:most]
    return examples
