"""Topics: texts grouped broadly enough for a score on each to mean something."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.report.analysis.embedding import Sample, word_weigher
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.text.words import STOP_WORDS, words

TEXTS_TO_A_TOPIC = 25
# Rows and columns of the map, largest first. Each tile holds one topic.
GRIDS = ((4, 6), (4, 5), (3, 5), (3, 4), (2, 4), (2, 3), (2, 2), (1, 2))
NAMING_WORDS = 3
LONGEST_NAMING_WORD = 25


@dataclass(frozen=True, slots=True)
class Tile:
    name: str
    words: list[str]
    row: int  # Its place on the map, from 0, where like topics lie near each other.
    column: int


@dataclass(frozen=True, slots=True)
class Topics:
    names: list[str | None]  # The topic of each text. An empty text has none.
    tiles: list[Tile]


def find_topics(texts: Sequence[str], sample: Sample) -> Topics | None:
    """Return None if there are too few texts."""
    from sklearn.cluster import KMeans

    distinct = len(set(map(bytes, sample.vectors)))
    grid = next((g for g in GRIDS if math.prod(g) * TEXTS_TO_A_TOPIC <= distinct), None)
    if grid is None:
        return None
    means = KMeans(math.prod(grid), n_init=3, random_state=0).fit(sample.vectors)
    numbers, labels = np.unique(means.labels_, return_inverse=True)
    members = [np.flatnonzero(labels == number) for number in range(len(numbers))]
    tiles: list[Tile] = []
    places = _places(means.cluster_centers_[numbers], grid)
    for typical, place in zip(_names(sample.texts, members), places, strict=True):
        name = ", ".join(typical) or "no typical words"
        is_taken = any(tile.name == name for tile in tiles)
        tiles.append(Tile(f"{name} ({len(tiles) + 1})" if is_taken else name, typical, *place))
    topic_of = dict(zip(sample.texts, labels.tolist(), strict=True))
    if others := list(dict.fromkeys(t for t in texts if t not in topic_of and t.strip())):
        topic_of |= zip(others, _nearest_in_words(others, sample.texts, members), strict=True)
    return Topics([tiles[topic_of[t]].name if t in topic_of else None for t in texts], tiles)


def _nearest_in_words(texts: list[str], sampled: list[str], members: Sequence[Ints]) -> list[int]:
    """Place the texts beyond the sample, as encoding them all would take minutes."""
    from sklearn.preprocessing import normalize

    weigher = word_weigher()
    weights = weigher.fit_transform(sampled)
    centres = normalize(np.vstack([np.asarray(weights[rows].mean(axis=0)) for rows in members]))
    return list((weigher.transform(texts) @ centres.T).argmax(axis=1).tolist())


def _names(texts: Sequence[str], members: Sequence[Ints]) -> list[list[str]]:
    """Name each topic by the words that are common in it, and rare outside it."""
    used = [list(dict.fromkeys(w for w in words(t) if _can_name(w))) for t in texts]
    everywhere = Counter(word for own in used for word in own)
    names = []
    for rows in members:
        here = Counter(word for row in rows for word in used[row])
        lift = {w: n / len(rows) / (everywhere[w] / len(texts)) for w, n in here.items()}
        ranked = sorted(here, key=lambda word: -(here[word] - 0.5) * math.log(lift[word]))
        stems: dict[str, str] = {}
        for word in ranked:
            stems.setdefault(word.removesuffix("s")[:5], word)  # Not both "play" and "plays".
        names.append(list(stems.values())[:NAMING_WORDS])
    return names


def _can_name(word: str) -> bool:
    is_fragment = len(word) < 3 and word.isascii()
    is_too_long = len(word) > LONGEST_NAMING_WORD
    return not (is_fragment or is_too_long or word in STOP_WORDS or word.isdigit())


def _places(centres: Floats, grid: tuple[int, int]) -> list[tuple[int, int]]:
    """Give each topic the tile nearest to where it lies along the two main directions."""
    from scipy.optimize import linear_sum_assignment

    directions, _, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    plane = np.pad(directions, ((0, 0), (0, 1)))[:, [1, 0]]  # The main one runs across.
    wanted = plane.argsort(axis=0).argsort(axis=0) / max(len(centres) - 1, 1) * np.subtract(grid, 1)
    tiles = list(np.ndindex(grid))
    _, chosen = linear_sum_assignment(((wanted[:, None] - np.array(tiles)) ** 2).sum(axis=2))
    return [(tiles[tile][0], tiles[tile][1]) for tile in chosen]
