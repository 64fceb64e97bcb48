"""The two graders that only measure the overlap of words: exact match and ROUGE-L."""

import regex
from rapidfuzz.distance import LCSseq

from knowwhen.records.record import Record
from knowwhen.text.words import ARTICLES, WORD, contains_run, fold, words

# Punctuation that changes the meaning stays: -5, 3.5, 1/2, C++ and C#.
TOKEN = regex.compile(rf"{WORD.pattern}|(?<!\w)-(?=\d)|(?<=\d)[./](?=\d)|(?<=[\w+])[+#]")
THOUSANDS_COMMA = regex.compile(r"(?<=\d),(?=\d{3}\b)")
ROUGE_PASS_MARK = 0.3


def grade_exact(record: Record) -> bool:
    """Pass an answer that equals a reference, but for case, accents, punctuation and an article."""
    return _normalised(record.answer) in map(_normalised, record.references)


def _normalised(text: str) -> list[str]:
    tokens = TOKEN.findall(THOUSANDS_COMMA.sub("", fold(text))) or [text.strip()]
    return tokens[1:] if len(tokens) > 1 and tokens[0] in ARTICLES else tokens


def grade_rouge(record: Record) -> bool:
    """Pass an answer that contains a reference, or has a ROUGE-L of at least 0.3 against one.

    This is the rule of APRICOT (Ulmer et al. 2024), with word boundaries and for any script.
    """
    answer = words(record.answer)
    return any(
        contains_run(answer, reference) or rouge_l(answer, reference) >= ROUGE_PASS_MARK
        for reference in map(words, record.references)
    )


def rouge_l(answer: list[str], reference: list[str]) -> float:
    """Return ROUGE-L: the F-measure of the longest common subsequence of two lists of words."""
    return 2 * LCSseq.similarity(answer, reference) / max(len(answer) + len(reference), 1)
