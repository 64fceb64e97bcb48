"""The questions that the user's documents do not cover, by the words that they have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from knowwhen.evidence.looking_up import ASKING, NOT_COVERED
from knowwhen.records.record import IN_DOCUMENTS
from knowwhen.records.system_files import FileEntry
from knowwhen.text.terms import terms
from knowwhen.text.words import STOP_WORDS, without_middle, words

MOST_GAPS, MOST_EXAMPLES, LONGEST_QUESTION = 10, 3, 200
FEWEST_QUESTIONS = 2


@dataclass(frozen=True, slots=True)
class Gap:
    """A word that many of the questions without an answer in the documents have."""

    word: str
    not_covered: int
    asked: int  # All questions that have the word.
    examples: list[str]


@dataclass(frozen=True, slots=True)
class DocumentCoverage:
    """What the documents said of a system's answers."""

    supported: int
    differs: int
    not_covered: int
    gaps: list[Gap]


def document_coverage(entries: Sequence[FileEntry]) -> DocumentCoverage | None:
    """Count the findings, and pick the words that best tell the uncovered questions apart."""
    found = [(str(e.fields.get(IN_DOCUMENTS)), e.fields.get("question", "")) for e in entries]
    counts = Counter(finding for finding, _ in found)
    if not (looked_up := counts["supported"] + counts["differs"] + counts[NOT_COVERED]):
        return None
    subjects = {question: _subject_words(question) for _, question in found}
    asked = Counter(word for _, question in found for word in subjects[question])
    left = [question for finding, question in found if finding == NOT_COVERED]
    uncovered = Counter(word for question in left for word in subjects[question])
    usual, gaps = min(counts[NOT_COVERED] / looked_up, 0.5), list[Gap]()
    while len(gaps) < MOST_GAPS:
        uses = Counter(word for question in left for word in subjects[question])
        excess = {w: n - usual * asked[w] for w, n in uses.items() if n >= FEWEST_QUESTIONS}
        if not excess or excess[word := max(sorted(excess), key=excess.__getitem__)] <= 0:
            break
        having = dict.fromkeys(question for question in left if word in subjects[question])
        shown = [without_middle(q, LONGEST_QUESTION, "…") for q in having][:MOST_EXAMPLES]
        gaps.append(Gap(word, uncovered[word], asked[word], shown))
        left = [question for question in left if question not in having]
    return DocumentCoverage(counts["supported"], counts["differs"], counts[NOT_COVERED], gaps)


def _subject_words(question: str) -> set[str]:
    said = (word for word in words(question) if word not in STOP_WORDS and not word.isdigit())
    return {word for word in said if len(word.encode()) > 2 and ASKING.isdisjoint(terms(word))}
