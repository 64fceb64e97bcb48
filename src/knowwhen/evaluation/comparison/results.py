"""What a comparison found, and its layout as tables for every kind of output."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from knowwhen.errors import count
from knowwhen.evaluation.calibration import ReliabilityBin
from knowwhen.evaluation.glossary import GLOSSARY
from knowwhen.stats.estimates import METRICS
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.significance import ASO_THRESHOLD
from knowwhen.terminal.tables import Cell, Document, Table, as_text

FEWEST_SEEDS_FOR_ASO = 3
TITLES = [GLOSSARY[metric].title for metric in METRICS]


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
    """Calibration methods side by side on the same test rows, as `compare` returns them.

    Attributes:
        train: The name of the training data.
        test: The name of the test data.
        training_rows: The number of graded training rows.
        n: The number of graded test rows.
        seeds: The seeds with which the methods that involve chance were fitted.
        shared_questions: The number of test rows whose question or group was trained on.
        methods: Each method's figures by its name: `brier`, `ece`, `smece` and `auroc` with their
            intervals, its paired differences from the best in `minus_best`, and its costs.
        best: The name of the best method by each metric.
        skipped: The reason for each method that was not compared.
        ablated_method: The method whose inputs were varied, or None without an ablation.
        ablation: That method's figures for each set of inputs, such as "question+answer".
        best_inputs: The best set of inputs by each metric.

    Example:
        >>> comparison = knowwhen.compare("graded.jsonl", "new.jsonl", methods=["platt"])
        >>> comparison.best["brier"], comparison.methods["platt"].n
        ('platt', 100)
    """

    train: str
    test: str
    training_rows: int
    n: int
    seeds: list[int]
    shared_questions: int
    methods: dict[str, MethodResult]
    best: dict[str, str]
    skipped: dict[str, str]
    ablated_method: str | None
    ablation: dict[str, MethodResult]
    best_inputs: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Convert the comparison to plain dicts and lists.

        Returns:
            What `knowwhen compare --json` prints.

        Example:
            >>> comparison = knowwhen.compare("graded.jsonl", "new.jsonl", methods=["platt"])
            >>> list(comparison.to_dict()["methods"])
            ['platt']
        """
        return asdict(self)

    def summary(self) -> str:
        """Lay the comparison out as tables.

        Returns:
            What `knowwhen compare` prints.

        Example:
            >>> comparison = knowwhen.compare("graded.jsonl", "new.jsonl", methods=["platt"])
            >>> print(comparison.summary())
            Fitted on 300 answers of graded.jsonl, ...
        """
        return as_text(lay_out(self))

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.methods)} on {self.n:,} answers>"


def lay_out(comparison: Comparison) -> Document:
    """Arrange a comparison as a headline and tables with notes."""
    methods, best = comparison.methods, comparison.best
    tables = [*_ranking("Methods", "Method", methods, best, *_remarks(comparison)), _costs(methods)]
    if comparison.ablation:
        title = f"Inputs of {comparison.ablated_method}"
        tables += _ranking(title, "Inputs", comparison.ablation, comparison.best_inputs)
    lead = (
        f"Fitted on {count(comparison.training_rows, 'answer')} of {comparison.train}, and "
        f"measured on {comparison.n:,} of {comparison.test}. Ranges are 95% intervals."
    )
    if len(comparison.seeds) > 1:
        lead += f" Figures are means over {len(comparison.seeds)} seeds."
    return Document(_headline(methods, best), lead, tables)


def _headline(methods: Mapping[str, MethodResult], best: Mapping[str, str]) -> str:
    """Say which method is best by Brier score, and whether it is clearly so."""
    leader = best["brier"]
    if len(methods) == 1:
        return f"{leader} has a Brier score of {methods[leader].brier.value:.3f}."
    unbeaten = [
        name for name in methods if name != leader and not _is_behind(methods[name], "brier")
    ]
    if not unbeaten:
        return f"{leader} is best, with a Brier score clearly below every other."
    close = [name for name in unbeaten if not _is_ahead(methods[name])]
    but = f", but not clearly ahead of {', '.join(close)}" if close else ""
    ahead = (f" On its own rows, {name} is better." for name in unbeaten if name not in close)
    return f"{leader} is best by Brier score{but}.{''.join(ahead)}"


def _ranking(
    title: str,
    kind: str,
    results: Mapping[str, MethodResult],
    best: Mapping[str, str],
    *notes: str,
) -> Iterator[Table]:
    """Yield the table of figures and, where they apply, those of differences and of ASO tests."""

    def rows(cell: Callable[[str, str], Cell | None]) -> list[list[Cell]]:
        """Make a cell for each name and metric. In place of a missing one, mark the best."""
        return [
            [Cell(name)]
            + [cell(name, m) or Cell("best" if best.get(m) == name else "-") for m in METRICS]
            for name in results
        ]

    def figure(name: str, metric: str) -> Cell:
        strong = len(results) > 1 and best.get(metric) == name
        return _cell(getattr(results[name], metric), "", strong=strong)

    def gap(name: str, metric: str) -> Cell | None:
        if (estimate := results[name].minus_best.get(metric)) is None:
            return None
        return _cell(estimate, "+", strong=_is_behind(results[name], metric))

    def epsilon(name: str, metric: str) -> Cell | None:
        value = results[name].aso.get(metric)
        return None if value is None else Cell(f"{value:.2f}", strong=value < ASO_THRESHOLD)

    header = [kind, *TITLES]
    direction = "Lower is better, but for AUROC."
    yield Table(title, header, rows(figure), "the best", [direction, *notes])
    if len(results) > 1:
        paired = "Both are measured on the same resamples of the test rows."
        name = f"{title}: difference from the best"
        yield Table(name, header, rows(gap), "clearly behind", [paired])
    if any(result.aso for result in results.values()):
        scope = (
            "ε is near 0 where the best wins whatever the seed. This speaks of chance in training, "
            "not in the draw of the test rows. With few seeds it often finds a winner between "
            "equals, so trust it only where the paired difference agrees."
        )
        beaten = f"beaten (ε below {ASO_THRESHOLD})"
        remarks = [scope, *_significant(results, best)]
        yield Table(f"{title}: ASO test", header, rows(epsilon), beaten, remarks)


def _significant(results: Mapping[str, MethodResult], best: Mapping[str, str]) -> Iterator[str]:
    """Yield a note for each metric in which the best method beats all others by both tests."""
    for metric, leader in best.items():
        others = (result for name, result in results.items() if name != leader)
        if all(_is_beaten(result, metric) for result in others):
            yield f"In {GLOSSARY[metric].title}, {leader} beats every other by both tests."


def _costs(methods: Mapping[str, MethodResult]) -> Table:
    """Return the table of each method's time, calls and, where it was measured, energy."""
    header = ["Method", "Time to fit", "Extra LLM calls an answer", "Energy to fit"]
    note = "Energy is CodeCarbon's estimate."
    if all(result.energy_kwh is None for result in methods.values()):
        header, note = header[:-1], "Install codecarbon to see energy."
    rows = []
    for name, result in methods.items():
        energy = "-" if result.energy_kwh is None else f"{1000 * result.energy_kwh:.2f} Wh"
        texts = [name, _duration(result.fit_seconds), f"{result.extra_llm_calls:.2g}", energy]
        rows.append([Cell(text) for text in texts[: len(header)]])
    return Table("Costs", header, rows, None, [note])


def _remarks(comparison: Comparison) -> Iterator[str]:
    """Yield the notes under the first table: what was skipped, and what limits the figures."""
    for name, result in comparison.methods.items():
        if result.success_rate is not None:
            yield (
                f"{name} has a success rate of {result.success_rate:.1%}, and is measured on the "
                f"{count(result.n, 'row')} with a stated confidence."
            )
        if result.rows_without_signal:
            lacking = count(result.rows_without_signal, "row")
            yield f"{name} gives the base rate to {lacking} without its signal."
    by_reason: dict[str, list[str]] = {}
    for name, reason in comparison.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        yield f"Skipped {', '.join(names)}: {reason}."
    if "auroc" not in comparison.best:
        yield "AUROC is undefined, as it takes both right and wrong answers."
    if comparison.shared_questions:
        shared = count(comparison.shared_questions, "test row")
        yield f"The questions of {shared} were trained on, which flatters methods that read text."
    if 1 < len(comparison.seeds) < FEWEST_SEEDS_FOR_ASO:
        yield f"The ASO test takes {FEWEST_SEEDS_FOR_ASO} seeds or more."


def _is_behind(result: MethodResult, metric: str) -> bool:
    """Tell whether the whole interval of a method's difference from the best is worse."""
    gap = result.minus_best.get(metric)
    if gap is None or gap.low is None or gap.high is None:
        return False
    return gap.high < 0 if metric == "auroc" else gap.low > 0


def _is_beaten(result: MethodResult, metric: str) -> bool:
    """Tell whether the paired difference and the ASO test both put a method behind the best."""
    return result.aso.get(metric, 1) < ASO_THRESHOLD and _is_behind(result, metric)


def _is_ahead(result: MethodResult) -> bool:
    """Tell whether a method's Brier score is clearly below that of the best.

    That can happen only to one that covers too few rows to count as the best.
    """
    return (result.minus_best["brier"].high or 0) < 0


def _cell(estimate: Estimate, sign: str, *, strong: bool) -> Cell:
    """Write an estimate with its interval, without leading zeros. `sign` is "+" for differences."""

    def short(value: float, sign: str = "") -> str:
        return f"{value:{sign}z.3f}".replace("0.", ".", 1)

    if estimate.value is None:
        return Cell("-")
    if estimate.low is None or estimate.high is None:
        return Cell(short(estimate.value, sign), strong=strong)
    interval = f"({short(estimate.low)}, {short(estimate.high)})"
    return Cell(short(estimate.value, sign), interval, strong)


def _duration(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
