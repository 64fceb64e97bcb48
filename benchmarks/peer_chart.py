"""The chart of `peers.py`: a row for each tool on each track, and a panel for each figure."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from peer_tables import OURS, Result, Summary, contests, rounded, summarise

COLOURS = {OURS: "#0072b2", "UQLM": "#d55e00", "LM-Polygraph": "#009e73"}


@dataclass(frozen=True)
class Panel:
    title: str
    value: Callable[[Summary], float]
    label: Callable[[float], str]
    scale: str = "linear"


PANELS = [
    Panel("AUROC\nhigher is better", lambda s: s.auroc, "{:.3f}".format),
    Panel("Brier score\nlower is better", lambda s: s.brier, "{:.3f}".format),
    Panel("ECE\nlower is better", lambda s: s.ece, "{:.3f}".format),
    Panel("Coverage at 20% risk\nhigher is better", lambda s: s.coverages[-1], "{:.0%}".format),
    Panel("Rows a CPU second\nlog scale", lambda s: s.rows_a_second, rounded, "log"),
]


def draw(results: list[Result], path: Path) -> None:
    labels: list[str] = []
    dots: dict[int, tuple[Summary, str]] = {}
    for title, tools in contests(results):
        labels.append(title)
        for tool, runs in tools.items():
            colour = next(COLOURS[name] for name in COLOURS if tool.startswith(name))
            dots[len(labels)] = summarise(runs), colour
            labels.append(tool)

    figure = Figure(figsize=(12, 0.8 + 0.25 * len(labels)), layout="constrained")
    all_axes = figure.subplots(1, len(PANELS), sharey=True)
    for axes, panel in zip(all_axes, PANELS, strict=True):
        for row, (summary, colour) in dots.items():
            point = panel.value(summary), row
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
            axes.scatter(*point, color=colour)
            axes.annotate(panel.label(point[0]), point, (6, -3), textcoords="offset points", size=8)
        axes.set_title(panel.title, size=10)
        axes.set_xscale(panel.scale)
        axes.margins(x=0.3)
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    all_axes[0].set_yticks(range(len(labels)), labels, size=9)
    all_axes[0].set_ylim(len(labels) - 0.4, -0.5)
    for row, label in enumerate(all_axes[0].get_yticklabels()):
        label.set_fontweight("normal" if row in dots else "bold")
    figure.savefig(path, dpi=120)
