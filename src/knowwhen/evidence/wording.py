"""Counts of words and letter groups. They are hashed, so a calibrator stores no vocabulary."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction import FeatureHasher

from knowwhen.evidence.reading import Reading

BUCKETS = 2**18
MOST_WORDS_TO_SPELL = 100
LONGEST_WORD = 30

# Each bag of counts, with the text that it comes from.
BAGS = {
    "question_words": "question",
    "answer_words": "answer",
    "reasoning_words": "reasoning",
    "question_letters": "question",
    "answer_letters": "answer",
}


def count_bags(readings: Sequence[Reading]) -> dict[str, csr_array]:
    tokens = {
        "question_words": (_words_and_pairs(r.question_words) for r in readings),
        "answer_words": (_words_and_pairs(r.answer_words) for r in readings),
        "reasoning_words": (_words_and_pairs(r.reasoning_words) for r in readings),
        "question_letters": (_letter_groups(r.question_words) for r in readings),
        "answer_letters": (_letter_groups(r.answer_words) for r in readings),
    }
    hasher = FeatureHasher(BUCKETS, input_type="string", alternate_sign=False, dtype=np.float32)
    return {name: csr_array(hasher.transform(rows)) for name, rows in tokens.items()}


def _words_and_pairs(words: list[str]) -> list[str]:
    return words + [f"{first} {second}" for first, second in pairwise(words)]


def _letter_groups(words: list[str]) -> Iterator[str]:
    for word in words[:MOST_WORDS_TO_SPELL]:
        padded = f" {word[:LONGEST_WORD]} "
        for size in (3, 4):
            yield from (padded[start : start + size] for start in range(len(padded) - size + 1))
