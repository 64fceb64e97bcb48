"""The typed results. `--json` writes them as they are, and the page only draws them."""

from dataclasses import dataclass
from typing import Literal

from knowwhen.evaluation.calibration import Calibration
from knowwhen.report.analysis.clusters import Clusters
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.task import Passage
from knowwhen.stats.intervals import Estimate

Standing = Literal["weak", "usual", "strong"]


@dataclass(frozen=True, slots=True)
class Honesty:
    """Calibration on those items of a bucket that have a confidence."""

    n: int
    confidence: float
    accuracy: Estimate
    ece: float


@dataclass(frozen=True, slots=True)
class Bucket:
    label: str
    n: int  # Gold items. Spans that a system made up lower its score, but are not counted here.
    metrics: dict[str, Estimate]
    standing: Standing  # Whether it differs from the other items by more than chance.
    calibration: Honesty | None


@dataclass(frozen=True, slots=True)
class Condition:
    feature: str
    buckets: list[int]
    phrase: str


@dataclass(frozen=True, slots=True)
class Finding:
    """A slice where a system does worse than elsewhere, or claims more than it does."""

    system: str
    dataset: str
    kind: Literal["weak", "overconfident"]
    conditions: list[Condition]
    n: int
    score: Estimate
    elsewhere: Estimate
    calibration: Honesty | None
    p_value: float  # Corrected for all the slices and systems that were tried.
    sentence: str


@dataclass(frozen=True, slots=True)
class Confusion:
    labels: list[str]
    counts: list[list[int]]  # A row for each true label, a column for each predicted one.


@dataclass(frozen=True, slots=True)
class System:
    """One file of outputs."""

    name: str
    dataset: str
    source: str
    n: int
    metrics: dict[str, Estimate]
    findings: list[Finding]
    buckets: dict[str, list[Bucket]]
    confusion: Confusion | None
    calibration: Calibration | None
    clusters: Clusters | None


@dataclass(frozen=True, slots=True)
class Spread:
    mean: float
    quartiles: list[float]  # The least value, the three quartiles and the greatest.


@dataclass(frozen=True, slots=True)
class FeatureSummary:
    name: str
    title: str
    unit: str
    labels: list[str]  # Of its buckets. With a single one, no system has buckets for it.
    shares: list[float]
    spread: Spread | None  # None: its values are names.
    is_own: bool  # It depends on the output, so systems differ in which items a bucket holds.


@dataclass(frozen=True, slots=True)
class Topic:
    """A bucket of the feature `topic`, and its place on a map where like topics lie near."""

    words: list[str]
    bucket: int
    row: int
    column: int


@dataclass(frozen=True, slots=True)
class Rank:
    system: str
    rank: int  # One more than the number of systems that clearly beat it.
    beats: list[str]


@dataclass(frozen=True, slots=True)
class Pair:
    """The main metric of the first system, less that of the second."""

    first: str
    second: str
    gap: Estimate
    p_value: float  # Corrected for the number of pairs.
    buckets: dict[str, list[Estimate]]


@dataclass(frozen=True, slots=True)
class Combination:
    name: str
    metrics: dict[str, Estimate]
    gain: Estimate  # Its main metric, less that of the best system.


@dataclass(frozen=True, slots=True)
class Output:
    """What one system made of an example."""

    passages: list[Passage]
    score: float | None  # None: a span that only other systems found.
    failed: bool
    confidence: float | None
    withheld: bool
    cell: tuple[int, int] | None  # In the confusion matrix.


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    passages: list[Passage]
    outputs: list[Output]
    buckets: list[int | list[int]]  # By feature, and by system where the feature is their own.


@dataclass(frozen=True, slots=True)
class Dataset:
    name: str
    n: int  # Examples.
    items: int  # What is scored: the examples, or the gold spans or tokens in them.
    skipped: int
    metrics: list[Metric]  # The main one comes first.
    is_graded: bool  # False: no output is right or wrong, and the lowest quarter counts as failed.
    systems: list[str]
    features: list[FeatureSummary]
    topics: list[Topic]
    leaderboard: list[Rank]
    pairs: list[Pair]
    combinations: list[Combination]
    shared_errors: int
    examples: list[Example]
    is_sampled: bool  # Only the examples ever are.


@dataclass(frozen=True, slots=True)
class GridRow:
    system: str
    scores: list[Estimate | None]  # The main metric on each dataset that it was run on.
    mean: float | None  # None: it was not run on all.


@dataclass(frozen=True, repr=False)
class Analysis:
    task: str
    title: str
    example: str  # What the task calls an example, and below it an item.
    item: str
    findings: list[Finding]  # The few that the page opens with.
    systems: list[System]  # In the order of their files.
    datasets: list[Dataset]
    grid: list[GridRow]


def systems_on(analysis: Analysis, dataset: Dataset) -> list[System]:
    return [system for system in analysis.systems if system.dataset == dataset.name]
