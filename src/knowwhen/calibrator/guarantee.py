"""The guarantee: certified thresholds, and the tests that they passed. Field names are a format."""

from collections.abc import Set
from typing import Annotated

from pydantic import BaseModel, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Advice(BaseModel, frozen=True):
    """A higher risk that the same rows would have certified. It promises nothing."""

    max_risk: Share
    coverage: Share


class Guarantee(BaseModel, frozen=True):
    """A certified threshold, with the test that it passed.

    With probability 1 - `delta`, at most `max_risk` of the answers at or above it are wrong. It is
    for rows that lack just the signals in `missing`. Other rows have theirs in `other_patterns`.
    After `certify`, few of the `answered` rows have a label, and `errors` counts only among those.
    """

    max_risk: Share
    delta: Share
    threshold: Share | None  # None: nothing could be certified, or each value has its own.
    by_value: dict[str, "Guarantee"] = {}  # With `by`. They share `delta`, so all hold at once.
    reserved: int  # Independent rows that served only this test.
    answered: int
    errors: int
    one_row_per_group: bool
    lowest_risk: Share  # The estimated error rate of the most confident answers.
    more_rows_needed: int | None  # None: certified, or out of reach of more rows.
    advice: Advice | None = None
    missing: tuple[str, ...] | None = None  # None: format 1, which certified all rows together.
    other_patterns: tuple["Guarantee", ...] = ()
    judge: str | None = None  # The model that made labels of the test, if any did.
    unlabelled: int = 0  # Reserved rows that had no label, and so counted as wrong.
    recent_only: str | None = None  # Why the test used only a part of the log, if it did.
    declined_because: str | None = None  # Why no threshold was even tried, if none was.

    @property
    def coverage(self) -> float:
        return self.answered / max(self.reserved, 1)

    @property
    def has_threshold(self) -> bool:
        """Whether rows with this pattern of signals have one, for any value."""
        return any(part.threshold is not None for part in (self, *self.by_value.values()))

    @property
    def is_certified(self) -> bool:
        """Whether any row at all can be answered."""
        return any(pattern.has_threshold for pattern in (self, *self.other_patterns))

    def for_pattern(self, missing: Set[str]) -> "Guarantee | None":
        """Return the guarantee for rows that lack these signals, if one was tested."""
        if self.missing is None:
            return self
        patterns = (self, *self.other_patterns)
        return next((each for each in patterns if set(each.missing or ()) == missing), None)

    def threshold_for(self, value: str) -> float | None:
        return self.by_value.get(value, self).threshold


class ThresholdTest(BaseModel, frozen=True):
    """The threshold for rows that lack some signals, and the size of its test."""

    missing: tuple[str, ...]
    reserved: int  # The independent questions or groups that served the test.
    threshold: float | None = None  # None: nothing could be certified.


class TrimmingTest(ThresholdTest, frozen=True):
    """A threshold for sentences, and what it did to the reserved answers."""

    still_wrong: Share | None = None  # Of the reserved answers, once they are trimmed.
    right_kept: Share | None = None  # Of their sentences that are known to be right.


class EscalationTest(ThresholdTest, frozen=True):
    """A threshold below which answers are escalated, and what it did to the reserved ones."""

    escalated: Share | None = None
    accuracy: Share | None = None
    fallback_accuracy: Share | None = None  # Of always asking the stronger model.


class CertifiedThresholds(BaseModel, frozen=True):
    """Thresholds that hold with probability 1 - `delta`, with the tests that they passed."""

    delta: Share
    tests: tuple[ThresholdTest, ...] = ()  # For each pattern of signals, the commonest first.
    judge: str | None = None  # These three are as in `Guarantee`.
    recent_only: str | None = None
    declined_because: str | None = None

    @property
    def is_certified(self) -> bool:
        """Whether any row at all has a threshold."""
        return any(test.threshold is not None for test in self.tests)

    def threshold_for(self, missing: Set[str]) -> float | None:
        """Return the threshold for rows that lack these signals, if one is certified."""
        return next((test.threshold for test in self.tests if set(test.missing) == missing), None)


class PartGuarantee(CertifiedThresholds, frozen=True):
    """The guarantee that at most `max_risk` of trimmed answers still hold a wrong sentence."""

    max_risk: Share
    tests: tuple[TrimmingTest, ...] = ()


class LossGuarantee(CertifiedThresholds, frozen=True):
    """The guarantee that accuracy is within `max_loss` of always asking the stronger model."""

    max_loss: Share
    tests: tuple[EscalationTest, ...] = ()
