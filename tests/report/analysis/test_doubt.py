"""Reports on answers that have scores and no labels."""

import numpy as np
import pytest
from helpers import analysed, noise_rows, without

from knowwhen import InputError


def unlabelled(lower_in_billing, seed=0):
    rng, rows = np.random.default_rng(seed), without(noise_rows(400, seed), "correct")
    for row in rows:
        topic = str(rng.choice(["billing", "login", "export", "search"]))
        score = rng.random() * (0.3 if topic == "billing" and lower_in_billing else 1)
        row |= {"topic": topic, "confidence": score, "calibrated": False}
    return rows


def test_it_shows_the_lowest_scores_and_where_they_gather():
    rows = unlabelled(lower_in_billing=True)
    report = analysed(rows)
    said = " ".join(report.summary().split())
    assert said.startswith("These scores")
    assert "not yet probabilities" in said
    assert min(rows, key=lambda row: row["confidence"])["question"] in said
    assert "billing" in report.findings[0].sentence
    assert report.systems[0].calibration is None


def test_scores_that_are_low_at_random_gather_nowhere():
    assert analysed(unlabelled(lower_in_billing=False)).findings == []


def test_rows_with_neither_labels_nor_scores_are_told_how_to_get_scores():
    with pytest.raises(InputError, match="--no-labels"):
        analysed(without(noise_rows(50, 0), "correct"))
