"""The tables of `peers.py`, from the confidences and costs that its runners kept."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from common import print_header, print_row
from tracks import TRACKS

import knowwhen
from knowwhen.records.record import Row
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.estimates import estimate_auroc, estimate_brier
from knowwhen.stats.intervals import Estimate, bootstrap
from knowwhen.stats.metrics import answered_and_errors, auroc, brier, ece

OURS, NO_LABELS = "knowwhen", "no labels"
RISKS = (0.1, 0.2)
# The method that passes each signal through unchanged.
RAW_SIGNALS = {
    "answer_probability": "likelihood",
    "stated_confidence": "verbalized",
    "samples": "agreement",
}


@dataclass(frozen=True)
class Log:
    """A log as one track shows it. The test labels stay apart from the rows."""

    track: str
    name: str
    folder: Path
    train: list[Row]
    test: list[Row]
    labels: list[bool]

    @property
    def has_labels(self) -> bool:
        """Without labels, scores only rank, so they have no Brier score or ECE."""
        return self.track != NO_LABELS

    @property
    def correct(self) -> Bools:
        return np.array(self.labels)


@dataclass(frozen=True)
class Result:
    tool: str
    log: Log
    confidence: Floats
    row_seconds: float
    megabytes: float
    extra_calls: float
    settings: str
    installed_megabytes: float


@dataclass(frozen=True)
class Summary:
    """One tool on several logs. Each log counts the same."""

    auroc: float
    brier: float
    ece: float
    coverages: list[float]
    extra_calls: float
    rows_a_second: float
    megabytes: float
    installed_megabytes: float


def read_results(log: Log, path: Path, installed: Path) -> Iterator[Result]:
    for tool, kept in json.loads(path.read_text()).items() if path.exists() else ():
        size = json.loads(installed.read_text())["megabytes"]
        kept["confidence"] = np.array(kept["confidence"])
        yield Result(tool, log, **kept, installed_megabytes=size)


def coverage(confidence: Floats, correct: Bools, risk: float) -> float:
    """Return the largest share of rows that a threshold lets through with at most this risk."""
    answered, errors = answered_and_errors(confidence, correct, np.unique(confidence))
    return float(answered[errors <= risk * answered].max(initial=0) / len(correct))


def summarise(results: list[Result]) -> Summary:
    def mean(metric, *settings: float) -> float:
        return float(np.mean([metric(r.confidence, r.log.correct, *settings) for r in results]))

    return Summary(
        auroc=mean(auroc),
        brier=mean(brier) if results[0].log.has_labels else math.nan,
        ece=mean(ece) if results[0].log.has_labels else math.nan,
        coverages=[mean(coverage, risk) for risk in RISKS],
        extra_calls=fmean(result.extra_calls for result in results),
        rows_a_second=1 / fmean(result.row_seconds for result in results),
        # Logs share a process, whose later peaks include fitting and shortcuts.
        megabytes=min(result.megabytes for result in results),
        installed_megabytes=results[0].installed_megabytes,
    )


def contests(results: list[Result]) -> Iterator[tuple[str, dict[str, list[Result]]]]:
    """Yield a title and each tool's results, for each set of logs on which some tool ran.

    A tool that ran on a part of a track thus meets the others on that part alone.
    """
    for track in dict.fromkeys(result.log.track for result in results):
        tools: dict[str, dict[str, Result]] = {}
        for result in results:
            if result.log.track == track:
                tools.setdefault(result.tool, {})[result.log.name] = result
        sets = sorted(dict.fromkeys(map(tuple, tools.values())), key=len, reverse=True)
        for names in sets:
            title = track if names == sets[0] else f"{track}: {', '.join(names)}"
            entered = (tool for tool in tools if tools[tool].keys() >= set(names))
            yield title, {tool: [tools[tool][name] for name in names] for tool in entered}


def rounded(speed: float) -> str:
    """Keep two digits, which is as many as a timing has."""
    return f"{float(f'{speed:.2g}'):,.0f}"


def print_comparison(results: list[Result]) -> None:
    print_header(
        "Track",
        "Tool",
        "AUROC",
        "Brier",
        "ECE",
        *(f"Coverage at {risk:.0%} risk" for risk in RISKS),
        "Extra LLM calls",
        "Rows a second",
        "Peak memory",
        "Installed",
    )
    for title, tools in contests(results):
        for tool, runs in tools.items():
            summary = summarise(runs)
            print_row(
                title,
                tool,
                summary.auroc,
                summary.brier,
                summary.ece,
                *(f"{share:.0%}" for share in summary.coverages),
                f"{summary.extra_calls:.2g}",
                rounded(summary.rows_a_second),
                # On a part of a track, the peak may come from earlier logs or from shortcuts.
                f"{summary.megabytes:,.0f} MB" if title == runs[0].log.track else "-",
                f"{summary.installed_megabytes:,.0f} MB",
            )
    print_leads(results)


def print_leads(results: list[Result]) -> None:
    """Set knowwhen against the peer that does best on each figure, and against cosine's speed."""
    shared = [(title, tools) for title, tools in contests(results) if {OURS} < tools.keys()]
    if shared:
        print()
        titles = "AUROC above the best peer's", "Brier below the best peer's"
        print_header("Track", *titles, "Speed against UQLM's cosine")
    for title, tools in shared:
        ours = tools.pop(OURS)
        peers = {tool: summarise(runs) for tool, runs in tools.items()}
        sharpest = max(peers, key=lambda tool: peers[tool].auroc)
        closest = min(peers, key=lambda tool: peers[tool].brier)
        speed = "-"
        if cosine := peers.get("UQLM's cosine alone"):
            speed = f"{summarise(ours).rows_a_second / cosine.rows_a_second:.1f} times"
        below = difference(brier, tools[closest], ours) if ours[0].log.has_labels else "-"
        print_row(title, difference(auroc, ours, tools[sharpest]), below, speed)


def difference(metric, first: list[Result], second: list[Result]) -> Estimate:
    """Subtract two means over logs. A question is resampled as one, in all logs that share it."""
    log_of_row = np.concatenate([np.full(len(r.confidence), n) for n, r in enumerate(first)])
    correct = np.concatenate([result.log.correct for result in first])
    a, b = (np.concatenate([result.confidence for result in side]) for side in (first, second))

    def mean_gap(rows: Ints) -> float:
        parts = (rows[log_of_row[rows] == number] for number in range(len(first)))
        gaps = [metric(a[part], correct[part]) - metric(b[part], correct[part]) for part in parts]
        return float(np.mean(gaps))

    return bootstrap(mean_gap, questions([row for result in first for row in result.log.test]))


def questions(rows: list[Row]) -> Ints:
    return np.unique([row["question"].strip().lower() for row in rows], return_inverse=True)[1]


def print_logs(results: list[Result]) -> None:
    """Print a table for each tool, with a row for each log."""
    results = [result for result in results if result.log.track in TRACKS]
    for tool in dict.fromkeys(result.tool for result in results):
        print(f"{tool}:\n")
        titles = ["AUROC", "ECE", "Brier", "Constant's Brier", "Best raw signal's AUROC"]
        print_header("Track", "Log", *titles, *([] if tool == OURS else ["Settings"]))
        runs = [result for result in results if result.tool == tool]
        for track in dict.fromkeys(result.log.track for result in runs):
            print_track([result for result in runs if result.log.track == track])
        print()


def print_track(results: list[Result]) -> None:
    track, shows_settings = results[0].log.track, results[0].tool != OURS
    baselines = [[constant_brier(result.log), *best_raw_auroc(result.log)] for result in results]

    def print_figures(name: str, figures: list[object], baseline: list[float], note: str) -> None:
        print_row(track, name, *figures, *[*baseline, "-"][:2], *([note] if shows_settings else []))

    for result, baseline in zip(results, baselines, strict=True):
        scored = result.confidence, result.log.correct
        groups = questions(result.log.test)
        figures = [estimate_auroc(*scored, groups), ece(*scored), estimate_brier(*scored, groups)]
        print_figures(result.log.name, figures, baseline, result.settings)
    if len(results) > 1:
        mean = summarise(results)
        means = list(np.mean(baselines, axis=0))
        print_figures("**mean**", [mean.auroc, mean.ece, mean.brier], means, "-")


def constant_brier(log: Log) -> float:
    accuracy = np.mean([row["correct"] for row in log.train])
    return brier(np.full(len(log.test), accuracy), log.correct)


def best_raw_auroc(log: Log) -> list[float]:
    """Return the highest AUROC of any one signal on the test rows, if the track shows any."""
    figures = []
    for field, method in RAW_SIGNALS.items():
        if any(field in row for row in log.train):
            scored = knowwhen.fit(log.train, method=method).score_rows(log.test)
            figures.append(auroc(np.array([row["confidence"] for row in scored]), log.correct))
    return sorted(figures)[-1:]
