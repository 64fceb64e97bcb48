"""Cues from a second reader: how likely an open model finds the answer, given the question.

The prompts and cues are stored by name in calibrators, so they must never change.
"""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from knowwhen.evidence.cues import FAIR, STRONG, WEAK
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.models.reading import Continuation, TextReader
from knowwhen.records.completions import Token
from knowwhen.records.record import Record
from knowwhen.text.conclusions import conclusion
from knowwhen.text.names import names
from knowwhen.text.terms import terms
from knowwhen.text.words import STOP_WORDS, without_middle, words

# A few examples make even a chat model expect a bare answer, and nothing before it.
EXAMPLES = (
    ("Which river flows through Budapest?", "Danube"),
    ("who painted the ceiling of the sistine chapel", "Michelangelo"),
    ("In which year did the Berlin Wall fall?", "1989"),
    ("where is the great barrier reef", "Queensland, Australia"),
)
WITH_QUESTIONS = "".join(f"Question: {asked}\nAnswer: {said}\n\n" for asked, said in EXAMPLES)
WITHOUT_QUESTIONS = "".join(f"Answer: {said}\n\n" for _, said in EXAMPLES)
# By how likely a reader finds this, a calibrator tells whether it is still the same model.
PROBE = Continuation("Question: Name some things in a harbour.\nAnswer:", " Kelp, owls, 7 tugs\n")

LONGEST_QUESTION, LONGEST_GIST, MOST_WORDS_OF_A_BARE_ANSWER = 600, 100, 6
LOWEST_LOGPROB = -30.0
FIGURE = re.compile(r"\d[\d,.]*\d|\d")
QUOTED = re.compile(r'["“]([^"“”\n]{2,80})["”]')

DIRECTIONS = {
    **dict.fromkeys(("mean", "weakest", "gain"), STRONG),
    **dict.fromkeys(("total", "first_gain", "behind_best"), FAIR),
    "is_its_choice": WEAK,
}


def gist_of(parsed: ParsedRecord) -> str:
    """Return the name, figure or few words that an answer comes down to."""
    answer = conclusion(parsed.answer) or parsed.answer
    if len(words(answer)) <= MOST_WORDS_OF_A_BARE_ANSWER:
        return " ".join(answer.split()).rstrip(".")[:LONGEST_GIST]
    lead, _ = parsed.lead_of(answer)

    def adding(texts: Sequence[str]) -> list[str]:
        return [text.strip(' .,"') for text in texts if parsed.added_by(terms(text))]

    def is_new(word: str) -> bool:
        return not STOP_WORDS.issuperset(words(word)) and bool(parsed.added_by(terms(word)))

    figures = adding(FIGURE.findall(lead))
    runs = [" ".join(run) for new, run in groupby(lead.split(), is_new) if new]
    wanted = figures if parsed.asks_for_a_figure else []
    found = wanted or adding(QUOTED.findall(lead)) or adding(names(lead)) or figures
    return next(iter(found or adding(runs[-1:])), lead)[:LONGEST_GIST]


def as_asked(record: Record) -> tuple[Continuation, Continuation]:
    """Return an answer's gist after its question, and alone."""
    parsed = ParsedRecord(record)
    question = without_middle(" ".join(parsed.question.split()), LONGEST_QUESTION, " … ")
    gist = f" {gist_of(parsed)}\n"
    return Continuation(f"Question: {question}\nAnswer:", gist), Continuation("Answer:", gist)


def plausibility_cues(
    reader: TextReader, asked: Sequence[tuple[Continuation, Continuation]]
) -> list[Cues]:
    """Have the reader read each gist with and without its question."""
    given = reader.read(WITH_QUESTIONS, [first for first, _ in asked])
    alone = reader.read(WITHOUT_QUESTIONS, [second for _, second in asked])
    return [_cues(*tokens) if all(tokens) else {} for tokens in zip(given, alone, strict=True)]


def _cues(given: Sequence[Token], alone: Sequence[Token]) -> Cues:
    ending, given, alone = given[-1], given[:-1] or given, alone[:-1] or alone
    own, without = _logprobs(given), _logprobs(alone)
    rivals = [
        max((t.logprob for t in token.alternatives), default=LOWEST_LOGPROB) for token in given
    ]
    behind = [max(rival - logprob, 0) for rival, logprob in zip(rivals, own, strict=True)]
    return {
        "total": _stretched(sum(own)),
        "mean": math.exp(fmean(own)),
        "probability": math.exp(sum(own)),
        "weakest": _stretched(min(own)),
        "first": _stretched(own[0]),
        "behind_best": -math.log1p(sum(behind)),
        "share_best": fmean(not gap for gap in behind),
        "is_its_choice": float(not any(behind)),
        "sureness": math.exp(max(own[0], rivals[0])),
        "best_rival": math.exp(max(rivals)),
        "ends": _logprobs([ending])[0],
        # What the question adds tells a known fact from a merely common name.
        "gain": max(sum(own), LOWEST_LOGPROB) - max(sum(without), LOWEST_LOGPROB),
        "first_gain": _stretched(own[0]) - _stretched(without[0]),
        "total_alone": _stretched(sum(without)),
    }


def _logprobs(tokens: Sequence[Token]) -> list[float]:
    return [max(token.logprob or 0, LOWEST_LOGPROB) for token in tokens]


def _stretched(logprob: float) -> float:
    return -math.log(0.1 - logprob)


def probe(reader: TextReader) -> list[float]:
    """Return the reader's log-probabilities for a fixed text."""
    return [round(logprob, 3) for logprob in _logprobs(reader.read(WITH_QUESTIONS, [PROBE])[0])]
