"""Made-up logs whose truth is known, and the calibrators that several test files fit on them."""

from functools import cache
from unittest.mock import patch

import numpy as np
from scipy.special import expit

import knowwhen
from knowwhen.stats import intervals

# How far each topic's true log-odds lie above those that the likelihood claims.
TOPICS = {"history": 1.5, "law": -1.5, "art": 0.0}


def sampled_rows(size, seed):
    """The likelihood says a little. A right answer is drawn again far more often than a wrong."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(size):
        chance = float(expit(rng.normal(0.5, 1.2)))
        correct = bool(rng.random() < chance)
        agrees = rng.random(5) < (0.85 if correct else 0.2)
        rows.append(
            {
                "question": f"What is item {seed}{number}?",
                "answer": "Paris",
                "answer_probability": chance,
                "samples": ["Paris" if same else "Lyon" for same in agrees],
                "correct": correct,
                "generation_settings": {"sample_temperature": 0.8},
            }
        )
    return rows


def topical_rows(size, seed, shifts=TOPICS):
    rng = np.random.default_rng(seed)
    return [
        {
            "question": f"What is item {seed}{number}?",
            "answer": "Paris",
            "answer_probability": float(expit(logit)),
            "topic": str(topic),
            "correct": bool(rng.random() < expit(logit + shifts[topic])),
        }
        for number, (logit, topic) in enumerate(
            zip(rng.normal(1, 2, size), rng.choice(list(shifts), size), strict=True)
        )
    ]


def fit(rows, **options):
    """Intervals take most of a small fit's time, and these tests read none."""
    with patch.multiple(intervals, MOST_RESAMPLES=10, FEWEST_RESAMPLES=10):
        return knowwhen.fit(rows, **{"method": "likelihood", **options})


@cache
def cascade():
    return fit(sampled_rows(450, 2), cascade=2, max_risk=0.15)


@cache
def by_topic():
    small = topical_rows(24, 1, {"sport": 3.0}) + topical_rows(4, 2, {"chess": 3.0})
    return fit(topical_rows(3600, 0) + small, method="platt", by="topic", max_risk=0.2)
