"""A comparison as headings, tables and notes, for every kind of output."""

from collections.abc import Callable, Iterator, Mapping

from knowwhen.errors import count
from knowwhen.evaluation.comparison.ranking import FEWEST_SEEDS_FOR_ASO
from knowwhen.evaluation.comparison.results import Comparison, MethodResult
from knowwhen.evaluation.evaluating import GLOSSARY
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.repeated import METRICS
from knowwhen.stats.significance import ASO_THRESHOLD
from knowwhen.terminal.tables import Cell, Document, Table

Results = Mapping[str, MethodResult]

TITLES = [GLOSSARY[metric].title for metric in METRICS]


def lay_out(comparison: Comparison) -> Document:
    methods, best = comparison.methods, comparison.best
    tables = list(_ranking("Methods", "Method", methods, best, list(_remarks(comparison))))
    tables.append(_costs(methods))
    if comparison.ablation:
        title = f"Inputs of {comparison.ablated_method}"
        tables += _ranking(title, "Inputs", comparison.ablation, comparison.best_inputs, [])
    repeats = (
        f" Figures are means over {len(comparison.seeds)} seeds." if comparison.seeds[1:] else ""
    )
    return Document(
        headline=headline(methods, best),
        lead=f"Fitted on {count(comparison.training_rows, 'answer')} of {comparison.train}, and "
        f"measured on {comparison.n:,} of {comparison.test}. Ranges are 95% intervals.{repeats}",
        tables=tables,
    )


def headline(methods: Results, best: Mapping[str, str]) -> str:
    leader = best["brier"]
    if len(methods) == 1:
        return f"{leader} has a Brier score of {methods[leader].brier.value:.3f}."
    unbeaten = [n for n, r in methods.items() if n != leader and not _is_behind(r, "brier")]
    if not unbeaten:
        return f"{leader} is best, with a Brier score clearly below every other."
    close = [name for name in unbeaten if not _is_ahead(methods[name])]
    but = f", but not clearly ahead of {', '.join(close)}" if close else ""
    ahead = (f" On its own rows, {name} is better." for name in unbeaten if name not in close)
    return f"{leader} is best by Brier score{but}.{''.join(ahead)}"


def _ranking(
    title: str, kind: str, results: Results, best: Mapping[str, str], notes: list[str]
) -> Iterator[Table]:
    def rows(cell: Callable[[MethodResult, str], Cell], leader: Cell | None) -> list[list[Cell]]:
        return [
            [
                Cell(name),
                *(leader if leader and best.get(m) == name else cell(result, m) for m in METRICS),
            ]
            for name, result in results.items()
        ]

    def figure(result: MethodResult, metric: str) -> Cell:
        is_best = len(results) > 1 and results.get(best.get(metric, "")) is result
        return _cell(getattr(result, metric), "", strong=is_best)

    def gap(result: MethodResult, metric: str) -> Cell:
        if metric not in result.minus_best:
            return Cell("-")
        return _cell(result.minus_best[metric], "+", strong=_is_behind(result, metric))

    def order(result: MethodResult, metric: str) -> Cell:
        if metric not in result.aso:
            return Cell("-")
        return Cell(f"{result.aso[metric]:.2f}", strong=result.aso[metric] < ASO_THRESHOLD)

    header = [kind, *TITLES]
    direction = "Lower is better, but for AUROC."
    yield Table(title, header, rows(figure, None), "the best", [direction, *notes])
    if len(results) > 1:
        paired = "Both are measured on the same resamples of the test rows."
        name = f"{title}: difference from the best"
        yield Table(name, header, rows(gap, Cell("best")), "clearly behind", [paired])
    if any(result.aso for result in results.values()):
        scope = (
            "ε is near 0 where the best wins whatever the seed. This speaks of chance in training, "
            "not in the draw of the test rows. With few seeds it often finds a winner between "
            "equals, so trust it only where the paired difference agrees."
        )
        beaten = f"beaten (ε below {ASO_THRESHOLD})"
        remarks = [scope, *_significant(results, best)]
        yield Table(f"{title}: ASO test", header, rows(order, Cell("best")), beaten, remarks)


def _significant(results: Results, best: Mapping[str, str]) -> Iterator[str]:
    for metric, leader in best.items():
        others = (result for name, result in results.items() if name != leader)
        if all(r.aso.get(metric, 1) < ASO_THRESHOLD and _is_behind(r, metric) for r in others):
            yield f"In {GLOSSARY[metric].title}, {leader} beats every other by both tests."


def _costs(methods: Results) -> Table:
    metered = any(result.energy_kwh is not None for result in methods.values())
    rows = []
    for name, result in methods.items():
        row = [name, _duration(result.fit_seconds), f"{result.extra_llm_calls:.2g}"]
        energy = "-" if result.energy_kwh is None else f"{1000 * result.energy_kwh:.2f} Wh"
        rows.append([Cell(text) for text in (*row, *[energy] * metered)])
    header = ["Method", "Time to fit", "Extra LLM calls an answer", *["Energy to fit"] * metered]
    source = "Energy is CodeCarbon's estimate." if metered else "Install codecarbon to see energy."
    return Table("Costs", header, rows, None, [source])


def _remarks(comparison: Comparison) -> Iterator[str]:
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
    gap = result.minus_best.get(metric)
    if gap is None or gap.low is None or gap.high is None:
        return False
    return gap.high < 0 if metric == "auroc" else gap.low > 0


def _is_ahead(result: MethodResult) -> bool:
    """Only a method that covers too few rows to count as the best can be."""
    return (result.minus_best["brier"].high or 0) < 0


def _cell(estimate: Estimate, sign: str, *, strong: bool) -> Cell:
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
