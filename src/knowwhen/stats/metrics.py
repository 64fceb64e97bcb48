"""How well confidences describe outcomes. Every function takes confidences, then labels."""

import numpy as np
from scipy.fft import dct, idct

from knowwhen.stats.arrays import Bools, Floats, Ints

BINS = 10
SMOOTHING_CELLS = 4096
NARROWEST_BANDWIDTH = 0.001


def brier(confidence: Floats, correct: Bools) -> float:
    """The Brier score: the mean squared error of the confidences."""
    return float(np.mean((confidence - correct) ** 2))


def bin_numbers(confidence: Floats, bins: int = BINS) -> Ints:
    """Place confidences in bins of equal width. A confidence of 1 joins the last."""
    return np.minimum((confidence * bins).astype(np.int64), bins - 1)


def binned_gaps(confidence: Floats, correct: Bools, bins: int = BINS) -> Floats:
    """Return each bin's overconfidence, weighted by its share of the rows."""
    sums = np.bincount(bin_numbers(confidence, bins), confidence - correct, minlength=bins)
    return np.asarray(sums / len(confidence), dtype=np.float64)


def ece(confidence: Floats, correct: Bools) -> float:
    """Expected calibration error over ten bins of equal width."""
    return float(np.abs(binned_gaps(confidence, correct)).sum())


def smoothed_gaps(confidence: Floats, correct: Bools, bandwidth: float) -> Floats:
    """Return overconfidence along 0 to 1, smoothed by a Gaussian that reflects at both ends."""
    # In the cosine basis, smoothing with reflection is a multiplication.
    damping = np.exp(-0.5 * (np.pi * bandwidth * np.arange(SMOOTHING_CELLS)) ** 2)
    gaps = binned_gaps(confidence, correct, SMOOTHING_CELLS)
    return np.asarray(idct(dct(gaps) * damping), dtype=np.float64)


def smece_bandwidth(confidence: Floats, correct: Bools) -> float:
    """Find the bandwidth at which the smoothed error equals the bandwidth."""
    narrow, wide = NARROWEST_BANDWIDTH, 1.0
    for _ in range(20):
        middle = (narrow + wide) / 2
        if np.abs(smoothed_gaps(confidence, correct, middle)).sum() > middle:
            narrow = middle
        else:
            wide = middle
    return wide


def smece(confidence: Floats, correct: Bools) -> float:
    """Smooth calibration error (Błasiok and Nakkiran), which needs no choice of bins."""
    bandwidth = smece_bandwidth(confidence, correct)
    return float(np.abs(smoothed_gaps(confidence, correct, bandwidth)).sum())


def answered_and_errors(
    confidence: Floats, correct: Bools, thresholds: Floats
) -> tuple[Ints, Ints]:
    """Count the rows at or above each threshold, and the wrong ones among them."""

    def at_or_above(values: Floats) -> Ints:
        return len(values) - np.searchsorted(np.sort(values), thresholds).astype(np.int64)

    return at_or_above(confidence), at_or_above(confidence[~correct])


def auroc(confidence: Floats, correct: Bools) -> float:
    """The chance that a right answer outscores a wrong one, ties counting half.

    It is NaN when all answers are right or all are wrong.
    """
    answered, wrong = _counts_by_threshold(confidence, correct)
    return auroc_of_counts(np.diff(answered - wrong)[::-1], np.diff(wrong)[::-1])


def auroc_of_counts(right: Ints, wrong: Ints) -> float:
    """The AUROC, from how many answers have each distinct confidence, in rising order."""
    pairs = int(right.sum()) * int(wrong.sum())
    return float(right @ (2 * wrong.cumsum() - wrong)) / (2 * pairs) if pairs else float("nan")


def average_precision(confidence: Floats, correct: Bools) -> float:
    """The mean precision with which low confidences find wrong answers, or NaN without any."""
    if correct.all():
        return float("nan")
    flagged, right = _counts_by_threshold(-confidence, ~correct)
    found = flagged - right
    return float((np.diff(found) * found[1:] / flagged[1:]).sum() / found[-1])


def aurc(confidence: Floats, correct: Bools) -> float:
    """The area under the risk-coverage curve: the mean error rate of the top 1, 2, ... n rows.

    Tied rows share their errors evenly, so the order of rows does not matter.
    """
    top = np.arange(1, len(confidence) + 1)
    return float(np.mean(np.interp(top, *_counts_by_threshold(confidence, correct)) / top))


def _counts_by_threshold(confidence: Floats, correct: Bools) -> tuple[Ints, Ints]:
    """Count answers and errors as the threshold falls through each distinct confidence."""
    thresholds = np.append(np.inf, np.unique(confidence)[::-1])
    return answered_and_errors(confidence, correct, thresholds)
