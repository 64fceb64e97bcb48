"""Draw the learning curve in text."""

from collections.abc import Sequence

from knowwhen.calibrator.manifest import CurvePoint
from knowwhen.terminal.wrapping import wrap

BAR = 50
GAIN_WORTH_LABELS = 0.005


def draw_curve(points: Sequence[CurvePoint]) -> str:
    if len(points) < 2:
        return "There are too few rows to fit on half of them, and so no learning curve."
    lines = [f"  {'Labels':>7}  Brier  AUROC  {'0.5':<{BAR - 1}}1"]
    for own in points:
        bar = "#" * round(max(own.auroc - 0.5, 0) * 2 * BAR)
        lines.append(f"  {own.rows:>7,}  {own.brier:.3f}  {own.auroc:.3f}  {bar:.<{BAR}}")
    gain = points[-1].auroc - points[-2].auroc
    outlook = (
        "The next usually adds about as much, or a little less."
        if min(gain, points[-1].auroc - 0.5) >= GAIN_WORTH_LABELS  # Below 0.5, a gain is luck.
        else "Further signals are likely to buy more than further labels."
    )
    advice = f"The last doubling of the labels changed the AUROC by {gain:+.3f}. {outlook}"
    return "\n".join([*lines, "", wrap(advice)])
