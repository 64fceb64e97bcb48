"""Draw analyses as one page that needs no network."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from knowwhen.analysis.calibration import SystemAnalysis, analyse
from knowwhen.analysis.evaluation import glossed
from knowwhen.analysis.scored import read_scored
from knowwhen.errors import InputError
from knowwhen.files import StrPath, check_distinct, check_writable, write_whole
from knowwhen.records.record import Record
from knowwhen.records.sources import Source
from knowwhen.report.verdict import plain_verdict
from knowwhen.text.choices import chosen_option
from knowwhen.text.words import without_middle
from knowwhen.version import __version__

LONGEST_SHOWN = 600


def write_report(
    data: Source | Mapping[str, Source], path: StrPath, *, group_by: str | None = None
) -> None:
    """Write the report on scored, graded rows. A dict of sources by name compares several."""
    if isinstance(data, Mapping):
        sources = data
    else:
        sources = {Path(data).name if isinstance(data, str | os.PathLike) else "Answers": data}
    _report(sources, Path(path), None, group_by)


def report_files(
    paths: list[Path], output: Path, json_path: Path | None, group_by: str | None
) -> list[SystemAnalysis]:
    """Report on files, each under its name, or its whole path where names are alike."""
    distinct = len({path.name for path in paths}) == len(paths)
    sources = {path.name if distinct else str(path): path for path in paths}
    return _report(sources, output, json_path, group_by)


def _report(
    sources: Mapping[str, Source], output: Path, json_path: Path | None, group_by: str | None
) -> list[SystemAnalysis]:
    if not sources:
        raise InputError("There is nothing to report on. Give at least one set of scored rows.")
    outputs = [output, *([json_path] if json_path else [])]
    check_distinct([Path(s) for s in sources.values() if isinstance(s, str | os.PathLike)], outputs)
    for path in outputs:
        check_writable(path)
    systems = [analyse(name, read_scored(source, group_by)) for name, source in sources.items()]
    _write_page(systems, output)
    if json_path:
        _write_json(systems, json_path)
    return systems


def _write_page(systems: list[SystemAnalysis], path: Path) -> None:
    assets = files("knowwhen.report") / "assets"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(spelled_out=_spelled_out, shorten=_shorten)
    page = environment.from_string((assets / "page.html").read_text("utf-8")).render(
        systems=systems,
        verdicts=[plain_verdict(system) for system in systems],
        figures=[glossed(system.evaluation) for system in systems],
        charts=[_chart_data(system) for system in systems],
        style=(assets / "page.css").read_text("utf-8"),
        script=(assets / "page.js").read_text("utf-8"),
        plotly=get_plotlyjs(),
        version=__version__,
    )
    write_whole(path, page.encode(errors="replace"))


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
    }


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
