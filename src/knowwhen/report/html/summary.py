"""A report in plain sentences, for its page and the terminal: headlines, and verdicts."""

from dataclasses import dataclass
from typing import Literal

from knowwhen.errors import count
from knowwhen.evaluation.calibration import Calibration
from knowwhen.report.analysis.results import Analysis, DatasetResults, Finding, systems_on
from knowwhen.terminal.tables import Cell, Table, table_as_text
from knowwhen.terminal.wrapping import wrap

NO_FINDING = "No slice is worse than chance would explain."

NEGLIGIBLE_GAP, TOLERABLE_GAP = 0.02, 0.05
# When the interval of the gap reaches this far, a small gap may be luck.
UNCERTAIN_GAP = 0.12
STRENGTHS = ((0.8, "well"), (0.7, "fairly well"), (0.0, "only weakly"))
NO_ONE_THRESHOLD = (
    " These decisions follow no single threshold, as when each topic has its own or a cascade ran "
    "out of samples, so the slider below cannot show them."
)

Tone = Literal["good", "mixed", "bad"]


def headline(analysis: Analysis) -> str:
    """Return the sentence that opens a report."""
    if len(analysis.datasets) == 1:
        return dataset_headline(analysis, analysis.datasets[0])
    systems = count(len(analysis.grid), "system")
    datasets = count(len(analysis.datasets), "dataset")
    return f"{analysis.title}: {systems} on {datasets}."


def dataset_headline(analysis: Analysis, dataset: DatasetResults) -> str:
    """Say how the only system scores on a dataset, or which one leads and how clearly."""
    main, (first, *others) = dataset.metrics[0], dataset.leaderboard
    best = next(system for system in systems_on(analysis, dataset) if system.name == first.system)
    score, size = main.shown(best.metrics[main.name].value), count(dataset.items, analysis.item)
    if not others:
        return f"{main.title} is {score} on {size}."
    if tied := _tied_with(first.system, dataset):
        return f"{' and '.join([first.system, *tied])} tie for the lead on {main.noun}, at {score}."
    lead = f"{first.system} leads on {main.noun}, at {score}"
    unbeaten = [row.system for row in others if row.system not in first.beats]
    if not unbeaten:
        beaten = "every other system" if len(others) > 1 else others[0].system
        return f"{lead}, clearly ahead of {beaten}."
    named = count(len(unbeaten), "other system") if len(unbeaten) > 1 else unbeaten[0]
    return f"{lead}, but its lead over {named} may be chance."


def _tied_with(name: str, dataset: DatasetResults) -> list[str]:
    ties = [{pair.first, pair.second} for pair in dataset.pairs if pair.gap.value == 0]
    return [other for other in dataset.systems if other != name and {name, other} in ties]


def whose(analysis: Analysis, finding: Finding) -> str:
    """Name a finding's system and dataset, as far as there are several."""
    names = [finding.system] if len(analysis.grid) > 1 else []
    if len(analysis.datasets) > 1:
        names.append(finding.dataset)
    return " on ".join(names)


def summarise(analysis: Analysis) -> str:
    """Return the text that `knowwhen report` prints."""
    blocks = [wrap(headline(analysis))]
    blocks += [table_as_text(_scores(analysis, dataset)) for dataset in analysis.datasets]
    bullets = []
    for finding in analysis.findings:
        subject = whose(analysis, finding)
        text = f"{subject}: {finding.sentence}" if subject else finding.sentence
        bullets.append(wrap(f"- {text}", "  "))
    blocks.append("\n".join(bullets) or NO_FINDING)
    verdicts = [
        wrap(f"{system.source}: {plain_verdict(system.calibration).headline}")
        for system in analysis.systems
        if system.calibration and len(analysis.datasets) == 1
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(verdicts)]))


def _scores(analysis: Analysis, dataset: DatasetResults) -> Table:
    """Return a dataset's leaderboard as a table."""
    systems = {system.name: system for system in systems_on(analysis, dataset)}
    main, *others = dataset.metrics
    rows = []
    for place in dataset.leaderboard:
        figures = systems[place.system].metrics
        interval = main.interval(figures[main.name])
        first = Cell(main.shown(figures[main.name].value), f"({interval})" if interval else "")
        rest = (Cell(metric.shown(figures[metric.name].value)) for metric in others)
        rows.append([Cell(place.system), first, *rest])
    title = f"{dataset.name}: {count(dataset.n, analysis.example)}"
    if dataset.skipped:
        title += f", and {dataset.skipped:,} left out"
    return Table(title, ["System", *(metric.title for metric in dataset.metrics)], rows, None, [])


@dataclass(frozen=True, slots=True)
class PlainVerdict:
    """A judgement of a system's confidences: one sentence, and the figures behind it."""

    tone: Tone
    headline: str
    details: list[str]


def plain_verdict(calibration: Calibration) -> PlainVerdict:
    """Judge whether confidences are calibrated, and whether they tell right from wrong."""
    tone, sentence = _judge(calibration)
    details = [_on_honesty(calibration), _on_ranking(calibration), _on_abstention(calibration)]
    return PlainVerdict(tone, sentence, [detail for detail in details if detail])


def _judge(calibration: Calibration) -> tuple[Tone, str]:
    """Return the tone and the headline of a verdict, from the intervals of ECE and AUROC."""
    ece, auroc = calibration.evaluation.ece, calibration.evaluation.auroc
    if auroc.high is not None and auroc.high < 0.5:
        return "bad", "These confidences point the wrong way: wrong answers get the higher ones."
    if (ece.low or 0) > NEGLIGIBLE_GAP and (ece.value or 0) > TOLERABLE_GAP:
        bias = calibration.mean_confidence - (calibration.evaluation.accuracy.value or 0)
        fault = "too high in places, too low in others"
        if abs(bias) > (ece.value or 0) / 2:
            fault = "too high" if bias > 0 else "too low"
        return "bad", f"Do not take these confidences at face value: they are {fault}."
    beats_chance = auroc.low is not None and auroc.low > 0.5
    strength = next(words for least, words in STRENGTHS if (auroc.value or 0) >= least)
    if ece.high is None or ece.high > UNCERTAIN_GAP or (ece.value or 0) > TOLERABLE_GAP:
        if beats_chance:
            return "mixed", (
                f"These confidences tell right answers from wrong {strength}, but it would take "
                "more answers to tell whether they are honest."
            )
        return "mixed", "It would take more answers to tell whether these confidences are honest."
    if auroc.value is None:
        return "mixed", "These confidences look honest, but every answer has the same grade."
    if not beats_chance:
        return "mixed", "These confidences are honest, but no better than a constant."
    tone: Tone = "mixed" if strength == STRENGTHS[-1][1] else "good"
    return tone, f"These confidences are honest, and tell right answers from wrong {strength}."


def _on_honesty(calibration: Calibration) -> str:
    figures = calibration.evaluation
    return (
        f"The model is right on {figures.accuracy.value:.0%} of {count(figures.n, 'answer')}, at "
        f"an average confidence of {calibration.mean_confidence:.0%}. A confidence is typically "
        f"{100 * (figures.ece.value or 0):.1f} points away from the share of such answers that "
        "are right."
    )


def _on_ranking(calibration: Calibration) -> str:
    auroc = calibration.evaluation.auroc.value
    if auroc is None:
        return "AUROC is undefined: it takes both right and wrong answers to rank them."
    return (
        f"Given one right and one wrong answer, the right one has the higher confidence "
        f"{auroc:.0%} of the time; guessing would give 50%."
    )


def _on_abstention(calibration: Calibration) -> str:
    coverage, risk = calibration.evaluation.coverage, calibration.evaluation.risk
    if coverage is None or risk is None:
        return ""
    if risk.value is None:
        return "The calibrator abstained on every question."
    caveat = NO_ONE_THRESHOLD if calibration.threshold is None else ""
    return (
        f"The calibrator answered {coverage.value:.0%} of the questions and abstained on the rest. "
        f"Of the answers that it let through, {risk.value:.1%} are wrong.{caveat}"
    )
