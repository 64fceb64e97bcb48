"""The typed results of a report, and their form as JSON.

`--json` writes them as they are and the page only draws them, so field names are a file format.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal

from knowwhen.evaluation.calibration import Calibration
from knowwhen.evaluation.escalation import Escalation
from knowwhen.evaluation.judged import JudgeCheck
from knowwhen.evaluation.paired import PairedScorings
from knowwhen.evaluation.parts import PartMetrics
from knowwhen.report.analysis.coverage import DocumentCoverage
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.task import Excerpt
from knowwhen.stats.intervals import Estimate

Standing = Literal["weak", "usual", "strong"]
FindingKind = Literal["weak", "overconfident"]


@dataclass(frozen=True, slots=True)
class BucketCalibration:
    """Calibration on those items of a bucket that have a confidence."""

    n: int
    confidence: float
    accuracy: Estimate
    ece: float


@dataclass(frozen=True, slots=True)
class Bucket:
    """One system's figures on the items that share a value, or a range, of a feature."""

    label: str
    n: int  # Gold items. Spans that a system made up lower its score, but are not counted here.
    metrics: dict[str, Estimate]
    standing: Standing  # Whether it differs from the other items by more than chance.
    calibration: BucketCalibration | None


@dataclass(frozen=True, slots=True)
class Condition:
    """Part of what defines a slice: that a feature falls in one of these buckets."""

    feature: str
    buckets: list[int]
    phrase: str


@dataclass(frozen=True, slots=True)
class Finding:
    """A slice where a system does worse than elsewhere, or claims more than it does."""

    system: str
    dataset: str
    kind: FindingKind
    conditions: list[Condition]
    n: int
    score: Estimate
    elsewhere: Estimate
    calibration: BucketCalibration | None
    p_value: float  # Corrected for all the slices and systems that were tried.
    sentence: str


@dataclass(frozen=True, slots=True)
class Confusion:
    """A confusion matrix."""

    labels: list[str]
    counts: list[list[int]]  # A row for each true label, a column for each predicted one.


@dataclass(frozen=True, slots=True)
class Similarity:
    """How alike pairs of questions are, on average."""

    rouge_l: float
    cosine: float


@dataclass(frozen=True, slots=True)
class ClusterStatistics:
    """The clusters that APRICOT would find among the questions, and how tight they are."""

    encoder: str | None  # None: questions were compared by their words.
    rows: int
    count: int
    noise_share: float
    sizes: dict[str, int]  # Clusters by their size.
    targets: list[int]  # Clustered rows by their target, in ten bins.
    within: Similarity | None  # None: there are no clusters.
    random: Similarity | None


@dataclass(frozen=True, slots=True)
class SystemResults:
    """Everything about one system on one dataset."""

    name: str
    dataset: str
    source: str
    n: int
    metrics: dict[str, Estimate]
    findings: list[Finding]
    buckets: dict[str, list[Bucket]]
    confusion: Confusion | None
    calibration: Calibration | None
    clusters: ClusterStatistics | None
    seen_in_training: int  # Rows that its calibrator was fitted on.
    calibrated: bool  # False: its confidences only rank.
    judge: JudgeCheck | None
    parts: PartMetrics | None
    escalation: Escalation | None
    documents: DocumentCoverage | None


@dataclass(frozen=True, slots=True)
class FeatureDistribution:
    """The mean and the quartiles of a numeric feature."""

    mean: float
    quartiles: list[float]  # The least value, the three quartiles and the greatest.


@dataclass(frozen=True, slots=True)
class FeatureSummary:
    """A feature's buckets, and the share of the dataset in each."""

    name: str
    title: str
    unit: str
    labels: list[str]  # Of its buckets. With a single one, no system has buckets for it.
    shares: list[float]
    spread: FeatureDistribution | None  # None: its values are names.
    is_own: bool  # It depends on the output, so systems differ in which items a bucket holds.


@dataclass(frozen=True, slots=True)
class TopicTile:
    """A bucket of the feature `topic`, and its place on a map where like topics lie near."""

    words: list[str]
    bucket: int
    row: int
    column: int


@dataclass(frozen=True, slots=True)
class Rank:
    """A system's row on the leaderboard."""

    system: str
    rank: int  # One more than the number of systems that clearly beat it.
    beats: list[str]


@dataclass(frozen=True, slots=True)
class PairedTest:
    """A test of the gap between two systems: the first one's main metric less the second's."""

    first: str
    second: str
    gap: Estimate
    p_value: float  # Corrected for the number of pairs.
    buckets: dict[str, list[Estimate]]


@dataclass(frozen=True, slots=True)
class Combination:
    """The figures of one way to combine the systems, such as a vote."""

    name: str
    metrics: dict[str, Estimate]
    gain: Estimate  # Its main metric, less that of the best system.


@dataclass(frozen=True, slots=True)
class ShownOutput:
    """What one system made of an example."""

    passages: list[Excerpt]
    score: float | None  # None: a span that only other systems found.
    failed: bool
    confidence: float | None
    withheld: bool
    cell: tuple[int, int] | None  # In the confusion matrix.


@dataclass(frozen=True, slots=True)
class ShownExample:
    """An item that the page shows, with every system's output for it."""

    id: str
    passages: list[Excerpt]
    outputs: list[ShownOutput]
    buckets: list[int | list[int]]  # By feature, and by system where it depends on the output.
    is_named: bool  # False: `id` is only its place in the file.
    columns: dict[str, str]  # The user's own, for the search and the download.


@dataclass(frozen=True, slots=True)
class DatasetResults:
    """Everything about one dataset, and how its systems compare."""

    name: str
    n: int  # Examples.
    items: int  # What is scored: the examples, or the gold spans or tokens in them.
    skipped: int
    metrics: list[Metric]  # The main one comes first.
    is_graded: bool  # False: no output is right or wrong, and the lowest quarter counts as failed.
    systems: list[str]
    features: list[FeatureSummary]
    topics: list[TopicTile]
    leaderboard: list[Rank]
    pairs: list[PairedTest]
    combinations: list[Combination]
    shared_errors: int
    examples: list[ShownExample]
    is_sampled: bool  # Only the examples ever are.
    has_labels: bool  # False: what counts as failed is what is doubtful.
    most_doubtful: list[ShownExample]  # Without labels, the attempts with the lowest confidence.
    scorings: list[PairedScorings]  # If all systems gave the same answers: each against the last.


@dataclass(frozen=True, slots=True)
class GridRow:
    """A system's row in the table of systems against datasets."""

    system: str
    scores: list[Estimate | None]  # The main metric on each dataset that it was run on.
    mean: float | None  # None: it was not run on all.


@dataclass(frozen=True, repr=False)
class Analysis:
    """All the results of a report. `Report` adds the ways to show and save them."""

    task: str
    title: str
    example: str  # What the task calls an example, and below it an item.
    item: str
    findings: list[Finding]  # The few that the page opens with.
    systems: list[SystemResults]  # In the order of their files.
    datasets: list[DatasetResults]
    grid: list[GridRow]


def systems_on(analysis: Analysis, dataset: DatasetResults) -> list[SystemResults]:
    """Return the systems that were run on a dataset."""
    return [system for system in analysis.systems if system.dataset == dataset.name]


def as_json(results: object, indent: int | None = None) -> str:
    """Write results as JSON that holds no "<", so that it can stand in a script element."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(
        results, default=_fields, ensure_ascii=False, indent=indent, separators=separators
    )
    # A file's name or a column can hold half of a surrogate pair, which UTF-8 cannot.
    return text.replace("<", "\\u003c").encode(errors="replace").decode()


def _fields(result: Any) -> dict[str, Any]:
    if isinstance(result, Excerpt):  # There are many, so leaving out what is empty saves bytes.
        rest = {name: getattr(result, name) for name in ("marked", "after", "sentences")}
        filled = {name: value for name, value in rest.items() if value}
        return {"title": result.title, "text": result.text, **filled}
    return {name: getattr(result, name) for name in result.__dataclass_fields__}
