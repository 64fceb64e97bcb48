"""Whether other answers name the same thing as this one, however they word it."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np

from knowwhen.evidence.reading import LONGEST_LEAD, Cues, Reading
from knowwhen.evidence.surface import HEDGE, asks_for_a_figure
from knowwhen.text.names import initials, name_terms, names
from knowwhen.text.refusals import mentions_refusal
from knowwhen.text.terms import is_number, share_found, terms
from knowwhen.text.words import words

MOST_SAMPLES = 10
MOST_KEY_TERMS, MOST_WORDS_TO_JOIN = 20, 12
FEW_TERMS = 3


@dataclass(frozen=True, slots=True)
class Gist:
    key: list[str]  # The name or figure that it offers, or else all that it adds.
    forms: frozenset[str]  # Every term, with initials and words run together.
    is_sure: bool

    @classmethod
    def of(cls, text: str, reading: Reading) -> "Gist":
        text = text[:LONGEST_LEAD]
        lead, news = reading.lead if text == reading.answer else reading.lead_of(text)
        figures = [term for term in news if is_number(term)]
        if figures and asks_for_a_figure(reading):
            key = figures
        elif len(news) <= FEW_TERMS:
            key = news
        else:
            key = reading.added_by(name_terms(lead)) or figures or news
        short_forms = [initials(name) for name in names(text) if " " in name]
        joined = map("".join, pairwise(words(lead)[:MOST_WORDS_TO_JOIN]))
        forms = frozenset((*terms(text), *terms(" ".join((*short_forms, *joined)))))
        is_sure = not HEDGE.search(text.lower()) and not mentions_refusal(lead)
        return cls(key[:MOST_KEY_TERMS], forms, is_sure)


def gists(reading: Reading) -> list[Gist]:
    """Return the answer's, and then each sample's."""
    texts = [reading.answer, *reading.samples[:MOST_SAMPLES]]
    found = {text: Gist.of(text, reading) for text in set(texts)}
    return [found[text] for text in texts]


def consensus_cues(reading: Reading) -> Cues:
    everyone = gists(reading)
    states = np.array([[share_found(one.key, by.forms) for one in everyone] for by in everyone])
    np.fill_diagonal(states, 1)
    same = np.maximum(states, states.T)
    backing, sure = same.mean(axis=1), np.array([own.is_sure for own in everyone[1:]])
    return {
        "same": float(same[0, 1:].mean()),
        "best_same": float(same[0, 1:].max()),
        "states_theirs": float(states[0, 1:].mean()),
        "states_the_first": float(states[0, 1]),
        "stated_by_them": float(states[1:, 0].mean()),
        # Semantic entropy, with soft clusters: each answer's share of like answers.
        "entropy": -fmean(map(math.log, backing)),
        "lead": float(backing[0] - backing[1:].max()),
        "surely_same": float((same[0, 1:] * sure).mean()),
        "surely_other": float(((1 - same[0, 1:]) * sure).mean()),
    }
