"""The two graders that only measure the overlap of words: exact match and ROUGE-L."""

import regex
from rapidfuzz.distance import LCSseq

from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.thinking import split_thinking
from knowwhen.text.words import ARTICLES, WORD, contains_run, fold, words

# Punctuation that changes the meaning stays: -5, 3.5, 1/2, C++ and C#.
TOKEN = regex.compile(rf"{WORD.pattern}|(?<!\w)-(?=\d)|(?<=\d)[./](?=\d)|(?<=[\w+])[+#]")
THOUSANDS_COMMA = regex.compile(r"(?<=\d),(?=\d{3}\b)")
ROUGE_PASS_MARK = 0.3


def grade_exact(record: Record) -> Ruling:
    """Pass an answer that equals a reference, but for case, accents, punctuation and an article."""
    answer = split_thinking(record.answer).answer
    is_same = record.answer in record.references
    correct = is_same or _normalised(answer) in map(_normalised, record.references)
    return Ruling(correct, answer, "word for word")


def _normalised(text: str) -> list[str]:
    tokens = TOKEN.findall(THOUSANDS_COMMA.sub("", fold(text))) or [text.strip()]
    return tokens[1:] if len(tokens) > 1 and tokens[0] in ARTICLES else tokens


def grade_rouge(record: Record) -> Ruling:
    """Pass an answer that contains a reference, or has a ROUGE-L of at least 0.3 against one.

    This is the rule of APRICOT (Ulmer et al. 2024), with word boundaries and for any script.
    """
    answer = split_thinking(record.answer).answer
    said = words(answer)
    correct = any(
        contains_run(said, reference) or rouge_l(said, reference) >= ROUGE_PASS_MARK
        for reference in map(words, record.references)
    )
    return Ruling(correct, answer, "by ROUGE-L")


def rouge_l(answer: list[str], reference: list[str]) -> float:
    """Return ROUGE-L: the F-measure of the longest common subsequence of two lists of words."""
    return 2 * LCSseq.similarity(answer, reference) / max(len(answer) + len(reference), 1)
