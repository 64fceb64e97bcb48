"""Counts of words and letter groups. They are hashed, so a calibrator stores no vocabulary."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction import FeatureHasher

from knowwhen.evidence.cues import ANSWER, QUESTION, REASONING, Topic
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.source import EvidenceSource, Measured

BUCKETS = 2**18
MOST_WORDS_TO_SPELL = 100
LONGEST_WORD = 30


class WordingSource(EvidenceSource):
    """The words and letter groups of the question, the answer and the reasoning."""

    name = "wording"
    matrix_topics: Mapping[str, Topic] = {
        "question_words": QUESTION,
        "answer_words": ANSWER,
        "reasoning_words": REASONING,
        "question_letters": QUESTION,
        "answer_letters": ANSWER,
    }

    def measure(self, rows: Sequence[ParsedRecord]) -> Measured:
        # Stored weights follow this order.
        tokens = {
            "question_words": (_words_and_pairs(parsed.question_words) for parsed in rows),
            "answer_words": (_words_and_pairs(parsed.answer_words) for parsed in rows),
            "reasoning_words": (_words_and_pairs(parsed.reasoning_words) for parsed in rows),
            "question_letters": (_letter_groups(parsed.question_words) for parsed in rows),
            "answer_letters": (_letter_groups(parsed.answer_words) for parsed in rows),
        }
        hasher = FeatureHasher(BUCKETS, input_type="string", alternate_sign=False, dtype=np.float32)
        # One call hashes them all, as its fixed cost is most of what a single row takes.
        counts, bags = hasher.transform(chain.from_iterable(tokens.values())), {}
        for number, name in enumerate(tokens):
            starts = counts.indptr[number * len(rows) : (number + 1) * len(rows) + 1]
            own = slice(starts[0], starts[-1])
            arrays = counts.data[own], counts.indices[own], starts - starts[0]
            bags[name] = csr_array(arrays, shape=(len(rows), BUCKETS))
        return Measured([{}] * len(rows), bags=bags)


def _words_and_pairs(words: list[str]) -> list[str]:
    return words + [f"{first} {second}" for first, second in pairwise(words)]


def _letter_groups(words: list[str]) -> Iterator[str]:
    for word in words[:MOST_WORDS_TO_SPELL]:
        padded = f" {word[:LONGEST_WORD]} "
        for size in (3, 4):
            yield from (padded[start : start + size] for start in range(len(padded) - size + 1))
