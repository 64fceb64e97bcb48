"""What the training rows looked like, so that later traffic can be compared with them."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.records.grouping import bare_questions, possible_keys
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.text.words import without_middle, words

TRAFFIC_FILE = "traffic.json"
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
FEWEST_USES = 2  # A word of one question alone is not stored.
COMMON_WORDS, MOST_KNOWN_WORDS = 200, 100_000
MOST_CHARACTERS = 4000
NUMBER = "0"  # Stands for every number.


class Quantile(BaseModel, frozen=True):
    """A value, and how many rows lay strictly below and above it."""

    edge: float
    below: int
    above: int


class Distribution(BaseModel, frozen=True):
    """How one figure was distributed over the training rows."""

    rows: int
    cuts: tuple[Quantile, ...]

    @classmethod
    def of(cls, values: Floats) -> Self:
        edges = np.unique(np.quantile(values, QUANTILES, method="lower")) if len(values) else ()
        cuts = (
            Quantile(edge=edge, below=(values < edge).sum(), above=(values > edge).sum())
            for edge in edges
        )
        return cls(rows=len(values), cuts=tuple(cuts))


class Traffic(BaseModel, frozen=True):
    """A profile of the training rows. It holds counts and hashes, and none of their text."""

    confidence: Distribution
    length: Distribution  # Of questions, in words.
    novelty: Distribution  # The share of a question's words that are not among the known ones.
    common_words: dict[int, int]  # By hash: how many questions have each.
    known_words: tuple[int, ...]
    questions: tuple[int, ...]  # Hashes of all that had a say in the weights.

    @classmethod
    def of(cls, questions: Sequence[str], confidence: Floats, seen: Set[int]) -> Self:
        """Profile one row of each group. Confidences are held out, or else NaN."""
        read = [read_question(question) for question in questions]
        uses = Counter(word for _, vocabulary in read for word in vocabulary)
        known = {w: n for w, n in uses.most_common(MOST_KNOWN_WORDS) if n >= FEWEST_USES}
        # A new question does not make its own words known, so neither may these.
        from_others = {word for word, number in known.items() if number > FEWEST_USES}
        return cls(
            confidence=Distribution.of(confidence[~np.isnan(confidence)]),
            length=Distribution.of(np.array([length for length, _ in read], dtype=np.float64)),
            novelty=Distribution.of(np.array([novelty(asked, from_others) for _, asked in read])),
            common_words=dict(list(known.items())[:COMMON_WORDS]),
            known_words=tuple(sorted(known)),
            questions=tuple(sorted(seen)),
        )


def question_hashes(records: Sequence[Record], groups: Ints) -> list[set[int]]:
    """Hash each row's question with its passages and choices, and alone if that identifies it.

    A question stays the same when other passages are retrieved, or in another wrapper. A template
    spans many groups, so it identifies nothing.
    """
    hashes = [{_hash(record.question, *record.context, *record.choices)} for record in records]
    as_asked = [record.question for record in records]
    for questions in (as_asked, bare_questions(as_asked)):
        alone = list(map(_hash, questions))
        spans = Counter(asked for asked, _ in set(zip(alone, groups.tolist(), strict=True)))
        for row_hashes, asked in zip(hashes, alone, strict=True):
            if spans[asked] == 1:
                row_hashes.add(asked)
    return hashes


def hashes_of(record: Record) -> Iterator[int]:
    """Yield the hashes under which `question_hashes` may have stored this row's question."""
    yield _hash(record.question)
    if record.context or record.choices:
        yield _hash(record.question, *record.context, *record.choices)
    yield from map(_hash, possible_keys(record.question))


def _hash(*texts: str) -> int:
    return zlib.crc32(" ".join(words(" ".join(texts))).encode())


def read_question(question: str) -> tuple[int, dict[int, str]]:
    """Return its length in words, and its distinct words by their hashes."""
    found = words(without_middle(question, MOST_CHARACTERS, " "))
    plain = (NUMBER if word.isdigit() else word for word in found)
    return len(found), {zlib.crc32(word.encode()): word for word in plain}


def novelty(asked: Mapping[int, str], known: Set[int]) -> float:
    """Return the share of a question's distinct words that are not known."""
    return sum(word not in known for word in asked) / max(len(asked), 1)
