"""Draw analyses as one page that needs no network."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from knowwhen.analysis.calibration import SystemAnalysis, analyse
from knowwhen.analysis.clusters import ClusterAnalysis, Embedder
from knowwhen.analysis.evaluation import glossed
from knowwhen.analysis.scored import read_scored
from knowwhen.calibrators import DEFAULT_ENCODER
from knowwhen.errors import InputError
from knowwhen.files import StrPath, check_distinct, check_writable, write_whole
from knowwhen.records.record import Record
from knowwhen.records.sources import Source
from knowwhen.report.rendering import write_page
from knowwhen.report.verdict import plain_verdict
from knowwhen.text.choices import chosen_option
from knowwhen.text.words import without_middle

LONGEST_SHOWN = 600
GAP_AT_DEEPEST_COLOUR = 0.35
DEEPEST_COLOUR = 0.6  # Dark text stays readable on it.


def write_report(
    data: Source | Mapping[str, Source],
    path: StrPath,
    *,
    group_by: str | None = None,
    encoder: StrPath | None = DEFAULT_ENCODER,
) -> None:
    """Write the report on scored, graded rows. A dict of sources by name compares several.

    The `encoder` finds topics. With None they are found by shared words, with no download.
    """
    if isinstance(data, Mapping):
        sources = data
    else:
        sources = {Path(data).name if isinstance(data, str | os.PathLike) else "Answers": data}
    _report(sources, Path(path), None, group_by, None if encoder is None else str(encoder))


def report_files(
    paths: list[Path],
    output: Path,
    json_path: Path | None,
    group_by: str | None,
    encoder: str | None,
) -> list[SystemAnalysis]:
    """Report on files, each under its name, or its whole path where names are alike."""
    distinct = len({path.name for path in paths}) == len(paths)
    sources = {path.name if distinct else str(path): path for path in paths}
    return _report(sources, output, json_path, group_by, encoder)


def _report(
    sources: Mapping[str, Source],
    output: Path,
    json_path: Path | None,
    group_by: str | None,
    encoder: str | None,
) -> list[SystemAnalysis]:
    if not sources:
        raise InputError("There is nothing to report on. Give at least one set of scored rows.")
    outputs = [output, *([json_path] if json_path else [])]
    check_distinct([Path(s) for s in sources.values() if isinstance(s, str | os.PathLike)], outputs)
    for path in outputs:
        check_writable(path)
    scored = {name: read_scored(source, group_by) for name, source in sources.items()}
    embedder = Embedder(encoder)
    systems = [analyse(name, rows, embedder) for name, rows in scored.items()]
    _write_page(systems, output)
    if json_path:
        _write_json(systems, json_path)
    return systems


def _write_page(systems: list[SystemAnalysis], path: Path) -> None:
    write_page(
        "report",
        path,
        {"spelled_out": _spelled_out, "shorten": _shorten, "tile_colour": _tile_colour},
        systems=systems,
        verdicts=[plain_verdict(system) for system in systems],
        figures=[glossed(system.evaluation) for system in systems],
        charts=[_chart_data(system) for system in systems],
    )


def _write_json(systems: list[SystemAnalysis], path: Path) -> None:
    described = []
    for system in systems:
        metrics = system.evaluation.to_dict()
        described.append(
            {"name": system.name, "n": metrics.pop("n"), "metrics": metrics, **_chart_data(system)}
        )
    write_whole(path, f"{json.dumps({'systems': described}, indent=1)}\n".encode())


def _chart_data(system: SystemAnalysis) -> dict[str, Any]:
    return {
        "reliability": [asdict(part) for part in system.reliability],
        "histogram": [asdict(part) for part in system.histogram],
        "cuts": [asdict(cut) for cut in system.cuts],
        "threshold": system.threshold,
        "clusters": system.clusters and _cluster_data(system.clusters),
    }


def _cluster_data(clusters: ClusterAnalysis) -> dict[str, Any]:
    """Examples are given by their ids."""
    topics = [
        asdict(replace(topic, examples=[])) | {"examples": [row.key for row in topic.examples]}
        for topic in clusters.topics
    ]
    return asdict(replace(clusters, topics=[])) | {"topics": topics}


def _tile_colour(accuracy: float, overall: float) -> str:
    """White at the file's accuracy, deepening to orange below it and to blue above."""
    depth = min(abs(accuracy - overall) / GAP_AT_DEEPEST_COLOUR, 1) * DEEPEST_COLOUR
    return (
        f"color-mix(in srgb, var(--{'wrong' if accuracy < overall else 'right'}) {depth:.0%}, #fff)"
    )


def _spelled_out(text: str, record: Record) -> str:
    """Follow an option's letter with the option, as the page does not list the choices."""
    option = chosen_option(text, record.choices) if record.choices else None
    if (
        option is None
        or record.choices[option] in text.strip()[1:]
        or record.choices[option] == text
    ):
        return text
    return f"{text.rstrip('.:')}: {record.choices[option]}"


def _shorten(text: str) -> str:
    return without_middle(text, LONGEST_SHOWN, " […] ")
