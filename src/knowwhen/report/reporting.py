"""The report as Python users and the command get it."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.records.sources import Source
from knowwhen.report.analysis.analysing import analyse_systems
from knowwhen.report.analysis.encoding import as_json
from knowwhen.report.analysis.results import Analysis
from knowwhen.report.analysis.sources import Sources, submissions, texts
from knowwhen.report.html.page import render_report
from knowwhen.report.html.summary import summarise
from knowwhen.storage.files import StrPath, write_whole

NOTEBOOK_HEIGHT = 800


@dataclass(frozen=True, repr=False)
class Report(Analysis):
    """What `analyse` found. A notebook shows it as the page."""

    def save(self, path: StrPath) -> None:
        """Write the page, or the results as JSON if the path ends in .json."""
        path = Path(path)
        write_whole(path, (json_of if path.suffix.lower() == ".json" else page_of)(self))

    def summary(self) -> str:
        """Return what `knowwhen report` prints."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """Return what `knowwhen report --json` writes."""
        return dict(json.loads(as_json(self)))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="knowwhen report" sandbox="allow-scripts" style="width: 100%; height: '
            f'{NOTEBOOK_HEIGHT}px; border: 0" srcdoc="{html.escape(render_report(self))}"></iframe>'
        )


def analyse(
    data: Sources,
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
    encoder: StrPath | None = DEFAULT_ENCODER,
) -> Report:
    """Find where systems fail. `data` is one system's outputs, or a list or dict of several.

    The `encoder` finds topics. With None they are found by shared words, with no download.
    """
    analysis = analyse_systems(
        submissions(data, names, datasets, gold, train),
        task=task,
        metric=metric,
        by=texts(by),
        cuts=cuts or {},
        split_by=split_by,
        group_by=group_by,
        skip_unaligned=skip_unaligned,
        stem=stem,
        encoder=None if encoder is None else str(encoder),
    )
    return Report(**vars(analysis))


def page_of(analysis: Analysis) -> bytes:
    return render_report(analysis).encode(errors="replace")


def json_of(analysis: Analysis) -> bytes:
    return f"{as_json(analysis, indent=1)}\n".encode()
