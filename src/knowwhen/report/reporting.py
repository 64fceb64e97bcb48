"""`analyse`, which finds where systems fail, and the `Report` that it returns."""

import html
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from knowwhen.errors import InputError, setting
from knowwhen.evaluation.escalation import checked_prices
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.records.sources import Source
from knowwhen.report.analysis.analysing import ReportSettings, analyse_datasets
from knowwhen.report.analysis.buckets import MOST_LABELS
from knowwhen.report.analysis.columns import check_column
from knowwhen.report.analysis.datasets import AlignedDataset, load_datasets, split_dataset
from knowwhen.report.analysis.results import Analysis, as_json
from knowwhen.report.analysis.submissions import OutputSources, as_list, submissions, task_name
from knowwhen.report.analysis.topics import Embedder
from knowwhen.report.html.page import render_report
from knowwhen.report.html.summary import summarise
from knowwhen.report.tasks.registry import TASKS
from knowwhen.storage.files import StrPath, write_whole

NOTEBOOK_HEIGHT = 800


@dataclass(frozen=True, repr=False)
class Report(Analysis):
    """What `analyse` found. A notebook shows it as the page.

    Attributes:
        task: The task's name, such as "open-qa".
        title: The task's title on the page.
        example: What the task calls an example, such as "sentence".
        item: What it calls the thing that is scored, such as "span".
        findings: The few weak or overconfident slices that the page opens with.
        systems: The results of each file, in the order given: its `metrics`, `buckets`,
            `findings`, `confusion` and `calibration`, and the check of its `judge`.
        datasets: The results of each dataset: its `features`, `leaderboard`, paired tests
            (`pairs`), `combinations` and `examples`. Where the files are scorings of the same
            answers, `scorings` compares them. Without labels, `most_doubtful` lists answers.
        grid: Each system's main metric on every dataset, the best first.

    Example:
        >>> report = knowwhen.analyse("scored.jsonl", encoder=None)
        >>> report.task, report.systems[0].n
        ('open-qa', 100)
    """

    def save(self, path: StrPath) -> None:
        """Write the report as one HTML page that needs no network, or as JSON.

        Args:
            path: The file to write. If it ends in .json, it gets what `to_dict` returns.

        Raises:
            InputError: The file cannot be written.

        Example:
            >>> knowwhen.analyse("scored.jsonl", encoder=None).save("report.html")
        """
        path = Path(path)
        write_whole(path, json_of(self) if path.suffix.lower() == ".json" else page_of(self))

    def summary(self) -> str:
        """Describe the report as `knowwhen report` does in the terminal.

        Returns:
            The headline, a table of scores for each dataset, and the worst slices.

        Example:
            >>> report = knowwhen.analyse("scored.jsonl", encoder=None)
            >>> report.summary().startswith("Accuracy is")
            True
        """
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """Convert the results to plain dicts and lists.

        Returns:
            What `knowwhen report --json` writes.

        Example:
            >>> report = knowwhen.analyse("scored.jsonl", encoder=None)
            >>> report.to_dict()["datasets"][0]["n"]
            100
        """
        return dict(json.loads(as_json(self)))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="knowwhen report" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: {NOTEBOOK_HEIGHT}px; border: 0" '
            f'srcdoc="{html.escape(render_report(self))}"></iframe>'
        )


def analyse(
    data: OutputSources,
    *,
    task: str | None = None,
    gold: Source | Sequence[Source] | None = None,
    train: Source | Sequence[Source] | None = None,
    names: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    split_by: str | None = None,
    metric: str | None = None,
    by: Sequence[str] | None = None,
    cuts: Mapping[str, Sequence[float]] | None = None,
    group_by: str | None = None,
    skip_unaligned: bool = False,
    stem: bool = False,
    prices: Sequence[float] | None = None,
    encoder: StrPath | None = DEFAULT_ENCODER,
) -> Report:
    """Find where systems fail, how they compare, and whether their confidences are honest.

    For scored answers without labels, it finds the most doubtful ones and where they gather.

    `gold`, `train`, `names` and `datasets` are each given once for all systems, or as a list with
    one for each.

    Args:
        data: One system's outputs, as a path, a table or a list of rows. For several systems,
            a list of those, or a dict from their names to them.
        task: What the systems do, such as "ner" or "translation". By default, the task in a JSON
            file's header, or else "open-qa".
        gold: The inputs and their labels, if the outputs do not hold them.
        train: Training data, laid out as a gold file, for buckets of how familiar an input is.
        names: The systems' names. By default, those of their files.
        datasets: The name of the dataset that each system was run on. By default, files that
            share a gold file or most of their inputs are one dataset.
        split_by: A column, each of whose values makes a dataset.
        metric: The metric to rank and search by. By default, the task's first.
        by: The columns to bucket by. By default, all that suit.
        cuts: For numeric features, the values at which their buckets start.
        group_by: A column whose equal values mark rows that are resampled together.
        skip_unaligned: Leave out and count the examples that do not line up, instead of stopping.
        stem: Stem English words for ROUGE.
        prices: For rows with `fallback_correct`: what a call to the first model costs, and then
            one to the stronger.
        encoder: The sentence encoder that finds topics. With None they are found by shared words,
            which needs no download.

    Returns:
        The report, whose figures have 95% intervals.

    Raises:
        InputError: A file cannot be read, the files do not line up, or a setting does not suit
            them.

    Example:
        >>> rows = [
        ...     {"text": "A joy", "true_label": "good", "predicted_label": "good"},
        ...     {"text": "Not a joy", "true_label": "bad", "predicted_label": "good"},
        ... ]
        >>> report = knowwhen.analyse(rows, task="text-classification")
        >>> report.systems[0].metrics["accuracy"].value
        0.5
    """
    asked = submissions(data, names, datasets, gold, train)
    edges = {feature: _checked_cuts(feature, given) for feature, given in (cuts or {}).items()}
    name, costs = task_name(task, asked[0]), checked_prices(prices)
    if stem and "reference" not in TASKS[name].labels:
        raise InputError(
            f"{setting('stem')} is for ROUGE, which the task {name} lacks. Leave it out."
        )
    loaded = load_datasets(asked, TASKS[name], skip=skip_unaligned)
    _check_columns(loaded, as_list(by), group_by=group_by, split_by=split_by)
    if split_by is not None:
        is_several = len(loaded) > 1
        loaded = [part for whole in loaded for part in split_dataset(whole, split_by, is_several)]
    embedder = Embedder(None if encoder is None else str(encoder))
    settings = ReportSettings(
        TASKS[name], metric, as_list(by), edges, stem, group_by, embedder, costs
    )
    return Report(**vars(analyse_datasets(name, loaded, settings)))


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
    loaded: Sequence[AlignedDataset], by: Sequence[str], **in_first_file: str | None
) -> None:
    """Refuse settings that name a missing column.

    Any file may have a column of `by`. The others must be in each dataset's first file.
    """
    entries = [entry for data in loaded for system in data.systems for entry in system.entries]
    for column in by:
        check_column(entries, column, "by", loaded[0].systems[0].source)
    for first in (data.systems[0] for data in loaded):
        for argument, named in in_first_file.items():
            if named is not None:
                check_column(first.entries, named, argument, first.source)


def page_of(analysis: Analysis) -> bytes:
    """Return the content of a report's HTML file."""
    return render_report(analysis).encode(errors="replace")


def json_of(analysis: Analysis) -> bytes:
    """Return the content of a report's JSON file."""
    return f"{as_json(analysis, indent=1)}\n".encode()
