"""The choices that apply to every dataset of a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from knowwhen.report.analysis.embedding import Embedder
from knowwhen.report.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Settings:
    task: Task
    metric: str | None
    by: Sequence[str]
    cuts: Mapping[str, Sequence[float]]
    stem: bool
    group_by: str | None
    embedder: Embedder
    level: float  # The chance of a false finding that each system is allowed.
    example_bytes: int  # For each dataset.
