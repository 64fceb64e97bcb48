"""What a comparison found."""

from dataclasses import asdict, dataclass
from typing import Any

from knowwhen.evaluation.calibration import ReliabilityBin
from knowwhen.stats.intervals import Estimate


@dataclass(frozen=True, slots=True)
class MethodResult:
    """One method's figures on the test rows: means over the seeds, with 95% intervals."""

    n: int
    accuracy: Estimate
    brier: Estimate
    ece: Estimate
    smece: Estimate
    auroc: Estimate
    # The next three are by metric. This one's figure minus the best method's, on the same rows:
    minus_best: dict[str, Estimate]
    by_seed: dict[str, list[float]]
    aso: dict[str, float]  # The best method's ε against this one. Empty unless either had 3 seeds.
    fit_seconds: float
    energy_kwh: float | None  # None without CodeCarbon.
    extra_llm_calls: float  # For each answer.
    success_rate: float | None  # Of `verbalized`, which is measured on those replies alone.
    rows_without_signal: int  # Of other baselines, which give them the base rate.
    reliability: list[ReliabilityBin]  # Of the first seed.


@dataclass(frozen=True, slots=True, repr=False)
class Comparison:
    """The result of `compare`."""

    train: str
    test: str
    training_rows: int
    n: int
    seeds: list[int]
    shared_questions: int  # Test rows whose question or group was trained on.
    methods: dict[str, MethodResult]
    best: dict[str, str]  # By metric.
    skipped: dict[str, str]  # With the reason.
    ablated_method: str | None
    ablation: dict[str, MethodResult]  # By inputs, such as "question+answer".
    best_inputs: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Return what `knowwhen compare --json` prints."""
        return asdict(self)

    def summary(self) -> str:
        """Return the tables that `knowwhen compare` prints."""
        from knowwhen.evaluation.comparison.layout import lay_out
        from knowwhen.terminal.tables import as_text

        return as_text(lay_out(self))

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.methods)} on {self.n:,} answers>"
