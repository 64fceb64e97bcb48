"""The settings of a fit, checked before any row is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from knowwhen.errors import InputError, check_range, setting
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.method import Method
from knowwhen.methods.raw_signals import AGREEMENT
from knowwhen.records.fields import PARSERS
from knowwhen.records.names import FIELD_OF, key_of
from knowwhen.records.numbers import SCORE_COLUMN
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS

MOST_CASCADE_SAMPLES = 32


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The arguments of `fit`, which documents them. The method holds those that are its own."""

    method: Method
    max_risk: float | None
    parts: bool
    max_part_risk: float | None
    max_loss: float | None
    delta: float
    by: str | None
    cascade: float | None
    group_by: str | None
    features: tuple[str, ...]
    trust_features: bool
    learning_curve: bool
    seed: int

    def __post_init__(self) -> None:
        check_share("max_risk", self.max_risk)
        check_share("max_part_risk", self.max_part_risk)
        check_share("max_loss", self.max_loss)
        for other in ("max_risk", "by", "cascade") if self.max_loss else ():
            if getattr(self, other) is not None:
                raise InputError(
                    f"{setting('max_loss')} sets one threshold of its own, and cannot go with "
                    f"{setting(other)}. Drop one."
                )
        check_share("delta", self.delta)
        check_seed(self.seed)
        self._check_by()
        if self.trust_features and not self.features:
            features = setting("features", flag="--feature")
            raise InputError(
                f"{setting('trust_features')} has no effect without {features}. Leave it out."
            )
        check_range(setting("cascade"), self.cascade, 0.01, MOST_CASCADE_SAMPLES)
        if self.cascade and self.method.signal is AGREEMENT:
            raise InputError(
                f"{setting('cascade')} starts without samples, unlike "
                f"{setting('method', 'agreement')}. Drop one."
            )
        if self.learning_curve and isinstance(self.method, Apricot):
            raise InputError(
                f"{setting('learning_curve')} would fine-tune seven times. Draw it for `stacked`."
            )
        if reason := self.method.why_unavailable():
            raise InputError(f"{setting('method', self.method.name)} cannot be fitted: {reason}.")

    @property
    def reserves(self) -> bool:
        """Whether some rows must be kept back to test a guarantee."""
        return bool(self.max_risk or self.max_part_risk or self.max_loss)

    def _check_by(self) -> None:
        by, named = self.by, setting("by")
        if by is None:
            return
        if not isinstance(by, str) or not by.strip():
            raise InputError(
                f"{named} takes the name of one column. For two, join them in a new column."
            )
        if by == self.group_by:
            raise InputError(
                f"{setting('group_by', by)} makes each value count once, which leaves {named} "
                f"nothing to judge it on. Keep {named} for a few large groups, or "
                f"{setting('group_by')} for many small ones."
            )
        if by != "model":
            _check_column(by, setting("by", by), "Of those, it takes only 'model'")


def checked_features(features: Sequence[str]) -> tuple[str, ...]:
    """Return the columns to learn from, refusing any that holds a label or a field."""
    names = (features,) if isinstance(features, str) else tuple(features)
    for name in names:
        named = setting("features", name, flag="--feature")
        _check_column(name, named, "Signals are used without asking")
    return names


def _check_column(column: str, named: str, about_fields: str) -> None:
    if column in PARSERS or column in SCORE_FIELDS:
        raise InputError(
            f"{named} names a field of the record. {about_fields}, and labels and scores are "
            "never read. Name only columns of your own."
        )
    if FIELD_OF.get(key_of(column), column) in LABEL_FIELDS or column == SCORE_COLUMN:
        raise InputError(
            f"{named} names a label, which no score may read. If the column is known before an "
            "answer is graded, rename it."
        )


def check_share(argument: str, value: float | None) -> None:
    if value is not None and not 1e-9 <= value < 1:
        raise InputError(
            f"{setting(argument)} is {value:g}, but must lie between 0 and 1. For 10%, give 0.1."
        )


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"{setting('seed')} is {seed}, but must not be negative. Give 0 or more.")
