"""Certify a threshold on the reserved rows: one in all, or one for each value of `--by`."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

from knowwhen.calibrator.manifest import Guarantee
from knowwhen.calibrator.refining.values import BLANK, Values
from knowwhen.fitting.dataset import Log
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.risk_control import (
    LOWEST_THRESHOLD,
    certify,
    fewest_answers,
    lowest_risk,
    reserved_rows_needed,
)
from knowwhen.stats.splits import one_row_per_group

TYPICAL_WALKS = 3  # They share `delta`.
HOPELESS = 0.5  # A p-value.


class Certifier:
    """What is tested, and at which level, is settled here, before any reserved label is read."""

    def __init__(
        self,
        log: Log,
        reserved: Bools,
        fair: Bools,
        values: Values,
        common: Sequence[str],
        max_risk: float,
        delta: float,
        rng: np.random.Generator,
    ) -> None:
        """Without `--by`, there are no `common` values, and every row's is blank."""
        self._correct, self._reserved, self._fair = log.correct, reserved, fair
        self._values, self._is_by_value = values, bool(common)
        self._max_risk, self._delta = max_risk, delta
        self._drawn = {
            value: one_row_per_group(log.groups, (fair | ~reserved) & (values == value), rng)
            for value in common or [BLANK]
        }
        self._sizes = {value: int(reserved[rows].sum()) for value, rows in self._drawn.items()}
        # A value that could not pass even without an error takes no share of delta.
        ranked = sorted(self._sizes, key=lambda value: -self._sizes[value])
        self._tested = [
            value
            for rank, value in enumerate(ranked, start=1)
            if self._sizes[value] >= fewest_answers(max_risk, delta / rank)
        ]
        self._own_delta = delta / max(len(self._tested), 1)

    def aims(self, confidence: Floats, values: Values) -> dict[str, float]:
        """Foresee the thresholds from held-out confidences of the training rows."""
        likely = {
            value: self._likely_threshold(confidence[values == value], size)
            for value, size in self._sizes.items()
            if value in self._tested and (values == value).any()
        }
        return {value: threshold for value, threshold in likely.items() if threshold is not None}

    def _likely_threshold(self, confidence: Floats, reserved: int) -> float | None:
        ranked, scale = np.sort(confidence)[::-1], reserved / len(confidence)
        answered, errors = np.arange(1, len(ranked) + 1) * scale, (1 - ranked).cumsum() * scale
        chance = binom.cdf(errors.round(), np.ceil(answered).astype(int), self._max_risk)
        if chance.min() > HOPELESS:
            return None
        passing = np.flatnonzero(chance <= max(self._own_delta / TYPICAL_WALKS, chance.min()))
        return max(float(ranked[passing[-1]]), LOWEST_THRESHOLD)

    def guarantee(self, confidence: Floats, in_doubt: Bools) -> Guarantee:
        """`confidence` is NaN where none is held out. Rows `in_doubt` ran out of samples."""
        # With more samples, such a row might have ended anywhere. The worst case covers them all.
        at_worst = np.where(in_doubt, ~self._correct, confidence)
        each = {
            value: self._certify(value, rows[~np.isnan(confidence[rows])], confidence, at_worst)
            for value, rows in self._drawn.items()
        }
        if not self._is_by_value:
            return each[BLANK]
        parts, known = each.values(), np.isin(self._values, list(each))
        return Guarantee(
            max_risk=self._max_risk,
            delta=self._delta,
            threshold=None,
            by_value=each,
            reserved=sum(self._sizes.values()) + int((self._reserved & self._fair & ~known).sum()),
            answered=sum(part.answered for part in parts),
            errors=sum(part.errors for part in parts),
            one_row_per_group=any(part.one_row_per_group for part in parts),
            lowest_risk=min(part.lowest_risk for part in parts),
            more_rows_needed=None,
        )

    def _certify(self, value: str, drawn: Ints, confidence: Floats, at_worst: Floats) -> Guarantee:
        correct, own, level = (
            self._correct,
            self._values == value,
            (self._max_risk, self._own_delta),
        )
        tested, planning = drawn[self._reserved[drawn]], drawn[~self._reserved[drawn]]
        passed = more_rows = None
        if value in self._tested and len(planning):
            passed = certify(confidence[planning], at_worst[tested], correct[tested], *level)
        drawn = drawn[self._fair[drawn]]
        if passed is None and len(tested):
            size = reserved_rows_needed(confidence[drawn], correct[drawn], len(tested), *level)
            more_rows = size and round(int(own.sum()) * (size / len(tested) - 1))
        return Guarantee(
            max_risk=self._max_risk,
            delta=self._own_delta,
            threshold=passed.threshold if passed else None,
            reserved=len(tested),
            answered=passed.answered if passed else 0,
            errors=passed.errors if passed else 0,
            one_row_per_group=len(tested) < int((self._reserved & self._fair & own).sum()),
            lowest_risk=lowest_risk(confidence[drawn], correct[drawn]) if len(drawn) else 1.0,
            more_rows_needed=more_rows,
        )
