"""From the files that a user names to the results of a report."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from statistics import fmean

from knowwhen.analysis.embedding import Embedder
from knowwhen.analysis.systems.bucketing import MOST_LABELS
from knowwhen.analysis.systems.datasets import load_datasets
from knowwhen.analysis.systems.findings import MOST_FINDINGS
from knowwhen.analysis.systems.results import Analysis, Dataset, Finding, GridRow, System
from knowwhen.analysis.systems.settings import Settings
from knowwhen.analysis.systems.sources import Submission, task_name
from knowwhen.analysis.systems.study import study
from knowwhen.analysis.tasks import TASKS
from knowwhen.errors import InputError

CHANCE_OF_A_FALSE_FINDING = 0.05
EXAMPLE_BYTES = 3_500_000


def analyse_systems(
    asked: Sequence[Submission],
    *,
    task: str | None,
    metric: str | None,
    by: Sequence[str],
    cuts: Mapping[str, Sequence[float]],
    split_by: str | None,
    group_by: str | None,
    skip_unaligned: bool,
    stem: bool,
    encoder: str | None,
) -> Analysis:
    _check_cuts(cuts)
    name = task_name(task, asked[0])
    chosen = TASKS[name]
    if stem and "reference" not in chosen.labels:
        raise InputError(f"--stem is for ROUGE, which the task {name} lacks. Leave it out.")
    loaded = load_datasets(asked, chosen, split_by=split_by, skip=skip_unaligned)
    level = CHANCE_OF_A_FALSE_FINDING / sum(len(data.members) for data in loaded)
    settings = Settings(
        chosen,
        metric,
        by,
        cuts,
        stem,
        group_by,
        Embedder(encoder),
        level,
        EXAMPLE_BYTES // len(loaded),
    )
    datasets = []
    numbered: list[tuple[int, System]] = []
    for data in loaded:
        dataset, own = study(data, settings)
        datasets.append(dataset)
        numbered += zip((member.number for member in data.members), own, strict=True)
    systems = [system for _, system in sorted(numbered, key=lambda pair: pair[0])]
    nouns = chosen.title, chosen.example, chosen.item
    return Analysis(name, *nouns, _opening(systems), systems, datasets, _grid(systems, datasets))


def _check_cuts(cuts: Mapping[str, Sequence[float]]) -> None:
    for name, edges in cuts.items():
        is_numbers = all(isinstance(edge, int | float) and math.isfinite(edge) for edge in edges)
        if not is_numbers or not 0 < len(edges) < MOST_LABELS:
            raise InputError(
                f"The cuts of {name!r} are not 1 to {MOST_LABELS - 1} numbers. Give the values at "
                "which buckets start, like question_length=10,20."
            )


def _opening(systems: Sequence[System]) -> list[Finding]:
    """Every system's worst slice comes before any system's second."""
    rounds = (filter(None, own) for own in zip_longest(*(system.findings for system in systems)))
    ordered = [own for some in rounds for own in sorted(some, key=lambda own: own.p_value)]
    return ordered[:MOST_FINDINGS]


def _grid(systems: Sequence[System], datasets: Sequence[Dataset]) -> list[GridRow]:
    main = datasets[0].metrics[0]
    found = {(system.name, system.dataset): system.metrics[main.name] for system in systems}
    rows = []
    for name in dict.fromkeys(system.name for system in systems):
        scores = [found.get((name, dataset.name)) for dataset in datasets]
        values = [score.value for score in scores if score and score.value is not None]
        rows.append(GridRow(name, scores, fmean(values) if len(values) == len(scores) else None))
    sign = 1 if main.better == "lower" else -1
    return sorted(rows, key=lambda row: math.inf if row.mean is None else sign * row.mean)
