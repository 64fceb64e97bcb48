"""From the files that a user names to the results of a report."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product, zip_longest
from statistics import fmean

import numpy as np

from knowwhen.errors import InputError, warn
from knowwhen.report.analysis.bucketing import MOST_LABELS
from knowwhen.report.analysis.columns import check_column
from knowwhen.report.analysis.datasets import LinedUp, load_datasets, split
from knowwhen.report.analysis.embedding import Embedder
from knowwhen.report.analysis.findings import MOST_FINDINGS
from knowwhen.report.analysis.results import Analysis, Dataset, Finding, GridRow, System
from knowwhen.report.analysis.settings import Settings
from knowwhen.report.analysis.sources import Submission, task_name
from knowwhen.report.analysis.study import study
from knowwhen.report.tasks import TASKS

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
    edges = {feature: _checked_cuts(feature, own) for feature, own in cuts.items()}
    name = task_name(task, asked[0])
    chosen = TASKS[name]
    if stem and "reference" not in chosen.labels:
        raise InputError(f"--stem is for ROUGE, which the task {name} lacks. Leave it out.")
    loaded = load_datasets(asked, chosen, skip=skip_unaligned)
    _check_columns(loaded, by, {"--group-by": group_by, "--split-by": split_by})
    if split_by is not None:
        loaded = [part for whole in loaded for part in split(whole, split_by, len(loaded) > 1)]
    settings = Settings(
        task=chosen,
        metric=metric,
        by=by,
        cuts=edges,
        stem=stem,
        group_by=group_by,
        embedder=Embedder(encoder),
        level=CHANCE_OF_A_FALSE_FINDING / sum(len(data.members) for data in loaded),
        example_bytes=EXAMPLE_BYTES // len(loaded),
    )
    datasets, systems = _study_all(loaded, settings)
    nouns = chosen.title, chosen.example, chosen.item
    return Analysis(name, *nouns, _opening(systems), systems, datasets, _grid(systems, datasets))


def _study_all(loaded: Sequence[LinedUp], settings: Settings) -> tuple[list[Dataset], list[System]]:
    datasets, empty = [], []
    numbered: list[tuple[int, System]] = []
    for data in loaded:
        if studied := study(data, settings):
            datasets.append(studied[0])
            numbered += zip((member.number for member in data.members), studied[1], strict=True)
        else:
            empty.append(f"{data.name} has no {settings.task.item} to score")
    if not datasets:
        raise InputError(f"{empty[0]}. Check the files and --task.")
    for problem in empty:
        warn(f"{problem}, and is left out.")
    return datasets, [system for _, system in sorted(numbered, key=lambda pair: pair[0])]


def _checked_cuts(feature: str, given: Sequence[float]) -> list[float]:
    with suppress(TypeError, ValueError):
        edges = np.asarray(given, dtype=np.float64).ravel()
        if np.isfinite(edges).all() and 0 < len(edges) < MOST_LABELS:
            return list(edges.tolist())
    raise InputError(
        f"The cuts of {feature!r} are not 1 to {MOST_LABELS - 1} numbers. Give the values at which "
        "buckets start, like question_length=10,20."
    )


def _check_columns(
    loaded: Sequence[LinedUp], by: Sequence[str], of_the_first: Mapping[str, str | None]
) -> None:
    """Any file may have a column to bucket by. Groups and parts go by each dataset's first."""
    everything = [entry for data in loaded for member in data.members for entry in member.entries]
    for column in by:
        check_column(everything, column, "--by", loaded[0].members[0].source)
    for data, (flag, named) in product(loaded, of_the_first.items()):
        if named is not None:
            check_column(data.members[0].entries, named, flag, data.members[0].source)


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
