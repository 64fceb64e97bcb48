"""Draw an analysis as one page that needs no network."""

from collections.abc import Sequence
from dataclasses import dataclass

from knowwhen.errors import count
from knowwhen.evaluation.glossary import GLOSSARY
from knowwhen.report.analysis.results import (
    Analysis,
    Bucket,
    Confusion,
    DatasetResults,
    FeatureSummary,
)
from knowwhen.report.html.rendering import render
from knowwhen.report.html.summary import (
    WHAT_DOUBT_MEANS,
    caveats_of,
    dataset_headline,
    headline,
    no_finding,
    opening_caveats,
    opening_verdicts,
    plain_verdict,
    whose,
)
from knowwhen.report.tasks.metrics import ACCURACY, Metric

SCRIPTS = (
    *("elements", "address", "charts", "calibration", "search", "views"),
    *("examples", "panel", "bars", "report"),
)
# The figures that are no shares. The page writes every share as a percentage.
DECIMALS = dict.fromkeys(("Brier", "ECE", "smECE", "AUROC", "AURC", "Precision", "Gap won"), 3)
OF_CONFIDENCES = [
    Metric(name, gloss.title, gloss.meaning, digits=DECIMALS.get(gloss.title), better=gloss.better)
    for name, gloss in GLOSSARY.items()
    if name != "accuracy"
]
ON_THE_LEADERBOARD = [
    metric for metric in OF_CONFIDENCES if metric.name in {"brier", "ece", "auroc"}
]
COMBINATIONS = {
    "vote": "Vote",
    "weighted_vote": "Vote weighted by confidence",
    "average": "Mean of the probabilities",
    "oracle": "Oracle",
}
SMALLEST_GAP_AT_DEEPEST_COLOUR = 0.2  # As a share of the overall score.
DEEPEST_COLOUR = 0.6  # Text stays readable on it.
COMMONEST_CONFUSIONS = 5


@dataclass(frozen=True, slots=True)
class FeatureRow:
    """A row of the table that compares datasets. Its bars run from `low` to `high`."""

    title: str
    unit: str
    cells: list[FeatureSummary | None]  # By dataset.
    low: float
    high: float


def render_report(analysis: Analysis) -> str:
    """Return the HTML of a report's page."""
    return render(
        "report",
        data=analysis,
        scripts=SCRIPTS,
        analysis=analysis,
        headline=headline(analysis),
        no_finding=no_finding(analysis),
        has_labels=analysis.datasets[0].has_labels,
        what_doubt_means=WHAT_DOUBT_MEANS,
        opening_caveats=opening_caveats(analysis),
        opening_verdicts=opening_verdicts(analysis),
        caveats_of=caveats_of,
        metric_titled=lambda title: Metric(title, title, "", digits=DECIMALS.get(title)),
        share=ACCURACY,
        confidence_metrics=OF_CONFIDENCES,
        on_the_leaderboard=ON_THE_LEADERBOARD,
        combinations=COMBINATIONS,
        feature_rows=_feature_rows(analysis.datasets),
        dataset_headline=dataset_headline,
        whose=whose,
        plain_verdict=plain_verdict,
        count=count,
        tint=_tint,
        by_percentage=_by_percentage,
        tile_depths=_tile_depths,
        commonest_confusions=_commonest_confusions,
    )


def _by_percentage(bins: Sequence[int]) -> dict[str, int]:
    """Label the counts of equal bins by the percentage at which each starts."""
    return {f"{number / len(bins):.0%}": size for number, size in enumerate(bins)}


def _tint(depth: float) -> str:
    """Return a CSS colour: the card's at 0, deepening to orange at -1 and to blue at 1."""
    colour, share = "wrong" if depth < 0 else "right", min(abs(depth), 1) * DEEPEST_COLOUR
    return f"color-mix(in srgb, var(--{colour}) {share:.0%}, var(--card))"


def _tile_depths(buckets: Sequence[Bucket], metric: Metric, overall: float | None) -> list[float]:
    """Return the depth of each topic's tint, from how far its score is from the overall one."""
    values = (bucket.metrics[metric.name].value for bucket in buckets)
    gaps = [0 if value is None or overall is None else value - overall for value in values]
    deepest = max(*map(abs, gaps), SMALLEST_GAP_AT_DEEPEST_COLOUR * abs(overall or 1))
    return [gap / deepest * (-1 if metric.better == "lower" else 1) for gap in gaps]


def _commonest_confusions(confusion: Confusion) -> list[tuple[int, int, int]]:
    """Return the count, row and column of the largest cells off the diagonal."""
    cells = [
        (times, row, column)
        for row, counts in enumerate(confusion.counts)
        for column, times in enumerate(counts)
        if times and row != column
    ]
    return sorted(cells, key=lambda cell: -cell[0])[:COMMONEST_CONFUSIONS]


def _feature_rows(datasets: Sequence[DatasetResults]) -> list[FeatureRow]:
    """Return a row for each feature that varies. Topics are left out, as no datasets share them."""
    by_dataset = [{feature.name: feature for feature in dataset.features} for dataset in datasets]
    rows = []
    for name in dict.fromkeys(name for features in by_dataset for name in features):
        cells = [features.get(name) for features in by_dataset]
        present = [cell for cell in cells if cell]
        if name == "topic" or len({label for cell in present for label in cell.labels}) < 2:
            continue
        ends = [end for cell in present if cell.spread for end in cell.spread.quartiles[1:4]]
        low, high = min([0, *ends]), max([0, *ends])
        rows.append(FeatureRow(present[0].title, present[0].unit, cells, low, high))
    return rows
