import numpy as np
import pytest
from scipy.stats import binom

from knowwhen.stats.contrasts import HigherLoss, Overconfidence
from knowwhen.stats.slices import Axis, find_slices

ROWS, RUNS, LEVEL = 600, 200, 0.05


def axes_of(rng, groups):
    """Features of whole groups, which is where ignoring the groups does most harm."""
    return [Axis(rng.integers(n, size=ROWS)[groups], np.eye(n, dtype=bool)) for n in (2, 3, 4, 8)]


def higher(losses):
    return lambda rows: HigherLoss(losses[rows].astype(float))


def too_sure(confidence, correct):
    return lambda rows: Overconfidence(confidence[rows], correct[rows])


def honest_confidences(rng, axes, groups):
    confidence = np.array([0.5, 0.97, 0.99])[axes[1].buckets]
    return too_sure(confidence, rng.random(ROWS) < confidence)


def too_high_everywhere(rng, axes, groups):
    confidence = rng.uniform(0.3, 0.7, ROWS) + 0.3 * axes[0].buckets
    return too_sure(confidence, rng.random(ROWS) < confidence - 0.25)


NOISE = {
    "even odds": (1, lambda rng, axes, groups: higher(rng.random(ROWS) < 0.5)),
    "rare errors": (1, lambda rng, axes, groups: higher(rng.random(ROWS) < 0.03)),
    "a heavy tail": (1, lambda rng, axes, groups: higher(rng.pareto(1, ROWS))),
    "groups that fail together": (6, lambda rng, axes, g: higher((rng.random(ROWS) < 0.3)[g])),
    "confidences drawn at random": (
        1,
        lambda rng, axes, groups: too_sure(rng.beta(0.3, 0.1, ROWS), rng.random(ROWS) < 0.7),
    ),
    "honest confidences": (1, honest_confidences),
    "confidences too high everywhere": (1, too_high_everywhere),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_gives_a_finding_in_at_most_one_run_of_twenty(kind):
    (group_size, contrast), rng, runs_with_a_finding = NOISE[kind], np.random.default_rng(0), 0
    groups = np.arange(ROWS) // group_size
    for _ in range(RUNS):
        axes = axes_of(rng, groups)
        found = find_slices(axes, contrast(rng, axes, groups), np.arange(ROWS), groups, LEVEL)
        runs_with_a_finding += any(found)
    assert runs_with_a_finding <= binom.ppf(0.975, RUNS, LEVEL)


@pytest.mark.parametrize("planted", [[(3, 5)], [(0, 1), (2, 3)]])
@pytest.mark.parametrize("is_overconfidence", [False, True])
def test_a_planted_slice_comes_first_and_once(planted, is_overconfidence):
    rng, rows, firsts, seconds = np.random.default_rng(0), np.arange(ROWS), 0, 0
    for _ in range(40):
        axes = axes_of(rng, rows)
        inside = np.all([axes[axis].buckets == bucket for axis, bucket in planted], axis=0)
        correct = rng.random(ROWS) < np.where(inside, 0.35, 0.8)
        contrast = too_sure(np.full(ROWS, 0.8), correct) if is_overconfidence else higher(~correct)
        found = [hit.conditions for hit in find_slices(axes, contrast, rows, rows, LEVEL)]
        firsts, seconds = firsts + (found[:1] == [planted]), seconds + bool(found[1:])
    assert firsts >= 38
    assert seconds <= 4
